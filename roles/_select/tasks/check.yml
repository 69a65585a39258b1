---
- name: Check the host selection  # noqa: run-once[task]
  gpufleet.nvidia.check_selection:
  run_once: true
  tags: always
