"""Works out the edit to Docker's or containerd's configuration, and refuses one that would break it."""

from __future__ import annotations

import os
import re
import tempfile
from dataclasses import dataclass, field

from .._errors import Refusal, tail
from .._formats import containerd_config, docker_config
from .._formats.containerd_config import Dump
from .._formats.install_record import Wanted
from .._probe.container_engines import (
    CONTAINERD_CONFIG,
    DEFAULT_FLAG,
    DOCKER_CONFIG,
    RUNTIME_FLAG,
    named_config,
    service_flags,
)
from .._probe.machine import Machine
from .._system.ledger import Ledger

_OTHER_ENGINES = (
    "/etc/crio/crio.conf",
    "/etc/crio/crio.conf.d/*",
    "/var/lib/rancher/*/agent/etc/containerd/config.toml",
)
_CORRECT = "Correct the file until `containerd config dump` accepts it, then run again."
_BY_HAND = "Configure it with `nvidia-ctk runtime configure`, or leave {} out of nvidia_container_toolkit_runtimes."


@dataclass(frozen=True)
class Edit:
    engine: str
    path: str
    new: bytes | None = None  # None: it stays as it is. Empty: nothing is left in it
    shown: tuple[str, str] = ("", "")
    ours: Wanted = field(default_factory=Wanted)  # for the record
    was_default: bool = False
    stays_default: bool = False


def component(engine: str) -> str:
    return f"container-{engine}"


def docker_edit(ledger: Ledger, wanted: bool, as_default: bool) -> Edit:
    flags = _service_flags(ledger, "docker")
    path = named_config("docker", flags) or DOCKER_CONFIG
    data = ledger.machine.read_bytes(path)
    config = docker_config.parse(data, path)
    by_flag = bool(re.search(RUNTIME_FLAG, flags))
    default_by_flag = bool(re.search(DEFAULT_FLAG, flags))
    if by_flag and (default_by_flag or not as_default):
        wanted = False
    ours = ledger.record.entry(component("docker")).wanted
    merged, ours = docker_config.merge(config, ours, wanted, as_default and not default_by_flag)
    for key, flag in (("runtimes", "--add-runtime"), (docker_config.DEFAULT, "--default-runtime")):
        if flag in flags and key in merged and key not in config:
            raise Refusal(
                f"dockerd is started with {flag}, and would not start with {key} in {path} too.",
                "Move that flag into the file, or leave docker out of nvidia_container_toolkit_runtimes.",
            )
    new = docker_config.render(merged, data) if merged else b""
    was, stays = (default_by_flag or found.get(docker_config.DEFAULT) == "nvidia" for found in (config, merged))
    shown = (docker_config.our_part(config), docker_config.our_part(merged))
    return Edit("docker", path, None if merged == config else new, shown, ours, was, stays)


def containerd_edit(ledger: Ledger, wanted: bool, as_default: bool, named: bool) -> Edit:
    path = named_config("containerd", _service_flags(ledger, "containerd")) or CONTAINERD_CONFIG
    text = ledger.machine.read_bytes(path).decode("utf-8", "surrogateescape")
    new = theirs = containerd_config.without_ours(text)
    is_installed = ledger.machine.find_program("containerd")
    if named and not is_installed:
        raise Refusal("containerd is not installed, so its configuration cannot be checked.", "Install it first.")
    before = _dump(ledger, path, theirs, f"{path} is broken", _CORRECT) if is_installed else Dump({})
    if named and not before.serves_kubernetes:
        raise Refusal(
            f"{path} has cri in disabled_plugins, and only that plugin has runtimes.",
            "Remove cri from that list, or leave containerd out of nvidia_container_toolkit_runtimes:"
            " Docker does not need it.",
        )
    if wanted and before.serves_kubernetes:
        new = containerd_config.with_ours(theirs, before, as_default)
    # From the text too: the dump of containerd 2.0 does not show what a file of version 2 sets.
    by_hand = before.default == "nvidia" or containerd_config.names_nvidia_as_default(theirs)
    if by_hand and not wanted and not before.runtime("nvidia"):
        new = text  # the CRI plugin does not start with a default runtime that it lacks
    shown = (containerd_config.our_part(text), containerd_config.our_part(new))
    if shown[0] != shown[1] and is_installed:
        cause, fix = f"The nvidia runtime cannot be changed in {path}", _BY_HAND.format("containerd")
        now = before if text == theirs else _dump(ledger, path, text, f"{path} is broken", _CORRECT)
        after = _dump(ledger, path, new, cause, fix)
        default = "nvidia" if as_default and wanted else before.default
        if (shown[1] and not after.runtime("nvidia")) or (after.others, after.default) != (now.others, default):
            raise Refusal(f"{cause}: containerd would then run with other settings, as where an import wins.", fix)
    was, stays = (by_hand or "default_runtime_name" in part for part in shown)
    data = None if shown[0] == shown[1] else new.encode("utf-8", "surrogateescape")
    ours = Wanted(runtime=docker_config.RUNTIME_ADDED if shown[1] else None)
    return Edit("containerd", path, data, shown, ours, was, stays)


def refuse_other_engines(machine: Machine) -> None:
    """Those that we do not configure, and that would start no container without the toolkit."""
    for path in (path for pattern in _OTHER_ENGINES for path in machine.glob(pattern)):
        if containerd_config.names_nvidia_as_default(machine.read(path)):
            raise Refusal(
                f"{path} makes nvidia the default runtime.",
                "Choose another default runtime there, restart its engine, and run again.",
            )


def _dump(ledger: Ledger, path: str, text: str, cause: str, fix: str) -> Dump:
    with tempfile.TemporaryDirectory(prefix="gpufleet-") as scratch:
        draft = f"{scratch}/{os.path.basename(path)}"
        with open(draft, "w", encoding="utf-8", errors="surrogateescape") as file:
            file.write(text)
        for neighbour in ledger.machine.glob(f"{os.path.dirname(path)}/*"):  # for relative imports
            if neighbour != path:
                os.symlink(ledger.machine.path(neighbour), f"{scratch}/{os.path.basename(neighbour)}")
        result = ledger.shell.run("containerd", "--config", draft, "config", "dump")
    if result.status:
        raise Refusal(f"{cause}:\n{tail(result.stderr, 3).replace(draft, path)}\n", fix)
    return Dump.parse(result.stdout)


def _service_flags(ledger: Ledger, engine: str) -> str:
    shown = ledger.shell.run("systemctl", "show", "--property=ExecStart,MainPID", f"{engine}.service").stdout
    return service_flags(ledger.machine, shown)
