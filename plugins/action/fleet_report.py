"""Collects every host's reading in one pass, and prints and writes the report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone
from typing import Any, ClassVar

from ..module_utils._options.requested_stack import read_catalog
from ..module_utils._options.tables.report import REPORT
from ..plugin_utils._action import ControllerAction, show
from ..plugin_utils._fleet import Fleet
from ..plugin_utils._output_directory import check_writable
from ..plugin_utils._reading import Reading, from_facts, from_result
from ..plugin_utils._report.data import totals
from ..plugin_utils._report.drift import DriftFinder
from ..plugin_utils._report.exposure import ExposureFinder
from ..plugin_utils._report.files import DIRECTORY, write_files
from ..plugin_utils._report.findings import Findings, summarise
from ..plugin_utils._report.hosts import Host, describe_host
from ..plugin_utils._report.options import Options, read_options
from ..plugin_utils._report.text import render_text
from ..plugin_utils._selection import LOST_EARLIER, where_query
from ..plugin_utils._summary.table import counted, name_some


def _selected_hosts(fleet: Fleet, cached: bool) -> Iterator[Host]:
    groups = defaultdict(list)
    for group, members in sorted(fleet.groups.items()):
        for name in members if group != "all" else ():
            groups[name].append(group)

    finders: dict[str, ExposureFinder] = {}  # one for each value of gpufleet_catalog
    for name in fleet.hosts:
        if name not in fleet.active:
            reading = Reading("failed", message=LOST_EARLIER)
        elif cached:
            reading = from_facts(fleet.stored(name)["ansible_facts"].get("nvidia_gpu"), "It has no cached GPU facts.")
        else:
            reading = from_result(fleet.stored(name)["__gpufleet_reading"])
        if reading.facts is None and name in fleet.ignored:
            reading = Reading("skipped", message=fleet.left_out[name]["message"])
        added = fleet.values(name, ["gpufleet_catalog"]).get("gpufleet_catalog")
        if (key := repr(added)) not in finders:
            finders[key] = ExposureFinder(read_catalog(added))
        host = describe_host(name, groups[name], reading, finders[key])
        query = where_query(fleet.value(name, "gpufleet_where"))
        if query is None or host.reading.facts is None or query.matches(host.reading.facts):
            yield host


def _reasons_to_fail(findings: Findings, options: Options) -> Iterator[str]:
    def on(names: list[str]) -> str:
        return f"{counted(len(names), 'host')}: {name_some(names)}."

    if options.fail_on and (failing := findings.hosts_with(options.fail_on)):
        yield f"gpufleet_report_fail_on is {options.fail_on}, and that is reached on {on(failing)}"
    if options.fail_on_cvss is not None:
        if exposed := findings.hosts_with_score(options.fail_on_cvss):
            yield f"gpufleet_report_fail_on_cvss is {options.fail_on_cvss}, and that is reached on {on(exposed)}"
        if unknown := [host.name for host in findings.unread] + [row.name for row in findings.hosts if row.not_judged]:
            yield f"gpufleet_report_fail_on_cvss is set, and the score is unknown on {on(unknown)}"
    if options.fail_on_drift:
        drifted = [host.name for host in findings.hosts if host.drift]
        if failing := drifted + [host.name for host in findings.unread]:
            yield f"gpufleet_report_fail_on_drift is set, and drift was found or could not be checked on {on(failing)}"


class ActionModule(ControllerAction):
    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]] = {"validate_only": {"type": "bool", "default": False}}

    def act(self, arguments: Mapping[str, Any], fleet: Fleet) -> dict[str, Any]:
        given = fleet.variables(fleet.first).with_defaults(REPORT)
        options, cached = read_options(given, fleet.groups), given["cached"]
        if options.formats:
            check_writable(DIRECTORY, options.directory)
        if arguments["validate_only"]:
            read_catalog(fleet.value(fleet.first, "gpufleet_catalog"))
            return {"cached": cached}

        hosts = map(DriftFinder(fleet).with_drift, _selected_hosts(fleet, cached))
        where = fleet.value(fleet.first, "gpufleet_where") or None
        now = datetime.now(timezone.utc)
        findings = summarise(hosts, now, options.title, where, cached, options.compared_groups)
        show(render_text(findings))
        if fleet.check_mode:
            files = []
            show(["", "Check mode: no file is written."])
        else:
            files = write_files(findings, options.directory, options.formats)
            show(["", *(f"Wrote {path}" for path in files)])

        result: dict[str, Any] = {"totals": totals(findings), "files": [str(path) for path in files]}
        if reasons := list(_reasons_to_fail(findings, options)):
            result.update(failed=True, msg=" ".join(reasons))
        return result
