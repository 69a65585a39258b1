"""The report as one HTML page that needs no network and reads well without JavaScript."""

from __future__ import annotations

import base64
import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...module_utils._catalog.bulletins import KNOWN_UNTIL
from .._summary.table import counted
from .data import totals
from .findings import Case, Findings, ProblemTotal, branch_of
from .hosts import STATUSES, Host
from .markup import Html, table, tag

_SHOWN_HOSTS = 6
_SHOWN_CASES = 2
_HOST_COLUMNS = ("Host", "Status", "GPUs", "Driver", "CUDA", "cuDNN", "OS", "Groups", "Problems")
_FILTER_BOX = Html('<input id="filter" type="search" aria-label="Filter hosts" placeholder="Filter: h100 580 ubuntu">')


def _muted(text: str) -> Html:
    return tag("span", text, class_="muted")


def _badge(word: str) -> Html:
    return tag("span", word, class_=f"badge {word.replace(' ', '-')}")


def _section(anchor: str, heading: str, content: Sequence[str], if_empty: str) -> Html:
    body = tag("div", *content, class_="body") if content else tag("p", if_empty, class_="muted")
    return tag("section", tag("h2", heading), body, id=anchor)


def _host_names(names: Sequence[str]) -> Html:
    shown, rest = names[:_SHOWN_HOSTS], names[_SHOWN_HOSTS:]
    more = tag("details", tag("summary", f"and {len(rest):,} more"), ", ".join(rest)) if rest else ""
    return tag("div", ", ".join(shown), " ", more, class_="names")


def _tiles(findings: Findings) -> Html:
    count = totals(findings)
    tiles = (
        ("gpus", "GPUs", "models", ""),
        ("hosts", "Hosts", "hosts", ""),
        ("errors", "Hosts with errors", "problems", "error"),
        ("warnings", "With warnings", "problems", "warning"),
        ("not_read", "Not read", "problems", "error"),
        ("pending_reboots", "Reboots pending", "reboots", "warning"),
        ("exposed", "Open to a bulletin", "security", "warning"),
        ("drifted", "With drift", "drift", "warning"),
    )
    links = (
        tag("a", tag("b", f"{count[key]:,}", class_=tone if count[key] else ""), label, href=f"#{anchor}")
        for key, label, anchor, tone in tiles
    )
    return tag("nav", *links)


def _bar(label: str, value: int, largest: int, figure: str, tone: str = "") -> Html:
    meter = tag("meter", value=str(value), max=str(largest), aria_label=label, class_=tone)
    return tag("div", tag("span", label), meter, tag("span", figure, class_="figure"), class_="bar")


def _model_bars(findings: Findings) -> list[Html]:
    return [
        _bar(total.model, total.gpus, findings.models[0].gpus, f"{total.gpus:,} in {counted(total.hosts, 'host')}")
        for total in findings.models
    ]


def _version_bars(hosts_by_version: Mapping[str, int], ended_branches: Sequence[str] = ()) -> list[Html]:
    largest = max(hosts_by_version.values(), default=0)
    bars = []
    for version, count in hosts_by_version.items():
        ended = branch_of(version) in ended_branches
        tone = "ended" if ended else "none" if version == "none" else ""
        bars.append(_bar(version + " (EOL)" * ended, count, largest, counted(count, "host"), tone))
    return bars


def _case(case: Case) -> Html:
    fix = tag("p", tag("b", "Fix: "), case.fix)
    return tag("div", _host_names(case.hosts), tag("p", case.message), fix, class_="case")


def _problem(total: ProblemTotal) -> Html:
    shown, rest = total.cases[:_SHOWN_CASES], total.cases[_SHOWN_CASES:]
    more = tag("details", tag("summary", counted(len(rest), "more case")), *map(_case, rest)) if rest else ""
    heading = tag("h3", _badge(total.severity), tag("code", total.code), _muted(counted(total.hosts, "host")))
    return tag("article", heading, tag("div", *map(_case, shown), more))


def _differences(findings: Findings) -> list[Html]:
    alike = defaultdict(list)
    for found in findings.differences:
        alike[found.group, found.what, found.value, found.usual].append(found.host)
    rows = [(_host_names(names), *difference) for difference, names in alike.items()]
    return [table(("Hosts", "Group", "What", "Here", "In the group"), rows)] if rows else []


