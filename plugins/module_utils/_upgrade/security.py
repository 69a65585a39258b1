"""Narrows an upgrade to the smallest step of the driver that closes its security bulletins."""

from __future__ import annotations

from dataclasses import replace

from .._catalog.bulletins import CONTAINER_TOOLKIT, DRIVER, open_bulletins, smallest_fix
from .._catalog.gpus import last_branch_of
from .._diagnose.bulletins import judged_versions
from .._errors import Refusal
from .._options.parsing import AUTO, NONE
from .._options.requested_stack import RequestedStack
from .._plan.conflict import Unavailable
from .._probe.container_toolkit import container_toolkit_version
from .._session.planning import IndexVersions, plan_stack
from .._session.session import Session
from .._version import major, numbers, starts_with


def security_request(session: Session, requested: RequestedStack) -> RequestedStack | None:
    """The request for the fixed driver alone. None where the driver stays."""
    host, bulletins = session.host, session.catalog.bulletins
    versions = judged_versions(
        {
            "host": vars(host.system),
            "gpus": map(vars, host.gpus),
            DRIVER: vars(host.driver),
            CONTAINER_TOOLKIT: {"version": container_toolkit_version(host.packages)},
        }
    )
    _warn_of_container_toolkit(session, versions[CONTAINER_TOOLKIT])
    running = versions[DRIVER]
    if running is None:
        session.result["skipped_because"] = "The bulletins do not cover its driver."
        return None
    if not running:
        return replace(requested, manage=())  # the planner says whether the host is skipped
    if not _open_to(session, running):
        return None

    start = max(running, host.driver.installed_version or "", key=numbers)
    last_branch = last_branch_of((gpu.pci_device_id or "" for gpu in host.gpus), session.catalog.gpus)
    best = smallest_fix(bulletins, DRIVER, start, last_branch)
    unfixed = _open_to(session, best)
    if unfixed:
        session.ledger.warnings.append(f"No driver release for this node fixes the bulletins {', '.join(unfixed)}.")
    if best == running:
        session.result["skipped_because"] = "Exposed, and no release fixes it."
        return None

    requested = replace(requested, manage=("driver",))
    exposure = f"Driver {running} is open to the bulletins {', '.join(_open_to(session, running))}"
    offered = _offered(session, requested, best) if requested.driver != NONE else None
    if offered is None:
        session.ledger.warnings.append(f"{exposure}. Update it to {best} or later in the way that it was installed.")
        session.result["skipped_because"] = "Exposed, and its driver is not managed here."
        return None
    allowed = [version for version in offered if requested.driver == AUTO or starts_with(version, requested.driver)]
    fixed = [version for version in allowed if set(_open_to(session, version)) <= set(unfixed)]
    if not fixed:
        raise _no_fixed_release(exposure, requested.driver, best)
    return replace(requested, driver=min(fixed, key=numbers))


def _open_to(session: Session, version: str, product: str = DRIVER) -> list[str]:
    return [row.id for row in open_bulletins(session.catalog.bulletins, product, version)]


def _offered(session: Session, requested: RequestedStack, best: str) -> list[str] | None:
    """The releases that this node can get in the branch of the fix. None where its driver is someone else's."""
    branch = major(best if requested.driver == AUTO else requested.driver)
    try:
        choice = plan_stack(session, replace(requested, driver=str(branch))).driver
    except Unavailable:
        return []
    if choice is None:
        return None
    if choice.source not in ("nvidia", "distro"):
        return [best]  # the planner refuses to replace it, and says why
    session.installer.staged.shield_driver = False
    offered = IndexVersions(session, session.host.packages).driver_versions(choice.kind)
    if not choice.installed:
        return offered
    # What is installed may be the fix already, and only wait to be loaded.
    return [choice.version, *(version for version in offered if numbers(version) > numbers(choice.version))]


def _no_fixed_release(exposure: str, named: str, best: str) -> Refusal:
    if named == AUTO or starts_with(best, named):
        return Refusal(
            f"{exposure}, and the repository has no release of branch {major(best)} from {best} on.",
            "Synchronise the mirror or the bundle, or set nvidia_driver_version to another branch.",
        )
    return Refusal(
        f"{exposure}, and no release of the requested {named} in the repository fixes them.",
        f"Set nvidia_driver_version to {major(best)}, which is fixed from {best} on. With a lockfile, lock that.",
    )


def _warn_of_container_toolkit(session: Session, version: str | None) -> None:
    if version and (found := _open_to(session, version, CONTAINER_TOOLKIT)):
        best = smallest_fix(session.catalog.bulletins, CONTAINER_TOOLKIT, version)
        fix = f"Run provision with nvidia_container_toolkit_version: {best}, or a later one."
        session.ledger.warnings.append(
            f"The container toolkit {version} is open to the bulletins {', '.join(found)},"
            f" and upgrade does not move it. {fix if best != version else 'No release fixes them.'}"
        )
