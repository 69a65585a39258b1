"""What came after an upgrade may need what it brought. A rollback leaves that in place, or is refused."""

from __future__ import annotations

import os

from .._catalog.kernel_names import HEADERS_PREFIXES
from .._catalog.packages import belongs_to_driver
from .._catalog.releases import MINOR_COMPATIBILITY_DRIVER, driver_reaches
from .._catalog.systems import APT
from .._errors import Refusal
from .._formats.install_record import SHARED
from .._packages.installer import Installer
from .._plan.compatibility import branch_objection, driver_objection
from .._plan.hardware import find_targets
from .._plan.transaction import unneeded
from .._probe.model import Cudnn, Toolkit
from .._session.session import Session
from .._text import some
from .._version import agree, major, series
from .journal import Snapshot
from .packages import installed_versions, packages_of

_ENVIRONMENT = "toolkit-environment"


def spare_what_is_needed(session: Session, now: Snapshot, back: Snapshot) -> None:
    """`now` is where the upgrade led. Takes out of `back` what has to stay."""
    installer, host = session.installer, session.host
    old, new = (
        {series(row["version"]) for row in snapshot.versions["toolkits"] if row["version"]} for snapshot in (back, now)
    )
    going = [row for row in host.toolkits if row.method == "package" and series(row.version or "0") in new - old]
    toolkits = [row for row in host.toolkits if row.version and series(row.version) not in old | new]
    had = [row["version"] for snapshot in (back, now) for row in snapshot.versions["cudnn"] if row["version"]]
    cudnn = [row for row in host.cudnn if row.version and not any(agree(row.version, version) for version in had)]
    if back.driver[0] and back.driver[0] != now.driver[0]:
        _require_runnable(session, back.driver[0], toolkits, cudnn)
    _require_unused(session, back, going, cudnn)

    _leave(installer, back, _needed_packages(installer, back, bool(toolkits)))
    if toolkits or cudnn:  # they came from these repositories, and are on PATH through this profile
        for name in back.entries.keys() & {SHARED, _ENVIRONMENT}:
            entry = installer.ledger.record.entry(name).as_stored()
            for field in ("files", "displaced", "rpm_keys"):
                back.entries[name][field] = entry[field]
            back.files = {path: file for path, file in back.files.items() if path not in entry["files"]}
    back.versions = {
        **back.versions,
        "toolkits": [*back.versions["toolkits"], *({"version": row.version} for row in toolkits)],
        "cudnn": [*back.versions["cudnn"], *({"version": row.version} for row in cudnn)],
    }


def _refusal(cause: str, fix: str) -> Refusal:
    return Refusal(cause, f"{fix} Or leave gpufleet_upgrade_rollback out, and name the versions that you want.")


def _require_runnable(session: Session, driver: str, toolkits: list[Toolkit], cudnn: list[Cudnn]) -> None:
    def refuse(objection: str, path: str) -> None:
        raise _refusal(f"{path} came after the upgrade, and needs the newer driver. {objection}", "Remove it.")

    with_compat = [row for row in session.host.toolkits if session.machine.glob(f"{row.path}/compat/libcuda.so*")]
    for toolkit in (row for row in toolkits if row not in with_compat):
        for row in (row for row in session.catalog.toolkits if agree(row.version, str(toolkit.version))):
            if objection := driver_objection(driver, row):
                refuse(objection, toolkit.path)
    for copy in cudnn:
        floor = MINOR_COMPATIBILITY_DRIVER.get(copy.cuda_major or 0)
        lifted = any(major(row.version or "0") == copy.cuda_major for row in with_compat)
        if floor and not lifted and not driver_reaches(driver, floor):
            refuse(f"Driver {driver} cannot run CUDA {copy.cuda_major}.", f"cuDNN {copy.version} in {copy.path}")
    if objection := branch_objection(major(driver), find_targets(session.host, (), session.catalog, [])):
        raise Refusal(objection, "Leave gpufleet_upgrade_rollback out, and name a version that drives this GPU.")


