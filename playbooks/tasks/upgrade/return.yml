---
- name: Tell the scheduler
  gpufleet.nvidia.scheduler_node:
    from_variables: true
    state: "{{ __upgrade_review.state }}"
    was_in_service: "{{ __upgrade_review.was_in_service }}"
    their_reason: "{{ __upgrade_drain.drained_by_others | default('', true) }}"
    boot_id: "{{ __upgrade_review.boot_id }}"
    reason: "{{ __upgrade_review.reason }}"
  register: __upgrade_service
  when: __upgrade_review.tells_scheduler and __upgrade_plan.settings.scheduler in ['slurm', 'kubernetes']
  delegate_to: "{{ __upgrade_plan.settings.scheduler_host }}"
  become: "{{ __upgrade_plan.settings.scheduler == 'slurm' }}"

- name: Resume with the site's tasks
  ansible.builtin.include_tasks: "{{ __upgrade_plan.settings.resume_tasks }}"
  when: __upgrade_review.resumes and __upgrade_plan.settings.scheduler == 'tasks'

- name: Close the journal
  gpufleet.nvidia.nvidia_upgrade:
    from_variables: true
    step: finish
  register: __upgrade_finished
  when: __upgrade_review.is_fit
  become: true
