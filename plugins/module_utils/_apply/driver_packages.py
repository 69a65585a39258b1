"""The driver's packages, and what its kernel module needs to build."""

from __future__ import annotations

import os
from dataclasses import replace

from .._catalog.packages import follows_driver_version, is_driver_package, is_fabric_package
from .._errors import Refusal
from .._plan import requests
from .._plan.driver_choice import DriverChoice
from .._plan.record import DRIVER
from .._plan.transaction import Change, Request, Rules
from .._probe.model import Package
from .installer import Installer
from .kernel_module import build_error, module_failure, require_idle_gpus
from .persistence import stop_persistence


def driver_packages(installer: Installer) -> list[Package]:
    return [package for package in installer.packages if is_driver_package(package.name, package.version)]


def install_driver_packages(installer: Installer, choice: DriverChoice, kernel: str, allow_replace: bool) -> None:
    record, family = installer.ledger.record, installer.stage.system.family
    entry = record.entry(DRIVER)
    old = driver_packages(installer)
    has_driver = any(follows_driver_version(package.name, package.version) for package in old)
    replacing = has_driver and (allow_replace or entry.pending.get("packages") == "replace")
    wanted = {"version": choice.version, "kernel_modules": str(choice.kernel_modules), "source": str(choice.source)}

    request = requests.driver_request(installer.manager.index(choice.source), family, choice, old)
    roots = list(request.install)
    request = installer.with_hold_plugin(_with_headers(installer, request, kernel))
    request = installer.resumed(DRIVER, wanted, installer.manager.with_dkms(request))
    removable = {package.name for package in old if replacing or package.name in entry.packages}
    removable = {name for name in removable if not is_fabric_package(name)}  # we would bring no successor
    rules = Rules(f"Installing driver {choice.version}", choice.version, frozenset(removable))
    optional = [*requests.header_meta_packages(installer.packages), *requests.persistence_daemon(request, family)]
    request, changes = _with_what_fits(installer, request, rules, optional)

    disturbs = installer.host.driver.loaded_version and any(
        change.old and is_driver_package(change.name, change.old) for change in changes
    )
    if disturbs:
        require_idle_gpus("replaced")

    def make_way() -> None:
        if disturbs:
            require_idle_gpus("replaced")  # a job may have started during the download
            stop_persistence(installer)

    pending = {}
    if replacing:
        replaced = entry.pending.get("replaces") or installer.host.driver.installed_version or ""
        pending = {"packages": "replace", "replaces": replaced, "reload": choice.version}
    try:
        installer.install(DRIVER, request, changes, wanted=wanted, roots=roots, pending=pending, before=make_way)
    except Refusal as failure:
        if record.unfinished(DRIVER) and "dkms" in failure.cause and (log := build_error(choice.version)):
            raise module_failure(kernel, choice.version, log) from failure
        raise


def install_headers(installer: Installer, kernel: str) -> None:
    """For an installed driver that has no module for this kernel."""
    if _has_headers(kernel):
        return
    installer.manager.index(None)
    rules = Rules(f"Installing the headers of kernel {kernel}")
    request = _with_headers(installer, Request(source="distro"), kernel)
    installer.install(
        DRIVER, *_with_what_fits(installer, request, rules, requests.header_meta_packages(installer.packages))
    )


def _has_headers(kernel: str) -> bool:
    return os.path.exists(f"/lib/modules/{kernel}/build/Makefile")


def _with_headers(installer: Installer, request: Request, kernel: str) -> Request:
    headers = requests.kernel_headers(installer.stage.system, kernel, installer.packages)
    index = installer.manager.index(None)
    offered = {
        name: version
        for name, version in headers.items()
        if any(row.name == name and version in (row.version, None) for row in index)
    }
    first = next(iter(headers))
    if _has_headers(kernel):
        offered.pop(first, None)
    elif first not in offered:
        raise Refusal(
            f"No enabled repository has the headers of kernel {kernel} ({first}), so its module cannot be built.",
            "Update the kernel and reboot, or enable the archive that still has them (the vault, on Rocky and Alma)."
            " In a container or chroot, name the image's kernel in nvidia_driver_kernel.",
        )
    return replace(request, install={**request.install, **offered})


def _with_what_fits(
    installer: Installer, request: Request, rules: Rules, optional: list[str]
) -> tuple[Request, list[Change]]:
    """Adds the optional packages that pass the rules; a header meta package may pull a kernel, for one."""
    offered = {row.name for row in installer.manager.index(None)}
    optional = [name for name in optional if name in offered]

    def attempt(names: list[str]) -> tuple[Request, list[Change]]:
        wider = replace(request, install={**request.install, **{name: request.pins.get(name) for name in names}})
        return wider, installer.simulate(wider, rules)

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
            consequence = " A later kernel gets no module until it is installed." if "headers" in name else ""
            installer.ledger.warnings.append(f"{name} is left out. {refusal.cause.strip()}{consequence}")
    return best
