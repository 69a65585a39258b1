---
- name: Check the host selection  # noqa: run-once[task]
  gpufleet.nvidia.check_selection:
  run_once: true
  tags: always

# An earlier playbook of the same run may have left its own choice behind.
- name: Narrow the run with gpufleet_where
  ansible.builtin.include_tasks: narrow.yml
  when: gpufleet_where | default('', true) != '' or __gpufleet_selected is defined
  tags: always
