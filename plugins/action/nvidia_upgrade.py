"""The controller's part of nvidia_upgrade."""

from __future__ import annotations

from typing import Any

from ..module_utils._options.tables.add_ons import UPGRADED_ADD_ONS
from ..module_utils._options.tables.upgrade import UPGRADE
from ..plugin_utils._add_ons import add_on_options
from ..plugin_utils._lock.option import locked_option
from ..plugin_utils._rollout.node_action import NodeAction


class ActionModule(NodeAction):
    OPTIONS = UPGRADE

    def with_variables(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A rollback follows the node's journal, so no lockfile stands in its way."""
        add_ons = {name: row for name, row in add_on_options(self.variables).items() if name in UPGRADED_ADD_ONS}
        arguments = {**add_ons, **super().with_variables(arguments)}
        locked = None if arguments.get("rollback") else locked_option(self.variables)
        return {**arguments, "locked": locked} if locked else arguments
