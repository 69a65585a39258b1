"""What the install record says of a host, and where the host differs from it."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._stored import CANNOT_READ, load_stored
from .._version import agree, upstream
from .container_engines import read_engines
from .container_toolkit import container_toolkit_version
from .cuda.toolkits import DEFAULT_LINK
from .damage.file_status import MISSING, UNREADABLE
from .damage.prefix_changes import inspect
from .holds import held_packages
from .machine import Machine
from .model import Host
from .prefix_records import ENVIRONMENT, TOOLKIT, read_installed
from .recorded import (
    KEPT_GPU_SETTINGS,
    KERNEL_PIN,
    PARAMETERS,
    PEERMEM,
    RECORD_PATH,
    is_left_to_a_user,
    recorded_components,
    recorded_environments,
    recorded_homes,
)

_SHA256 = re.compile(r"\b(?<!:)[0-9a-f]{64}\b")
# Debian's module files have other names, and our file repeats each line for those.
_OPTIONS = re.compile(r"^options nvidia(?:-uvm|-modeset|-drm|-peermem)? .*", re.MULTILINE)


class Difference(NamedTuple):
    kind: str  # version, gone, hold, missing, changed, not_loaded, pinned, closed or unreadable
    component: str
    subject: str  # a package, a path or a kernel module
    recorded: str | None = None  # these two are versions
    found: str | None = None


def read_record_facts(machine: Machine, host: Host) -> dict[str, Any]:
    try:
        return _describe(machine, host, dict(recorded_components(machine)))
    except CANNOT_READ:
        return {**_describe(machine, host, {}), "differences": [Difference("unreadable", "", RECORD_PATH)._asdict()]}


def _describe(machine: Machine, host: Host, entries: dict[str, Any]) -> dict[str, Any]:
    homes = [home for home in recorded_homes(machine) or () if home.owner == TOOLKIT]
    toolkits = [_toolkit(machine, machine.resolve(home.path), home.version) for home in homes]
    wanted = {name: entry.get("wanted") or {} for name, entry in entries.items()}
    written = entries.get("driver", {}).get("files") or {}
    parameters = _OPTIONS.findall(machine.read(PARAMETERS))
    differences = [
        *_packages(machine, host, entries),
        *(row for name, entry in entries.items() for row in _files(machine, name, entry.get("files") or {})),
        *(row for toolkit in toolkits for row in _environment(machine, toolkit["path"], toolkit["modulefile"])),
        *(_modules(machine, written) if host.driver.loaded_version else ()),
        *([Difference("pinned", "kernel", KERNEL_PIN)] if machine.exists(KERNEL_PIN) else ()),
    ]
    return {
        "driver_version": wanted.get("driver", {}).get("version"),
        "driver_source": wanted.get("driver", {}).get("source"),
        "toolkits": toolkits,
        "cudnn_packages": [
            {"version": row["version"], "cuda_major": int(row["cuda_major"])}
            for name, row in wanted.items()
            if re.fullmatch(r"cudnn[0-9]+-cuda-[0-9]+", name) and {"version", "cuda_major"} <= set(row)
        ],
        "container_toolkit_version": wanted.get("container-toolkit", {}).get("version"),
        "engines": list(read_engines(machine, entries)) if container_toolkit_version(host.packages) else [],
        "environments": _virtual_environments(machine),
        "peermem": PEERMEM in written,
        "module_parameters": parameters,
        "loaded_parameters": machine.read("/proc/driver/nvidia/params") if parameters else None,
        "slurm_gres": _slurm_gres(machine, wanted.get("slurm-gres")),
        "gpu_settings": _gpu_settings(machine),
        "differences": [row._asdict() for row in differences],
    }


def _gpu_settings(machine: Machine) -> list[dict[str, Any]]:
    """A file that cannot be read brings nothing back at boot either."""
    try:
        rows = load_stored(machine.read(KEPT_GPU_SETTINGS), KEPT_GPU_SETTINGS, 1)["gpus"]
        return [
            {
                "pci_bus_id": row["bus_id"],
                "values": dict(row["wanted"]),
                "mig_devices": list(row.get("mig_devices", ())),
            }
            for row in rows
        ]
    except CANNOT_READ:
        return []


def _slurm_gres(machine: Machine, wanted: dict[str, str] | None) -> dict[str, Any] | None:
    if not wanted:
        return None
    from .slurm.gres_facts import read_gres_facts

    return read_gres_facts(machine, wanted)


def _virtual_environments(machine: Machine) -> list[dict[str, Any]]:
    if not (paths := recorded_environments(machine)):
        return []
    from .environments import environment_facts

    return [environment_facts(machine, path) for path in paths]


def _toolkit(machine: Machine, home: str, version: str | None) -> dict[str, Any]:
    environment = read_installed(machine, home, ENVIRONMENT)
    return {"version": version, "path": home, "modulefile": environment.source if environment else None}


def _packages(machine: Machine, host: Host, entries: dict[str, Any]) -> Iterator[Difference]:
    """A package that we did not hold is meant to get updates, so its version is not compared."""
    versions, held = {package.name: package.version for package in host.packages}, held_packages(machine, host)
    if not versions and any(entry.get("roots") for entry in entries.values()):
        yield Difference("unreadable", "", "The package database")
        return
    for component, entry in entries.items():
        if component != "driver":  # the report compares the driver as a whole
            yield from (
                Difference("gone", component, name) for name in entry.get("roots") or () if name not in versions
            )
        holds = [name for name in entry.get("holds") or () if name in versions]
        yield from (Difference("hold", component, name) for name in holds if name not in held)
        recorded = (entry.get("wanted") or {}).get("version")
        roots = {name: upstream(versions[name]) for name in entry.get("roots") or () if name in holds}
        if component != "driver" and recorded and roots and not any(agree(now, recorded) for now in roots.values()):
            yield Difference("version", component, min(roots), recorded, roots[min(roots)])


def _files(machine: Machine, component: str, digests: dict[str, str]) -> Iterator[Difference]:
    """Of a directory, and of a file with credentials, the record has no plain digest. It only has to be there."""
    for path, recorded in sorted(digests.items()):
        if path.startswith("/run/"):  # meant to go at the next boot
            continue
        ours, is_there = _SHA256.findall(recorded), machine.lexists(path)
        if machine.is_closed(path) and (ours or not is_there):
            yield Difference("closed", component, path)
        elif not is_there:
            if recorded != "directory":
                yield Difference("missing", component, path)
        # Packages rewrite the default toolkit's link. The report checks where it leads.
        elif ours and path != DEFAULT_LINK and _is_changed(machine, path, ours):
            yield Difference("changed", component, path)


def _is_changed(machine: Machine, path: str, digests: list[str]) -> bool:
    """A link may be ours, or the site's link through which we wrote."""
    target = machine.link(path)
    if target and _digest(os.fsencode(target)) in digests:
        return False
    return _digest(machine.read_bytes(path)) not in digests


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _environment(machine: Machine, home: str, modulefile: str | None) -> Iterator[Difference]:
    """A toolkit's env.sh and modulefile. The diagnosis looks at its other files."""
    if is_left_to_a_user(machine, home):
        return
    for change in inspect(machine, home, ENVIRONMENT).changes:
        kind = {MISSING: "missing", UNREADABLE: "closed"}.get(change.kind, "changed")
        yield Difference(kind, TOOLKIT, f"{home}/{change.name}")
    if modulefile and machine.link(modulefile) != machine.path(f"{home}/modulefile"):
        yield Difference("changed" if machine.lexists(modulefile) else "missing", TOOLKIT, modulefile)


def _modules(machine: Machine, written: dict[str, str]) -> Iterator[Difference]:
    for path in (path for path in written if path.startswith("/etc/modules-load.d/")):
        for name in re.findall(r"^[\w-]+$", machine.read(path), re.MULTILINE):
            if not machine.exists(f"/sys/module/{name.replace('-', '_')}"):
                yield Difference("not_loaded", "driver", name)
