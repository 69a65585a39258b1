---
# `make docs` writes what follows from plugins/module_utils/_options/tables. Do not edit it.
nvidia_driver_version: auto
nvidia_driver_kernel_modules: auto
nvidia_driver_source: auto
nvidia_driver_compute_only: auto
nvidia_driver_prebuilt: auto
nvidia_driver_fabric_manager: auto
nvidia_driver_src: ""
nvidia_driver_checksum: ""
nvidia_driver_kernel: ""
nvidia_driver_signing_key: ""
nvidia_driver_signing_certificate: ""
nvidia_driver_module_parameters: auto
nvidia_driver_peermem: auto
nvidia_driver_persistence: true
nvidia_driver_device_nodes: auto
nvidia_driver_allow_replace: false
nvidia_driver_take_over: false
nvidia_driver_activate: now
nvidia_driver_state: present
