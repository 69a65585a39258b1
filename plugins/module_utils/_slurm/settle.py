"""Brings one node's lines in gres.conf in step with its GPUs, on the host that has the file."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from .._errors import Refusal
from .._probe.slurm.blocks import counted_gpus, digest, files_of, is_gpu
from .._probe.slurm.slurm_conf import SlurmConf
from .._probe.slurm.syntax import Line, gpu_counts, gres_value, same_gpus, with_includes
from .._session.session import Session
from .._system import files
from .._system.disk import Lock, explained
from .gres_file import GresFile
from .node import Node
from .offer import Offer, gpus_named, make_offer


class Disagreement(Refusal):
    """slurm.conf gives the node other GPUs than it has."""


class Settled(NamedTuple):
    gres: str  # for slurm.conf
    is_listed: bool  # slurm.conf gives the node GPUs
    disagreement: Disagreement | None
    write: Callable[[], None] | None  # None where the file is right, or has to wait
    waits: bool  # for the node's jobs to end


def node_name(node: Node, conf: SlurmConf) -> str:
    """As slurmd finds it: by the short host name, then by one with a domain, then as localhost."""
    hosts = conf.names_by_host
    with_domain = [name for host, names in hosts.items() if host.startswith(f"{node.hostname}.") for name in names]
    by_host = hosts.get(node.hostname) or with_domain or hosts.get("localhost", [])
    if not node.name and len(by_host) > 1 and node.hostname not in by_host:
        raise Refusal(f"{conf.path} has several nodes on the host {node.hostname}.", "Set slurm_gres_node_name.")
    name = node.name or (by_host[0] if len(by_host) == 1 else node.hostname)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,252}", name) or name.upper() in ("ALL", "DEFAULT"):
        raise Refusal(f"{name[:40]!r} is not the name of one node.", "Set slurm_gres_node_name.")
    return name


def settle(session: Session, node: Node, path: str, conf: SlurmConf) -> Settled:
    """Changes nothing, so that the caller can refuse first."""
    name, warnings = str(node.name), session.ledger.warnings
    entry = conf.nodes.get(name, {}) if node.dynamic is None else Line(node.dynamic).values
    file = GresFile(session.machine, path, name, conf)
    file.require_only_nvidia()
    offer = _offer(node, conf, entry, file)
    present = [line for line in file.block.lines if line.values] if file.block else []
    has_work = not (file.block and present and file.block.written == digest(offer.lines)) or bool(file.in_the_way)
    # An edit of our lines stays until the GPUs change, and so it is the edit that has to agree.
    counts = counted_gpus(() if has_work else present) or offer.counts
    gres = gres_value(counts, beside=entry.get("gres", ""))
    warnings.extend(_doubts(session, node, conf, file, offer))

    def change(now: GresFile) -> str:
        if now.block and now.block.is_edited and present:
            saved = session.ledger.do(files.keep_copy, now.path, None, None, False, session.machine.root)
            warnings.append(f"The lines of {name} in {now.path} were edited, and have to be written again.")
            warnings.extend([f"The edited file is kept as {saved}."] * bool(saved))
        return now.with_block(offer.lines)

    def write() -> None:
        if file.in_the_way:
            warnings.append(f"The site's gpu lines for {name} in {file.path} are kept as comments until ours go.")
        _rewrite(session, file, lambda: GresFile(session.machine, path, name, conf), change)

    disagreement = _disagreement(node, conf, entry, counts, gres)
    waits = has_work and node.has_jobs and _renumbers(file, offer)
    if waits:
        warnings.append(f"{name} runs jobs, which new lines in gres.conf could give other GPUs. Run again when idle.")
    is_listed = bool(gpu_counts(entry.get("gres", "")))
    return Settled(gres, is_listed, disagreement, write if has_work and not waits else None, waits)


def _renumbers(file: GresFile, offer: Offer) -> bool:
    """Slurm knows a job's GPU by its place in the list, and anyone's `scontrol reconfigure` has it read the file."""
    now = [line for line in file.applying if is_gpu(line)]
    old, new = ([name for line in lines for name in files_of(line)] for lines in (now, map(Line, offer.lines)))
    detected = [line.values["autodetect"].lower() for line in file.applying if "autodetect" in line.values]
    if detected and "off" not in detected:
        return not offer.detects
    return bool(now) and old != new


def _offer(node: Node, conf: SlurmConf, entry: Mapping[str, str], file: GresFile) -> Offer:
    fixed = [line for line in file.applying if {"autodetect", "nodename", "name"} <= set(line.values)]
    fixed = [line for line in fixed if line not in file.theirs]
    offer = make_offer(node, conf, entry, file.theirs, may_detect=file.detection.lower() != "off")
    # A GPU that the site's lines leave out, such as one for the display, stays out until slurm.conf has it.
    named = {name for line in filter(is_gpu, file.theirs) for name in gpus_named(line)}
    chosen = [device for device in node.devices if device.files[0] in named]
    configured = gpu_counts(entry.get("gres", ""))
    if configured and chosen and chosen != node.devices and not same_gpus(offer.counts, configured):
        offer = make_offer(replace(node, devices=chosen), conf, entry, file.theirs, may_detect=False)
    for line in fixed:
        if line.values["autodetect"].lower() != ("nvml" if offer.detects else "off"):
            raise Refusal(
                f"{file.path} sets AutoDetect for {node.name} on the line of another resource: {line.text[:200]}.",
                "Take AutoDetect out of that line.",
            )
    return offer


def _disagreement(
    node: Node, conf: SlurmConf, entry: Mapping[str, str], counts: Mapping[str, int], gres: str
) -> Disagreement | None:
    """It begins with the value, since Slurm shows only the start as the reason of a drain."""
    has = entry.get("gres", "")
    place = conf.path if node.dynamic is None else "slurmd's option --conf"
    if not same_gpus(counts, gpu_counts(has)):
        found = f"has Gres={has}" if has else "gives it none" if entry else "has no such node"
        return Disagreement(
            f"{node.name} needs Gres={gres}, and {place} {found if conf.exists else 'is not there'}.",
            f"Put that value into the line NodeName={node.name} on every host, while the node runs no job. Restart"
            " slurmctld, then run again.",
        )
    if conf.exists and not conf.lists("grestypes", "gpu"):
        return Disagreement(f"{conf.path} has no gpu in GresTypes.", "Add it, restart slurmctld, then run again.")
    return None


def _doubts(session: Session, node: Node, conf: SlurmConf, file: GresFile, offer: Offer) -> list[str]:
    doubts = []
    own = {device.files[-1] for device in node.devices}
    for line in file.applying:
        is_share = line.values.get("name", "").lower() in ("mps", "shard")
        if is_share and (gone := [name for name in files_of(line) if name not in own]):
            doubts.append(f"gres.conf shares {gone[0]} as {line.values['name']}, and {node.name} offers no such GPU.")
    if conf.exists and not offer.detects and any(device.profile for device in node.devices):
        cgroups = with_includes(session.machine, f"{os.path.dirname(conf.path)}/cgroup.conf")
        confines = any(line.values.get("constraindevices", "").lower() in ("yes", "true", "1") for __, line in cgroups)
        if not confines or "cgroup" not in conf.settings.get("taskplugin", ""):
            doubts.append(
                "Without AutoDetect=nvml, only a cgroup keeps a job to its own MIG instance. Set"
                " TaskPlugin=task/cgroup in slurm.conf, and ConstrainDevices=yes in cgroup.conf."
            )
    return doubts


def remove_lines(session: Session, name: str, path: str, conf: SlurmConf) -> bool:
    """Returns whether the file changes."""
    file = GresFile(session.machine, path, name, conf)
    if not file.block:
        return False
    if file.block.is_edited:
        session.ledger.warnings.append(f"The lines of {name} in {file.path} were edited, so they stay.")
        return False
    if not file.block.replaced and gpu_counts(conf.nodes.get(name, {}).get("gres", "")):
        session.ledger.warnings.append(
            f"Take the GPUs of {name} out of Gres= in {conf.path}, or describe them yourself."
        )
    _rewrite(session, file, lambda: GresFile(session.machine, path, name, conf), GresFile.without_block)
    return True


def require_writable(session: Session, path: str) -> None:
    folder = os.path.dirname(session.machine.resolve(path))
    if session.machine.exists(folder) and not os.access(session.machine.path(folder), os.W_OK):
        raise Refusal(
            f"This host may not write to {folder}.",
            "Set become: true. If the folder is shared, set slurm_gres_host to a host that may.",
        )


def lock_of(session: Session, path: str) -> Lock:
    """Beside the real file, which each node may reach by a link of its own."""
    machine = session.machine
    return Lock(machine.path(f"{machine.resolve(path)}.gpufleet.lock"), session.ledger.shell.lock_timeout)


def _rewrite(
    session: Session, file: GresFile, read_again: Callable[[], GresFile], change: Callable[[GresFile], str]
) -> None:
    """Other nodes may write the same file at the same time, so it is read again under a lock."""
    machine, ledger = session.machine, session.ledger
    require_writable(session, file.path)

    def show(now: GresFile) -> bytes:
        text = change(now)
        ledger.show(now.path, *(part.encode("utf-8", "replace").decode() for part in (now.text, text)))
        return text.encode("utf-8", "surrogateescape")

    def write() -> None:
        with explained(f"write {file.path}"), lock_of(session, file.path):
            now = read_again()
            files.write(machine.path(now.path), show(now))

    if ledger.dry:
        show(file)
    ledger.act(f"write {file.path}", write)
