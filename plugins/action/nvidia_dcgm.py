"""The controller's part of nvidia_dcgm."""

from __future__ import annotations

from ..module_utils._options.tables.dcgm import DCGM_CALL
from ..plugin_utils._step_action import StepAction


class ActionModule(StepAction):
    OPTIONS = DCGM_CALL
