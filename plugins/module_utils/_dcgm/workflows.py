"""DCGM's part in a plan, a lockfile, a bundle and an upgrade."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .._errors import Refusal
from .._formats.lockfile import LockedStack, Release
from .._options.parsing import AUTO, NONE, read_driver_version, read_exact_version, read_switch
from .._options.requested_stack import read_requested_stack
from .._plan.hardware import find_targets
from .._plan.locked import Contradiction
from .._plan.stack import Stack, require_packages
from .._probe.dcgm import CORE, EXPORTER, STEM, UNITS
from .._session.component import Difference
from .._session.installers import run_removal
from .._session.session import Session
from .._version import agree, starts_with, upstream
from . import install, packages
from .address import VARIABLE, read_address
from .packages import DCGM, DCGM_EXPORTER

if TYPE_CHECKING:
    from .._session.bundling import BundleContents, BundleRequest


def read_version(value: object) -> str:
    version = read_exact_version("nvidia_dcgm_version", value)
    if version != AUTO and not starts_with(version, "4"):
        fix = "Use auto, or a version such as 4.5.3. To do without DCGM, set gpufleet_dcgm: false."
        raise Refusal(f"nvidia_dcgm_version cannot be {version}: this collection installs DCGM 4.", fix)
    return version


def versions(options: Mapping[str, Any], entry: LockedStack | None) -> dict[str, str]:
    """The module's options for them. A group's one stack has no kind, and says nothing of DCGM."""
    asked = read_version(options["version"])
    if not entry or not entry.kind or not (entry.driver or DCGM in entry.add_ons):
        return {"version": asked, "exporter_version": AUTO}
    dcgm, exporter = (entry.add_ons.get(DCGM, {}).get(name) for name in (DCGM, "exporter"))
    if not dcgm:
        raise Contradiction("gpufleet_dcgm", "DCGM", None)
    if not agree(asked, dcgm.version):
        raise Contradiction("nvidia_dcgm_version", asked, dcgm.version)
    if options["exporter"] and not exporter:
        raise Contradiction("nvidia_dcgm_exporter", "the exporter", None)
    return {"version": dcgm.version, "exporter_version": exporter.version if exporter else AUTO}


def _majors(session: Session, driver: str) -> list[int]:
    """Empty where the host gets no DCGM."""
    shared = {name: session.params[name] for name in ("assume_gpus", "platform")}
    host, general = session.host, read_requested_stack(session.catalog, **shared)
    targets = find_targets(host, general.assume_gpus, session.catalog, [])
    version = driver if driver not in (AUTO, NONE) else host.driver.installed_version or host.driver.loaded_version
    if not targets or (host.system.platform if general.platform == AUTO else general.platform) in ("wsl2", "jetson"):
        return []
    if not version:
        session.ledger.warnings.append("This host has no driver, so it gets no DCGM.")
        return []
    require_packages(host.system, "DCGM")
    return packages.cuda_majors(version, targets)


def driver_of(stack: Stack) -> str:
    return stack.driver.version if stack.driver else AUTO


def remove_all(session: Session) -> None:
    for component in (DCGM_EXPORTER, DCGM):
        install.remove(session.installer, component)


def converge(session: Session, options: Mapping[str, Any]) -> str:
    """With the module's options. Returns what the host then has, in words."""
    version, address = read_version(options["version"]), read_address(options["exporter_address"])
    if options["state"] == "absent":
        if not session.ledger.record.entry(DCGM).roots and {CORE, STEM} & {row.name for row in session.host.packages}:
            session.ledger.leave_alone("DCGM")
        run_removal(session, AUTO, lambda: remove_all(session))
        return "removed"
    if not (majors := _majors(session, read_driver_version("driver_version", options["driver_version"]))):
        return ""
    installer, driver = session.installer, session.host.driver
    # Under a driver that waits for a reboot it could not open the GPUs, and starts with that boot.
    may_start = session.ledger.so_far.loaded_module or bool(driver.loaded_version and not driver.reboot_required)
    if options["exporter"]:
        install.require_usable(installer, address, may_start)
    else:
        install.remove(installer, DCGM_EXPORTER)
    is_new = install.ensure_dcgm(installer, version, majors, may_start)
    if options["exporter"]:
        exporter_version = read_exact_version("exporter_version", options["exporter_version"])
        install.ensure_exporter(installer, exporter_version, address, may_start, has_new_dcgm=is_new)
    have = packages.installed(installer)
    exporter = f", and its exporter on {address}" if options["exporter"] else ""
    return f"{have.get(CORE) or have.get(STEM)} for CUDA {' and '.join(map(str, majors))}{exporter}"


def describe(session: Session, options: Mapping[str, Any], stack: Stack) -> dict[str, Release]:
    """What the host has, as far as that meets the request, and for the rest what it would get."""
    if not (majors := _majors(session, driver_of(stack))):
        return {}
    manager, have, asked = (
        session.installer.manager,
        packages.installed(session.installer),
        read_version(options["version"]),
    )
    if STEM in have:
        fix = f"Remove the package {STEM}, or set gpufleet_dcgm: false for this host."
        raise Refusal(f"DCGM {have[STEM]} is installed, and a lockfile can name only DCGM 4.", fix)
    version = have.get(CORE, "")
    if packages.lacks(session.installer, DCGM, packages.needed(majors), asked):
        version = upstream(packages.find_dcgm(manager, asked, majors, (), version).pins[CORE])
    releases = {DCGM: Release(version)}
    if options["exporter"]:
        releases["exporter"] = Release(
            have.get(EXPORTER) or upstream(packages.find_exporter(manager, AUTO).pins[EXPORTER])
        )
    return releases


