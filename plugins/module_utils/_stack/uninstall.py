"""Removes all that this collection installed: first what needs the driver, and last the repositories."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import partial

from .._catalog.packages import is_dkms_package, is_prebuilt_module
from .._containers import install as container_toolkit
from .._cuda.cudnn.install import remove_cudnn
from .._cuda.own_prefixes import component_of, recorded_toolkits
from .._cuda.toolkit.install import remove_toolkits
from .._driver import kernel_module, services
from .._driver.install import remove_driver
from .._errors import Refusal
from .._options.container_toolkit import PACKAGES
from .._options.parsing import AUTO
from .._options.requested_stack import RequestedCudnn, RequestedToolkit
from .._packages.installer import Installer
from .._packages.removal import plan_removal, remove_packages
from .._packages.repositories import remove_repositories
from .._plan.other_packages import is_nvidia_package, is_part_of_driver
from .._plan.record import DRIVER, SHARED
from .._probe.driver import read_loaded
from .._probe.machine import Machine
from .._session.session import Session
from .cache_removal import remove_downloads

_PASSING = "leftovers"  # a component that never reaches the record


def uninstall(session: Session, others: bool, allow_restart: bool, upgrade_files: Mapping[str, str]) -> None:
    """`others` also takes the NVIDIA and CUDA packages that someone else installed. `upgrade_files` are checksums."""
    installer, ledger, host = session.installer, session.ledger, session.host
    theirs = {row.name: row.version for row in host.packages if is_nvidia_package(row.name, row.version)}
    theirs = {name: version for name, version in theirs.items() if others and name not in ledger.record.packages}
    if theirs and any(map(os.path.exists, ("/etc/dgx-release", "/etc/nv_tegra_release"))):
        raise Refusal("NVIDIA's packages are part of this host's system.", "Leave gpufleet_uninstall_others out.")
    if (theirs or ledger.record.in_use) and (users := services.busy_with()):
        raise Refusal(f"Nothing is removed while the GPUs are in use by {users}.", "Drain the node first.")
    above_driver = [name for name, version in theirs.items() if not is_part_of_driver(name, version)]

    toolkit_goes = not theirs.keys().isdisjoint(PACKAGES) or bool(ledger.record.entry(container_toolkit.TOOLKIT).roots)
    container_toolkit.detach_engines(installer, allow_restart, toolkit_goes)
    # Between the stages, since theirs may need ours and ours theirs.
    for stage in (
        partial(container_toolkit.remove_detached, installer),
        partial(remove_cudnn, session, RequestedCudnn(), AUTO),
        partial(remove_toolkits, session, RequestedToolkit(AUTO)),
    ):
        _remove_theirs(installer, above_driver)
        stage()
    _remove_theirs(installer, theirs)
    remove_driver(installer)
    _remove_theirs(installer, theirs, DRIVER)
    _remove_the_rest(installer, [component_of(home) for home in recorded_toolkits(session)])
    remove_downloads(ledger, session.site.cache, upgrade_files)

    left = installer.names
    gone = [row for row in host.packages if row.name not in left]
    session.result.update(
        removed=[f"{row.name} {row.version}" for row in gone if row.name not in theirs],
        others=[f"{row.name} {row.version}" for row in gone if row.name in theirs],
        reboot_required=not ledger.dry and bool(read_loaded(Machine())) and _driver_went(installer),
    )
    if others:
        _say_what_stays(session, sorted(left.intersection(theirs)))


def _driver_went(installer: Installer) -> bool:
    return any(_is_module(row.name, row.version) and row.name not in installer.names for row in installer.host.packages)


def _is_module(name: str, version: str) -> bool:
    return is_dkms_package(name, version) or is_prebuilt_module(name)


def _remove_theirs(installer: Installer, names: Iterable[str], component: str = _PASSING) -> None:
    """Removes others' packages that nothing needs. They are never recorded, so a killed run does not adopt them."""
    ledger, entry = installer.ledger, installer.ledger.record.entry(component)
    entry.packages = sorted(installer.names.intersection(names))
    if not entry.packages:
        return
    request, changes = plan_removal(installer, component)
    entry.packages = []
    has_module = any(_is_module(change.name, change.old or "") for change in changes)
    if has_module and read_loaded(Machine()) and not ledger.has_unloaded:
        services.require_idle_gpus("removed")
        services.stop_gpu_services(installer)
        if ledger.dry or kernel_module.unload(installer.shell):
            ledger.note_unload("the kernel module")
    try:
        remove_packages(installer, component, request, changes)
    finally:
        services.resume_cdi_watch(installer)


def _remove_the_rest(installer: Installer, staying: list[str]) -> None:
    """`staying` are the toolkits whose packages serve other hosts."""
    record = installer.ledger.record
    components = [name for name in record.in_use if name not in (SHARED, *staying)]
    for component in (*components, *[_PASSING] * bool(record.entry(SHARED).packages)):
        remove_packages(installer, component, *plan_removal(installer, component))
    remove_repositories(installer)
    # A package that another has come to need is that one's now.
    record.components = {name: record.entry(name) for name in (*staying, *[SHARED] * bool(staying))}


def _say_what_stays(session: Session, needed: list[str]) -> None:
    """In place of the removers' warnings, which do not know that others' packages go too."""
    host, warnings = session.host, session.ledger.warnings
    loose = [row.path for row in host.toolkits if row.method not in ("package", "distro")]
    warnings[:] = [
        text for text in warnings if "was not installed by" not in text or any(f" {home}" in text for home in loose)
    ]
    if needed:
        warnings.append(f"Other software needs {', '.join(needed)}, so that stays.")
    if host.driver.source == "runfile" and Machine().exists("/usr/bin/nvidia-uninstall") and not session.ledger.dry:
        warnings.append(
            "The driver is from a runfile and is not a package, so it stays. Run `nvidia-uninstall` for it."
        )
