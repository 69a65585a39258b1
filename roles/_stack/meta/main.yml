---
galaxy_info:
  role_name: internal_stack  # for ansible-lint, which takes no leading underscore
  author: The gpufleet.nvidia contributors
  description: Internal. Plans a host for the roles that install.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
dependencies: []
