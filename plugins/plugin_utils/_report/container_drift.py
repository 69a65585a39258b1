"""Compares the container toolkit, and the settings of Docker and containerd, with the variables and the record."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils._options.parsing import AUTO
from ...module_utils._options.tables.container_toolkit import RequestedContainers
from ...module_utils._version import agree
from .drift_model import NOT_CHECKED, PROVISION, SETTING, Drift, lacks, leftover
from .expected import Expected

_SET_UP = f"To set it up, {PROVISION} with gpufleet_container_toolkit: true."


def container_drift(facts: Mapping[str, Any], expected: Expected) -> Iterator[Drift]:
    if "container_toolkit" not in facts:  # of an earlier release, which the record's comparison reports
        return
    version, record, wanted = facts["container_toolkit"]["version"], facts.get("record") or {}, expected.containers
    if "container" in expected.absent:
        if version and record.get("container_toolkit_version"):
            variables = {"nvidia_container_toolkit_state": "absent"}
            yield leftover(f"The container toolkit {version}", "nvidia_container_toolkit", variables)
        return
    asked = expected.container_toolkit
    if (version and asked != AUTO and not agree(version, asked)) or (wanted and not version):
        yield lacks("The container toolkit" if asked == AUTO else f"The container toolkit {asked}", [version])
    for engine in record.get("engines") or ():
        yield from _engine(engine, wanted or RequestedContainers())


def _engine(engine: Mapping[str, Any], wanted: RequestedContainers) -> Iterator[Drift]:
    name, config = engine["name"], engine["config"]
    is_asked = name in (*wanted.runtimes, *wanted.if_installed)
    if not (is_asked or engine["configured"]):
        return
    if engine["has_runtime"] is None:
        yield Drift(NOT_CHECKED, f"{config} cannot be read.", "Run the report with --become, or correct the file.")
    elif not engine["has_runtime"]:
        yield Drift(SETTING, f"{name} has no nvidia runtime in {config}.", _SET_UP)
    elif is_asked and wanted.as_default and not engine["is_default"]:
        yield Drift(SETTING, f"nvidia is asked for as the default runtime of {name}, and is not.", _SET_UP)
    elif engine["restart_required"]:
        fix = f"Run `systemctl restart {name}` there when its containers may stop."
        yield Drift(SETTING, f"{name} still runs with the settings from before the container toolkit's.", fix)
