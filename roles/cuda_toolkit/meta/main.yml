---
galaxy_info:
  author: The gpufleet.nvidia contributors
  description: Install CUDA Toolkits that fit the host.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
