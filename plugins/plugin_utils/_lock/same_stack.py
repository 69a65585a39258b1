"""The controller's part of gpufleet_same_stack: the hosts of each group, and the option `locked` for each host."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ...module_utils._errors import Refusal
from ...module_utils._options.option import Table
from ...module_utils._options.parsing import read_switch
from ...module_utils._options.requested_stack import read_catalog, read_requested_stack, stack_arguments
from ...module_utils._options.tables.install import INSTALL
from ...module_utils._options.tables.stack import STACK
from ...module_utils._plan.locked import SAME_STACK, is_served, kind_of
from ...module_utils._plan.same_stack import Member, Offers, choose_same_stack, is_installed_somewhere
from ...module_utils._probe.from_facts import host_from_facts, planned_facts
from ...module_utils._probe.model import Host
from ...module_utils._version import agree, numbers
from .._fleet import Fleet
from .._frameworks import frameworks_for_host
from .._legacy_variables import TRANSLATED
from .._plain import plain
from .._reading import from_result
from .._skips import CONNECTION_VARIABLES, not_linux
from .._summary.table import name_some
from .._variables import Variables
from .group import same_stack_group
from .option import lockfile_in_force

FactsOf = Callable[[str], "Mapping[str, Any] | None"]

_NO_GPUS: Mapping[str, Any] = {"host": {}, "gpus": []}  # for a host that has neither a GPU nor Python
_SECURITY = "gpufleet_upgrade_security"
_SHARED: Table = {name: INSTALL[name] for name in ("catalog", "assume_gpus", "platform")}
_VARIABLES = [*(row.variable for row in (*STACK.values(), *_SHARED.values()) if row.variable), *TRANSLATED]


def groups_of(fleet: Fleet) -> dict[str, list[str]]:
    """The Linux hosts of each group that a host of this run names, and has no lockfile for."""
    asking = (_lock_variables(fleet, host) for host in fleet.hosts)
    named = {same_stack_group(variables) for variables in asking if not lockfile_in_force(variables)}

    def is_linux(host: str) -> bool:
        return not not_linux({**dict.fromkeys(CONNECTION_VARIABLES), **fleet.values(host, CONNECTION_VARIABLES)})

    return {group: sorted(filter(is_linux, fleet.groups[group])) for group in sorted(filter(None, named))}


def _lock_variables(fleet: Fleet, host: str) -> Variables:
    values = fleet.values(host, (SAME_STACK, "gpufleet_lockfile", "__gpufleet_writes_lockfile"))
    return Variables({**values, "groups": fleet.groups, "group_names": fleet.stored(host)["group_names"]})


def members_to_read(fleet: Fleet) -> dict[str, Any]:
    members = {host for hosts in groups_of(fleet).values() for host in hosts}
    return {"inside": sorted(members & fleet.active), "outside": sorted(members - fleet.active)}


def choose_from_readings(fleet: Fleet, offers: Mapping[str, Offers] | None = None) -> dict[str, Any]:
    """A host that cannot be read counts with its cached facts. `offers` are by host."""
    outside = {row["item"]: row for row in fleet.result(fleet.first, "__same_stack_outside").get("results", ())}

    def facts_of(host: str) -> Mapping[str, Any] | None:
        result = outside.get(host) or fleet.result(host, "__same_stack_reading")
        reading = from_result(result)
        is_skipped = reading.status == "skipped"
        cached = plain(fleet.stored(host).get("ansible_facts", {}).get("nvidia_gpu"))
        return reading.facts or result.get("without_python") or cached or (_NO_GPUS if is_skipped else None)

    return _choose(fleet, facts_of, offers or {})


def choose_stacks(fleet: Fleet, facts_of: FactsOf) -> dict[str, Any]:
    """By host: the option `locked` with the driver left open, or the cause and the fix of a refusal."""
    return dict(_choose(fleet, facts_of, {})["options"])


def _choose(fleet: Fleet, facts_of: FactsOf, offers: Mapping[str, Offers]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    to_ask: dict[str, list[str]] = {}  # from one host to all that are like it
    drivers: dict[str, str] = {}  # that stay
    gets_driver: list[str] = []
    for group, names in groups_of(fleet).items():
        own = {name for name in names if same_stack_group(_lock_variables(fleet, name)) == group}
        try:
            members = _members(fleet, {name: facts_of(name) for name in names})
            entries = choose_same_stack(members, [offers[name] for name in names if name in offers])
        except Refusal as refusal:
            cause = f"gpufleet_same_stack cannot choose for the group {group}. {refusal.cause}"
            options.update({name: [cause, refusal.fix] for name in own})
            continue
        options.update({name: {"file": None, "stacks": []} for name in own})  # for the systems that get nothing
        for member, entry in zip(members, entries):
            hosts = [name for name in member.names if name in own]
            option = {"file": None, "stacks": [entry.as_stored()]}
            options.update(dict.fromkeys(hosts, option))
            version = member.host.driver.installed_version or member.host.driver.loaded_version
            if needs_driver := bool(member.targets) and (not version or _is_moved(fleet, member, version)):
                gets_driver += hosts
            elif version:
                drivers.update(dict.fromkeys(member.names, version))
            if hosts and (needs_driver or not is_installed_somewhere(entry, members)):
                to_ask[hosts[0]] = hosts
    return {"options": options, "to_ask": to_ask, "drivers": drivers, "gets_driver": gets_driver}


def _is_moved(fleet: Fleet, member: Member, installed: str) -> bool:
    """Whether a named branch leaves the release open. upgrade takes a newer one, unless it only fixes bulletins."""
    branch, host = member.requested.driver, member.names[0]
    if len(numbers(branch)) != 1 or read_switch(_SECURITY, fleet.value(host, _SECURITY)):
        return False
    return bool(fleet.value(host, "__gpufleet_moves_drivers")) or not agree(installed, branch)


def _members(fleet: Fleet, facts: Mapping[str, Mapping[str, Any] | None]) -> list[Member]:
    if unread := [name for name in facts if not facts[name]]:
        raise Refusal(
            f"The GPUs of {name_some(unread)} could not be read, and no facts are cached.",
            "Bring those hosts back or take them out of the group. With gpufleet_lockfile, no other host is read.",
        )
    alike = defaultdict(list)  # reading a request takes long, so that is done once for these
    for name, known in facts.items():
        alike[repr((fleet.values(name, _VARIABLES), planned_facts(known or {})))].append(name)
    members: dict[str, Member] = {}
    for names in alike.values():
        member = _member(fleet, names[0], host_from_facts(plain(facts[names[0]])))
        if is_served(member.host, member.requested):
            host = replace(member.host, gpus=(), system=replace(member.host.system, kernel=None))
            key = repr((kind_of(member.host, member.requested, member.catalog), host, member.requested))
            members.setdefault(key, member).names.extend(names)
    return list(members.values())


def _member(fleet: Fleet, name: str, host: Host) -> Member:
    variables = fleet.variables(name)
    options = {**{key: row.default for key, row in STACK.items()}, **variables.read_stack({})}
    options.update((options["by_family"] or {}).get(host.system.similar_row.family, {}))
    options["framework"] = frameworks_for_host(options["framework"])
    shared = variables.with_defaults(_SHARED)
    catalog = read_catalog(shared.pop("catalog"))
    requested = read_requested_stack(catalog, **shared, **stack_arguments(options))
    # A named driver counts before upgrade has installed it.
    return Member([], host, replace(requested, allow_replace=requested.driver[0].isdigit()), catalog)
