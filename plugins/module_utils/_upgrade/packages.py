"""Brings named packages to exact versions from files, with no repository, from whatever state they are in."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence

from .._catalog.packages import companion_of
from .._catalog.systems import APT, DNF, PackageManager
from .._errors import Refusal
from .._packages.apt.clashes import OVERWRITE, check_files, read_contents
from .._packages.apt.manager import DPKG_JOURNAL, parse_simulation
from .._packages.installer import Installer, require_database
from .._packages.kept_edits import edits_kept
from .._probe.model import Package
from .._system.shell import Result
from .._text import some
from .package_cache import Files, paths_of

_KEEP_CONFIGURATION = ("--force-confdef", "--force-confold")
Versions = Mapping[str, "str | None"]  # by package; None: not installed


def identity(package: Package) -> str:
    """As a transaction names it: on EL, the headers of several kernels coexist under one name."""
    return f"{package.name}-{package.version}" if re.fullmatch(r"kernel.*-devel", package.name) else package.name


def installed_versions(packages: Iterable[Package]) -> dict[str, str]:
    return {identity(package): package.version for package in packages}


def differences(packages: Sequence[Package], wanted: Versions) -> tuple[dict[str, str], list[str]]:
    """What has to arrive, and what has to go. A package that an interruption left half there arrives again."""
    found: dict[str, list[Package]] = {}
    for package in packages:
        found.setdefault(identity(package), []).append(package)
    arriving = {
        name: version
        for name, version in wanted.items()
        if version and [(row.version, row.configured) for row in found.get(name, ())] != [(version, True)]
    }
    return arriving, sorted(name for name, version in wanted.items() if version is None and name in found)


class Packages(ABC):
    """`packages_of` gives the one for a host's package manager."""

    _LIST: tuple[str, ...]
    _VERIFY: tuple[str, ...]

    def __init__(self, installer: Installer, files: Files) -> None:
        self._installer, self._shell, self._files = installer, installer.shell, files

    def _read(self) -> Sequence[Package]:
        self._installer.read_again()
        require_database(self._installer.packages)
        return self._installer.packages

    def simulate(self, wanted: Versions) -> None:
        """Proves that the files are enough, that nothing else has to go, and that no other package is overwritten."""
        arriving, going = differences(self._read(), wanted)
        self._installer.manager.wait_for_locks()
        self._simulate(wanted, arriving, going)

    def move(self, wanted: Versions) -> None:
        self._installer.manager.wait_for_locks()
        with edits_kept(self._installer, wanted):
            self._move(wanted)
        arriving, going = differences(self._read(), wanted)
        if arriving or going:
            raise Refusal(
                f"The package manager did not bring {some([*arriving, *going])} to the planned version.",
                "Read /var/log/apt/term.log or /var/log/dnf.log, correct the error, then run again.",
            )

    def files(self, names: Sequence[str]) -> list[str]:
        output = self._shell.run(*self._LIST, *names).stdout if names else ""
        return [line for line in output.splitlines() if line.startswith("/")]

    def edited(self, names: Sequence[str]) -> list[str]:
        """Their files that differ from the package's."""
        output = self._shell.run(*self._VERIFY, *names).stdout if names else ""
        return re.findall(r"^..5\S* +(?:\w +)?(/.*)$", output, re.MULTILINE)

    def automatic(self, names: Iterable[str]) -> list[str]:
        """Those that count as dependencies, where a move would lose that mark."""
        return []

    def mark_automatic(self, names: Sequence[str]) -> None:  # noqa: B027
        """Gives them that mark back."""

    @abstractmethod
    def _simulate(self, wanted: Versions, arriving: Mapping[str, str], going: Sequence[str]) -> None: ...

    @abstractmethod
    def _move(self, wanted: Versions) -> None: ...


