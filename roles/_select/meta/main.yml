---
galaxy_info:
  role_name: internal_select  # for ansible-lint, which takes no leading underscore
  author: The gpufleet.nvidia contributors
  description: Internal. The host selection that the playbooks of this collection share.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
