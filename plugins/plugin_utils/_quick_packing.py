"""Ansible parses every file that a module imports, and a third of that time goes to collecting garbage in vain."""

from __future__ import annotations

import gc
from typing import Any

from ansible.plugins.action import ActionBase


class QuickPacking(ActionBase):
    def _execute_module(self, *args: Any, **kwargs: Any) -> Any:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super()._execute_module(*args, **kwargs)
        finally:
            if was_enabled:
                gc.enable()
