"""Which files of installed packages someone has edited. `dpkg --verify` would read a toolkit's gigabytes for that."""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from .._probe.elf import is_whole
from .._probe.machine import Machine
from .._system.shell import Shell

_DPKG_INFO = "/var/lib/dpkg/info"
_DPKG_FORMAT = "package ${binary:Package} ${db:Status-Status}\n${Conffiles}\n"
_RPM_FORMAT = "[%{FILESTATES}\t%{FILEFLAGS}\t%{FILEMTIMES}\t%{FILESIZES}\t%{FILEDIGESTS}\t%{FILENAMES}\n]"
_RPM_CONFIG, _RPM_GHOST = 1, 64
_ALGORITHMS = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}
_LARGEST = 4 << 20
# Packages do not mark all their settings as such. Fabric Manager's lie in /usr/share.
_SETTING = re.compile(r"/etc/.*|/usr/share/nvidia/.*\.cfg|(/usr)?/lib/modprobe\.d/.*")


@dataclass(frozen=True)
class _Packaged:
    path: str
    digest: str
    is_setting: bool


def edited_files(
    machine: Machine, shell: Shell, names: Collection[str], uses_rpm: bool, with_programs: bool
) -> dict[str, bool]:
    """Whether each is a setting. The others are such as a patched header. A link in a setting's place counts."""
    listed = list((_of_rpms if uses_rpm else _of_debs)(machine, shell, sorted(names))) if names else []
    differing = {row for row in listed if _differs(machine, row) or (with_programs and _is_other_program(machine, row))}
    packaged = {row.path for row in listed if row not in differing}  # two builds may list one file
    return {row.path: row.is_setting for row in listed if row.path not in packaged}


def _differs(machine: Machine, row: _Packaged) -> bool:
    if machine.is_link(row.path):
        return row.is_setting
    if not machine.is_file(row.path) or machine.size(row.path) > _LARGEST or len(row.digest) not in _ALGORITHMS:
        return False
    data = machine.read_bytes(row.path)
    if b"\0" in data or not (data or row.is_setting):  # a program, or damage
        return False
    return hashlib.new(_ALGORITHMS[len(row.digest)], data, usedforsecurity=False).hexdigest() != row.digest


def _is_other_program(machine: Machine, row: _Packaged) -> bool:
    """Whether the file is another program or library. An incomplete one counts as damage."""
    if machine.is_link(row.path) or len(row.digest) not in _ALGORITHMS or not is_whole(machine, row.path):
        return False
    digest = hashlib.new(_ALGORITHMS[len(row.digest)], usedforsecurity=False)
    with open(machine.path(row.path), "rb") as file:
        while chunk := file.read(_LARGEST):
            digest.update(chunk)
    return digest.hexdigest() != row.digest


def _of_debs(machine: Machine, shell: Shell, names: list[str]) -> Iterator[_Packaged]:
    output = shell.run("dpkg-query", "--show", "--showformat", _DPKG_FORMAT, *names).stdout
    conffiles = dict(re.findall(r"^ (/.*?) ([0-9a-f]{32})(?: [a-z -]+)?$", output, re.MULTILINE))
    yield from (_Packaged(path, digest, True) for path, digest in conffiles.items())
    diverted = set(machine.read("/var/lib/dpkg/diversions").splitlines()[::3])
    # The files of one that is half unpacked may be those of another version.
    for name in re.findall(r"^package (\S+) (?!half-installed|not-installed|config-files)", output, re.MULTILINE):
        sums = f"{_DPKG_INFO}/{name}.md5sums"
        unpacked_at = machine.changed_at(sums) or 0
        for digest, path in re.findall(r"^([0-9a-f]{32})  (?:\./|/)?(.+)$", machine.read(sums), re.MULTILINE):
            path, is_setting = f"/{path}", bool(_SETTING.fullmatch(f"/{path}"))
            is_touched = is_setting or (machine.changed_at(path) or 0) >= unpacked_at
            if is_touched and path not in conffiles and path not in diverted:
                yield _Packaged(path, digest, is_setting)


def _of_rpms(machine: Machine, shell: Shell, names: list[str]) -> Iterator[_Packaged]:
    output = shell.run("rpm", "--query", "--queryformat", _RPM_FORMAT, *names).stdout
    for flags, time, size, digest, path in re.findall(r"^0\t(\d+)\t(\d+)\t(\d+)\t(\w+)\t(/.*)$", output, re.MULTILINE):
        if int(flags) & _RPM_GHOST or not digest.strip("0") or not machine.lexists(path):
            continue
        found, is_setting = os.lstat(machine.path(path)), bool(int(flags) & _RPM_CONFIG or _SETTING.fullmatch(path))
        is_touched = stat.S_ISREG(found.st_mode) and (int(found.st_mtime), found.st_size) != (int(time), int(size))
        if is_setting or is_touched:
            yield _Packaged(path, digest, is_setting)
