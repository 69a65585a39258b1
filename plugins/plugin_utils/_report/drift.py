"""Finds where each host differs from its inventory, its lockfile and its install record. It contacts no host."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from ansible.errors import AnsibleError

from ...module_utils._diagnose.files import DAMAGE_CODES
from ...module_utils._errors import Refusal
from ...module_utils._probe.from_facts import host_from_facts
from ...module_utils._stored import DAMAGE
from .._fleet import Fleet
from .._lock.same_stack import choose_stacks
from .._reading import gpu_facts
from .._variables import Variables
from .add_on_drift import add_on_drift, add_on_facts
from .drift_model import FILE, NOT_CHECKED, Drift
from .expected import VARIABLES, read_expected
from .hosts import Host
from .record_drift import record_drift
from .stack_drift import stack_drift

_FILE_PROBLEMS = (*DAMAGE_CODES, "files_replaced")
# All of the facts that the comparison reads.
_PARTS = ("host", "nvswitch", "driver", "container_toolkit", "toolkits", "cudnn", "record")
_GPU_FIELDS = ("pci_device_id", "name", "compute_capability", "kernel_driver", "virtualization", "persistence_mode")
# One host's bad variable or odd facts must not cost the report, and must not pass for no drift.
_CANNOT_COMPARE = (Refusal, AnsibleError, *DAMAGE)
_OLD_FACTS = Drift(NOT_CHECKED, "Its facts are from an earlier release, and lack the record.", "Gather them again.")


class DriftFinder:
    """Hosts with the same variables and the same kind of facts are compared once."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._found: dict[str, tuple[Drift, ...]] = {}

    def with_drift(self, host: Host) -> Host:
        if (facts := host.reading.facts) is None:
            return host
        try:
            values = self._fleet.values(host.name, VARIABLES)
            drift = self._compared(host, facts, values)
        except _CANNOT_COMPARE as error:
            drift = (*_from_record(facts), _not_checked(error))
        drift += tuple(Drift(FILE, row.message, row.fix) for row in host.problems if row.code in _FILE_PROBLEMS)
        return replace(host, drift=drift) if drift else host

    def _compared(self, host: Host, facts: Mapping[str, Any], values: dict[str, Any]) -> tuple[Drift, ...]:
        groups = host.groups if values.get("gpufleet_same_stack") else ()
        same_stack = self._same_stacks.get(host.name) if groups and not values.get("gpufleet_lockfile") else None
        gpus = [[gpu.get(field) for field in _GPU_FIELDS] for gpu in facts["gpus"]]
        parts = (*_PARTS, *add_on_facts(values))
        key = repr((values, groups, same_stack, gpus, [facts.get(part) for part in parts]))
        if key not in self._found:
            variables = Variables({**values, "groups": self._fleet.groups, "group_names": groups})
            self._found[key] = (*_from_record(facts), *_from_variables(facts, variables, same_stack))
        return self._found[key]

    @cached_property
    def _same_stacks(self) -> dict[str, Any]:
        """By host: the choice for its group, or the cause and the fix where there is none."""
        try:
            return choose_stacks(self._fleet, lambda name: gpu_facts(self._fleet.stored(name)))
        except _CANNOT_COMPARE as error:
            failure = _not_checked(error)
            return dict.fromkeys(self._fleet.hosts, (failure.message, failure.fix))


def _from_record(facts: Mapping[str, Any]) -> Iterator[Drift]:
    try:
        yield from record_drift(facts["record"]) if facts.get("record") else [_OLD_FACTS]
    except DAMAGE as error:
        yield _not_checked(error)


def _from_variables(facts: Mapping[str, Any], variables: Variables, same_stack: Any) -> Iterator[Drift]:
    if (facts.get("host") or {}).get("platform") == "windows":
        from .._windows.drift import windows_drift

        yield from windows_drift(facts, variables)
        return
    if same_stack and not isinstance(same_stack, Mapping):
        yield Drift(NOT_CHECKED, *same_stack)
        return
    try:
        host = host_from_facts(facts)
        expected = read_expected(variables, host, same_stack)
        yield from stack_drift(host, facts, expected)
        yield from add_on_drift(facts, variables, expected)
    except _CANNOT_COMPARE as error:
        yield _not_checked(error)


def _not_checked(error: Exception) -> Drift:
    if isinstance(error, AnsibleError):
        fix = "Define what they use where the report can see it, such as in the inventory."
        error = Refusal(f"Its variables cannot be read: {error}", fix)
    if isinstance(error, Refusal):
        return Drift(NOT_CHECKED, error.cause, error.fix)
    return Drift(NOT_CHECKED, "Its facts do not have the shape that nvidia_gpu_facts gives them.", "Gather them again.")
