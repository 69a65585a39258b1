"""Takes all of ours off a host, from what stands on the driver down to the repositories."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from .._catalog.packages import is_dkms_package, is_prebuilt_module
from .._errors import Refusal
from .._plan.container_wish import PACKAGES
from .._plan.other_packages import is_nvidia_package, is_part_of_driver
from .._plan.record import DRIVER, SHARED
from .._plan.typed import AUTO
from .._plan.wish import CudnnWish, ToolkitWish
from .._probe.driver import read_loaded
from .._probe.machine import Machine
from .._probe.prefix_records import TOOLKIT as PREFIX_TOOLKIT
from .._probe.prefix_records import is_ours
from . import container_toolkit, kernel_module, services
from .cudnn import remove_cudnn
from .driver import remove_driver
from .installer import Installer
from .session import Session
from .toolkit import remove_toolkits

_PASSING = "leftovers"  # a component that never reaches the record
_UNLOAD = "unload the kernel module"
_SHARED_FILE_SYSTEMS = re.compile(
    r"nfs4?|cifs|smb3|lustre|gpfs|beegfs|ceph|wekafs|panfs|ocfs2|gfs2|virtiofs|9p|fuse\..+"
)
_CACHED = re.compile(r"[0-9a-f]{64}|upgrade|bundle-outbox")


def uninstall(session: Session, others: bool, allow_restart: bool) -> None:
    """`others` also takes the NVIDIA and CUDA packages that someone else installed."""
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
        partial(_leave_shared_toolkits, session),
        partial(remove_cudnn, session, CudnnWish(), AUTO),
        partial(remove_toolkits, session, ToolkitWish(AUTO)),
    ):
        _remove_theirs(installer, above_driver)
        stage()
    _remove_theirs(installer, theirs)
    remove_driver(installer)
    _remove_theirs(installer, theirs, DRIVER)
    _remove_the_rest(installer)
    _empty_cache(session)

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
    """Those that nothing else needs. The record never lists them, so they do not become ours if we are cut short."""
    ledger, entry = installer.ledger, installer.ledger.record.entry(component)
    entry.packages = sorted(installer.names.intersection(names))
    if not entry.packages:
        return
    request, changes = installer.plan_removal(component)
    entry.packages = []
    has_module = any(_is_module(change.name, change.old or "") for change in changes)
    if has_module and read_loaded(Machine()) and _UNLOAD not in ledger.changes:
        services.require_idle_gpus("removed")
        services.stop_gpu_services(installer)
        if ledger.dry or kernel_module.unload(installer.shell):
            ledger.changes.append(_UNLOAD)
    installer.remove(component, request, changes)


def _on_shared_storage(path: str) -> bool:
    mounts = [line.split() for line in Machine().read("/proc/self/mounts").splitlines()]
    above = [row for row in mounts if f"{path}/".startswith(row[1].replace("\\040", " ").rstrip("/") + "/")]
    innermost = sorted(above, key=lambda row: len(row[1]))[-1:]  # of equal ones, the last is on top
    return any(_SHARED_FILE_SYSTEMS.fullmatch(row[2]) for row in innermost)


def _leave_shared_toolkits(session: Session) -> None:
    """Jobs on other hosts use them."""
    homes = {*session.recorded_toolkits, *(toolkit.path for toolkit in session.host.toolkits)}
    shared = set(filter(_on_shared_storage, homes))
    session.host = replace(session.host, toolkits=tuple(row for row in session.host.toolkits if row.path not in shared))
    for entry in session.ledger.record.in_use.values():
        if entry.wanted.get("home") in shared:
            entry.wanted = {}
    session.ledger.warnings += [
        f"CUDA in {home} is on shared storage, so it stays. cuda_toolkit_state: absent with its prefix removes it."
        for home in sorted(shared)
        if is_ours(Machine(), home, PREFIX_TOOLKIT)
    ]


def _remove_the_rest(installer: Installer) -> None:
    record = installer.ledger.record
    components = [name for name, entry in record.in_use.items() if name != SHARED]
    for component in (*components, *[_PASSING] * bool(record.entry(SHARED).packages)):
        installer.remove(component, *installer.plan_removal(component))
    installer.remove_repositories()
    record.components.clear()  # a package that another has come to need is that one's now


def _empty_cache(session: Session) -> None:
    """gpufleet_cache_dir may hold other things too, or serve other hosts."""
    cache = session.site.cache
    ours = [path for path in Machine().directories(cache) if _CACHED.fullmatch(os.path.basename(path))]
    ours += filter(os.path.isdir, [f"{cache}/bundle/{os.uname().nodename}"])
    if not ours or _on_shared_storage(os.path.realpath(cache)):
        return

    def empty() -> None:
        for path in ours:
            shutil.rmtree(path)
        for folder in (f"{cache}/bundle", *[cache] * (not session.params["cache_dir"])):
            with suppress(OSError):
                os.rmdir(folder)

    session.ledger.act(f"remove the downloads in {cache}", empty)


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
        warnings.append("The driver is from a runfile and is no package, so it stays. Run `nvidia-uninstall` for it.")
