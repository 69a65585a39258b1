"""The results of the playbook verify as JSON and as JUnit XML."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .outcomes import Result
from .table import printable

FORMAT = 1

_JUNIT_TAGS = {"failed": "failure", "skipped": "skipped"}


def render_json(hosts: Sequence[Result], now: datetime) -> str:
    totals = Counter(host["result"] for host in hosts)
    any_passed = any(result.startswith("passed") for result in totals)
    document = {
        "format": FORMAT,
        "generated_at": f"{now:%Y-%m-%dT%H:%M:%SZ}",
        "passed": any_passed and not totals["failed"] and not totals["unreachable"],
        "totals": totals,
        "hosts": hosts,
    }
    return json.dumps(document, indent=2) + "\n"


def _cases(host: Result) -> Iterator[tuple[str, str | None, str]]:
    """Name, JUnit's tag for anything but a pass, and text. Each host has a case, and one that fails has a bad one."""
    for check in host["checks"]:
        text = check["reason"] + (f" Fix: {check['fix']}" if check["fix"] else "")
        yield f"{check['kind']}: {check['subject']}", _JUNIT_TAGS.get(check["status"]), text
    if host["result"] in ("failed", "unreachable"):
        if not any(check["status"] == "failed" for check in host["checks"]):
            yield "verify", "error", host["message"] or host["result"]
    elif not host["checks"]:
        yield "verify", "skipped", host["message"] or host["result"]


def _add_counts(element: Element) -> None:
    for name, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        element.set(name, str(len(list(element.iter(tag)))))


def render_junit(hosts: Sequence[Result], now: datetime) -> str:
    """A suite for each host, and a case for each check. XML cannot hold control characters, so they are replaced."""
    root = Element("testsuites", name="gpufleet.nvidia.verify")
    for host in hosts:
        host_name = printable(host["name"])
        suite = SubElement(root, "testsuite", name=host_name, timestamp=f"{now:%Y-%m-%dT%H:%M:%S}")
        seen: Counter[str] = Counter()
        for name, tag, text in _cases(host):
            seen[name] += 1  # some CI servers show only one of the cases that share a name
            unique = name if seen[name] == 1 else f"{name} ({seen[name]})"
            case = SubElement(suite, "testcase", classname=host_name, name=printable(unique))
            SubElement(case, tag or "system-out", {"message": printable(text)} if tag else {}).text = printable(text)
        if host["warnings"]:
            SubElement(suite, "system-out").text = "\n".join(map(printable, host["warnings"]))
        _add_counts(suite)
    _add_counts(root)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'
