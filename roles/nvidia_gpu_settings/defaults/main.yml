---
# `make docs` writes what follows from plugins/module_utils/_options/tables. Do not edit it.
nvidia_gpu_settings_state: present
nvidia_gpu_settings_mig: ""
nvidia_gpu_settings_mig_file: ""
nvidia_gpu_settings_power_limit: ""
nvidia_gpu_settings_ecc: ""
nvidia_gpu_settings_compute_mode: ""
nvidia_gpu_settings_clocks: ""
nvidia_gpu_settings_per_gpu: ""
