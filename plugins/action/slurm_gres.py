"""The controller's part of slurm_gres."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from ..module_utils._errors import Refusal
from ..module_utils._options.option import Table
from ..module_utils._options.tables.slurm_gres import GRES_OPTIONS, GRES_STEPS
from ..plugin_utils._remote import RescuableAction
from ..plugin_utils._step_action import StepAction


class ActionModule(RescuableAction, StepAction):
    OPTIONS: ClassVar[Table] = {**GRES_OPTIONS, "predicted": GRES_STEPS["predicted"]}

    def call_module(self, arguments: dict[str, Any], task_vars: Mapping[str, Any] | None) -> dict[str, Any]:
        if arguments.get("host") and not arguments.get("step"):
            raise Refusal("The module alone cannot write on another host.", "Use the role gpufleet.nvidia.slurm_gres.")
        return super().call_module(arguments, task_vars)
