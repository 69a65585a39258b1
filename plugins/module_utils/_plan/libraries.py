"""Which build of each library every toolkit gets, and by which method."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .._catalog.libraries import Library, PackagedLibrary, packaged_library
from .._catalog.systems import OperatingSystem
from .._errors import Refusal
from .._formats.lockfile import Release
from .._options.libraries import ARCHIVE, PACKAGE, VARIABLE, RequestedLibrary
from .._options.parsing import AUTO
from .._probe.model import Package
from .._text import some
from .._version import agree, major, numbers, series, starts_with
from .locked import Contradiction
from .transaction import Available, Request


class Served(NamedTuple):
    """A toolkit, which need not be installed yet."""

    version: str
    path: str
    method: str | None
    is_theirs: bool = False  # such as the HPC SDK's. Nothing goes into it unasked


class LibraryChoice(NamedTuple):
    library: Library
    version: str  # as far as it is named
    cuda: str  # the toolkit's series
    home: str | None = None  # None for packages
    src: str | None = None
    checksum: str | None = None  # of the src, or the one that a lockfile expects in the manifest

    @property
    def key(self) -> str:
        """In a lockfile."""
        return f"{self.library.name} {ARCHIVE if self.home else PACKAGE} for CUDA {major(self.cuda)}"

    def __str__(self) -> str:
        version = "" if self.version == AUTO else f" {self.version}"
        return f"{self.library.title}{version} for CUDA {major(self.cuda)}"


def installed_builds(library: Library, packages: Iterable[Package | Available]) -> list[PackagedLibrary]:
    """The runtimes among these packages, newest first."""
    rows = (packaged_library(package.name, package.version) for package in packages)
    return sorted((row for row in rows if row and row.library == library), key=lambda row: numbers(row.build))[::-1]


def choose_libraries(
    requested: Sequence[RequestedLibrary],
    toolkits: Sequence[Served],
    packages: Sequence[Package] | None,
    warnings: list[str],
    releases: Mapping[str, Release] | None = None,
    on_host: Collection[int] = (),
) -> list[LibraryChoice]:
    """`packages` are the installed ones, and None where this run cannot install any.

    `releases` are those of a lockfile. `on_host` are the CUDA majors of all the toolkits that the host has.
    """
    choices: list[LibraryChoice] = []
    for library in dict.fromkeys(row.library for row in requested):
        entries = [(toolkit, _entry_for(toolkit, library, requested)) for toolkit in toolkits]
        has = {major(row.cuda) for row in installed_builds(library, packages or ()) if row.cuda}
        if releases is not None:  # a node that is added later places them as the locked one did
            has = {major(key) for key in releases if key.startswith(f"{library.name} {PACKAGE}")}
        is_auto = releases is None and all(
            (row.version, row.method) == (AUTO, AUTO) for __, row in entries if not row.src
        )
        choices += _place(library, entries, packages is not None, has, has & set(on_host) if is_auto else (), warnings)
    return [row if releases is None else _with_locked_release(row, releases) for row in dict.fromkeys(choices)]


def _entry_for(toolkit: Served, library: Library, requested: Sequence[RequestedLibrary]) -> RequestedLibrary:
    if toolkit.method == "conda":
        fix = f"Install {library.title} there with conda, and leave it out of {VARIABLE}."
        raise Refusal(f"{toolkit.path} is a conda environment, which takes nothing of {VARIABLE}.", fix)
    rows = [row for row in requested if row.library == library]
    fitting = [row for row in rows if row.cuda_major in (None, major(toolkit.version))]
    if not fitting:
        raise Refusal(
            f"The src of {library.title} is built for CUDA {rows[0].cuda_major}, and {toolkit.path} is CUDA"
            f" {series(toolkit.version)}.",
            f"Give NVIDIA's build for CUDA {major(toolkit.version)} as a src too, or in its place.",
        )
    return min(fitting, key=lambda row: (row.cuda_major is None, row.src is None))


def _place(
    library: Library,
    entries: Sequence[tuple[Served, RequestedLibrary]],
    is_root: bool,
    has: Collection[int],
    in_use: Collection[int],
    warnings: list[str],
) -> Iterator[LibraryChoice]:
    """Packages serve one CUDA major, since the loader knows a library only by its name. The others get archives.

    The host `has` packages for some majors. Those `in_use` keep them, also where their toolkit is not asked for.
    """

    def can_take_archive(toolkit: Served) -> bool:
        return bool(library.manifest_key) and not toolkit.is_theirs and toolkit.path != "/usr"

    def takes_packages(toolkit: Served, row: RequestedLibrary) -> bool:
        if row.method != AUTO:
            return row.method == PACKAGE
        return not can_take_archive(toolkit) or (is_root and toolkit.method == PACKAGE)

    takers = [toolkit for toolkit, row in entries if takes_packages(toolkit, row)]
    majors = [major(toolkit.version) for toolkit in takers]
    packaged = next(iter([*(cuda for cuda in majors if cuda in has), *sorted(in_use), *majors]), None)
    for toolkit, row in entries:
        if toolkit in takers and major(toolkit.version) == packaged:
            if not is_root:
                fix = "Set become: true, or give NVIDIA's wheel or archive as its src."
                raise Refusal(f"{library.title} comes as packages here, and those need root.", fix)
            yield LibraryChoice(library, row.version, series(takers[majors.index(packaged)].version))
        elif toolkit in takers and (row.method == PACKAGE or not can_take_archive(toolkit)):
            other_way = "gives it a src" if packaged in majors else "gives it a src, or names a version to move to"
            warnings.append(
                f"A host has one packaged {library.title}, here for CUDA {packaged}. CUDA {series(toolkit.version)}"
                f" has none of its own, unless {VARIABLE} {other_way}."
            )
        elif toolkit.path == "/usr":
            fix = "Use packages, or a toolkit that has a directory of its own."
            raise Refusal(f"{library.title} cannot be unpacked into /usr, which belongs to the package manager.", fix)
        else:
            yield LibraryChoice(library, row.version, series(toolkit.version), toolkit.path, row.src, row.checksum)


def _with_locked_release(choice: LibraryChoice, releases: Mapping[str, Release]) -> LibraryChoice:
    release = releases.get(choice.key)
    if release is None or not agree(choice.version, release.version):
        locked = [f"{key} {row.version}" for key, row in releases.items() if key.startswith(choice.library.name)]
        raise Contradiction(VARIABLE, str(choice), some(locked))
    if choice.checksum and release.sha256 not in (None, choice.checksum):
        raise Contradiction(f"The checksum in {VARIABLE}", choice.checksum, release.sha256)
    return choice._replace(version=release.version, checksum=choice.checksum or release.sha256)


def fits(row: PackagedLibrary, choice: LibraryChoice) -> bool:
    return starts_with(row.version, choice.version) and (row.cuda is None or major(row.cuda) == major(choice.cuda))


def package_names(choice: LibraryChoice, system: OperatingSystem, of_major: int) -> tuple[list[str], list[str]]:
    """Those to install, with the runtime first, and their companions."""
    library, parts = choice.library, {"major": of_major, "cuda": major(choice.cuda), "dev": system.development_suffix}
    runtime = library.rpm_runtime if system.uses_rpm and library.rpm_runtime else library.runtime
    wanted = [name.format(**parts) for name in (runtime, *library.packages)]
    return wanted, [name.format(**parts) for name in library.companions]


def names_to_look_up(choice: LibraryChoice, system: OperatingSystem) -> list[str]:
    majors = choice.library.majors if choice.version == AUTO else (major(choice.version), *choice.library.majors)
    return sorted({name for number in majors for names in package_names(choice, system, number) for name in names})


def best_build(choice: LibraryChoice, index: Iterable[Available]) -> PackagedLibrary:
    """The newest of those for the toolkit's own series. Without any, for the nearest older one, or else newer."""
    offered = [row for row in installed_builds(choice.library, index) if row.cuda]
    if fitting := [row for row in offered if fits(row, choice)]:
        ours = sum(numbers(choice.cuda)[1:])
        minors = {row: next(iter(numbers(str(row.cuda))[1:]), ours) for row in fitting}
        return min(fitting, key=lambda row: (minors[row] > ours, abs(minors[row] - ours)))
    others = list(dict.fromkeys(row.version for row in offered if fits(row, choice._replace(version=AUTO))))
    fix = f"In {VARIABLE}, ask for one of {', '.join(others[:5])}."
    raise Refusal(f"The repository has no {choice}.", fix if others else f"Leave it out of {VARIABLE}, or give a src.")


def library_request(
    choice: LibraryChoice, build: PackagedLibrary, system: OperatingSystem, index: Iterable[Available], have: set[str]
) -> Request:
    """Every part is pinned, or apt would take the dependencies that are built for the newest CUDA."""
    wanted, companions = package_names(choice, system, major(build.version))
    offered = {row.name for row in index if row.version == build.build}
    pins = {name: build.build for name in (*wanted, *companions) if name in offered}
    return Request({name: pins[name] for name in pins if name in wanted or name in have}, pins=pins, moves_held=True)
