---
- name: Read the GPU facts
  ansible.builtin.import_tasks: read.yml
  when: gpufleet_where | default('', true) != ''

- name: Select the matching hosts
  ansible.builtin.set_fact:
    __gpufleet_selected: "{{ __select_choice.selected }}"
    __gpufleet_unread: "{{ __select_choice.unread }}"
  vars:
    __select_choice: "{{ __select_reading | gpufleet.nvidia.host_selection(gpufleet_where | default(none)) }}"
  tags: always
