---
# `make docs` writes what follows from plugins/module_utils/_options/tables. Do not edit it.
gpufleet_environments_state: present
gpufleet_environments: ""  # noqa: var-naming[no-role-prefix]
