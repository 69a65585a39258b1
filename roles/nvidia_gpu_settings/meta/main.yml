---
galaxy_info:
  author: The gpufleet.nvidia contributors
  description: Set MIG, the power limit, ECC, the compute mode and locked clocks.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
