"""The controller's part of slurm_gres."""

from __future__ import annotations

from ..module_utils._options.tables.slurm_gres import GRES_OPTIONS, GRES_STEPS
from ..plugin_utils._remote import RescuableAction
from ..plugin_utils._step_action import StepAction


class ActionModule(RescuableAction, StepAction):
    OPTIONS = {**GRES_OPTIONS, "predicted": GRES_STEPS["predicted"]}  # noqa: RUF012
