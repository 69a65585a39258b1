"""An action for which a lost host is a failure like any other: it can be rescued, and the run goes on to its table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ._ansible_internals import forget_remote_folder
from ._bundle_push import BundleAction


class RescuableAction(BundleAction):
    def run(self, tmp: None = None, task_vars: Mapping[str, Any] | None = None) -> dict[str, Any]:
        try:
            return super().run(tmp, task_vars)
        except AnsibleConnectionFailure as failure:
            forget_remote_folder(self)
            host = self._task.delegate_to or "The node"
            message = f"{host} cannot be reached: {str(failure).strip()} Fix: Run again once it can."
            return {"changed": False, "failed": True, "lost": True, "msg": message}
