---
galaxy_info:
  author: The gpufleet.nvidia contributors
  description: Internal. The host selection that the playbooks of this collection share.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
