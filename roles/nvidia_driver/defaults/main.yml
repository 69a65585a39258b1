---
nvidia_driver_version: auto
nvidia_driver_kernel_modules: auto
nvidia_driver_source: auto
nvidia_driver_kernel: ""
nvidia_driver_allow_replace: false
nvidia_driver_state: present
