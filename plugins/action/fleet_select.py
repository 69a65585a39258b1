"""Chooses, once for the whole play, the hosts that the next tasks of a playbook work on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from ..plugin_utils._action import ControllerAction
from ..plugin_utils._ansible_internals import command_line_option
from ..plugin_utils._fleet import Fleet
from ..plugin_utils._selection import by_facts, by_variables
from ..plugin_utils._summary.outcomes import add_ons_with_work, has_changes
from ..plugin_utils._summary.provision import has_work, planned


def _by_plan(fleet: Fleet) -> dict[str, Any]:
    """In check mode nothing gets installed, so only a host that needs no change can be verified."""
    outcomes = planned(fleet)
    plans = {outcome.host: outcome.result for outcome in outcomes if has_work(outcome)}
    can_be_verified = (host for host, plan in plans.items() if not (fleet.check_mode and has_changes(plan)))
    # No play can read gpufleet_result then, and a large fleet is spared its time and its lines.
    ends_the_run = command_line_option("args")[-1] == "gpufleet.nvidia.provision"
    with_result = [] if ends_the_run else [outcome.host for outcome in outcomes if outcome.status == "ok"]
    return {
        "hosts": list(plans),
        "with_add_ons": [host for host, plan in plans.items() if add_ons_with_work(plan)],
        "to_verify": [host for host in can_be_verified if plans[host]["steps"].get("verify")],
        "with_result": with_result,
        "only_result": [host for host in with_result if host not in plans],
    }


def _for_bundle(fleet: Fleet) -> dict[str, Any]:
    from ..plugin_utils._bundle.builders import described_hosts  # only a bundle needs it

    return {"nodes": described_hosts(fleet)}


def _builders(fleet: Fleet) -> dict[str, Any]:
    from ..plugin_utils._bundle.builders import choose_builders

    candidates = fleet.result(fleet.first, "__bundle_hosts")["nodes"]
    return {"hosts": choose_builders(candidates, fleet.value(fleet.first, "gpufleet_bundle_for"))}


def _same_stack_members(fleet: Fleet) -> dict[str, Any]:
    from ..plugin_utils._lock.same_stack import members_to_read

    return members_to_read(fleet)


def _same_stack(fleet: Fleet) -> dict[str, Any]:
    from ..plugin_utils._lock.same_stack import choose_from_readings

    return choose_from_readings(fleet)


def _same_releases(fleet: Fleet) -> dict[str, Any]:
    from ..plugin_utils._lock.same_releases import with_same_releases

    return with_same_releases(fleet)


_CHOICES = {
    "usable": by_variables,
    "matching": by_facts,
    "with_work": _by_plan,
    "for_bundle": _for_bundle,
    "builders": _builders,
    "same_stack_members": _same_stack_members,
    "same_stack": _same_stack,
    "same_releases": _same_releases,
}


class ActionModule(ControllerAction):
    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]] = {"hosts": {"required": True, "choices": list(_CHOICES)}}

    def act(self, arguments: Mapping[str, Any], fleet: Fleet) -> dict[str, Any]:
        return _CHOICES[arguments["hosts"]](fleet)
