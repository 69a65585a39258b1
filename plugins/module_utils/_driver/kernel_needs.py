"""What each kernel needs for its module: headers and its own compiler, or a prebuilt package."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import partial

from .._catalog.driver_sets import prebuilt_module
from .._catalog.kernel_names import headers_meta
from .._catalog.vaults import VAULTS
from .._errors import Refusal
from .._formats.install_record import DRIVER
from .._packages.installer import Installer
from .._packages.manager import Manager
from .._packages.staged import StagedRepositories
from .._packages.transactions import hold_packages, install_packages
from .._plan.driver_choice import DriverChoice
from .._plan.driver_requests import header_meta_packages, headers_request, kernel_meta_packages
from .._plan.transaction import Change, ChangesKernel, Request, Rules
from .._probe.kernel.kernels import default_gcc, installed_kernels, kernel_gcc, next_boot_kernel
from .._probe.model import System
from .._probe.packages import read_packages
from .._retry import Transient
from .._system.ledger_files import text_file
from .kernel_module import BuildFailure, build_error, has_headers, module_failure, without_module

# DKMS reads this after the module's own dkms.conf, for each kernel.
_COMPILER_CHOICE = """gpufleet_gcc={program}
if command -v "$gpufleet_gcc" >/dev/null; then
    MAKE[0]="{path}${{MAKE[0]}} CC=$gpufleet_gcc"
fi
"""
_KERNELS_GCC = r"""$(sed -n 's/^CONFIG_GCC_VERSION=\([0-9]*\)[0-9]\{4\}$/\1/p' \
    "/lib/modules/$kernelver/build/.config" 2>/dev/null)"""


def target_kernels(installer: Installer, named: str | None) -> list[str]:
    """The first is the one that the driver cannot do without."""
    machine, running = installer.machine, str(installer.host.system.kernel)
    if named not in (None, running, *installed_kernels(machine)):
        raise Refusal(
            f"nvidia_driver_kernel names {named}, which is not installed.",
            f"Install that kernel first, or name one of: {', '.join(installed_kernels(machine)) or running}.",
        )
    return [named] if named else list(dict.fromkeys([running, next_boot_kernel(machine) or running]))


def other_source_of_headers(manager: Manager, staged: StagedRepositories, system: System) -> tuple[str, str]:
    """What to add to a refusal for missing headers: to its cause, and as another choice in its fix."""
    if staged.bundle:
        return "", "build the bundle again for this kernel"
    if system.distribution not in VAULTS:
        return "", "enable a repository that still has them, such as a snapshot of the distribution's"
    from .._packages.dnf.vault import why_not_from_vault

    return why_not_from_vault(manager, staged)


def unserved_kernel(installer: Installer, choice: DriverChoice, kernel: str) -> Refusal:
    newer = next_boot_kernel(installer.machine)
    move = "Update the kernel and reboot"
    if newer and newer != kernel == installer.host.system.kernel:
        move = f"Run with nvidia_driver_kernel: {newer} and reboot into that kernel, which is installed"
    elif kernel == installer.coming_kernel:
        move = "Name another kernel in gpufleet_upgrade_kernel"
    if choice.prebuilt:
        return Refusal(
            f"No enabled repository has prebuilt modules of driver {choice.version} for kernel {kernel}.",
            f"{move}, move to the driver that has them, or set nvidia_driver_prebuilt: false to build with DKMS.",
        )
    more, where = other_source_of_headers(installer.manager, installer.staged, installer.host.system)
    return Refusal(
        f"No enabled repository has the headers of kernel {kernel}, so its module cannot be built.{more}",
        f"{move}, or {where}. In a container or chroot, name the image's kernel in nvidia_driver_kernel.",
    )


def not_rebuilt(choice: DriverChoice, kernel: str) -> Refusal:
    way = "nvidia_driver_take_over: true" if choice.source == "runfile" else "nvidia_driver_prebuilt: false"
    return Refusal(
        f"Driver {choice.version} has no module for kernel {kernel}, and is not set up for DKMS to build one.",
        f"Install the module for that kernel as the others were, or move to DKMS packages with {way}.",
    )


def with_kernel_needs(
    installer: Installer, choice: DriverChoice, request: Request, kernels: Sequence[str], vital: str | None
) -> tuple[Request, list[str]]:
    """Also returns the kernels for which no repository has them. It refuses if the `vital` one is among those."""
    index = installer.manager.index(None)
    install: dict[str, str | None]
    if choice.prebuilt:
        names = {kernel: _prebuilt_name(installer, choice, kernel) for kernel in kernels}
        offered = {row.name for row in installer.manager.versions(names.values())}
        install = {name: None for name in names.values() if name in offered}
        unserved = [kernel for kernel, name in names.items() if name not in offered]
    else:
        ready = [kernel for kernel in kernels if has_headers(installer.machine, kernel)]
        if installer.host.system.distribution in VAULTS and index:  # a drained node has none, and asks no server
            from .._packages.dnf.vault import stage_vaults

            stage_vaults(installer.manager, installer.staged, installer.host.system, kernels, installer.packages, ready)
            index = installer.manager.index(None)
        install, unserved = headers_request(index, installer.system, kernels, installer.packages, ready)
        offered = {row.name for row in index}
        install.update({name: None for name in _missing_compilers(installer, kernels) if name in offered})
    if vital in unserved:
        raise unserved_kernel(installer, choice, vital)
    remove = tuple(name for name in request.remove if name not in install)
    return replace(request, install={**request.install, **install}, remove=remove), unserved


def _prebuilt_name(installer: Installer, choice: DriverChoice, kernel: str) -> str:
    if installer.system.has_precompiled_streams:
        return f"kmod-nvidia-{choice.version}-{kernel.partition('.el')[0]}"
    stems = (re.match(r"linux-modules-nvidia-[0-9]+(-server)?(-open)?-", name) for name in sorted(installer.names))
    stem = next(filter(None, stems), None) if choice.installed else None
    return stem.group() + kernel if stem else prebuilt_module(str(choice.kernel_modules), choice.branch, kernel)


def _own_gcc(installer: Installer, kernel: str) -> list[str]:
    """The package and the program of the gcc that built a kernel, where the system's would not know its flags."""
    machine, system = installer.machine, installer.system
    needed = kernel_gcc(machine, kernel) if system.numbered_gcc else None
    is_newer = needed and needed > (default_gcc(machine) or system.gcc or needed)
    return [name.format(needed) for name in system.numbered_gcc or () if is_newer]


