---
argument_specs:
  main:
    short_description: Install the NVIDIA driver that fits the host
    version_added: 0.1.0
    author: The gpufleet.nvidia contributors
    description:
      - Installs, holds and loads the driver, and reboots only if that is both needed and allowed.
      - Needs root, and no gathered facts.
    examples: |
      - hosts: gpu_nodes
        become: true
        roles:
          - role: gpufleet.nvidia.nvidia_driver
            nvidia_driver_version: 580
    options:
      nvidia_driver_version:
        description: A branch such as V(580), a full version, V(auto), or V(none) to leave the driver alone.
        type: raw
        default: auto
      nvidia_driver_kernel_modules:
        description: V(open), V(proprietary) or V(auto).
        type: str
        default: auto
      nvidia_driver_source:
        description: V(nvidia), V(distro) or V(auto).
        type: str
        default: auto
      nvidia_driver_kernel:
        description: An installed kernel to build for in place of the running one.
        type: str
        default: ""
      nvidia_driver_allow_replace:
        description: Replace an installed driver that does not meet the wish, while its GPUs are idle.
        type: bool
        default: false
      nvidia_driver_state:
        description: V(absent) removes what this collection installed, and nothing else.
        type: str
        choices: [present, absent]
        default: present
      gpufleet_allow_reboot:
        description: Reboot where the module cannot be loaded otherwise.
        type: bool
        default: false
      gpufleet_reboot_timeout:
        description: Seconds to wait for the host to come back.
        type: int
        default: 1800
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
        type: dict
      gpufleet_lock_timeout:
        description: Seconds to wait for another program's package lock.
        type: int
        default: 600
      gpufleet_retries:
        description: How often a failed download is tried again.
        type: int
        default: 3
