---
galaxy_info:
  author: The gpufleet.nvidia contributors
  description: The tasks of the playbook upgrade. Not for use on its own.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies:
  - role: gpufleet.nvidia._stack
    __stack_shared_plan: true
