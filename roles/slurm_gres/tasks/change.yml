---
- name: Write or remove the node's lines in gres.conf
  gpufleet.nvidia.slurm_gres:
    planned: "{{ __stack_plan.steps.gres[0] }}"
  register: __slurm_gres_result
  when: __stack_plan.steps.gres | length > 0

- name: Have slurm_gres_host do that
  ansible.builtin.include_tasks: hand_over.yml
  vars:
    __slurm_gres_handed: "{{ __slurm_gres_result.handed }}"
  when: __slurm_gres_result.handed | default(none) is mapping