class _AptPackages(Packages):
    _LIST, _VERIFY = ("dpkg-query", "--listfiles"), ("dpkg", "--verify")

    def automatic(self, names: Iterable[str]) -> list[str]:
        return sorted(set(self._shell.require("apt-mark", "showauto").split()) & set(names))

    def mark_automatic(self, names: Sequence[str]) -> None:
        """apt takes every file that it is given for a package that the user wants."""
        if names:
            self._shell.require("apt-mark", "auto", *names)

    def _simulate(self, wanted: Versions, arriving: Mapping[str, str], going: Sequence[str]) -> None:
        if arriving or going:
            self._simulate_debs(wanted, arriving, going)

    def _simulate_debs(self, wanted: Collection[str], arriving: Mapping[str, str], going: Sequence[str]) -> list[str]:
        """Returns the flags that apt needs for it."""
        changes = parse_simulation(self._apt(arriving, going, "--simulate"))
        if others := [str(change) for change in changes if change.name not in wanted]:
            raise Refusal(
                f"The switch would also change {some(others)}.",
                "Remove those packages if you do not need them, then run again.",
            )
        contents = read_contents(self._shell, paths_of(self._files, arriving))
        overwrites = check_files(self._shell, self._installer.machine, contents, going)
        return [f"-oDpkg::Options::={OVERWRITE}"] if overwrites else []

    def _move(self, wanted: Versions) -> None:
        if self._installer.machine.glob(DPKG_JOURNAL):  # apt does nothing while dpkg's journal is open
            self._shell.run("dpkg", *_KEEP_CONFIGURATION, "--configure", "--pending")
        # apt would configure a broken package before it replaces it, and so fail as it did the first time.
        if broken := [row.name for row in self._read() if not row.configured and row.name in wanted]:
            paths_of(self._files, differences(self._installer.packages, wanted)[0])
            self._shell.run("dpkg", "--force-depends", "--force-remove-reinstreq", "--force-hold", "--remove", *broken)
        arriving, going = differences(self._read(), wanted)
        if arriving or going:
            self._apt(arriving, going, *self._simulate_debs(wanted, arriving, going))
        if gone := [name for name, version in wanted.items() if version is None]:
            self._shell.run("dpkg", "--purge", *gone)  # an interruption leaves them removed, with their settings

    def _apt(self, arriving: Mapping[str, str], going: Sequence[str], *flags: str) -> str:
        nothing = f"{self._installer.staged.scratch}/nothing"
        os.makedirs(nothing, exist_ok=True)
        options = [
            *(f"Dir::Etc::{name}={os.devnull}" for name in ("sourcelist", "preferences")),
            *(f"Dir::Etc::{name}={nothing}" for name in ("sourceparts", "preferencesparts")),
            *(f"Dpkg::Options::={option}" for option in _KEEP_CONFIGURATION),
            f"DPkg::Lock::Timeout={self._shell.lock_timeout}",
            "Dir::Cache::pkgcache=",
            "Dir::Cache::srcpkgcache=",
            "APT::Cmd::Pattern-Only=true",
            "APT::Get::AutomaticRemove=false",
            "APT::Sandbox::User=root",
            "Dpkg::Use-Pty=0",
        ]
        flags += ("--yes", "--purge", "--no-install-recommends", "--allow-downgrades")
        flags += ("--ignore-hold", "--allow-change-held-packages")
        targets = [*paths_of(self._files, arriving), *(f"{name}-" for name in going)]
        # Given files alone, apt stops at a broken dependency before it has seen that they resolve it.
        targets += [f"{name}={version}" for name, version in arriving.items()][:1]
        result = self._shell.run("apt-get", *(f"-o{text}" for text in options), *flags, "install", *targets)
        return result.require("apt")


class _DnfPackages(Packages):
    _LIST, _VERIFY = ("rpm", "--query", "--list"), ("rpm", "--verify", "--nodeps", "--noscripts")

    def _simulate(self, wanted: Versions, arriving: Mapping[str, str], going: Sequence[str]) -> None:
        if arriving:
            result = self._dnf(wanted, "--setopt=tsflags=test", "install", *paths_of(self._files, arriving))
            owners = re.findall(r"conflicts with file from package (\S+)-[^-\s]+-[^-\s]+$", result.stderr, re.MULTILINE)
            if not owners or not set(owners) <= set(filter(companion_of, going)):  # those go first
                result.require("dnf")

    def _move(self, wanted: Versions) -> None:
        arriving, going = differences(self._read(), wanted)
        paths = paths_of(self._files, arriving)
        # An interrupted rpm lists two versions. With only the other one listed, dnf replaces it again.
        for row in self._installer.packages:
            if arriving.get(identity(row)) == row.version:
                package = f"{row.name}-{row.version}"
                self._shell.require("rpm", "--erase", "--justdb", "--nodeps", "--noscripts", package)
        if paths:
            # Across NVIDIA's renames, Fabric Manager's successor has its files and need not say so.
            for name in filter(companion_of, going):
                self._shell.require("rpm", "--erase", "--nodeps", name)
            self._dnf(wanted, "install", *paths).require("dnf")
        if going := differences(self._read(), wanted)[1]:
            self._dnf(wanted, "remove", *going).require("dnf")

    def _dnf(self, wanted: Versions, *arguments: str) -> Result:
        # Signatures were checked at the download, and the files against their digests since.
        others = sorted({row.name for row in self._installer.packages if identity(row) not in wanted})
        changing = {row.name for row in self._installer.packages if identity(row) in wanted}
        options = ["install_weak_deps=0", "clean_requirements_on_remove=0", "localpkg_gpgcheck=0"]
        options.append("protected_packages=" + ",".join(name for name in others if name not in changing))
        flags = ("--assumeyes", "--noplugins", "--disablerepo=*", "--allowerasing")
        return self._shell.run("dnf", *flags, *(f"--setopt={text}" for text in options), *arguments)


def packages_of(installer: Installer, files: Files | None = None) -> Packages:
    kinds: dict[PackageManager, type[Packages]] = {APT: _AptPackages, DNF: _DnfPackages}
    return kinds[installer.system.package_manager](installer, files or {})
