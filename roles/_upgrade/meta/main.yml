---
galaxy_info:
  role_name: internal_upgrade  # for ansible-lint, which takes no leading underscore
  author: The gpufleet.nvidia contributors
  description: Internal. The tasks of the playbook upgrade.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
