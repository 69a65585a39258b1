---
argument_specs:
  main:
    short_description: Install the cuDNN that fits the host
    version_added: 0.1.0
    author: The gpufleet.nvidia contributors
    description:
      - Installs and holds cuDNN for the toolkit and the GPUs, and never changes the driver.
      - Needs no gathered facts, and root only for packages.
    examples: |
      - hosts: gpu_nodes
        become: true
        roles:
          - role: gpufleet.nvidia.cudnn
            cudnn_version: "9.10"
    options:
      cudnn_version:
        description:
          - A quoted version such as V(9.10), a mapping from toolkit to version, V(auto) or V(none).
          - A version may be a mapping of C(version), C(method), C(prefix), C(src), C(checksum), C(components),
            C(replace) and C(remote_src).
        type: raw
        default: auto
      cudnn_components:
        description: >-
          What to install. The static libraries double the size.
          A list of V(runtime), V(headers), V(static).
        type: raw
        default: [runtime, headers]
      cudnn_state:
        description: V(absent) removes what this collection installed, and nothing else.
        type: str
        choices: [present, absent]
        default: present
      gpufleet_framework:
        description: Pip requirements for PyTorch, TensorFlow or JAX, which choose the versions that are V(auto).
        type: raw
      gpufleet_mirror:
        description: A URL that replaces NVIDIA's download host, V(china), or a mapping for C(nvidia) and C(epel).
        type: raw
      gpufleet_repo_key_fingerprint:
        description: The fingerprint that the repository's key must have. Needed on EL10.
        type: raw
      gpufleet_add_repository:
        description: With V(false), packages come only from the repositories that the host has.
        type: bool
        default: true
      gpufleet_assume_gpus:
        description: Models or architectures to plan for where no GPU is present.
        type: raw
      gpufleet_platform:
        description: Overrides the detected platform; V(linux) for an image build in a container.
        type: str
      gpufleet_catalog:
        description: Rows to add to the catalog.
        type: raw
      gpufleet_lock_timeout:
        description: Seconds to wait for another program's package lock.
        type: int
        default: 600
      gpufleet_retries:
        description: How often a failed download is tried again.
        type: int
        default: 3
      gpufleet_cache_dir:
        description: Where archives and runfiles are kept, by checksum.
        type: str
      gpufleet_ca_path:
        description: A file on the host with a private CA, for downloads of archives and runfiles.
        type: str
      gpufleet_conda_channel:
        description: The only channel that the method conda uses.
        type: str
        default: conda-forge
      gpufleet_conda_executable:
        description: The conda, mamba or micromamba to use.
        type: str
