"""Carries a site's edits across a package transaction. Each stays in force, or is kept in a copy that is named."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from .._probe.machine import Machine
from .._system import files
from .._system.ledger_files import read_file, write_file
from .installer import Installer
from .package_edits import edited_files

WAITING = "/var/lib/gpufleet/edits"  # during the transaction, and after one that was cut short
_SETTING, _OTHER, _LINKED = "setting", "other", "linked"  # the last: a site's own link, and the file that it leads to
_FABRIC_SETTINGS = "/usr/share/nvidia/nvswitch/"


@contextmanager
def edits_kept(installer: Installer, names: Collection[str], only_removes: bool = False) -> Iterator[None]:
    """Around anything that replaces or removes these packages."""
    machine, uses_rpm = installer.machine, installer.system.uses_rpm
    finish_edits(installer)
    # An rpm that was cut short leaves another build's programs, and unlike dpkg does not mark that package.
    with_programs = only_removes or not (uses_rpm and installer.follows_a_failure)
    edited = edited_files(machine, installer.shell, names, uses_rpm, with_programs)
    stays = only_removes and not uses_rpm  # as with `apt remove`
    if installer.ledger.dry:
        planned = (_planned(machine, path, is_setting, stays, only_removes) for path, is_setting in edited.items())
        installer.ledger.warnings.extend(filter(None, planned))
        yield
        return
    for path, is_setting in edited.items():
        if machine.is_link(path):
            _put_aside(machine, _LINKED, path)
            if machine.is_file(target := machine.resolve(path)):  # dpkg purges through a link
                _put_aside(machine, _LINKED, target)
        else:
            _put_aside(machine, _SETTING if is_setting else _OTHER, path)
    try:
        yield
    finally:
        _settle(installer, stays, is_late=False)


def finish_edits(installer: Installer) -> None:
    """After a run that was killed in the transaction."""
    installer.ledger.do(lambda: _settle(installer, stays=False, is_late=True))


def _outlasts_its_package(path: str) -> bool:
    return path.startswith("/etc/") and not path.startswith("/etc/apt/")  # an entry would be left without its key


def _planned(machine: Machine, path: str, is_setting: bool, stays: bool, only_removes: bool) -> str | None:
    if machine.is_link(path) or (is_setting and not only_removes):
        return None
    if is_setting and stays and _outlasts_its_package(path):
        return f"{path} was edited, so it stays."
    return f"{path} was edited. A copy will be kept and named, as its package takes the file."


def _put_aside(machine: Machine, kind: str, path: str) -> None:
    os.makedirs(machine.path(os.path.dirname(WAITING)), exist_ok=True)
    os.makedirs(machine.path(WAITING), 0o700, exist_ok=True)
    _copy(machine, path, f"{WAITING}/{kind}{path}")


def _copy(machine: Machine, source: str, target: str) -> None:
    like = None if machine.is_link(source) else files.read_attributes(machine.path(source))
    write_file(machine.path(target), read_file(machine, source), like)


def _settle(installer: Installer, stays: bool, is_late: bool) -> None:
    if not installer.machine.is_dir(WAITING):
        return
    for kind in (_LINKED, _SETTING, _OTHER):
        top = installer.machine.path(f"{WAITING}/{kind}")
        for saved in sorted(f"{folder}/{name}" for folder, __, names in os.walk(top) for name in names):
            if not os.path.basename(saved).startswith(".gpufleet"):  # a draft
                _bring_back(installer, kind, saved.removeprefix(top), stays, is_late)
    shutil.rmtree(installer.machine.path(WAITING))
    installer.ledger.remove_if_empty(os.path.dirname(WAITING))


def _bring_back(installer: Installer, kind: str, path: str, stays: bool, is_late: bool) -> None:
    machine, saved = installer.machine, f"{WAITING}/{kind}{path}"
    edit, present, warnings = read_file(machine, saved), read_file(machine, path), installer.ledger.warnings
    if edit is None or (present and present.data == edit.data):
        return
    if kind == _LINKED or (kind == _SETTING and (present or (stays and _outlasts_its_package(path)))):
        if is_late and present and not present.is_link:  # someone may have edited it since
            name = files.keep_copy(path, apart=True, root=machine.root)
            warnings.append(f"{path} has its edits from before the interrupted run again. What it held is in {name}.")
        _copy(machine, saved, path)
        if not present:
            warnings.append(f"{path} was edited, so it stays.")
        elif path.startswith(_FABRIC_SETTINGS) and not is_late:  # its package has started it with the defaults
            installer.shell.run("systemctl", "try-restart", "nvidia-fabricmanager.service")
        return
    name = f"{path}.rpmsave"
    if not (by_rpm := read_file(machine, name)) or by_rpm.data != edit.data:
        like = files.read_attributes(machine.path(saved))
        name = files.keep_copy(path, edit.data, like, apart=not path.startswith("/etc/"), root=machine.root)
    warnings.append(f"{path} was edited, and its package has taken the file. The edited file is kept as {name}.")
