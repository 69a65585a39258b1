---
- name: Install one file from the controller
  vars:
    ansible_python_interpreter: "{{ __stack_plan.interpreter }}"  # EL8's default is too old for copy and file too
  block:
    - name: Make room for the file from the controller
      ansible.builtin.tempfile:
        state: directory
        path: /var/tmp
        prefix: gpufleet-
      register: __cudnn_folder
      changed_when: false
      check_mode: false

    - name: Send the file from the controller (up to 1 GB)
      ansible.builtin.copy:
        src: "{{ __cudnn_step.src }}"
        dest: "{{ __cudnn_folder.path }}/"
        mode: "0700"
        local_follow: false
      changed_when: false
      check_mode: false

    - name: Install cuDNN from that file
      gpufleet.nvidia.cudnn_install:
        planned: "{{ __cudnn_step }}"
        src: "{{ __cudnn_folder.path }}/{{ __cudnn_step.src | basename }}"

  always:
    - name: Remove the file from the controller again
      ansible.builtin.file:
        path: "{{ __cudnn_folder.path }}"
        state: absent
      changed_when: false
      check_mode: false
      when: __cudnn_folder.path is defined
