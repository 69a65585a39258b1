"""Package transactions, and the rules that one must pass before it runs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from .._catalog.packages import follows_driver_version, is_driver_package, is_kernel_package, is_prebuilt_module
from .._errors import Refusal
from .._text import some
from .._version import upstream


class ChangesKernel(Refusal):
    pass


@dataclass(frozen=True)
class Available:
    """A row of a package index. Rows of one name come newest first."""

    name: str
    version: str
    origin: str  # nvidia, distro, or other for a site's own repository


@dataclass(frozen=True)
class Request:
    install: Mapping[str, str | None] = field(default_factory=dict)  # None: whichever version the host would take
    remove: tuple[str, ...] = ()
    pins: Mapping[str, str] = field(default_factory=dict)  # the only version that a dependency may have
    source: str = "nvidia"  # whose build wins where two repositories share a name
    streams: tuple[str, ...] = ()  # dnf module streams, of which the first that exists is enabled
    moves_held: bool = False


@dataclass(frozen=True)
class Change:
    name: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        return f"{self.name} {self.new or self.old}"


@dataclass(frozen=True)
class Rules:
    subject: str
    driver_version: str | None = None  # None: the driver must stay as it is
    removable: frozenset[str] = frozenset()
    held_by_others: frozenset[str] = frozenset()
    package_manager: str = "apt-get"
    adds_kernel: bool = False  # beside the installed ones, which still may not change
    kernel_parts: frozenset[str] = frozenset()  # that may be added to an installed kernel


def _is_held(change: Change, holds: Iterable[str]) -> bool:
    """A hold is a name, or on dnf a pattern such as *nvidia*580*."""
    if change.old is None:
        return False
    epoch, __, release = change.old.rpartition(":")
    spellings = (change.name, f"{change.name}-{release}", f"{change.name}-{epoch or 0}:{release}")
    patterns = (pattern for hold in holds for pattern in (hold.removesuffix(".*"), hold))
    return any(fnmatchcase(text, pattern) for pattern in patterns for text in spellings)


def _is_of_driver(change: Change) -> bool:
    return is_driver_package(change.name, change.new or change.old or "") or is_prebuilt_module(change.name)


def _is_of_other_driver(change: Change, version: str) -> bool:
    return bool(change.new and follows_driver_version(change.name, change.new) and upstream(change.new) != version)


def check_transaction(changes: Iterable[Change], rules: Rules) -> None:
    changes = list(changes)
    start = f"{rules.subject} would"
    kernels = [
        row for row in changes if is_kernel_package(row.name) and (row.old or row.name not in rules.kernel_parts)
    ]
    if found := [change for change in kernels if change.old not in (None, change.new) or not rules.adds_kernel]:
        fix = "Update the kernel and reboot, then run again."
        raise ChangesKernel(f"{start} change the kernel: {some(found)}.", fix)
    driver = [change for change in changes if _is_of_driver(change)]
    if rules.driver_version is None:
        if found := [change for change in driver if change.new or change.name not in rules.removable]:
            raise Refusal(
                f"{start} change the driver: {some(found)}.",
                "Choose a version that does not depend on another driver, or change the driver first.",
            )
    elif found := [change for change in driver if _is_of_other_driver(change, rules.driver_version)]:
        raise Refusal(
            f"{start} bring another driver than {rules.driver_version}: {some(found)}.",
            f"The repository no longer has all packages of this one. Ask for {upstream(str(found[0].new))} instead,"
            " or use another nvidia_driver_source.",
        )
    if found := [change for change in changes if change.new is None and change.name not in rules.removable]:
        raise Refusal(
            f"{start} remove what gpufleet.nvidia did not install: {some(found)}.",
            f"If you do not need that, run"
            f" `{rules.package_manager} remove {' '.join(change.name for change in found)}`, then run again.",
        )
    if found := [change for change in changes if _is_held(change, rules.held_by_others)]:
        raise Refusal(
            f"{start} change what someone has held: {some(found)}.",
            "Release the hold with `apt-mark unhold` or `dnf versionlock delete`, then run again.",
        )


def unneeded(candidates: set[str], requirements: Mapping[str, list[set[str]]]) -> set[str]:
    """The candidates that nothing else needs. Each requirement is the set of installed packages that can meet it."""
    going = candidates & set(requirements)
    staying = [name for name in requirements if name not in going]
    while staying:
        for providers in requirements[staying.pop()]:
            if providers and providers <= going:
                going -= providers
                staying += providers
    return going
