---
# `make docs` writes what follows from plugins/module_utils/_options/tables. Do not edit it.
cudnn_version: auto
cudnn_components: [runtime, headers]
cudnn_state: present
