"""The controller's part of cudnn_install."""

from __future__ import annotations

from ..module_utils._options.tables.cudnn import ONE_CUDNN
from ..plugin_utils._step_action import StepAction


class ActionModule(StepAction):
    OPTIONS = ONE_CUDNN