def _reboots(findings: Findings) -> list[Html]:
    alike = defaultdict(list)
    for host in findings.pending_reboots:
        after = "no working driver" if host.next_boot_ok is False else host.installed_driver or "unknown"
        alike[after].append(host.name)
    rows = [(_host_names(names), after) for after, names in alike.items()]
    return [table(("Hosts", "Driver afterwards"), rows)] if rows else []


def _ended(findings: Findings) -> list[Html]:
    rows = [(row.branch, row.end_of_life or "superseded", _host_names(row.hosts)) for row in findings.ended_branches]
    return [table(("Branch", "Ended", "Hosts"), rows)] if rows else []


def _exposed(findings: Findings) -> list[Html]:
    rows = [
        (_host_names(names), row.subject, str(row.cvss), ", ".join(row.bulletins), row.fix)
        for row, names in findings.exposed.items()
    ]
    rows += [
        (_host_names(names), "Unknown", "", f"Not fully judged, as {why}.", "")
        for why, names in findings.not_judged.items()
    ]
    return [table(("Hosts", "Version", "CVSS", "Bulletins", "Fix"), rows)] if rows else []


def _drift(findings: Findings) -> list[Html]:
    rows = [(_host_names(names), *drift) for drift, names in findings.drift.items()]
    return [table(("Hosts", "Kind", "What", "Fix"), rows)] if rows else []


def _host_row(host: Host) -> Html:
    state = host.driver_state if host.driver_state not in ("ready", "absent") else ""
    reason = (" ", _muted(host.reading.message or "")) if host.status == "skipped" else ()
    return tag(
        "tr",
        tag("td", host.name),
        tag("td", _badge(host.status), *reason, data_sort=str(STATUSES.index(host.status))),
        tag("td", host.gpus),
        tag("td", host.driver, *((" ", _muted(state)) if state else ())),
        tag("td", ", ".join(host.toolkits)),
        tag("td", host.cudnn_by_toolkit),
        tag("td", host.system, title=host.kernel),
        tag("td", ", ".join(host.groups)),
        tag("td", ", ".join(host.problem_codes)),
        data_status=host.status,
    )


def _host_table(findings: Findings) -> list[Html]:
    if not findings.hosts:
        return []
    present = {host.status for host in findings.hosts}
    options = (tag("option", status) for status in STATUSES if status in present)
    status = tag("select", tag("option", "Any status", value=""), *options, id="status", aria_label="Status")
    header = tag("tr", *(tag("th", tag("button", title, type="button"), scope="col") for title in _HOST_COLUMNS))
    return [
        tag("div", _FILTER_BOX, status, tag("output", id="shown", class_="muted"), id="controls", hidden=""),
        tag("table", tag("thead", header), tag("tbody", *map(_host_row, findings.hosts))),
    ]


def _body(findings: Findings) -> Html:
    origin = [f"{findings.generated_at:%Y-%m-%d %H:%M} UTC"]
    origin += ["from cached facts"] if findings.cached else []
    origin += [f"where {findings.where}"] if findings.where else []
    ended = [row.branch for row in findings.ended_branches]
    return tag(
        "main",
        tag("header", tag("h1", findings.title), _muted(" · ".join(origin))),
        _tiles(findings),
        tag(
            "div",
            _section("models", "GPUs by model", _model_bars(findings), "No GPU."),
            _section("drivers", "Drivers", _version_bars(findings.drivers, ended), "No driver."),
            _section("cuda", "CUDA toolkits", _version_bars(findings.toolkits), "No toolkit."),
            class_="row",
        ),
        _section("problems", "Problems", [_problem(total) for total in findings.problems], "None."),
        _section("security", f"Open security bulletins, known up to {KNOWN_UNTIL}", _exposed(findings), "None."),
        _section("drift", "Drift", _drift(findings), "None."),
        _section("differences", "Hosts that differ from their group", _differences(findings), "None."),
        tag(
            "div",
            _section("reboots", "Pending reboots", _reboots(findings), "None."),
            _section("end-of-life", "Driver branches past end of life", _ended(findings), "None."),
            class_="row",
        ),
        _section("hosts", "Hosts", _host_table(findings), "No host matches."),
    )


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def render_html(findings: Findings) -> str:
    style, script = (Path(__file__).with_name(name).read_text("utf-8") for name in ("page.css", "page.js"))
    policy = f"default-src 'none'; base-uri 'none'; style-src {_allowed(style)}; script-src {_allowed(script)}"
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f"{tag('title', findings.title)}\n<style>{style}</style></head>\n"
        f"<body>{_body(findings)}\n<script>{script}</script></body></html>\n"
    )
