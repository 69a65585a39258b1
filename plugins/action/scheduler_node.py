"""The controller's part of scheduler_node."""

from __future__ import annotations

from typing import Any, ClassVar

from ..module_utils._options.option import Table
from ..module_utils._options.tables.upgrade import SCHEDULER_NODE
from ..plugin_utils._remote import RescuableAction


class ActionModule(RescuableAction):
    SHARED: ClassVar[Table] = {}
    OPTIONS = SCHEDULER_NODE

    def with_variables(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {"name": self.variables.raw["inventory_hostname"], **super().with_variables(arguments)}
