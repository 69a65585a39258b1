"""Documentation that the installing modules share."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  mirror:
    description:
      - A URL that replaces C(https://developer.download.nvidia.com), V(china) for NVIDIA's copy there,
        or a mapping with a URL for the upstreams C(nvidia), C(epel), C(container), C(runfile) and C(vault).
      - Without C(vault), the vault of Rocky or Alma is looked for at the URL for C(nvidia), and then at its own.
      - Credentials in the URL are kept out of logs, results and world-readable files.
    type: raw
  bundle:
    description:
      - The directory or URL of a bundle that M(gpufleet.nvidia.nvidia_bundle) made. No repository or mirror is asked.
      - From a directory on the controller, each host is sent the files that it needs.
      - Outside check mode, planning too copies those files to O(cache_dir), to check them before anything changes.
    type: raw
  proxy:
    description: An HTTP proxy for every download, as a URL that may hold credentials.
    type: str
  no_proxy:
    description: Hosts and domains that are reached without the proxy, as a list or with commas.
    type: raw
  repo_key_fingerprint:
    description:
      - The fingerprint that the key of NVIDIA's repository must have, or a mapping with the keys of O(mirror).
      - Needed for a mirror that signs with its own key.
    type: raw
  add_repository:
    description: With V(false), no repository is added or enabled, and packages come from those that the host has.
    type: bool
    default: true
  assume_gpus:
    description: Models or architectures to plan for where no GPU is present, such as V(H100) or V([volta, ampere]).
    type: raw
  platform:
    description: Overrides the detected platform. V(linux) lets an image build in a container get a driver.
    type: str
  catalog:
    description: Rows to add to the catalog, under the keys C(gpus), C(drivers), C(toolkits) and C(cudnn).
    type: raw
  lock_timeout:
    description: Seconds to wait, each time, for another program's package lock. At most 86400.
    type: int
    default: 600
  retries:
    description: How often a failed download is tried again. At most 10.
    type: int
    default: 3
  cache_dir:
    description: Where archives and runfiles are kept, by checksum. C(/var/cache/gpufleet), or C(~/.cache/gpufleet).
    type: path
  ca_path:
    description: A file on the host with a private CA, which every download trusts beside the host's own.
    type: path
  conda_channel:
    description: The only channel that the method conda uses.
    type: str
    default: conda-forge
  conda_executable:
    description: conda, mamba or micromamba, where PATH has none or the wrong one.
    type: path
attributes:
  action:
    description: Has an action plugin, for the files that are on the controller.
    support: full
  check_mode:
    description: Simulates the real transaction against a scratch copy of the repository settings.
    support: full
  idempotent:
    description: A second run changes nothing and makes no network request.
    support: full
  platform:
    description: Ubuntu 22.04, 24.04 and 26.04; Rocky, Alma and RHEL 8, 9 and 10; Debian 12 and 13.
    support: full
    platforms: posix
requirements:
  - Python 3.9 or later, and root for packages
"""

    CHANGES = r"""
options: {}
attributes:
  diff_mode:
    description: Shows packages, holds and files.
    support: full
"""

    INDEX = r"""
options:
  index_read_at:
    description:
      - As M(gpufleet.nvidia.nvidia_stack_info) returns it. For an hour after, the package index is not refreshed again.
    type: int
"""

    COMPAT = r"""
options:
  compat:
    description:
      - Let a toolkit that is too new for the driver run through its C(cuda-compat) package, where NVIDIA allows that.
      - Jobs then need the toolkit's C(compat) directory on their library path.
    type: bool
    default: false
"""

    DRIVER_VERSION = r"""
options:
  driver_version:
    description: The driver to plan for, where it is about to change. By default the installed one.
    type: raw
    default: auto
"""
