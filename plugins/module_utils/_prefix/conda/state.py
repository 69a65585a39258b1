"""What a conda environment holds, and which of it we added."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field

from ..._catalog.redistributables import COMPILER, DEVELOPMENT, FULL, RUNTIME
from ..._errors import Refusal
from ..._probe.cuda.prefixes import conda_lists
from ..._probe.machine import THIS_MACHINE
from ..._probe.prefix_records import CUDNN, DIRECTORY, TOOLKIT, Installed, as_displaced, read_json, record_path
from ..._stored import DAMAGE, from_stored
from ..._system import files
from ..file_list import store
from ..tree_owner import left_by_root
from .tool import may_write

# Never `cuda`, which brings a driver's packages on some channels.
METAPACKAGES = {
    FULL: "cuda-toolkit",
    COMPILER: "cuda-compiler",
    RUNTIME: "cuda-libraries",
    DEVELOPMENT: "cuda-libraries-dev",
}
SIGNS = {TOOLKIT: ("cuda", "cudatoolkit", "cuda-nvcc", *METAPACKAGES.values()), CUDNN: ("cudnn", "libcudnn")}


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    build: str
    path: str

    def listed(self, key: str) -> list[str]:
        try:
            with open(self.path, "rb") as file:
                return [str.strip(entry) for entry in json.load(file).get(key, [])]
        except (OSError, *DAMAGE) as error:
            raise Refusal(
                f"{self.path} cannot be read: {error}.",
                "Install that package again with conda, or create the environment again.",
            ) from None


@dataclass(frozen=True)
class CondaRecord:
    installed: Installed | None = None
    packages: tuple[str, ...] = ()  # the names that we added
    asked: tuple[str, ...] = ()  # the names that we put in the environment's history
    made: bool = False  # the environment is ours
    before: tuple[str, ...] | None = None  # while the tool runs: the names that were there, in case we are killed
    in_their_folder: bool = False  # we made the environment in an empty folder that was there
    displaced: dict[str, str] = field(default_factory=dict)  # where the files lie that our packages overwrote
    installed_by: str | None = None  # as in the record of an archive

    def added(self, present: Iterable[str]) -> set[str]:
        return {name for name in present if name in self.packages or not (self.before is None or name in self.before)}


def other(owner: str) -> str:
    return CUDNN if owner == TOOLKIT else TOOLKIT


def require_place(home: str) -> None:
    if not (may_write(home) or left_by_root(home)):
        raise Refusal(f"This user may not write to {home}.", "Run as its owner, or choose another environment.")
    names = set(os.listdir(home)) if os.path.isdir(home) else set()
    if names - {DIRECTORY} and "conda-meta" not in names:
        raise Refusal(f"{home} holds files, and is not a conda environment.", "Choose a new path, or an environment.")


def read_packages(home: str) -> dict[str, Package]:
    lists = conda_lists(THIS_MACHINE, home)
    return {name: Package(name, version, build, path) for path, (name, version, build) in lists.items()}


def is_cut_short(package: Package) -> bool:
    """The tools write a package's record in place, and then fail on what a full disk or a kill left of it."""
    try:
        json.loads(THIS_MACHINE.read_bytes(package.path, os.path.getsize(package.path)))
    except DAMAGE:
        return os.access(package.path, os.R_OK)
    return False


def is_damaged(package: Package, broken: set[str]) -> bool:
    try:
        return not broken.isdisjoint(package.listed("files"))
    except Refusal:
        if is_cut_short(package):
            return True
        raise


def name_in(spec: str) -> str:
    return re.split(r"[\s=<>!~\[]", spec.rpartition("::")[2].strip())[0]


def needed_by(roots: Iterable[str], packages: Mapping[str, Package]) -> set[str]:
    """With the roots themselves."""
    found: set[str] = set()
    waiting = list(roots)
    while waiting:
        if (name := waiting.pop()) in packages and name not in found:
            found.add(name)
            waiting += map(name_in, packages[name].listed("depends"))
    return found


def requested_names(home: str) -> set[str]:
    """The names that anyone asked the tool for."""
    names: set[str] = set()
    for action, specs in re.findall(r"(?m)^# (\w+) specs: (.*)", THIS_MACHINE.read(f"{home}/conda-meta/history")):
        listed = {name_in(spec) for __, spec in re.findall(r"(['\"])(.*?)\1", specs)}
        names = names - listed if action == "remove" else names | listed
    return names


def read_record(home: str, owner: str) -> CondaRecord | None:
    path = record_path(home, owner)
    if not os.path.lexists(path):
        return None
    try:
        stored = read_json(THIS_MACHINE, path)
        installed = stored["installed"]
        if installed and installed["method"] != "conda":
            raise Refusal(
                f"{home} holds a {owner} that was installed by method {installed['method']}.",
                "Remove it by that method first, or choose another environment.",
            )
        ours = {key: stored["conda"][key] for key in ("packages", "asked", "made", "before")}
        ours.update(stored["conda"], displaced=as_displaced(stored["conda"].get("displaced", {})))
        return from_stored(CondaRecord, {**ours, "installed": installed, "installed_by": stored.get("installed_by")})
    except DAMAGE:
        raise Refusal(f"The record {path} cannot be read.", "Restore it, or remove the environment.") from None


def write_record(home: str, owner: str, record: CondaRecord) -> None:
    ours = asdict(record)
    shared = {key: ours.pop(key) for key in ("installed", "installed_by")}
    store(record_path(home, owner), {**shared, "conda": ours})


def register(home: str, *, present: bool) -> None:
    """`env list` and our facts find environments by this list, which is no more than a hint to either."""
    path = os.path.expanduser("~/.conda/environments.txt")
    lines, line = THIS_MACHINE.read_bytes(path).splitlines(), os.fsencode(home)
    if (line in lines) != present:
        with contextlib.suppress(OSError, Refusal):
            files.write(path, b"".join(one + b"\n" for one in [*lines, line] if present or one != line))
