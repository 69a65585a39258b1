---
# Nodes with two H100 80 GB. The first GPU is split, and the second stays whole.
nvidia_driver_version: "580"
cuda_toolkit_version: "13.0"
nvidia_gpu_settings_power_limit: 500
nvidia_gpu_settings_per_gpu:
  - gpus: [0]
    mig: {3g.40gb: 1, 1g.10gb: 4}

# Their line in slurm.conf has Gres=gpu:3g.40gb:1,gpu:1g.10gb:4,gpu:h100:1
gpufleet_slurm_gres: true

# A later change of the layout goes through the playbook upgrade, which drains each node.
gpufleet_upgrade_scheduler: slurm
gpufleet_upgrade_scheduler_host: head
