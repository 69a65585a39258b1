"""A library from NVIDIA's repository."""

from __future__ import annotations

from ..._catalog.libraries import PackagedLibrary
from ..._catalog.systems import OperatingSystem
from ..._errors import Refusal
from ..._formats.install_record import Wanted
from ..._options.libraries import VARIABLE
from ..._options.parsing import AUTO
from ..._packages.holds import with_hold_plugin
from ..._packages.installer import Installer
from ..._packages.manager import Manager
from ..._packages.transactions import finish_install, hold_packages, install_packages, resumed
from ..._plan.libraries import (
    LibraryChoice,
    best_build,
    fits,
    installed_builds,
    library_request,
    names_to_look_up,
    package_names,
)
from ..._plan.transaction import Request, Rules
from ..._probe.cuda.libraries import ENTRY, is_intact, package_folders, soname
from ..._system.ledger_files import text_file
from ..._version import major


def find_packages(
    manager: Manager, system: OperatingSystem, choice: LibraryChoice, have: set[str]
) -> tuple[PackagedLibrary, Request]:
    manager.index("nvidia")
    index = manager.versions(names_to_look_up(choice, system))
    build = best_build(choice, index)
    return build, library_request(choice, build, system, index, have)


def installed_build(installer: Installer, choice: LibraryChoice) -> PackagedLibrary | None:
    whole = (package for package in installer.packages if package.configured)
    return next((row for row in installed_builds(choice.library, whole) if fits(row, choice)), None)


def ensure_packages(installer: Installer, choice: LibraryChoice) -> str:
    """Returns the version. `auto` leaves a copy that someone else installed as it is."""
    ledger, component = installer.ledger, ENTRY + choice.library.name
    entry, build = ledger.record.entry(component), installed_build(installer, choice)
    is_asked_for = component in ledger.record.in_use or choice.version != AUTO
    if build and not is_asked_for:
        return build.version
    if not is_asked_for and choice.library.has_cuda_in_version:
        for other in installed_builds(choice.library, installer.packages):
            raise Refusal(
                f"{other.package} {other.build} is not for CUDA {major(choice.cuda)}, and someone else installed it.",
                f"To have it replaced, name a version of {choice.library.name} in {VARIABLE}.",
            )
    if build is None or ledger.record.unfinished(component) or _has_lost_a_part(installer, choice, build):
        kept = build.version if build and choice.version == AUTO else choice.version
        build = _install(installer, choice._replace(version=kept))
    elif _tell_the_loader(installer, choice):
        ledger.run("ldconfig")
    _repair(installer, choice, build)
    family = {name for names in package_names(choice, installer.system, major(build.version)) for name in names}
    # A routine upgrade would take the build for the newest CUDA, which the driver may not run.
    hold_packages(installer, component, {*family, *entry.roots} & installer.names)
    finish_install(installer, component)
    return build.version


def _has_lost_a_part(installer: Installer, choice: LibraryChoice, build: PackagedLibrary) -> bool:
    wanted, __ = package_names(choice, installer.system, major(build.version))
    recorded = installer.ledger.record.entry(ENTRY + choice.library.name).roots
    return any(name in recorded and name not in installer.names for name in wanted)


def _install(installer: Installer, choice: LibraryChoice) -> PackagedLibrary:
    component = ENTRY + choice.library.name
    build, request = find_packages(installer.manager, installer.system, choice, installer.names)
    wanted, roots = Wanted(version=build.version, cuda_major=major(choice.cuda)), list(request.install)
    request = resumed(installer, component, wanted, with_hold_plugin(installer, request))
    changes = installer.simulate(request, Rules(f"Installing {choice.library.title} {build.version}"))

    def before() -> None:
        _tell_the_loader(installer, choice)

    install_packages(installer, component, request, changes, wanted=wanted, roots=roots, before=before)
    if choice.library.folder:
        installer.ledger.run("ldconfig")
    return build


def _folders(installer: Installer, choice: LibraryChoice) -> list[str]:
    architecture = installer.host.system.architecture
    return package_folders(choice.library, major(choice.cuda), installer.system.uses_rpm, architecture)


def _tell_the_loader(installer: Installer, choice: LibraryChoice) -> bool:
    """Packages that have a folder for each CUDA major do not make the loader look there."""
    name, file = choice.library.name, text_file(f"{_folders(installer, choice)[0]}\n")
    return bool(choice.library.folder) and installer.ledger.put(
        ENTRY + name, f"/etc/ld.so.conf.d/gpufleet-{name}.conf", file
    )


def _repair(installer: Installer, choice: LibraryChoice, build: PackagedLibrary) -> None:
    """Installs the runtime again if it has lost the file that programs load."""
    machine = installer.machine
    paths = [f"{folder}/{soname(choice.library, build.version)}" for folder in _folders(installer, choice)]
    was_there = any((row.name, row.version) == (build.package, build.build) for row in installer.host.packages)
    if was_there and not any(is_intact(machine, path) for path in paths):
        from ..._packages.reinstall import reinstall

        reinstall(installer, [build.package], "nvidia")
