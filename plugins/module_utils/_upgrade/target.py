"""Where the request leads: a dry run of the installers, as far as packages bring it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from .._errors import Refusal
from .._options.parsing import NONE
from .._options.requested_stack import RequestedStack
from .._plan.available import newest_match
from .._plan.inventory import predicted_inventory
from .._plan.stack import Stack, require_packages
from .._session.planning import IndexVersions, is_for_another_kernel, plan_stack
from .._session.session import Session
from .._stack.components import COMPONENTS
from .._version import numbers
from .journal import Snapshot
from .security import security_request
from .snapshots import predict

_NO_PART_OF_A_FIX = ("libraries", "settings")  # they need not follow the driver, so a security upgrade leaves them


def _narrowed(session: Session, requested: RequestedStack) -> RequestedStack:
    """`auto` brings nothing new here: an upgrade of the driver must not add a toolkit that nobody asked for."""
    driver = session.host.driver
    has_driver = driver.installed_version or driver.loaded_version
    if not has_driver and session.host.gpus and requested.driver != NONE:
        session.ledger.warnings.append("No driver is installed, so there is none to upgrade. Run provision first.")
    toolkit = requested.named_toolkits or requested.on_architecture(session.host.system.architecture).frameworks
    cudnn = toolkit or any(row.named for row in requested.all_cudnn)
    parts = {"driver": has_driver, "toolkit": toolkit, "cudnn": cudnn}
    return replace(requested, manage=tuple(part for part, managed in parts.items() if managed))


def _newest_of_branch(session: Session, requested: RequestedStack, stack: Stack) -> Stack:
    """To provision, any release of a branch will do. An upgrade to a branch is one to its newest."""
    kept = stack.driver
    if not (kept and kept.installed and requested.driver == str(kept.branch) and kept.source in ("nvidia", "distro")):
        return stack
    session.installer.staged.shield_driver = False
    newest = newest_match(IndexVersions(session, session.host.packages).driver_versions(kept.kind), requested.driver)
    is_newer = newest and numbers(newest) > numbers(kept.version)
    return plan_stack(session, replace(requested, driver=str(newest))) if is_newer else stack


def find_target(session: Session, requested: RequestedStack) -> Snapshot | None:
    """None where there is nothing to do. The session's ledger must be dry."""
    if is_for_another_kernel(session):
        raise Refusal("nvidia_driver_kernel is for images, and upgrade for running nodes.", "Leave it out.")
    if unfinished := [name for name in session.ledger.record.in_use if session.ledger.record.unfinished(name)]:
        raise Refusal(f"An install of {unfinished[0]} was interrupted here.", "Run provision to finish it first.")
    requested = _narrowed(session, requested)
    if requested.manage:
        require_packages(session.host.system, "upgrade")
    components = COMPONENTS
    if session.params.get("security"):
        fix = security_request(session, requested)
        if fix is None:
            return None
        requested, components = fix, [row for row in COMPONENTS if row.name not in _NO_PART_OF_A_FIX]
    stack = _newest_of_branch(session, requested, plan_stack(session, requested))
    session.result["skipped_because"] = stack.skipped
    choices: dict[str, Any] = {}
    moved = Stack()
    for component in components:
        choices.update(component.plan_upgrade(session, requested, stack, moved))
    if session.sources.lacks_a_src:
        raise Refusal(
            "upgrade cannot look into a src that is not on the node yet.", "Copy it there, and give its path."
        )
    if not any(choices.values()):
        return None
    return predict(session.installers or [session.installer], predicted_inventory(session.host, moved), choices)
