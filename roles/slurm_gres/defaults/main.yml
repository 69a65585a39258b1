---
# `make docs` writes what follows from plugins/module_utils/_options/tables. Do not edit it.
slurm_gres_state: present
slurm_gres_path: ""
slurm_gres_node_name: ""
slurm_gres_host: ""