def own_compiler(installer: Installer, kernel: str) -> str | None:
    return next(reversed(_own_gcc(installer, kernel)), None)


def compiler_choice(program: str) -> str:
    """A gcc in a folder of its own has its assembler and linker there too."""
    path = "PATH=${gpufleet_gcc%/*}:$PATH " if "/" in program else ""
    return _COMPILER_CHOICE.format(program=program.format(_KERNELS_GCC), path=path)


def _missing_compilers(installer: Installer, kernels: Sequence[str]) -> list[str]:
    needed = filter(None, (_own_gcc(installer, kernel) for kernel in kernels))
    return [package for package, program in needed if not installer.machine.which(program)]


def _can_build(installer: Installer, kernel: str) -> bool:
    return has_headers(installer.machine, kernel) and not _missing_compilers(installer, [kernel])


def choose_compiler(installer: Installer, choice: DriverChoice, kernels: Sequence[str]) -> None:
    """For NVIDIA's module alone. The system's default stays."""
    gcc = installer.system.numbered_gcc
    if choice.prebuilt or not gcc or not any(own_compiler(installer, kernel) for kernel in kernels):
        return
    ledger = installer.ledger
    for module in ("nvidia", "nvidia-srv" if choice.source == "distro" else "nvidia-open"):
        path = f"/etc/dkms/{module}.conf"
        if ledger.current(path) is None or path in ledger.record.entry(DRIVER).files:
            ledger.put(DRIVER, path, text_file(compiler_choice(gcc[1])))


def with_what_fits(
    installer: Installer, request: Request, rules: Rules, optional: list[str]
) -> tuple[Request, list[Change]]:
    """Adds the optional packages that pass the rules; a header meta package may pull a kernel, for one."""
    offered = {row.name for row in installer.manager.index(None)}
    optional = [name for name in optional if name in offered]

    def attempt(names: list[str]) -> tuple[Request, list[Change]]:
        wider = replace(request, install={**request.install, **{name: request.pins.get(name) for name in names}})
        return wider, installer.simulate(wider, rules) if wider.install else []

    try:
        return attempt(optional)
    except Refusal:
        if not optional:
            raise
    best, fitting = attempt([]), list[str]()
    for name in optional:
        try:
            best = attempt([*fitting, name])
            fitting.append(name)
        except Refusal as refusal:
            installer.ledger.warnings.append(f"{name} is left out. {refusal.cause.strip()}")
            if isinstance(refusal, ChangesKernel):
                installer.ledger.so_far.left_out_for_kernel.add(name)
    return best


