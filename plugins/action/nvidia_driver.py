"""The controller's part of nvidia_driver."""

from __future__ import annotations

from ..module_utils._options.tables.driver import DRIVER_OPTIONS
from ..plugin_utils._step_action import StepAction


class ActionModule(StepAction):
    OPTIONS = DRIVER_OPTIONS
