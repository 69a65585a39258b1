"""The attributes that the modules on a host share. A module's own documentation says only what differs."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
attributes:
  action:
    description: Has an action plugin, which runs on the controller.
    support: full
  check_mode:
    description: Can run in check mode.
    support: full
  diff_mode:
    description: Returns what changed when in diff mode.
    support: none
  platform:
    description: The systems that it runs on.
    support: N/A
    platforms: posix
"""

    INSTALL = r"""
attributes:
  action:
    description: Has an action plugin, for the files that are on the controller.
    support: full
  check_mode:
    description: Simulates the real transaction against a scratch copy of the repository settings.
    support: full
  diff_mode:
    description: In diff mode, shows the packages, holds and files that changed.
    support: full
  idempotent:
    description: A second run changes nothing and makes no network request.
    support: full
  platform:
    description:
      - Ubuntu 22.04, 24.04 and 26.04, Debian 12 and 13, and their derivatives; Rocky, Alma, Oracle Linux and RHEL 8, 9
        and 10; CentOS Stream 9 and 10; Amazon Linux 2023.
      - Any other Linux with glibc 2.28 or later gets toolkits and cuDNN from archives.
    support: full
    platforms: posix
requirements:
  - Python 3.9 or later, and root for packages
"""
