"""The end of the playbook lock: it joins the hosts' entries, writes the lockfile and prints what is in it."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import product

from ...module_utils._errors import Refusal
from ...module_utils._plan.locked import SAME_STACK
from ...module_utils._version import agree, numbers
from .._fleet import Fleet
from .._lock.file import Entry, identity, read_lockfile, write_lockfile
from .._lock.option import lockfile_path
from .._lock.requested import version_variables
from .outcomes import Outcome, Summary, errors_of, outcomes
from .table import folded_remarks, name_some, render_table

Outside = Callable[[], "list[dict[str, str]]"]  # the variables of the hosts that are not in this run

DEFAULT_FILE = "gpufleet.lock"
_NO_PYTHON = "It has no Python 3.9, so its versions cannot be read. Fix: Install python3.12 there, or run provision."


def _path(fleet: Fleet, host: str) -> str:
    return lockfile_path(fleet.variables(host)) or os.path.abspath(DEFAULT_FILE)


def _earlier(path: str) -> list[Entry]:
    return read_lockfile(path) if os.path.exists(path) else []


def validate(fleet: Fleet) -> None:
    """A file that cannot be read is never overwritten, and that shows before the hosts are asked."""
    for path in {_path(fleet, host) for host in fleet.hosts}:
        _earlier(path)


def summary(fleet: Fleet) -> Summary:
    hosts = outcomes(fleet, "__lock_entry")
    by_file = defaultdict(list)
    for outcome in hosts:
        if outcome.result.get("partial") and not outcome.result["skipped_because"]:
            outcome.fail(_NO_PYTHON)
        elif outcome.status == "ok" and outcome.result.get("entry"):
            by_file[_path(fleet, outcome.host)].append(outcome)
    lines = folded_remarks((row.host, (*row.result.get("notes", ()), row.error)) for row in hosts)
    if any(outcome.status in ("failed", "unreachable") for outcome in hosts):
        lines.append("No lockfile is written. Fix: Correct the errors above, or leave those hosts out with --limit.")
    elif not by_file:
        lines.append("No host gets a driver, a toolkit or cuDNN, so no lockfile is written.")
    else:
        lines += [line for path in sorted(by_file) for line in _update(fleet, path, by_file[path])]
    return Summary(lines, errors_of(hosts))


def _update(fleet: Fleet, path: str, hosts: Sequence[Outcome]) -> list[str]:
    alike = defaultdict(list)
    for outcome in hosts:
        entry = {**outcome.result["entry"], "variables": version_variables(fleet.variables(outcome.host))}
        alike[identity(entry)].append((outcome, {key: value for key, value in entry.items() if value}))
    earlier, entries, rows, remarks = _earlier(path), [], [], []
    outside = cache(partial(_variables_outside, fleet))
    for key in sorted(alike):
        entry = _most_installed(alike[key])
        is_fresh = not any(outcome.result["installed"] for outcome, __ in alike[key])
        old = next((old for old in earlier if identity(old) == key), entry)
        is_shared = old != entry and old.get("variables", {}) in outside()
        if is_shared and is_fresh and SAME_STACK not in old.get("variables", {}):
            entry = old  # a new node must not move its siblings to the releases of the day
        elif is_shared:
            remarks.append(f"The entry for {key[0]} has changed, for hosts outside this run too.")
        entries.append(entry)
        names = [outcome.host for outcome, __ in alike[key]]
        state = (
            "unchanged" if entry in earlier else "changed" if key[0] in (old.get("kind") for old in earlier) else "new"
        )
        rows.append([key[0], name_some(names), *_versions(entry), state])
        if others := [outcome.host for outcome, own in alike[key] if own != entry and outcome.result["installed"]]:
            remarks.append(f"The locked stack is not the one of {name_some(others)}. The playbook upgrade moves them.")
    kept = _still_needed(earlier, entries, outside, bool(fleet.value(fleet.first, "ansible_limit")))
    _require_one_stack(path, entries, kept, outside)
    entries += kept
    if sorted(entries, key=identity) == sorted(earlier, key=identity):
        result = f"{path} is up to date."
    elif fleet.check_mode:
        result = f"Check mode: {path} is not written."
    else:
        write_lockfile(path, entries)
        result = f"Wrote {path}"
    return [*render_table(["KIND", "HOSTS", "DRIVER", "CUDA", "CUDNN", "ENTRY"], rows), "", *remarks, result]


def _most_installed(alike: Sequence[tuple[Outcome, Entry]]) -> Entry:
    """Where hosts of one kind differ: the stack that is installed most, and of two such the newer one."""
    installed: Counter[str] = Counter()
    for outcome, entry in alike:
        installed[repr(entry)] += outcome.result["installed"]
    entries = (entry for __, entry in alike)
    return max(entries, key=lambda entry: (installed[repr(entry)], [*map(numbers, _versions(entry))], repr(entry)))


def _variables_outside(fleet: Fleet) -> list[dict[str, str]]:
    asked = {outcome.host for outcome in outcomes(fleet, "__lock_entry")}
    return [version_variables(fleet.variables(host)) for host in fleet.groups["all"] if host not in asked]


def _still_needed(earlier: list[Entry], entries: list[Entry], outside: Outside, is_limited: bool) -> list[Entry]:
    """The earlier entries for other kinds of host, and for the variables of hosts outside this run."""
    kinds, replaced = {entry["kind"] for entry in entries}, set(map(identity, entries))
    rest = [old for old in earlier if identity(old) not in replaced]
    if is_limited:  # a variable given with -e shows on the other hosts too, and hides which entry is theirs
        return rest
    return [old for old in rest if old.get("kind") not in kinds or old.get("variables", {}) in outside()]


def _require_one_stack(path: str, entries: list[Entry], kept: list[Entry], outside: Outside) -> None:
    """A run for a part of a group must not leave the rest locked at another stack."""
    for entry, old in product(entries, kept):
        group, theirs = entry.get("variables", {}).get(SAME_STACK), old.get("variables", {})
        if group and group == theirs.get(SAME_STACK) and not _share_a_stack(entry, old) and theirs in outside():
            raise Refusal(
                f"The group {group} now gets another stack than {path} has for {old.get('kind')}.",
                "Run lock for the whole group. If it has no such host any more, delete that entry.",
            )


def _share_a_stack(first: Entry, second: Entry) -> bool:
    """As far as both have each part."""
    rows = zip(first.get("toolkits", ()), second.get("toolkits", ()))
    same_libraries = all(
        agree(one[part]["version"], other[part]["version"]) for one, other in rows for part in {*one} & {*other}
    )
    return same_libraries and all(
        one == other for one, other in zip(first.get("frameworks", ()), second.get("frameworks", ()))
    )


def _versions(entry: Entry) -> list[str]:
    toolkits = entry.get("toolkits", ())
    cuda, cudnn = (", ".join(row[part]["version"] for row in toolkits if part in row) for part in ("cuda", "cudnn"))
    return [entry.get("driver", {}).get("version", "-"), cuda or "-", cudnn or "-"]
