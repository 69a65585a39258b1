---
# `make docs` writes what follows from plugins/module_utils/_options/tables. Do not edit it.
nvidia_dcgm_state: present
nvidia_dcgm_version: auto
nvidia_dcgm_exporter: false
nvidia_dcgm_exporter_address: 127.0.0.1:9400
