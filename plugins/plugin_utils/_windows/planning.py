"""Runs the planner for a Windows host: with Windows' drivers, archives only, and paths that the planner can read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...module_utils._catalog.windows import for_windows
from ...module_utils._errors import Refusal
from ...module_utils._options.inline import as_data
from ...module_utils._options.parsing import AUTO, read_switch, read_word
from ...module_utils._options.placement import METHODS
from ...module_utils._options.requested_stack import read_catalog, read_requested_stack
from ...module_utils._plan.stack import Stack, resolve
from ...module_utils._probe.model import Host
from .paths import Paths, read_file_path, read_prefix

_NO_FRAMEWORK = "Set gpufleet_framework: [] and gpufleet_environments: {} for this host, and name cuda_toolkit_version."


class Request:
    """From the options of nvidia_stack_info. It is checked before the host is contacted."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options = options
        self.catalog = for_windows(read_catalog(options.get("catalog")))
        self.prefixes: list[str] = []
        self.sources: list[str] = []  # the zips that lie on the host
        if options.get("framework"):
            raise Refusal("Frameworks are chosen from their builds for Linux.", _NO_FRAMEWORK)
        self.bind(Paths(""))

    def bind(self, paths: Paths) -> None:
        """Makes `requested` for the host that has these paths."""
        self._paths, options = paths, self.options
        requested = read_requested_stack(
            self.catalog,
            cuda=self._entries(as_data("cuda_toolkit_version", options["toolkit_version"]), is_toolkit=True),
            cudnn=self._entries(as_data("cudnn_version", options["cudnn_version"]), is_toolkit=False),
            manage=tuple(part for part in options["manage"] if part != "driver"),
            toolkit_components=options.get("toolkit_components"),
            cudnn_components=options.get("cudnn_components"),
            assume_gpus=options.get("assume_gpus"),
        )
        self.requested = requested.with_placements(lambda placement: replace(placement, method="archive"))

    def for_planner(self, host: Host) -> Host:
        """Every toolkit is a folder that cuDNN may go into. Only a copy in a toolkit's home counts as installed."""
        planned = self._paths.for_planner
        toolkits = (replace(row, path=planned(row.path), method="archive", managed=True) for row in host.toolkits)
        copies = (
            replace(copy, path=f"{planned(home)}/bin")
            for copy in host.cudnn
            if (home := copy.path.removesuffix("\\x64").removesuffix("\\bin")) != copy.path and copy.method == "archive"
        )
        return replace(host, toolkits=tuple(toolkits), cudnn=tuple(copies))

    def plan(self, host: Host, absent: list[str]) -> Stack:
        if host.system.architecture != "x86_64":
            raise Refusal(f"Windows on {host.system.architecture} is not supported.", "Leave this host out.")
        stack = resolve(self.for_planner(host), self.requested.without(absent), self.catalog)
        if stack.conflict:
            raise stack.conflict
        stack.reasons[:], stack.warnings[:] = (
            [*map(self._paths.on_host, row)] for row in (stack.reasons, stack.warnings)
        )
        return stack

    def _entries(self, value: Any, is_toolkit: bool) -> Any:
        if isinstance(value, (list, tuple)):
            return [self._entries(item, is_toolkit) for item in value]
        if not isinstance(value, Mapping):
            return value
        entry = {key: self._entries(item, is_toolkit and key != "cudnn") for key, item in value.items()}
        method = read_word("method", entry.get("method"), METHODS["toolkit"])
        if method not in (AUTO, "archive") or (is_toolkit and entry.get("src")):
            what = "A toolkit's src" if method in (AUTO, "archive") else f"The method {method}"
            raise Refusal(f"{what} is for Linux.", "Leave it out for this host, which installs from NVIDIA's zips.")
        if entry.get("prefix"):
            self.prefixes.append(read_prefix(entry["prefix"]))
            entry["prefix"] = self._paths.for_planner(self.prefixes[-1])
        src = entry.get("src")
        if src and "://" not in str(src) and read_switch("remote_src", entry.get("remote_src", True)):
            self.sources.append(read_file_path("src", src))
            entry["src"] = self._paths.for_planner(self.sources[-1])
        return entry
