"""The list of dnf's versionlock plugin, edited as a file: the plugin's own command needs the repositories."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from ..._probe.machine import Machine
from ..._system import files
from .view import parse_repos

_ENTRY = re.compile(r"([\w.+-]+)-[0-9]+:[^-]+-[^-]+")


def _read(machine: Machine) -> tuple[str, list[str]]:
    settings = parse_repos(machine.read("/etc/dnf/plugins/versionlock.conf")).get("main", {})
    path = settings.get("locklist", "/etc/dnf/plugins/versionlock.list")
    return path, machine.read_bytes(path).decode("utf-8", "surrogateescape").splitlines()


def locked_name(line: str) -> str:
    """The package of a lock; a pattern stands for itself, and a comment for nothing."""
    found = _ENTRY.fullmatch(line.strip())
    return found.group(1) if found else line.partition("#")[0].strip()


def locked_names(machine: Machine) -> set[str]:
    return set(map(locked_name, _read(machine)[1])) - {""}


def replace_locks(machine: Machine, names: Iterable[str], versions: Mapping[str, str]) -> None:
    (path, lines), dropped = _read(machine), set(names)
    lines = [line for line in lines if locked_name(line) not in dropped]
    lines += [f"{name}-{version if ':' in version else '0:' + version}.*" for name, version in versions.items()]
    files.write(machine.path(path), "".join(f"{line}\n" for line in lines).encode("utf-8", "surrogateescape"))
