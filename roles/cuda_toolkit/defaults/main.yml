---
# `make docs` writes what follows from plugins/module_utils/_options/tables. Do not edit it.
cuda_toolkit_version: auto
cuda_toolkit_components: [full]
cuda_toolkit_modulefiles: ""
cuda_toolkit_compat: false
cuda_toolkit_state: present
cuda_libraries: []  # noqa: var-naming[no-role-prefix]
cuda_libraries_state: present  # noqa: var-naming[no-role-prefix]
