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
    # `make docs` writes what follows from plugins/module_utils/_options/tables. Do not edit it.
    options:
      nvidia_driver_version:
        description: A branch such as V(580), a full version, V(auto), or V(none) to leave the driver
          alone.
        type: raw
        default: auto
      nvidia_driver_kernel_modules:
        description: V(open), V(proprietary) or V(auto).
        type: str
        default: auto
      nvidia_driver_source:
        description: V(nvidia) for NVIDIA's repository, V(distro) for Ubuntu's or Debian's packages,
          V(runfile), or V(auto), which keeps the source in use.
        type: str
        default: auto
      nvidia_driver_compute_only:
        description: V(true) leaves out the desktop libraries of a new driver. V(auto) is the full
          set, or the shape of the driver that is replaced.
        type: raw
        default: auto
      nvidia_driver_prebuilt:
        description: Ubuntu's signed modules in place of DKMS. V(auto) takes them where Secure Boot
          trusts no key of DKMS.
        type: raw
        default: auto
      nvidia_driver_fabric_manager:
        description: V(auto) installs it where there is an NVSwitch. V(true) is for an image of
          such hosts.
        type: raw
        default: auto
      nvidia_driver_src:
        description: A URL, or a path on the host, of the driver's C(.run) file or local-repository
          installer.
        type: str
        default: ""
      nvidia_driver_checksum:
        description: The SHA-256 of that file, needed for a URL. With the source V(runfile) and
          no file, that of NVIDIA's own.
        type: str
        default: ""
      nvidia_driver_kernel:
        description: An installed kernel to build for in place of the running and the next one.
          Another than the running one is not loaded.
        type: str
        default: ""
      nvidia_driver_signing_key:
        description: A private key for DKMS to sign modules with, as PEM text or a path on the host.
          A copy stays there for later kernels, readable by root alone.
        type: str
        default: ""
        no_log: true
      nvidia_driver_signing_certificate:
        description: Its certificate, as PEM text or a path on the host. Under Secure Boot it must
          be enrolled.
        type: str
        default: ""
      nvidia_driver_module_parameters:
        description: A mapping from parameter to value, one such for each module, or lines of C(modprobe.d).
          V(auto) leaves them as they are, and V(none) removes those that this collection set.
        type: raw
        default: auto
      nvidia_driver_peermem:
        description: Whether to load C(nvidia-peermem), now and at boot. V(auto) leaves that as
          it is.
        type: raw
        default: auto
      nvidia_driver_persistence:
        description: Whether to run the persistence daemon with a driver that this collection installed.
          V(false) leaves it as its package set it.
        type: bool
        default: true
      nvidia_driver_device_nodes:
        description: Whether a unit creates the device files at boot, ahead of Slurm, kubelet and
          Docker. V(auto) is for a driver that this collection installed.
        type: raw
        default: auto
      nvidia_driver_allow_replace:
        description: Replace an installed driver that does not meet the other options, while its
          GPUs are idle. There is no rollback, which the playbook C(upgrade) has.
        type: bool
        default: false
      nvidia_driver_take_over:
        description: Replace a runfile driver, or one from mixed sources, with packages, while its
          GPUs are idle.
        type: bool
        default: false
      nvidia_driver_activate:
        description: V(now), or V(next_boot) for a desktop whose GPU is never free. That loads and
          unloads no module, and lets a driver be replaced while its GPUs are in use. New GPU programs
          then do not start until the reboot.
        type: str
        default: now
      nvidia_driver_state:
        description: V(absent) removes what this collection installed, and nothing else. It refuses
          while the GPUs are in use.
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
      gpufleet_allow_reboot:
        description: Reboot where the driver needs it, no job runs and the next boot is sound. Otherwise
          that is reported.
        type: bool
        default: false
      gpufleet_reboot_timeout:
        description: Seconds for a host to come back.
        type: int
        default: 1800
