"""Ansible's usual action, which packs the module faster."""

from __future__ import annotations

from ansible.plugins.action import normal

from ..plugin_utils._quick_packing import QuickPacking


class ActionModule(QuickPacking, normal.ActionModule):
    pass
