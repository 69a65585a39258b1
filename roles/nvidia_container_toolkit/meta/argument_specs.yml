---
argument_specs:
  main:
    short_description: Give Docker, containerd and Podman the GPUs
    version_added: 0.1.0
    author: The gpufleet.nvidia contributors
    description:
      - Installs NVIDIA's Container Toolkit and merges it into the engines' settings. It never changes the driver.
      - Needs root, and no gathered facts. It also heeds the C(gpufleet_) variables of the role C(nvidia_driver).
    examples: |
      - hosts: gpu_nodes
        become: true
        roles:
          - role: gpufleet.nvidia.nvidia_container_toolkit
            nvidia_container_toolkit_allow_restart: true
    options:
      nvidia_container_toolkit_state:
        description: V(absent) removes what this collection installed and added, and nothing else.
        type: str
        choices: [present, absent]
        default: present
      nvidia_container_toolkit_version:
        description: V(auto), or a quoted version such as V(1.20), which is then held.
        type: raw
        default: auto
      nvidia_container_toolkit_runtimes:
        description: A list of V(docker), V(containerd) and V(podman); V(auto) for those that are installed; or V(none).
        type: raw
        default: auto
      nvidia_container_toolkit_set_as_default_runtime:
        description: Make C(nvidia) the default runtime of Docker and containerd.
        type: bool
        default: false
      nvidia_container_toolkit_allow_restart:
        description: Restart an engine whose settings have changed. Otherwise that is reported until it has happened.
        type: bool
        default: false
      gpufleet_mirror:
        description: A mapping whose key C(container) replaces C(https://nvidia.github.io).
        type: raw
      gpufleet_repo_key_fingerprint:
        description: A mapping whose key C(container) is the fingerprint of a mirror's own key.
        type: raw
