"""What the playbook plan prints: one block for all the hosts that have the same plan."""

from __future__ import annotations

import textwrap
from functools import partial

from ...module_utils._options.tables.add_ons import ADD_ONS
from .._fleet import Fleet
from .._skips import advice
from .outcomes import Outcome, Result, Summary, add_ons_with_work, errors_of, has_changes, outcomes, versions, with_fix
from .table import counted, describe_gpus, printable

_wrap = partial(textwrap.wrap, width=120, break_on_hyphens=False)
_INSTALL = "Framework"
_REBOOT = {True: "needed", False: "not needed", None: "only if the module that holds the GPUs does not unload"}


def _stack(state: Result) -> str:
    driver, cuda, cudnn = versions(state)
    parts = zip(("driver", "CUDA", "cuDNN by toolkit" if ":" in cudnn else "cuDNN"), (driver, cuda, cudnn))
    return "; ".join(f"{name} {text}" for name, text in parts if text != "-") or "nothing"


def _size(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB" if size >= 1e6 else "under 1 MB"


def _entries(outcome: Outcome) -> list[tuple[str, str]]:
    plan = outcome.result
    entries = [("GPUs", describe_gpus(plan["gpus"])), ("Has", _stack(plan["before"]))] if "before" in plan else []
    entries = entries[:1] if plan.get("partial") else entries
    if outcome.status in ("failed", "unreachable"):
        return [*entries, (outcome.status.capitalize(), outcome.error or "no answer")]
    if reason := outcome.message or plan["skipped_because"]:
        return [*entries, ("Skipped", advice(reason) or reason)]
    stack, changes = plan["stack"], has_changes(plan)
    entries.append(("Gets", _stack(plan["after"]) if changes else "no change"))
    if changes and plan["after"] == plan["before"] and plan["changes"]:
        only_add_ons = not any(plan["steps"].get(part) for part in ("driver", "toolkit", "cudnn"))
        entries.append(("Changes" if only_add_ons else "Repairs", ", ".join(plan["changes"])))
    for name in add_ons_with_work(plan):
        entries += [(ADD_ONS[name].title, step["summary"]) for step in plan["steps"][name]]
    if plan["steps"].get("verify") and not changes:
        entries.append(("Checks", "the host is verified"))
    problems = [row for row in plan.get("problems", ()) if row["severity"] != "info"]
    entries += [(row["severity"].capitalize(), with_fix(row)) for row in problems]
    entries += [("Why", reason) for reason in stack["reasons"]]
    entries += [("Warning", note) for note in plan["notes"]]
    entries += [(_INSTALL, command) for command in stack["pip_install"]]
    entries += [("Image", stack["container_image"])] if stack["container_image"] else []
    if plan.get("partial"):
        return [*entries, ("Python", f"{plan['steps']['python'][0]['package']} is installed first")]
    if changes:
        sizes = [_size(plan["download_bytes"])] if plan["download_bytes"] else []
        sizes += ["the wheels that pip chooses, which are not counted"] if plan.get("downloads_wheels") else []
        entries.append(("Download", ", and ".join(sizes) or "nothing"))
    return [*entries, ("Reboot", _REBOOT[plan["reboot_required"]])]


def summary(fleet: Fleet) -> Summary:
    hosts = outcomes(fleet, "__stack_plan")
    folded: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for outcome in hosts:
        folded.setdefault(tuple(_entries(outcome)), []).append(outcome.host)
    lines = []
    for entries, names in folded.items():
        lines += _wrap(printable(f"{counted(len(names), 'host')}: {', '.join(names)}"))
        previous = None
        for label, text in entries:
            heading = f"  {'' if label == previous else label:<13}"
            if label == _INSTALL:  # a command stays on one line, to be copied
                lines.append(heading + printable(text))
            else:
                lines += _wrap(printable(text), initial_indent=heading, subsequent_indent=" " * 15)
            previous = label
        lines.append("")
    return Summary(lines[:-1], errors_of(hosts))
