---
- name: Bring one cuDNN to its state
  vars:
    __cudnn_src: "{{ __cudnn_step | gpufleet.nvidia.step_src(cuda_toolkit_version, cudnn_version) }}"
    __cudnn_copy: "{{ __cudnn_folder.path | default('') }}/{{ __cudnn_src | basename }}"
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
      when: not __cudnn_step.remote_src

    - name: Send the file from the controller (up to 1 GB)
      ansible.builtin.copy:
        src: "{{ __cudnn_src }}"
        dest: "{{ __cudnn_folder.path }}/"
        mode: "0700"
        local_follow: false
      changed_when: false
      check_mode: false
      when: not __cudnn_step.remote_src

    - name: Install or remove cuDNN (about 500 MB and a minute)
      gpufleet.nvidia.cudnn_install:
        state: "{{ __cudnn_step.state }}"
        version: "{{ __cudnn_step.version }}"
        cuda_version: "{{ __cudnn_step.cuda_version }}"
        method: "{{ __cudnn_step.method }}"
        components: >-
          {{ __cudnn_step.components or cudnn_components | gpufleet.nvidia.as_list('cudnn_components') }}
        cuda_home: "{{ __cudnn_step.cuda_home or omit }}"
        src: "{{ (__cudnn_src if __cudnn_step.remote_src else __cudnn_copy) or omit }}"
        checksum: "{{ __cudnn_step.checksum or omit }}"
        replace: "{{ __cudnn_step.replace }}"
        compat: "{{ cuda_toolkit_compat | default(omit) }}"
        driver_version: "{{ __stack_driver_version }}"
        index_read_at: "{{ __stack_plan.index_read_at | default(0, true) }}"
      module_defaults:
        group/gpufleet.nvidia.install: "{{ __stack_options }}"

  always:
    - name: Remove the file from the controller again
      ansible.builtin.file:
        path: "{{ __cudnn_folder.path }}"
        state: absent
      changed_when: false
      check_mode: false
      when: __cudnn_folder.path is defined
