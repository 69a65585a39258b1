---
- name: Check the host selection
  ansible.builtin.import_tasks: check.yml

# An earlier playbook of the same run may have left its own choice behind.
- name: Narrow the run with gpufleet_where
  ansible.builtin.include_tasks: narrow.yml
  when: gpufleet_where | default('', true) != '' or __gpufleet_selected is defined
  tags: always
