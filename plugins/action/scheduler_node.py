"""The controller's part of scheduler_node."""

from __future__ import annotations

from ..plugin_utils._remote import RescuableAction


class ActionModule(RescuableAction):
    pass
