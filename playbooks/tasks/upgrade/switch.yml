---
- name: Drain, and wait for the jobs
  gpufleet.nvidia.scheduler_node:
    from_variables: true
    state: drained
    gpu_pods: "{{ __upgrade_begun.gpu_pods | default(__upgrade_plan.gpu_pods | default([])) }}"
  register: __upgrade_drain
  when: __upgrade_begun.drains and __upgrade_plan.settings.scheduler in ['slurm', 'kubernetes']
  delegate_to: "{{ __upgrade_plan.settings.scheduler_host }}"
  become: "{{ __upgrade_plan.settings.scheduler == 'slurm' }}"

- name: Drain with the site's tasks
  ansible.builtin.include_tasks: "{{ __upgrade_plan.settings.drain_tasks }}"
  when: __upgrade_begun.drains and __upgrade_plan.settings.scheduler == 'tasks'

- name: Switch and verify, or go back (3 to 10 minutes for each module build)
  gpufleet.nvidia.nvidia_upgrade:
    from_variables: true
    step: advance
    was_in_service: "{{ __upgrade_drain.drained_by_others | default('') is none }}"
  register: __upgrade_last
  become: true

- name: Reboot where only that loads the module
  ansible.builtin.include_tasks: reboot.yml
  when: __upgrade_last.next == 'reboot'
