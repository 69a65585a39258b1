"""Which of NVIDIA's installed packages have lost a file. Nothing is hashed: directories are listed, not read."""

from __future__ import annotations

import fnmatch
import os
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial

from ..._catalog.packages import is_driver_package
from ..elf import MAGIC, is_whole
from ..machine import Machine
from ..model import Host, Package
from ..packages import traits_of
from ..recorded import recorded_packages
from .file_status import status_of

DRIVER, TOOLKIT, CUDNN, CONTAINER = "driver", "toolkit", "cudnn", "container"

_PARTS = {
    CUDNN: re.compile(r"libcudnn.*"),
    CONTAINER: re.compile(r"(lib)?nvidia-container.*"),
    # Without the profilers' tens of thousands of files, which no program needs.
    TOOLKIT: re.compile(
        r"(?!cuda-(nsight|nvvp|documentation|demo))(cuda-|libcu|libnpp|libnv)[a-z-]+-[0-9]+-[0-9]"
        r"|nvidia-cuda-(toolkit|dev)|libcu(dart|blas|blaslt)[0-9.]+"
    ),
}
# Settings and manuals are the site's to delete. The kernel's module has checks of its own.
_NOT_CHECKED = re.compile(r"/(etc|var|run|boot|(usr/)?lib/(modules|\.build-id)|usr/share/(?!nvidia/))")
_CODE = re.compile(r"\.so(\.[0-9]+)*$|/s?bin/[^/]+$")
# Of packages that a site installed itself, it may well have thinned out these.
_DISPENSABLE = re.compile(r"\.a$|^/usr/src/cudnn|/compat(/|$)")
_VERSIONED_LIBRARY = re.compile(r"\.so(\.[0-9]+)+$")
_RPM_FORMAT = "[%{=NAME}\t%{=INSTALLTIME}\t%{FILESTATES}\t%{FILEFLAGS}\t%{FILENAMES}\n]"
_RPM_OPTIONAL = 1 | 2 | 8 | 64 | 128 | 256  # config, doc, missingok, ghost, licence, readme


@dataclass(frozen=True)
class DamagedPackage:
    part: str
    package: Package
    files: tuple[str, ...]


@dataclass(frozen=True)
class _Listing:
    name: str
    installed_at: float
    paths: list[str]


def part_of(package: Package) -> str | None:
    if not any(word in package.name for word in ("cu", "nv", "npp")):  # a host has thousands
        return None
    named = next((part for part, pattern in _PARTS.items() if pattern.fullmatch(package.name)), None)
    return named or (DRIVER if is_driver_package(package.name, package.version) else None)


def damaged_packages(machine: Machine, host: Host, packages: Iterable[Package]) -> tuple[DamagedPackage, ...] | None:
    """None where rpm gave no answer."""
    parts = {package: part for package in packages if package.configured and (part := part_of(package))}
    if host.driver.source == "runfile":  # its installer moves the packages' files away, and must not get them back
        parts = {package: part for package, part in parts.items() if part != DRIVER}
    if not parts:
        return ()
    read = _rpm_listings if traits_of(machine, host.system).uses_rpm else _dpkg_listings
    listings = read(machine, {package.name for package in parts})
    if listings is None:
        return None
    ours = set(recorded_packages(machine))
    names_in = cache(partial(_names, machine))
    lost: dict[str, list[str]] = {}
    for listing in listings:
        for path in (path for path in listing.paths if not _NOT_CHECKED.match(path)):
            if listing.name not in ours and _DISPENSABLE.search(path):
                continue
            folder, __, name = path.rpartition("/")
            names = names_in(folder)
            if names is not None and (name not in names or is_ruined(machine, path, listing.installed_at)):
                lost.setdefault(listing.name, []).append(path)
    return tuple(DamagedPackage(part, row, tuple(lost[row.name])) for row, part in parts.items() if row.name in lost)


def packaged_paths(machine: Machine, names: set[str], by_rpm: bool) -> list[str]:
    listings = (_rpm_listings if by_rpm else _dpkg_listings)(machine, names) if names else ()
    return [path for listing in listings or () for path in listing.paths]


def _names(machine: Machine, folder: str) -> set[str] | None:
    """None where this user may not look."""
    try:
        return {".", *os.listdir(f"{machine.root}{folder}/")}
    except (FileNotFoundError, NotADirectoryError):
        return set()
    except (OSError, ValueError):
        return None


def is_ruined(machine: Machine, path: str, installed_at: float) -> bool:
    """Zeroed or cut short. A whole library of another release is the user's choice."""
    status = status_of(machine, path) if _CODE.search(path) else None
    if status is None or not stat.S_ISREG(status.st_mode):
        return False
    start = machine.read_bytes(path, 5)
    if start and not any(start):
        return True
    if start == MAGIC + b"\2":
        return not is_whole(machine, path)
    is_library = bool(_VERSIONED_LIBRARY.search(path))
    is_newer = status.st_mtime > installed_at  # a package's files keep the time of its build
    if not status.st_size:
        return is_library or is_newer
    return is_library and is_newer and bool(start) and not start.startswith(MAGIC)


def _dpkg_listings(machine: Machine, names: set[str]) -> Iterator[_Listing]:
    diverted = set(machine.read("/var/lib/dpkg/diversions").splitlines()[::3])
    settings = "\n".join(map(machine.read, ["/etc/dpkg/dpkg.cfg", *machine.glob("/etc/dpkg/dpkg.cfg.d/*")]))
    patterns = re.findall(r"^path-exclude[= \t]+[\"']?([^\s\"']+)", settings, re.MULTILINE)
    excluded = re.compile("|".join(map(fnmatch.translate, patterns)) or "$^")
    for file in sorted(_names(machine, "/var/lib/dpkg/info") or ()):
        name = file.removesuffix(".list").partition(":")[0]
        if name in names and file.endswith(".list"):
            listing = f"/var/lib/dpkg/info/{file}"
            paths = (path for path in machine.read(listing).splitlines() if path not in diverted)
            yield _Listing(name, machine.changed_at(listing) or 0, [path for path in paths if not excluded.match(path)])


def _rpm_listings(machine: Machine, names: set[str]) -> Iterable[_Listing] | None:
    output = machine.run("rpm", "--query", "--nodigest", "--nosignature", "--queryformat", _RPM_FORMAT, *sorted(names))
    if output is None or output.status is None:
        return None
    listings: dict[str, _Listing] = {}
    for name, time, flags, path in re.findall(r"^(\S+)\t(\d+)\t0\t(\d+)\t(/.*)$", output.text, re.MULTILINE):
        if not int(flags) & _RPM_OPTIONAL:
            listings.setdefault(name, _Listing(name, int(time), [])).paths.append(path)
    return listings.values()
