---
argument_specs:
  main:
    short_description: Give Docker, containerd and Podman the GPUs
    version_added: 0.2.0
    author: The gpufleet.nvidia contributors
    description:
      - Installs NVIDIA's Container Toolkit and merges it into the engines' settings. It never changes the driver.
      - Needs root, and no gathered facts.
    examples: |
      - hosts: gpu_nodes
        become: true
        roles:
          - role: gpufleet.nvidia.nvidia_container_toolkit
            nvidia_container_toolkit_allow_restart: true
    # `make docs` writes what follows from plugins/module_utils/_options/tables. Do not edit it.
    options:
      nvidia_container_toolkit_state:
        description: V(absent) removes what this collection installed, and nothing else. That needs
          no C(gpufleet_container_toolkit).
        type: str
        choices: [present, absent]
        default: present
      nvidia_container_toolkit_version:
        description: V(auto) keeps what is there or takes the newest, with no hold. V("1.20") or
          V(1.20.1) is installed and held.
        type: raw
        default: auto
      nvidia_container_toolkit_runtimes:
        description: V(auto) for those that are installed; a list of V(docker), V(containerd) and
          V(podman); V("!docker") to leave one out; or V(none).
        type: raw
        default: auto
      nvidia_container_toolkit_set_as_default_runtime:
        description: Make C(nvidia) the default runtime of Docker and containerd, as Kubernetes
          needs without a RuntimeClass. V(false) undoes only an earlier V(true).
        type: bool
        default: false
      nvidia_container_toolkit_allow_restart:
        description: Restart an engine whose settings changed. Without live-restore, Docker then
          stops its containers.
        type: bool
        default: false
      gpufleet_mirror:
        description: A URL that replaces C(https://developer.download.nvidia.com), V(china) for
          NVIDIA's copy there, or a mapping with a URL for C(nvidia), C(epel), C(container), C(runfile),
          C(vault), C(pypi) and C(pytorch). Without C(vault), the vault of Rocky or Alma is looked
          for at the URL for C(nvidia), and then at its own.
        type: raw
      gpufleet_bundle:
        description: The directory or URL of a bundle, which is then the only source. From a directory
          on the controller, each host is sent the files that it needs. Outside check mode, planning
          too sends them, to check them.
        type: raw
      gpufleet_proxy:
        description: The URL of an HTTP proxy for every download.
        type: str
      gpufleet_no_proxy:
        description: Hosts and domains to reach without the proxy, as a list or with commas.
        type: raw
      gpufleet_repo_key_fingerprint:
        description: The fingerprint of the repository's key, or a mapping as for the mirror. For
          a mirror with its own key.
        type: raw
      gpufleet_add_repository:
        description: With V(false), packages come only from the repositories that the host has enabled.
        type: bool
        default: true
      gpufleet_assume_gpus:
        description: Models or architectures to plan for where no GPU is present.
        type: raw
      gpufleet_platform:
        description: Overrides the detected platform. V(linux) lets an image build in a container
          get a driver.
        type: str
      gpufleet_catalog:
        description: 'Rows to add to the catalog: C(gpus), C(drivers), C(toolkits), C(cudnn) and
          C(bulletins).'
        type: raw
      gpufleet_lock_timeout:
        description: Seconds to wait, each time, for another program's package lock. At most 86400.
        type: int
        default: 600
      gpufleet_retries:
        description: Further tries of a failed download. At most 10.
        type: int
        default: 3
      gpufleet_cache_dir:
        description: Where downloads are kept. C(/var/cache/gpufleet), or without root C(~/.cache/gpufleet).
        type: str
      gpufleet_ca_path:
        description: A file on the host with a private CA, for every download.
        type: str
