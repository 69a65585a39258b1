"""Ansible's usual action, which packs the module faster and finds a newer Python on EL8."""

from __future__ import annotations

from ansible.plugins.action import normal

from ..plugin_utils._host_python import HostAction


class ActionModule(HostAction, normal.ActionModule):
    pass
