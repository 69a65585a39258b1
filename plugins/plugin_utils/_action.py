"""The base of the fleet_* actions, which run on the controller and contact no host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from ansible import constants
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._errors import Refusal
from ._fleet import Fleet
from ._summary.table import printable


class ControllerAction(ActionBase):
    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]] = {}
    _requires_connection = False

    def act(self, arguments: Mapping[str, Any], fleet: Fleet) -> dict[str, Any]:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: Mapping[str, Any] | None = None) -> dict[str, Any]:
        result = {"changed": False, **super().run(tmp, task_vars)}
        __, arguments = self.validate_argument_spec(self.ARGUMENTS)
        try:
            return {**result, **self.act(arguments, Fleet(self, task_vars or {}))}
        except Refusal as refusal:
            return {**result, "failed": True, "msg": str(refusal)}


def show(lines: Sequence[str]) -> None:
    """Print lines as they are; callbacks would quote and escape them."""
    if lines and "json" not in constants.DEFAULT_STDOUT_CALLBACK:  # there a program is reading
        Display().display("\n".join(map(printable, lines)))
