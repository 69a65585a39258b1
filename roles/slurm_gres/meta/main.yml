---
galaxy_info:
  author: The gpufleet.nvidia contributors
  description: Describe the GPUs and MIG instances in Slurm's gres.conf.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
