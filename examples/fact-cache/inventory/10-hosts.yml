---
# Put your own hosts here.
all:
  hosts:
    localhost:
      ansible_connection: local
  vars:
    gpufleet_groups:
      big_memory: gpus[?memory_total_mib >= `80000`]
      needs_upgrade: driver.loaded_version < '580'
