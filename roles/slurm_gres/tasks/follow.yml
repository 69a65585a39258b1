---
# For the playbook upgrade, on a drained node.
- name: Bring gres.conf in step with the GPUs, and compare it with slurm.conf
  gpufleet.nvidia.slurm_gres:
    step: follow
    from_variables: true
    starts_slurmd: "{{ __rollout_review.gres.starts_slurmd }}"
  register: __slurm_gres_result

- name: Have slurm_gres_host do that
  ansible.builtin.include_tasks: hand_over.yml
  vars:
    __slurm_gres_handed: "{{ __slurm_gres_result.handed }}"
  when: __slurm_gres_result.handed is mapping
