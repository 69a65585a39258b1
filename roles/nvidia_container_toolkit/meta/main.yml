---
galaxy_info:
  author: The gpufleet.nvidia contributors
  description: Give Docker, containerd and Podman the GPUs.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
