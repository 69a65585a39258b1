---
namespace: gpufleet
name: nvidia
version: 0.7.0
readme: README.md
authors:
  - The gpufleet.nvidia contributors
description: Pick, install and look after the NVIDIA driver, CUDA Toolkit and cuDNN on GPU fleets.
license:
  - GPL-3.0-or-later
tags: [linux, infrastructure, nvidia, gpu, cuda, cudnn, hpc]
dependencies: {}
# The key is required; the project has no public home to name yet.
repository: ""
build_ignore:
  - .*
  - build
  - docs  # with the manual, the archive would pass 1 MB
  - CONTRIBUTING.md
  - molecule
  - tests
  - tools
  - Makefile
  - pyproject.toml
  - requirements-*.txt
  - "*__pycache__*"
