---
# Must sort after the hosts. Cached facts are bare variables here: nvidia_gpu, not ansible_facts.nvidia_gpu.
plugin: ansible.builtin.constructed
strict: true
use_vars_plugins: true
keyed_groups:
  - key: nvidia_gpu | default(none) | gpufleet.nvidia.gpu_groups(gpufleet_groups | default(none))
    separator: ""
