---
galaxy_info:
  author: The gpufleet.nvidia contributors
  description: Run DCGM and its exporter.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
