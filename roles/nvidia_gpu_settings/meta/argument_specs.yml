---
argument_specs:
  main:
    short_description: Set MIG, the power limit, ECC, the compute mode and locked clocks
    version_added: 0.7.0
    author: The gpufleet.nvidia contributors
    description:
      - Sets them on all GPUs or on some, and brings them back at each boot. It never changes a GPU that is in use.
      - Needs root, a driver that runs, and no gathered facts.
    examples: |
      - hosts: gpu_nodes
        become: true
        roles:
          - role: gpufleet.nvidia.nvidia_gpu_settings
            nvidia_gpu_settings_mig: {3g.20gb: 1, 1g.5gb: 4}
            nvidia_gpu_settings_power_limit: 300
    # `make docs` writes what follows from plugins/module_utils/_options/tables. Do not edit it.
    options:
      nvidia_gpu_settings_state:
        description: V(absent) removes what this collection installed, and nothing else. Each GPU
          gets back what it had before.
        type: str
        choices: [present, absent]
        default: present
      nvidia_gpu_settings_mig:
        description: 'The MIG instances of each GPU, such as C({3g.40gb: 1, 1g.10gb: 4}); the name
          of a configuration in the mig-parted file; or V(false) to turn MIG off.'
        type: raw
        default: ""
      nvidia_gpu_settings_mig_file:
        description: A mig-parted file on the controller, by its absolute path or relative to where
          Ansible is started.
        type: str
        default: ""
      nvidia_gpu_settings_power_limit:
        description: In watts, or V(default).
        type: raw
        default: ""
      nvidia_gpu_settings_ecc:
        description: V(true) or V(false). A change takes effect at the next boot.
        type: raw
        default: ""
      nvidia_gpu_settings_compute_mode:
        description: V(default), V(exclusive_process) or V(prohibited).
        type: raw
        default: ""
      nvidia_gpu_settings_clocks:
        description: 'Locked clocks in MHz: V(1410), the range C([1200, 1410]), or C({gpu: 1410,
          memory: 1215}). V(default) unlocks them.'
        type: raw
        default: ""
      nvidia_gpu_settings_per_gpu:
        description: Settings for some GPUs. Each entry has C(gpus), which lists indexes, models
          or UUIDs, and any of C(mig), C(power_limit), C(ecc), C(compute_mode) and C(clocks). A
          later entry wins over what comes before it.
        type: raw
        default: ""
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
