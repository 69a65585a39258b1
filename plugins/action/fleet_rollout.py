"""Orders the nodes of an upgrade, keeps track of each, and holds the whole run to its failure budget."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

from ..plugin_utils._action import ControllerAction, show
from ..plugin_utils._fleet import Fleet
from ..plugin_utils._rollout import reports
from ..plugin_utils._rollout.batches import make_batches, read_budget, read_sizes
from ..plugin_utils._rollout.progress import this_run
from ..plugin_utils._summary.upgrade import batch_table


def _limits(fleet: Fleet, total: int) -> tuple[list[int], int]:
    """The sizes of the batches, and how many nodes may fail."""
    serial, budget = (fleet.value(fleet.first, name) for name in ("gpufleet_serial", "gpufleet_upgrade_max_failures"))
    return read_sizes(1 if serial is None else serial, total), read_budget(0 if budget is None else budget, total)


def _form_batches(fleet: Fleet) -> dict[str, Any]:
    found = {}
    for host in fleet.hosts:
        plan, unread = fleet.result(host, "__upgrade_plan"), fleet.left_out.get(host, {})
        if host not in fleet.ignored and (unread or not plan.get("skipped")):  # skipped by a `when` of the user
            found[host] = reports.planned(plan, fleet.result(host, "__upgrade_known"), unread)
    sizes, budget = _limits(fleet, len(found))
    batches = make_batches({host: report for host, report in found.items() if report["work"]}, sizes)
    this_run().start(found, batches, budget)
    show(lines := batch_table(batches, found))
    hosts = [host for batch in batches for host in batch.hosts]
    return {"lines": lines, "hosts": hosts, "sizes": [len(batch.hosts) for batch in batches]}


def _follow_node(fleet: Fleet, step: str, after_failure: bool) -> dict[str, Any]:
    """Reads only what this run registered: an earlier upgrade may have left results under the same names."""
    node, progress = fleet.first, this_run()
    result = partial(fleet.result, node)

    if step == "admit":
        if admitted := progress.admit(node):  # the play's strategy names a task only once it has ended
            show([f"{node}: starting; its drain and its switch may each take long"])
        return {"admitted": admitted}

    begun = result("__upgrade_begun")
    last = result("__upgrade_last") if begun.get("next") in ("drain", "advance") else begun
    errors = [result("ansible_failed_result").get("msg", "A task failed.")] if after_failure else []
    if step == "keep_notes":
        progress.keep_notes(node, last.get("notes", ()))
    elif step == "review":
        return reports.reviewed(begun, last, errors)
    else:
        errors = [*result("__upgrade_review")["errors"], *errors]
        finished = {} if after_failure else result("__upgrade_finished")
        progress.record(node, reports.ended(begun, last, finished, result("__upgrade_service"), errors))
    return {}


class ActionModule(ControllerAction):
    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]] = {
        "step": {"required": True, "choices": ["validate", "plan", "admit", "keep_notes", "review", "record"]},
        "after_failure": {"type": "bool", "default": False},
    }

    def act(self, arguments: Mapping[str, Any], fleet: Fleet) -> dict[str, Any]:
        step = arguments["step"]
        if step == "validate":
            _limits(fleet, len(fleet.hosts))
            return {}
        return _form_batches(fleet) if step == "plan" else _follow_node(fleet, step, arguments["after_failure"])
