---
cuda_toolkit_version: auto
cuda_toolkit_compat: false
cuda_toolkit_state: present
