---
- name: Drain and switch
  block:
    - name: Drain, and wait for the jobs
      gpufleet.nvidia.scheduler_node:
        state: drained
      delegate_to: "{{ __upgrade_scheduler_host }}"
      become: "{{ __upgrade_scheduler == 'slurm' }}"
      register: __upgrade_drain
      when: __upgrade_begun.drains and __upgrade_by_command | bool

    - name: Drain with the site's tasks
      ansible.builtin.include_tasks: "{{ __upgrade_task_files.drain }}"
      when: __upgrade_begun.drains and __upgrade_scheduler == 'tasks'

    - name: Switch and verify, or go back (3 to 10 minutes for each module build)
      gpufleet.nvidia.nvidia_upgrade:
        step: advance
        was_in_service: "{{ __upgrade_drain.drained_by_others | default('') is none }}"
      become: true
      register: __upgrade_last

    - name: Reboot where only that loads the module
      ansible.builtin.include_tasks: reboot.yml
      when: __upgrade_last.next == 'reboot'

  rescue:
    - name: Keep the error for the table
      ansible.builtin.set_fact:
        __upgrade_failures: "{{ [ansible_failed_result.msg | default('A task failed.')] }}"

    - name: Give up, if no package has moved yet
      gpufleet.nvidia.nvidia_upgrade:
        step: cancel
      become: true
      register: __upgrade_last
      ignore_errors: true