def _require_unused(session: Session, back: Snapshot, going: list[Toolkit], cudnn: list[Cudnn]) -> None:
    staying = {major(row.version or "0") for row in session.host.toolkits if row not in going}
    for toolkit in going:
        cause = f"The rollback would remove {toolkit.path}"
        if back.default_toolkit == toolkit.path:
            raise _refusal(
                f"{cause}, and the default toolkit has changed since the upgrade.", "Make another toolkit the default."
            )
        for copy in cudnn:
            inside = os.path.realpath(copy.path).startswith(f"{toolkit.path}/")
            if inside or (copy.cuda_major == major(toolkit.version or "0") and copy.cuda_major not in staying):
                raise _refusal(f"{cause}, which cuDNN {copy.version} in {copy.path} needs.", "Remove that cuDNN.")


def _is_core(name: str, version: str | None, snapshots: tuple[Snapshot, ...]) -> bool:
    """What the upgrade was for, and not what only came along."""
    roots = {root for snapshot in snapshots for entry in snapshot.entries.values() for root in entry["roots"]}
    return name in roots or belongs_to_driver(name, version or "")


def leave_changed_packages(installer: Installer, now: Snapshot, back: Snapshot) -> None:
    """Such as a library that came with the driver, and has had a security update since."""
    have = installed_versions(installer.host.packages)
    by_others = installer.manager.held() - installer.ledger.record.holds
    changed = {name for name, version in now.packages.items() if have.get(name) != version or name in by_others}
    for name in sorted(changed):
        if _is_core(name, now.packages[name] or back.packages.get(name), (now, back)):
            what = "held" if name in by_others else "changed"
            raise _refusal(f"{name} has been {what} since the upgrade.", "Undo that change.")
    # apt marks a dependency as manual once someone has installed it by name.
    brought = {name for name in now.automatic if name in have and back.packages.get(name, "") is None}
    if brought and installer.system.package_manager == APT:
        asked_for = brought - set(packages_of(installer).automatic(brought))
        changed |= {name for name in asked_for if not _is_core(name, have[name], (now, back))}
    _leave(installer, back, changed)


def _needed_packages(installer: Installer, back: Snapshot, has_later_toolkit: bool) -> set[str]:
    have, record = installed_versions(installer.host.packages), installer.ledger.record
    going = {name for name, version in back.packages.items() if version is None and name in have}
    # What needs the driver's packages may be served by the earlier ones too. The dry run shows that.
    going = {name for name in going if not belongs_to_driver(name, have[name])}
    if not going:
        return set()
    requirements = installer.manager.requirements()
    outside = {name: needs for name, needs in requirements.items() if name not in back.packages}
    unasked = [name for name in going if has_later_toolkit and name.startswith(("g++", "gcc-c++"))]
    if any("/nvidia" not in path for path in installer.machine.glob("/var/lib/dkms/*/*/source")):
        unasked += [name for name in going if name.startswith(("dkms", *HEADERS_PREFIXES))]
    if installer.manager.hold_plugin and installer.manager.held() - set(back.packages):
        unasked.append(installer.manager.hold_plugin)
    inside = {name: requirements.get(name, []) for name in going}
    needed = going - unneeded(going, {**outside, **inside, "(the host)": [{name} for name in unasked]})
    if roots := sorted(needed & {root for entry in record.in_use.values() for root in entry.roots}):
        users = sorted(name for name, needs in outside.items() if any(row and row <= needed for row in needs))
        raise _refusal(f"The rollback would remove {roots[0]}, and with it {some(users)}.", "Remove that first.")
    return needed


def _leave(installer: Installer, back: Snapshot, names: set[str]) -> None:
    """Those that are ours stay in the record, so that a removal still finds them."""
    record = installer.ledger.record
    listed = {name for component in back.entries for name in record.entry(component).packages}
    listed -= {name for entry in back.entries.values() for name in entry["packages"]}
    if ours := names & listed & installer.names:
        shared = back.entries.setdefault(SHARED, record.entry(SHARED).as_stored())
        shared["packages"] = sorted({*shared["packages"], *ours})
    back.packages = {name: version for name, version in back.packages.items() if name not in names}
    back.automatic = [name for name in back.automatic if name not in names]
    if staying := sorted(names & installer.names):
        installer.ledger.warnings.append(f"The rollback leaves {some(staying)}: changed or needed since the upgrade.")
