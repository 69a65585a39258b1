"""The controller's part of nvidia_container_toolkit."""

from __future__ import annotations

from ..module_utils._options.tables.container_toolkit import CONTAINER_OPTIONS
from ..plugin_utils._step_action import StepAction


class ActionModule(StepAction):
    OPTIONS = CONTAINER_OPTIONS
