---
- name: Have gres.conf follow the GPUs
  ansible.builtin.include_tasks: gres.yml
  when: __rollout_review.gres is mapping

- name: Tell the scheduler
  gpufleet.nvidia.scheduler_node:
    from_variables: true
    owner: "{{ __rollout_workflow }}"
    state: "{{ __rollout_review.state }}"
    was_in_service: "{{ __rollout_review.was_in_service }}"
    their_reason: "{{ __rollout_drain.drained_by_others | default('', true) }}"
    boot_id: "{{ __rollout_review.boot_id }}"
    changes_mig: "{{ __rollout_review.changes_mig }}"
    reason: "{{ __rollout_review.reason }}"
  register: __rollout_service
  when: __rollout_review.tells_scheduler and __rollout_plan.settings.scheduler in ['slurm', 'kubernetes']
  delegate_to: "{{ __rollout_plan.settings.scheduler_host }}"
  become: "{{ __rollout_plan.settings.scheduler == 'slurm' }}"

- name: Resume with the site's tasks
  ansible.builtin.include_tasks: "{{ __rollout_plan.settings.resume_tasks }}"
  when: __rollout_review.resumes and __rollout_plan.settings.scheduler == 'tasks'

- name: Close the journal
  gpufleet.nvidia.rollout_step:
    workflow: "{{ __rollout_workflow }}"
    step: finish
  register: __rollout_finished
  when: __rollout_review.is_fit
  become: true
