"""The base of the actions of the four modules that carry out the steps of a plan."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._errors import Refusal
from ..module_utils._options.placement import listed_urls
from ..module_utils._options.tables.install import PLANNED
from ..module_utils._options.tables.stack import STACK
from ._bundle_push import BundleAction
from ._plain import plain


class StepAction(BundleAction):
    def call_module(self, arguments: dict[str, Any], task_vars: Mapping[str, Any] | None) -> dict[str, Any]:
        step = plain(arguments.pop("planned", None))
        if step is not None and not isinstance(step, dict):
            raise Refusal("planned is not a step.", "Give one entry of the steps that nvidia_stack_info returns.")
        return super().call_module({**self._options_of(step), **arguments} if step else arguments, task_vars)

    def _options_of(self, step: Mapping[str, Any]) -> dict[str, Any]:
        """No result carries a credential, so those are read from the variables again."""
        options = {name: step[name] for name in (*self.OPTIONS, *PLANNED) if step.get(name) is not None}
        options.update(self.variables.read({name: option for name, option in self.OPTIONS.items() if option.secret}))
        if step.get("src_index") is not None:
            versions = {name: STACK[name] for name in ("toolkit_version", "cudnn_version")}
            options["src"] = listed_urls(**self.variables.with_defaults(versions))[step["src_index"]]
        return options
