---
# Delegated, as the first host may be one whose connection plugin is not installed.
- name: Check the host selection  # noqa: run-once[task]
  gpufleet.nvidia.check_selection:
  run_once: true
  delegate_to: localhost
  tags: always

# An earlier playbook of the same run may have left its own choice behind.
- name: Narrow the run with gpufleet_where
  ansible.builtin.include_tasks: narrow.yml
  when: (gpufleet_where | default('', true) != '' or __gpufleet_unread is defined) and __gpufleet_is_linux
  tags: always
