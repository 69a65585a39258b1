---
# `make docs` writes what follows from plugins/module_utils/_options/tables. Do not edit it.
nvidia_container_toolkit_state: present
nvidia_container_toolkit_version: auto
nvidia_container_toolkit_runtimes: auto
nvidia_container_toolkit_set_as_default_runtime: false
nvidia_container_toolkit_allow_restart: false
