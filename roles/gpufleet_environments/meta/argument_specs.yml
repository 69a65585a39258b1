---
argument_specs:
  main:
    short_description: Make virtual environments with the planned framework builds
    version_added: 0.7.0
    author: The gpufleet.nvidia contributors
    description:
      - Makes each path of C(gpufleet_environments) a virtual environment. It installs no driver and no toolkit.
      - Needs no gathered facts, and no root for a path that the user can write to.
    examples: |
      - hosts: gpu_nodes
        become: true
        roles:
          - role: gpufleet.nvidia.gpufleet_environments
            gpufleet_environments:
              /opt/envs/train: [torch==2.8, numpy]
    # `make docs` writes what follows from plugins/module_utils/_options/tables. Do not edit it.
    options:
      gpufleet_environments_state:
        description: V(absent) removes what this collection installed, and nothing else. Without
          C(gpufleet_environments), that is all of them.
        type: str
        choices: [present, absent]
        default: present
      gpufleet_environments:
        description: A mapping from an absolute path to pip requirements, as a list or as the text
          of a file. In their place, a path can have a mapping of C(requirements), C(python) and
          C(state).
        type: raw
        default: ""
      gpufleet_framework:
        description: Pip requirements for PyTorch, TensorFlow or JAX, which choose the versions
          that are V(auto).
        type: raw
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
