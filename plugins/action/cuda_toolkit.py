"""The controller's part of cuda_toolkit."""

from __future__ import annotations

from ..module_utils._options.tables.toolkit import ONE_TOOLKIT
from ..plugin_utils._step_action import StepAction


class ActionModule(StepAction):
    OPTIONS = ONE_TOOLKIT
