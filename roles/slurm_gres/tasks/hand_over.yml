---
- name: Change gres.conf on slurm_gres_host
  gpufleet.nvidia.slurm_gres:
    step: write
    handed: "{{ __slurm_gres_handed }}"
  register: __slurm_gres_written
  delegate_to: "{{ __slurm_gres_handed.host }}"
  throttle: 4  # sshd turns away more than ten logins at once

- name: Have slurmctld hand out the new file
  gpufleet.nvidia.slurm_gres:
    step: publish
  delegate_to: "{{ __slurm_gres_handed.host }}"
  throttle: 4

- name: Have slurmd read it
  gpufleet.nvidia.slurm_gres:
    step: restart
    handed: "{{ __slurm_gres_written.handed }}"
  register: __slurm_gres_result
