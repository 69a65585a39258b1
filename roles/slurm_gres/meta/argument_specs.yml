---
argument_specs:
  main:
    short_description: Describe the GPUs and MIG instances in Slurm's gres.conf
    version_added: 0.7.0
    author: The gpufleet.nvidia contributors
    description:
      - Writes each node's lines from its hardware, and gives the C(Gres=) for C(slurm.conf), which it never changes.
      - Needs root, a running driver, and no gathered facts.
    examples: |
      - hosts: gpu_nodes
        become: true
        roles:
          - gpufleet.nvidia.slurm_gres
    # `make docs` writes what follows from plugins/module_utils/_options/tables. Do not edit it.
    options:
      slurm_gres_state:
        description: V(absent) removes what this collection installed, and nothing else. That needs
          no C(gpufleet_slurm_gres).
        type: str
        choices: [present, absent]
        default: present
      slurm_gres_path:
        description: The path of C(gres.conf). By default it lies beside slurmd's C(slurm.conf).
        type: str
        default: ""
      slurm_gres_node_name:
        description: The node's name in Slurm. By default that of C(slurmd -N), or the one that
          C(slurm.conf) has for this host.
        type: str
        default: ""
      slurm_gres_host:
        description: 'The inventory host on which the file is written, where the node cannot write
          it: the controller of a configless cluster, or a file server.'
        type: str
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