def add_to_bundle(contents: BundleContents, request: BundleRequest, stack: Stack) -> None:
    given, host = request.variables, request.host
    has_exporter = read_switch("nvidia_dcgm_exporter", given.get("nvidia_dcgm_exporter"))
    driver = stack.driver.version if stack.driver else host.driver.installed_version
    targets = find_targets(host, request.requested.assume_gpus, contents.session.catalog, [])
    if not driver or not targets:
        return
    wanted = versions({"version": given.get("nvidia_dcgm_version"), "exporter": has_exporter}, request.locked)
    dcgm = packages.find_dcgm(contents.collector, wanted["version"], packages.cuda_majors(driver, targets), ())
    contents.gather(dcgm)
    contents.stacks.add(f"DCGM {upstream(dcgm.pins[CORE])}")
    if has_exporter:
        exporter = packages.find_exporter(contents.collector, wanted["exporter_version"])
        contents.gather(replace(exporter, install={**dcgm.install, **exporter.install}))
        contents.stacks.add(f"DCGM's exporter {upstream(exporter.pins[EXPORTER])}")


def present_requests(request: BundleRequest) -> Iterator[BundleRequest]:
    """For our DCGM that the host has now, which the way back of an upgrade needs."""
    have = request.facts.get("dcgm", {})
    if have.get("managed"):
        parts = {DCGM: have["version"], "exporter": have["exporter_version"]}
        entry = LockedStack(request.name, add_ons={DCGM: {name: Release(row) for name, row in parts.items() if row}})
        variables = {"gpufleet_dcgm": True, "nvidia_dcgm_exporter": bool(have["exporter_version"])}
        yield replace(request.only(f"DCGM {have['version']}"), variables=variables, locked=entry)


def plan_upgrade(session: Session, options: Mapping[str, Any], stack: Stack) -> list[str]:
    """Moves what the node has to the named version, and gives it the build for the new driver's CUDA."""
    if not (majors := _majors(session, driver_of(stack))):
        return []
    installer, wanted, moving = session.installer, versions(options, session.locked), []
    have, installer.drains_first = packages.installed(installer), True
    if CORE not in have:
        session.ledger.warnings.append("DCGM 4 is not installed, so there is none to upgrade. Run provision for it.")
        return []
    if session.params.get("security") and not packages.lacks(installer, DCGM, packages.needed(majors), AUTO):
        return []  # it works with the fixed driver as it is
    if packages.ensure_dcgm_packages(installer, wanted["version"], majors):
        packages.settle(installer, DCGM, wanted["version"])
        moving.append(DCGM)
    version = wanted["exporter_version"]
    if options["exporter"] and EXPORTER in have and packages.lacks(installer, DCGM_EXPORTER, [EXPORTER], version):
        packages.install(installer, DCGM_EXPORTER, packages.find_exporter(installer.manager, version))
        packages.settle(installer, DCGM_EXPORTER, version)
        moving.append(DCGM_EXPORTER)
    return moving


def differences(
    options: Mapping[str, Any], facts: Mapping[str, Any], entry: LockedStack | None
) -> Iterator[Difference]:
    if "dcgm" not in facts:
        yield Difference("not_checked", "Its facts are from a release that does not read DCGM.", "Gather them again.")
        return
    have, driver = facts["dcgm"], facts["driver"]["installed_version"]
    if options["state"] == "absent":
        if have["managed"]:
            yield Difference("leftover", "DCGM was installed by gpufleet.nvidia, and is no longer asked for.")
        return
    if not driver or not facts["gpus"] or facts["host"]["platform"] in ("wsl2", "jetson"):
        return
    wanted = versions(options, entry)
    parts = [("DCGM", wanted["version"], have["version"])]
    parts += [("DCGM's exporter", wanted["exporter_version"], have["exporter_version"])] if options["exporter"] else []
    for title, version, found in parts:
        if not found or not starts_with(found, version):
            what = f"{title} {version}".removesuffix(f" {AUTO}")
            yield Difference("version", f"{what} is asked for, and is not installed. The host has: {found or 'none'}.")
    (cuda,) = packages.cuda_majors(driver, ())
    if starts_with(have["version"] or "", "4") and cuda not in have["cuda_majors"]:
        yield Difference("version", f"DCGM lacks its build for CUDA {cuda}, which driver {driver} needs.")
    for unit in have["stopped"] if facts["driver"]["loaded_version"] else ():
        if unit == UNITS[CORE] or options["exporter"]:
            yield Difference("setting", f"{unit} is asked for, and does not run.")
    address = str(read_address(options["exporter_address"])) if options["exporter"] else None
    if have["exporter_version"] and have["exporter_address"] != address:
        asked = f"{VARIABLE} is {address}" if address else "nvidia_dcgm_exporter is false"
        yield Difference(
            "setting", f"{asked}, and the exporter is set to {have['exporter_address'] or 'its own address'}."
        )
