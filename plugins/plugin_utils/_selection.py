"""Which hosts of a play a playbook works on, and why it leaves out the others."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..module_utils._errors import Refusal
from ._fleet import Fleet
from ._import_condition import save_excluded
from ._plain import plain
from ._reading import from_result
from ._rollout.batches import read_sizes
from ._skips import CONNECTION_VARIABLES, NOT_FOR_WINDOWS, WINDOWS, allows_windows, not_linux
from ._variable_names import refuse_misspelt_variables

if TYPE_CHECKING:
    from ._query import Query

LOST_EARLIER = "It failed or was unreachable earlier in this run."
_PLAY_KEYWORD_VARIABLES = ("gpufleet_hosts", "gpufleet_serial")


def where_query(expression: object) -> Query | None:
    if expression in (None, ""):
        return None
    from ._query import Query  # most runs need no jmespath

    return Query(expression, "gpufleet_where")


def by_variables(fleet: Fleet) -> dict[str, Any]:
    """Refuses a selection that would not do what it says, and leaves out the hosts that must not be contacted."""
    asked = fleet.active if fleet.has_condition else ()
    save_excluded([host for host in asked if fleet.result(host, "__gpufleet_condition").get("skipped")])

    refuse_misspelt_variables(fleet.variables(fleet.first).raw)
    _refuse_split_expression(fleet.extra_vars)
    left_out, ignored, needs_facts = {}, [], False
    for host in fleet.hosts:
        if reason := _why_not_contacted(fleet, host):
            left_out[host] = {"status": "skipped", "message": reason}
            ignored.append(host)
        elif host not in fleet.active:
            left_out[host] = {"status": "unreachable", "message": LOST_EARLIER}
        if host in fleet.active:
            refuse_misspelt_variables(fleet.stored(host))
            _refuse_play_keywords(fleet, host)
            needs_facts |= where_query(fleet.value(host, "gpufleet_where")) is not None
    if serial := fleet.value(fleet.first, "gpufleet_serial"):
        read_sizes(serial, len(fleet.hosts))
    chooses_versions = fleet.value(fleet.first, "__gpufleet_chooses_versions")
    return {
        "left_out": left_out,
        "ignored": ignored,
        "needs_facts": needs_facts,
        "has_condition": fleet.has_condition,
        "same_stack": bool(chooses_versions) and any(fleet.value(host, "gpufleet_same_stack") for host in fleet.hosts),
    }


def _why_not_contacted(fleet: Fleet, host: str) -> str | None:
    reason = not_linux({name: fleet.value(host, name) for name in CONNECTION_VARIABLES})
    if reason == WINDOWS and allows_windows(fleet.value(host, "gpufleet_windows")):
        return None if fleet.value(host, "__gpufleet_works_on_windows") else NOT_FOR_WINDOWS
    return reason


def by_facts(fleet: Fleet) -> dict[str, Any]:
    """Also leaves out the hosts that do not match gpufleet_where, and those whose facts could not be read."""
    left_out = dict(fleet.left_out)
    for host in fleet.hosts:
        if host not in left_out:
            query = where_query(fleet.value(host, "gpufleet_where"))
            if why := why_left_out(fleet.stored(host)["__gpufleet_reading"], query):
                left_out[host] = why
    unmatched = {host for host, why in left_out.items() if why["status"] == "unmatched"}
    return {"left_out": left_out, "ignored": sorted(fleet.ignored | unmatched)}


def why_left_out(result: Mapping[str, Any], query: Query | None) -> dict[str, Any] | None:
    """From one host's result of nvidia_gpu_facts. None for a host that is selected."""
    if query is None and result.get("skipped") and not result.get("unreachable"):
        return None
    reading = from_result(result)
    facts = reading.facts or _facts_without_python(result, query)
    if facts is None:  # it may come back later in the run, and it may not match
        return {"status": reading.status, "message": reading.message}
    return None if query is None or query.matches(facts) else {"status": "unmatched", "message": None}


def _facts_without_python(result: Mapping[str, Any], query: Query | None) -> dict[str, Any] | None:
    """What the shell of a GPU host without Python has told, if that is all that the query asks about."""
    facts = plain(result.get("without_python"))
    if not facts or query is None:
        return None
    from ._raw_host import KNOWN_FACTS

    unknown = {name for gpu in facts["gpus"] for name, value in gpu.items() if value is None} - {"kernel_driver"}
    return facts if query.fields <= KNOWN_FACTS - unknown else None


def _refuse_play_keywords(fleet: Fleet, host: str) -> None:
    for name in _PLAY_KEYWORD_VARIABLES:
        if name in fleet.stored(host) and name not in fleet.extra_vars:
            raise Refusal(
                f"{name} is set in the inventory, for {host}, where Ansible ignores it.",
                f"remove it there, and give it with -e {name}=... or in the vars of import_playbook.",
            )


def _refuse_split_expression(extra_vars: Mapping[str, Any]) -> None:
    """-e cuts name=value at the first space, and what is left of an expression often matches every host."""
    leftovers = any(name == "_raw_params" or not str(name).isidentifier() for name in extra_vars)
    if leftovers and "gpufleet_where" in extra_vars:
        raise Refusal(
            f'-e cut gpufleet_where short at a space, leaving "{extra_vars["gpufleet_where"]}".',
            """quote it twice, as in -e 'gpufleet_where="count > `4`"', or put it in a file and use -e @file.yml.""",
        )
