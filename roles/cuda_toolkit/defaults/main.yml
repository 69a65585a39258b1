---
cuda_toolkit_version: auto
cuda_toolkit_components: [full]
cuda_toolkit_modulefiles: ""
cuda_toolkit_compat: false
cuda_toolkit_state: present
