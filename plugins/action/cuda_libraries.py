"""The controller's part of cuda_libraries."""

from __future__ import annotations

from typing import ClassVar

from ..module_utils._options.option import Table
from ..module_utils._options.tables.libraries import LIBRARIES_CALL
from ..plugin_utils._step_action import StepAction


class ActionModule(StepAction):
    # A src may hold a credential, so no step carries the list.
    OPTIONS: ClassVar[Table] = {**LIBRARIES_CALL, "libraries": LIBRARIES_CALL["libraries"]._replace(secret=True)}
