"""Files that two debs both have. No simulation shows them: dpkg finds out with half of a transaction unpacked."""

from __future__ import annotations

import os
import re
import subprocess
import tarfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from ..._archives import explaining_damage
from ..._errors import Refusal
from ..._probe.machine import Machine
from ..._system.shell import Shell, program_path

OVERWRITE = "--force-overwrite"
_DATABASE = "/var/lib/dpkg"
_MERGED = ("bin", "sbin", "lib", "lib32", "lib64", "libx32")
_OWNER = "${db:Status-Status}\n${Version}\n${Replaces}\n${Conffiles}\n"
_READERS = 8


@dataclass(frozen=True)
class Contents:
    """Of a package that arrives."""

    name: str
    version: str
    replaces: str
    files: Collection[str]  # all but directories
    is_expected: bool = False  # the package is not here yet, and the files are a few from the catalog


@dataclass(frozen=True)
class _Overlap:
    path: str  # as its owner lists it
    owner: str  # with its architecture, where dpkg names one
    arriving: Contents


def parse_contents(record: str, files: Collection[str], is_expected: bool = False) -> Contents:
    fields = dict(re.findall(r"^(Package|Version|Replaces): *(.*(?:\n .*)*)", record, re.MULTILINE))
    name, version, replaces = (fields.get(field, "") for field in ("Package", "Version", "Replaces"))
    return Contents(name, version, replaces, files, is_expected)


def read_contents(shell: Shell, paths: Sequence[str]) -> list[Contents]:
    """Only the data itself lists links, so each is decompressed, several at a time."""
    with ThreadPoolExecutor(min(_READERS, os.cpu_count() or 1)) as pool:
        listings = list(pool.map(_list_files, paths))
    return [parse_contents(shell.require("dpkg-deb", "--field", path), files) for path, files in zip(paths, listings)]


def _list_files(path: str) -> list[str]:
    command = [program_path("dpkg-deb") or "dpkg-deb", "--fsys-tarfile", path]
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    fix = "Delete it, then run again."
    with child, explaining_damage(path, fix), tarfile.open(fileobj=child.stdout, mode="r|", bufsize=1 << 16) as archive:
        return ["/" + os.path.normpath(member.name).lstrip("/") for member in archive if not member.isdir()]


def check_files(shell: Shell, machine: Machine, arriving: Sequence[Contents], going: Collection[str]) -> bool:
    """Refuses to overwrite a package that stays. Returns whether dpkg needs OVERWRITE.

    That is where a file passes from a package that goes, or from an old version, and no Replaces says so: apt may
    unpack the new owner first.
    """
    successors = {row.name: row for row in arriving}
    clashes, passes = {}, False
    for overlap in _overlaps(machine, arriving):
        owner, new = overlap.owner.partition(":")[0], overlap.arriving
        successor = successors.get(owner)
        if owner in going or (successor and overlap.path not in successor.files):
            passes = True
        elif theirs := successor or _claim(shell, overlap):
            # A file that is only expected may have moved to another package of the same build.
            is_sibling = new.is_expected and theirs.version == new.version
            if not is_sibling and not _either_replaces(shell, new, theirs):
                clashes[overlap.path] = (new, theirs)
    if clashes:
        raise _refusal(clashes)
    return passes


def _overlaps(machine: Machine, arriving: Iterable[Contents]) -> Iterator[_Overlap]:
    lines = machine.read(f"{_DATABASE}/diversions").splitlines()
    diversions = {path: (target, by) for path, target, by in zip(lines[::3], lines[1::3], lines[2::3])}
    merged = [top for top in _MERGED if machine.link(f"/{top}")]

    def on_disk(path: str, package: str) -> str:
        """dpkg takes /lib and /usr/lib for two places, and would overwrite without a word."""
        target, by = diversions.get(path, (path, package))
        path = path if by == package else target
        return f"/usr{path}" if path.split("/")[1] in merged else path

    coming: dict[str, list[Contents]] = {}
    for row in arriving:
        for path in row.files:
            coming.setdefault(on_disk(path, row.name), []).append(row)
    names = {path.rpartition("/")[2] for path in (*coming, *diversions)}
    for listing in machine.glob(f"{_DATABASE}/info/*.list"):
        owner = os.path.basename(listing).removesuffix(".list")
        name = owner.partition(":")[0]
        for path in os.fsdecode(machine.read_bytes(listing)).splitlines():
            for new in coming.get(on_disk(path, name), ()) if path.rpartition("/")[2] in names else ():
                # Packages may share a link to a directory, as a toolkit's do.
                if new.name != name and not os.path.isdir(machine.root + path):
                    yield _Overlap(path, owner, new)


def _claim(shell: Shell, overlap: _Overlap) -> Contents | None:
    """The owner, unless the file is a setting that it has left behind, which dpkg hands over."""
    answer = shell.run("dpkg-query", "--show", "--showformat", _OWNER, overlap.owner)
    if answer.status:
        return None
    status, version, replaces, settings = answer.stdout.split("\n", 3)
    is_obsolete = re.search(rf"^ {re.escape(overlap.path)} \S+ obsolete", settings, re.MULTILINE)
    if status in ("not-installed", "config-files") or is_obsolete:
        return None
    return Contents(overlap.owner.partition(":")[0], version, replaces, ())


def _either_replaces(shell: Shell, first: Contents, second: Contents) -> bool:
    """By its real name: a virtual one gives no right to a file."""
    for package, other in ((first, second), (second, first)):
        for relation in package.replaces.split(","):
            found = re.fullmatch(r"\s*([^\s:(]+)(?::\S+)?\s*(?:\(\s*([<=>]+)\s*([^\s)]+)\s*\))?\s*", relation)
            if not found or found[1] != other.name:
                continue
            if not found[2] or shell.run("dpkg", "--compare-versions", other.version, found[2], found[3]).status == 0:
                return True
    return False


def _refusal(clashes: Mapping[str, tuple[Contents, Contents]]) -> Refusal:
    first: dict[str, str] = {}
    for path, (new, theirs) in sorted(clashes.items()):
        cause = f"{new.name} would overwrite {path}, which belongs to {theirs.name} {theirs.version}."
        first.setdefault(theirs.name, cause)
    fix = f"If you do not need that, run `apt-get remove {' '.join(sorted(first))}`, then run again."
    return Refusal(" ".join(first.values()), fix)
