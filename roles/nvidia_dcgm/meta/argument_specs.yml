---
argument_specs:
  main:
    short_description: Run DCGM and its exporter
    version_added: 0.7.0
    author: The gpufleet.nvidia contributors
    description:
      - Installs DCGM for the driver's CUDA major, and its exporter on request. It never changes the driver.
      - Needs root, and no gathered facts.
    examples: |
      - hosts: gpu_nodes
        become: true
        roles:
          - role: gpufleet.nvidia.nvidia_dcgm
            nvidia_dcgm_exporter: true
    # `make docs` writes what follows from plugins/module_utils/_options/tables. Do not edit it.
    options:
      nvidia_dcgm_state:
        description: V(absent) removes what this collection installed, and nothing else. That needs
          no C(gpufleet_dcgm).
        type: str
        choices: [present, absent]
        default: present
      nvidia_dcgm_version:
        description: V(auto) keeps what is there or takes the newest, with no hold. V("4.5") or
          V(4.5.3) is installed and held.
        type: raw
        default: auto
      nvidia_dcgm_exporter:
        description: Also run DCGM's exporter for Prometheus. V(false) removes one that this collection
          installed.
        type: bool
        default: false
      nvidia_dcgm_exporter_address:
        description: The IP address and port on which the exporter listens, with no login. V(0.0.0.0)
          is every address.
        type: raw
        default: 127.0.0.1:9400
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
