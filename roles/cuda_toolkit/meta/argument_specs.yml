---
argument_specs:
  main:
    short_description: Install CUDA Toolkits that fit the host
    version_added: 0.1.0
    author: The gpufleet.nvidia contributors
    description:
      - Installs toolkits side by side, puts C(nvcc) on PATH in login shells, and never changes the driver.
      - Needs no gathered facts, and root only for packages.
    examples: |
      - hosts: gpu_nodes
        become: true
        roles:
          - role: gpufleet.nvidia.cuda_toolkit
            cuda_toolkit_version: ["13.0", "12.9"]
    # `make docs` writes what follows from plugins/module_utils/_options/tables. Do not edit it.
    options:
      cuda_toolkit_version:
        description: A version such as V(12.9), a list whose first is the default toolkit, V(auto)
          or V(none). An entry may be a mapping of C(version), C(method), C(prefix), C(src), C(checksum),
          C(components), C(cudnn).
        type: raw
        default: auto
      cuda_toolkit_components:
        description: 'The parts to install: V(full), V(compiler), V(runtime), or V(development)
          for libraries with headers.'
        type: raw
        default: [full]
      cuda_toolkit_modulefiles:
        description: A directory of MODULEPATH to list each toolkit in, as C(cuda/X.Y).
        type: str
        default: ""
      cuda_toolkit_compat:
        description: Add C(cuda-compat) for a toolkit that is too new for the driver, where NVIDIA
          allows that. Jobs then need the toolkit's C(compat) directory on their library path.
        type: bool
        default: false
      cuda_toolkit_state:
        description: V(absent) removes what this collection installed, and nothing else.
        type: str
        choices: [present, absent]
        default: present
      cuda_libraries:
        description: Libraries for each toolkit, of V(nccl), V(cutensor), V(cusparselt), V(nvshmem)
          and V(tensorrt). A list of names, or a mapping from a name to a version or to C(version),
          C(method), C(src) and C(checksum).
        type: raw
        default: []
      cuda_libraries_state:
        description: 'V(absent) removes what this collection installed, and nothing else. Of the
          libraries: those that are named, or else all.'
        type: str
        choices: [present, absent]
        default: present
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
      gpufleet_conda_channel:
        description: The only channel that the method conda uses.
        type: str
        default: conda-forge
      gpufleet_conda_executable:
        description: conda, mamba or micromamba, where PATH has none or the wrong one.
        type: str
