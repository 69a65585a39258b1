"""Orders the nodes of an upgrade, and holds the whole run to its failure budget."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from ansible import constants

from ..plugin_utils._action import ControllerAction, show
from ..plugin_utils._plain import plain
from ..plugin_utils._rollout import reports
from ..plugin_utils._rollout.batches import make_batches, read_budget, read_sizes
from ..plugin_utils._rollout.progress import Progress


class ActionModule(ControllerAction):
    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]] = {
        "step": {"type": "str", "required": True, "choices": ["validate", "plan", "admit", "record", "sum_up"]},
        "serial": {"type": "raw", "default": 1},
        "max_failures": {"type": "raw", "default": 0},
        "results": {"type": "dict", "default": {}},
    }

    def act(self, arguments: Mapping[str, Any], task_vars: Mapping[str, Any]) -> dict[str, Any]:
        step, host, results = arguments["step"], str(task_vars["inventory_hostname"]), plain(arguments["results"])
        progress = Progress(Path(constants.DEFAULT_LOCAL_TMP, "gpufleet-rollout"))
        if step == "admit":
            admitted = progress.admit(host)
            if admitted:  # the play's strategy names a task only once it has ended, which can be hours later
                show([f"{host}: starting; its drain and its switch may each take long"])
            return {"admitted": admitted}
        if step == "record":
            progress.record(host, reports.ended(**results))
            return {}
        if step == "sum_up":
            return self._sum_up(progress)
        rows = zip(*(results.get(name, ()) for name in ("hosts", "plans", "schedulers", "unread")))
        found = {host: report for host, *answers in rows if (report := reports.planned(*answers))}
        sizes = read_sizes(plain(arguments["serial"]), len(found))
        budget = read_budget(plain(arguments["max_failures"]), len(found))
        if step == "validate":
            return {}
        batches = make_batches({host: report for host, report in found.items() if report["work"]}, sizes)
        progress.start(found, batches, budget)
        show(lines := reports.batch_table(batches, found))
        return {
            "lines": lines,
            "hosts": [host for batch in batches for host in batch.hosts],
            "sizes": [len(batch.hosts) for batch in batches],
        }

    def _sum_up(self, progress: Progress) -> dict[str, Any]:
        found = progress.reports()
        show(lines := reports.closing_table(found, progress.stopped_because(), self._task.check_mode))
        errors = {host: report["error"] or report["incomplete"] for host, report in found.items()}
        return {"lines": lines, "errors": {host: error for host, error in errors.items() if error}}
