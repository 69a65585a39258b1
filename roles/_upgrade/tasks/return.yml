---
- name: Return to service, or say why not
  vars:
    __upgrade_is_fit: "{{ __upgrade_last.next | default('') == 'return' }}"
  block:
    - name: Tell the scheduler
      gpufleet.nvidia.scheduler_node:
        state: "{{ 'in_service' if __upgrade_is_fit | bool else 'closed' }}"
        was_in_service: "{{ __upgrade_last.was_in_service | default(false) }}"
        their_reason: "{{ __upgrade_drain.drained_by_others | default('', true) }}"
        boot_id: "{{ __upgrade_last.boot_id | default('') }}"
        reason: "failed: {{ __upgrade_last.stuck | default(__upgrade_failures | first | default('')) }}"
      delegate_to: "{{ __upgrade_scheduler_host }}"
      become: "{{ __upgrade_scheduler == 'slurm' }}"
      register: __upgrade_service
      when:
        - __upgrade_begun.drains and __upgrade_by_command | bool
        # A node that answers with a refusal may be another run's by now.
        - __upgrade_last is not failed or __upgrade_last.lost is defined

    - name: Resume with the site's tasks
      ansible.builtin.include_tasks: "{{ __upgrade_task_files.resume }}"
      when: __upgrade_begun.drains and __upgrade_scheduler == 'tasks' and __upgrade_is_fit | bool

    - name: Close the journal
      gpufleet.nvidia.nvidia_upgrade:
        step: finish
      become: true
      register: __upgrade_finished
      when: __upgrade_is_fit | bool

  rescue:
    - name: Keep the error for the table
      ansible.builtin.set_fact:
        __upgrade_failures: "{{ __upgrade_failures + [ansible_failed_result.msg | default('A task failed.')] }}"
