"""Whether Docker and containerd are set up for NVIDIA's runtime."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from .._stored import DAMAGE
from .machine import Machine

_PROGRAMS = {"containerd": "containerd", "docker": "dockerd"}
_CONFIG_FLAGS = {"containerd": r"\s(?:--config|-c)[= ](/\S+)", "docker": r"--config-file[= ](/\S+)"}
DOCKER_CONFIG = "/etc/docker/daemon.json"
CONTAINERD_CONFIG = "/etc/containerd/config.toml"
RUNTIME_FLAG, DEFAULT_FLAG = r"--add-runtime[= ]nvidia=", r"--default-runtime[= ]nvidia\b"


def service_flags(machine: Machine, shown: str) -> str:
    """From `systemctl show`, and from the process, where variables such as DOCKER_OPTS are filled in."""
    pid = re.search(r"^MainPID=([0-9]+)", shown, re.MULTILINE)
    return shown + (machine.read(f"/proc/{pid.group(1)}/cmdline").replace("\0", " ") if pid else "")


def named_config(engine: str, flags: str) -> str | None:
    named = re.search(_CONFIG_FLAGS[engine], flags)
    return named.group(1) if named else None


def read_engines(machine: Machine, entries: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Those that are installed and have runtimes. `entries` are those of the install record."""
    for engine in (engine for engine, program in _PROGRAMS.items() if machine.find_program(program)):
        properties = "--property=ExecStart,MainPID,ActiveState,InvocationID"
        shown = machine.printed("systemctl", "show", properties, f"{engine}.service")
        flags = service_flags(machine, shown)
        path = named_config(engine, flags) or (DOCKER_CONFIG if engine == "docker" else CONTAINERD_CONFIG)
        entry = entries.get(f"container-{engine}", {})
        settings = _docker(machine, path, flags) if engine == "docker" else _containerd(machine, path)
        if settings is None:
            continue
        has_runtime, is_default = (None, None) if machine.is_closed(path) else settings
        unchanged_start = {"ActiveState=active", f"InvocationID={(entry.get('pending') or {}).get('restart')}"}
        yield {
            "name": engine,
            "config": path,
            "configured": bool((entry.get("wanted") or {}).get("runtime")),
            "has_runtime": has_runtime,
            "is_default": is_default,
            "restart_required": unchanged_start <= set(shown.splitlines()),
        }


def _docker(machine: Machine, path: str, flags: str) -> tuple[bool | None, bool | None]:
    try:
        config = json.loads(machine.read_bytes(path).strip() or "{}")
        has_runtime = "nvidia" in (config.get("runtimes") or {}) or bool(re.search(RUNTIME_FLAG, flags))
        return has_runtime, config.get("default-runtime") == "nvidia" or bool(re.search(DEFAULT_FLAG, flags))
    except DAMAGE:
        return None, None


def _containerd(machine: Machine, path: str) -> tuple[bool, bool] | None:
    """None where its CRI plugin is off, as in Docker's own package. Only that plugin has runtimes."""
    text = _without_comments(machine.read(path))
    if "cri" in (name.rpartition(".")[2] for name in _listed(text, "disabled_plugins")):
        return None
    for pattern in _listed(text, "imports"):
        imported = machine.glob(os.path.join(os.path.dirname(path), pattern))
        text += "".join(f"\n{_without_comments(machine.read(file))}" for file in imported)
    defaults = re.findall(r"""^[ \t]*default_runtime_name[ \t]*=[ \t]*["']([^"']*)""", text, re.MULTILINE)
    return bool(re.search(r"""\.runtimes\.["']?nvidia["']?[ \t]*[].]""", text)), defaults[-1:] == ["nvidia"]


def _without_comments(text: str) -> str:
    return re.sub(r"#.*", "", text)


def _listed(text: str, key: str) -> list[str]:
    found = re.search(rf"^[ \t]*{key}[ \t]*=[ \t]*\[([^]]*)", text, re.MULTILINE)
    return re.findall(r"""["']([^"']+)["']""", found.group(1)) if found else []