def _attempt_at_metas(installer: Installer) -> str:
    """Another day, or another kernel, is a reason to try again."""
    newest = installed_kernels(installer.machine)[-1:]
    return " ".join([*header_meta_packages(installer.packages), *newest, str(date.today())])


def note_missing_metas(installer: Installer, tried: bool = True) -> None:
    """Records which metapackages are missing, so that the next run stays off the network."""
    pending, missing = installer.ledger.record.entry(DRIVER).pending, header_meta_packages(installer.packages)
    pending.header_metas = _attempt_at_metas(installer) if missing and tried else None
    if missing:
        installer.ledger.warnings.append(f"A later kernel gets no module until {', '.join(missing)} is installed.")


def hold_kernel_without_headers(installer: Installer) -> None:
    """Debian 13's header meta package brings the newest kernel, so it can come only together with that one."""
    ledger, missing = installer.ledger, header_meta_packages(installer.packages)
    entry = ledger.record.entry(DRIVER)
    for image in kernel_meta_packages(installer.packages):
        headers = headers_meta(image)
        if headers in missing and (headers in ledger.so_far.left_out_for_kernel or image in entry.holds):
            hold_packages(installer, DRIVER, {image})
            ledger.warnings.append(
                f"{image} is held, as its next kernel would boot with no module. Update both at once, with"
                f" `apt-get install --allow-change-held-packages {image} {headers}`."
            )
        elif image in entry.holds:
            ledger.act(f"release {image}", partial(installer.manager.release, [image]))
            entry.holds.remove(image)


def install_kernel_needs(installer: Installer, choice: DriverChoice, kernels: Sequence[str], vital: bool) -> list[str]:
    """For an installed driver. Returns the kernels that stay without. `vital` is whether the first may not."""
    lacking = without_module(installer.machine, kernels, choice.version)
    tried = installer.ledger.record.entry(DRIVER).pending.header_metas == _attempt_at_metas(installer)
    metas = [] if choice.prebuilt or (tried and not lacking) else header_meta_packages(installer.packages)
    waiting = [kernel for kernel in lacking if choice.prebuilt or not _can_build(installer, kernel)]
    unserved, reached = list[str](), True
    try:
        if metas or waiting:
            unserved = _serve(installer, choice, waiting, metas, kernels[0] if vital else None)
    except Refusal as refusal:
        if (vital and kernels[0] in waiting) or (waiting and isinstance(refusal, BuildFailure)):
            raise
        installer.ledger.warnings.append(refusal.cause.strip())
        unserved, reached = waiting, not isinstance(refusal, Transient)
    if not choice.prebuilt:
        note_missing_metas(installer, reached)
    return unserved


def _serve(
    installer: Installer, choice: DriverChoice, kernels: Sequence[str], metas: list[str], vital: str | None
) -> list[str]:
    request, unserved = with_kernel_needs(installer, choice, Request(source="distro"), kernels, vital)
    subject = f"Serving kernel {' and '.join(kernels)}" if kernels else "Preparing for later kernels"
    rules = Rules(subject, choice.version if choice.prebuilt else None)
    request, changes = with_what_fits(installer, request, rules, metas)
    if changes:
        _install_or_take_back(installer, choice, request, changes, kernels)
    return unserved


def _install_or_take_back(
    installer: Installer, choice: DriverChoice, request: Request, changes: list[Change], kernels: Sequence[str]
) -> None:
    """Headers build the module as they arrive. Left half configured by a failure, they would stop all of apt."""
    try:
        install_packages(installer, DRIVER, request, changes)
    except Refusal as failure:
        present = {package.name: package for package in read_packages(installer.machine, installer.host.system) or ()}
        arrived = tuple(change.name for change in changes if change.old is None and change.name in present)
        if all(present[name].configured for name in arrived):
            raise
        log = build_error(installer.machine, choice.version)
        removals = [Change(name, present[name].version, None) for name in arrived]
        installer.manager.execute(Request(remove=arrived), removals)
        if not log:
            raise
        failed = without_module(installer.machine, kernels, choice.version) or ["that an upgrade brings"]
        raise module_failure(failed[0], choice.version, log) from failure
