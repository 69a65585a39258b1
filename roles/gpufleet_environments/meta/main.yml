---
galaxy_info:
  author: The gpufleet.nvidia contributors
  description: Make virtual environments with the planned builds of PyTorch, TensorFlow or JAX.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
