"""The controller's part of nvidia_gpu_settings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._options.tables.gpu_settings import GPU_SETTINGS
from ..plugin_utils._mig_parted import with_configurations
from ..plugin_utils._step_action import StepAction


class ActionModule(StepAction):
    OPTIONS = GPU_SETTINGS

    def call_module(self, arguments: dict[str, Any], task_vars: Mapping[str, Any] | None) -> dict[str, Any]:
        return super().call_module(with_configurations(arguments), task_vars)
