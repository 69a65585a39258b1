"""What the variables name and a Windows host lacks, for the report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils._options.tables.install import INSTALL
from ...module_utils._options.tables.stack import PLAN
from ...module_utils._plan.conflict import Conflict
from ...module_utils._probe.from_facts import host_from_facts
from ...module_utils._version import agree
from .._report.drift_model import PROVISION, VERSION, Drift
from .._variables import Variables
from .paths import Paths
from .planning import Request

_OPTIONS = {**PLAN, **{name: INSTALL[name] for name in ("assume_gpus", "catalog")}}


def windows_drift(facts: Mapping[str, Any], variables: Variables) -> Iterator[Drift]:
    options = {
        **{name: row.default for name, row in _OPTIONS.items()},
        **variables.read_stack(variables.read(_OPTIONS)),
    }
    request, paths = Request(options), Paths(r"C:\Program Files")
    request.bind(paths)
    try:
        stack = request.plan(
            host_from_facts(facts), [part for part in options["manage"] if options[f"{part}_state"] == "absent"]
        )
    except Conflict as conflict:
        yield Drift(VERSION, paths.on_host(conflict.cause), paths.on_host(conflict.fix))
        return
    for toolkit, cudnn in stack.toolkits:
        lacking = []
        if toolkit and not toolkit.installed and toolkit.requested in request.requested.named_toolkits:
            lacking.append(f"CUDA {toolkit.version}")
        # The planner leaves it to the host to tell whether a src is installed.
        copies = [
            copy
            for copy in request.for_planner(host_from_facts(facts)).cudnn
            if cudnn and copy.path == f"{cudnn.home}/bin"
        ]
        if cudnn and cudnn.named and not any(agree(str(copy.version), cudnn.version) for copy in copies):
            lacking.append(f"cuDNN {cudnn.version} for CUDA {cudnn.cuda_major}")
        for name in lacking:
            yield Drift(VERSION, f"{name} is asked for, and is not installed.", f"To install it, {PROVISION}.")
