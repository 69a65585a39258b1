"""Collects every host's reading in one pass, and prints and writes the report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone
from typing import Any, ClassVar

from ..plugin_utils._action import ControllerAction, show
from ..plugin_utils._plain import plain
from ..plugin_utils._reading import Reading, from_facts, from_result, where_query
from ..plugin_utils._report.data import totals
from ..plugin_utils._report.files import check_writable, write_files
from ..plugin_utils._report.fleet import summarise
from ..plugin_utils._report.hosts import Host, describe_host
from ..plugin_utils._report.options import read_options
from ..plugin_utils._report.text import render_text
from ..plugin_utils._skips import not_linux
from ..plugin_utils._table import counted, name_some


class ActionModule(ControllerAction):
    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]] = {
        "readings": {"type": "str"},
        "dir": {"type": "str", "default": "gpufleet-report"},
        "formats": {"type": "raw", "default": ["json", "csv", "html"]},
        "fail_on": {"type": "raw", "default": "never"},
        "title": {"type": "str", "default": "GPU fleet"},
        "groups": {"type": "raw", "default": []},
        "validate_only": {"type": "bool", "default": False},
    }

    def act(self, arguments: Mapping[str, Any], task_vars: Mapping[str, Any]) -> dict[str, Any]:
        options = read_options(plain(arguments), task_vars["groups"])
        if options.formats:
            check_writable(options.directory)
        if arguments["validate_only"]:
            return {}

        where = plain(self._templar.template(task_vars.get("gpufleet_where"))) or None
        hosts = self._selected_hosts(task_vars, arguments["readings"], where)
        now = datetime.now(timezone.utc)
        fleet = summarise(hosts, now, options.title, where, not arguments["readings"], options.compared_groups)
        show(render_text(fleet))
        if self._task.check_mode:
            files = []
            show(["", "Check mode: no file is written."])
        else:
            files = write_files(fleet, options.directory, options.formats)
            show(["", *(f"Wrote {path}" for path in files)])

        result: dict[str, Any] = {"totals": totals(fleet), "files": [str(path) for path in files]}
        failing = fleet.hosts_with(options.fail_on) if options.fail_on else []
        if failing:
            cause = f"gpufleet_report_fail_on is {options.fail_on}, and that is reached on"
            result.update(failed=True, msg=f"{cause} {counted(len(failing), 'host')}: {name_some(failing)}.")
        return result

    def _selected_hosts(self, task_vars: Mapping[str, Any], register: str | None, where: object) -> Iterator[Host]:
        groups = defaultdict(list)
        for group, members in sorted(plain(task_vars["groups"]).items()):
            for name in members if group != "all" else ():
                groups[name].append(group)
        active = set(task_vars["ansible_play_hosts"])
        hostvars = task_vars["hostvars"]
        # hostvars lacks the play's own variables, which is where import_playbook puts its vars.
        where_is_the_plays = "gpufleet_where" in self._task.get_play().vars

        for name in plain(task_vars["ansible_play_hosts_all"]):
            variables = hostvars.raw_get(name)  # untemplated: faster, and braces in a fact stay text
            if name not in active:
                reading = Reading("failed", message="It failed or was unreachable earlier in this run.")
            elif register:
                reading = from_result(variables.get(register) or {})
            else:
                reading = from_facts(variables["ansible_facts"].get("nvidia_gpu"), "It has no cached GPU facts.")
            if reading.facts is None and (reason := not_linux(hostvars[name])):
                reading = Reading("skipped", message=reason)
            host = describe_host(name, groups[name], reading)

            if where_is_the_plays:
                query = where_query(where)
            else:
                query = where_query(hostvars[name]["gpufleet_where"] if "gpufleet_where" in variables else None)
            if query is None or host.reading.facts is None or query.matches(host.reading.facts):
                yield host
