"""Writes an engine's configuration, and restarts it or remembers that a restart is owed."""

from __future__ import annotations

import re

from .._errors import Refusal
from .._formats.install_record import Pending, Wanted
from .._probe.kernel.driver import gpu_users
from .._probe.machine import Machine
from .._system import files
from .._system.ledger import Ledger
from .._system.ledger_files import File, read_file
from .configs import Edit, component

ENGINES = ("containerd", "docker")  # in the order of their restarts


def running_as(ledger: Ledger, engine: str) -> str | None:
    """systemd's name for this start of the service. Another one means that it has restarted since."""
    shown = ledger.shell.run("systemctl", "show", "--property=ActiveState,InvocationID", f"{engine}.service").stdout
    found = re.search(r"^InvocationID=(\w+)", shown, re.MULTILINE)
    return found.group(1) if found and "ActiveState=active" in shown.splitlines() else None


def owe_restart(ledger: Ledger, engine: str, was_default: bool = False) -> None:
    if started := running_as(ledger, engine):
        pending = ledger.record.entry(component(engine)).pending
        if pending.restart != started:
            pending.restart, pending.default = started, "nvidia" if was_default else ""


def owes_restart(ledger: Ledger, engine: str) -> bool:
    pending = ledger.record.entry(component(engine)).pending
    if pending and pending.restart != running_as(ledger, engine):
        pending.restart = pending.default = None
    return bool(pending)


def runs_by_nvidia(ledger: Ledger, edit: Edit) -> bool:
    """Whether the daemon as it runs now may start every container through NVIDIA's runtime."""
    pending = ledger.record.entry(component(edit.engine)).pending
    remembered = owes_restart(ledger, edit.engine) and bool(pending.default)
    return remembered or (edit.was_default and running_as(ledger, edit.engine) is not None)


def apply_edit(ledger: Ledger, edit: Edit) -> File | None:
    """Returns the file as it was."""
    path, entry = edit.path, ledger.record.entry(component(edit.engine))
    old = read_file(ledger.machine, path, follow=True) if ledger.machine.exists(path) else None
    real = ledger.machine.resolve(path) if ledger.machine.is_link(path) else path
    made = real if old is None else entry.wanted.created
    ours = edit.ours.updated(Wanted(created=made))
    if edit.new is not None:
        entry.wanted = entry.wanted.updated(ours)
        owe_restart(ledger, edit.engine, edit.was_default)
        emptied = None if made == real else b"{}\n" if edit.engine == "docker" else b""
        data = edit.new or emptied
        ledger.show(edit.path, *edit.shown)
        ledger.act(f"{'remove' if data is None else 'edit'} {edit.path}", lambda: _replace(ledger.machine, path, data))
    entry.wanted = ours if edit.ours else Wanted()
    return old


def _replace(machine: Machine, path: str, data: bytes | None) -> None:
    files.remove(machine.path(path), follow=True) if data is None else files.write(machine.path(path), data)


def restart(ledger: Ledger, edit: Edit, old: File | None, had: Wanted) -> None:
    """`old` and `had` are the file and our notes before the edit, to go back to if the engine does not come up."""
    shell, unit = ledger.shell, f"{edit.engine}.service"
    entry = ledger.record.entry(component(edit.engine))

    def undo() -> str:
        if edit.new is None:
            return ""
        _replace(ledger.machine, edit.path, old.data if old else None)
        entry.wanted = had
        ledger.save()
        return f"{edit.path} is as it was before. "

    def attempt() -> None:
        if edit.engine == "docker" and ledger.machine.exists(edit.path):
            checked = shell.run("dockerd", "--validate", "--config-file", edit.path)
            if checked.status and "unknown flag" not in checked.stderr:  # it came with Docker 23
                raise Refusal(
                    f"Docker would not start again:\n{checked.problem}\n{undo()}",
                    f"Correct the error above in {edit.path}, then run again.",
                )
        if shell.run("systemctl", "restart", unit).status:
            undone = undo()
            shell.run("systemctl", "reset-failed", unit)
            state = "It is down" if shell.run("systemctl", "restart", unit).status else "It runs again"
            raise Refusal(f"{edit.engine} failed to restart. {undone}{state}.", f"Read `journalctl -u {unit}`.")

    ledger.act(f"restart {edit.engine}", attempt)
    entry.pending = Pending()


def gpu_containers(machine: Machine) -> str:
    """The processes in containers that have a GPU open, in words."""

    def engine_named_in_cgroup(pid: int | str) -> int:
        return len(re.findall(r"docker[-/]|libpod-|kubepods|nerdctl-", machine.read(f"/proc/{pid}/cgroup")))

    outside = engine_named_in_cgroup("self")  # this host may be a container itself
    users = gpu_users(machine).items()
    return ", ".join([f"{name} (pid {pid})" for pid, name in users if engine_named_in_cgroup(pid) > outside][:8])
