---
requires_ansible: ">=2.16.0"
action_groups:
  install:
    - nvidia_stack_info
    - nvidia_driver
    - cuda_toolkit
    - cudnn_install
    - cuda_libraries
    - gpufleet_environments
    - nvidia_gpu_settings
    - nvidia_container_toolkit
    - nvidia_dcgm
    - slurm_gres
    - nvidia_uninstall
    - nvidia_upgrade
    - nvidia_repair
    - nvidia_bundle
