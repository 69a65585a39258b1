"""The attributes of the modules that are only an action plugin."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
attributes:
  action:
    description: Runs on the controller, as an action plugin.
    support: full
  async:
    description: Can be used with the keyword C(async).
    support: none
  check_mode:
    description: Can run in check mode.
    support: full
  diff_mode:
    description: Returns what changed when in diff mode.
    support: N/A
    details: It never reports a change.
  platform:
    description: The systems that it runs on.
    support: N/A
    details: It contacts no host.
    platforms: all
"""
