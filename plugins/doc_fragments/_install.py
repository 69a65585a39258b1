"""The attributes that the installing modules share."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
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
