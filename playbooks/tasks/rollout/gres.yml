---
- name: Keep Slurm's view of the GPUs in step
  block:
    - name: Follow the GPUs with gres.conf
      become: true
      block:
        - name: Follow the GPUs with gres.conf
          ansible.builtin.import_role:
            name: gpufleet.nvidia.slurm_gres
            tasks_from: follow
            rolespec_validate: false

    - name: Check that slurmctld has the same GPUs
      gpufleet.nvidia.scheduler_node:
        from_variables: true
        state: present
        gres: "{{ __slurm_gres_result.gres }}"
      when: __rollout_plan.settings.scheduler == 'slurm'
      delegate_to: "{{ __rollout_plan.settings.scheduler_host }}"
      become: true

  rescue:
    - name: Give the cause as the reason of the drain
      gpufleet.nvidia.scheduler_node:
        from_variables: true
        state: closed
        reason: "{{ ansible_failed_result.msg | default('gres.conf') }}"
      when: __rollout_plan.settings.scheduler == 'slurm'
      delegate_to: "{{ __rollout_plan.settings.scheduler_host }}"
      become: true
      ignore_errors: true  # noqa: ignore-errors

    - name: Leave the node drained
      ansible.builtin.fail:
        msg: "{{ ansible_failed_result.msg | default('gres.conf could not be written.') }}"
