"""Where the request leads: a dry run of the installers, as far as packages bring it."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any

from .._cuda.cudnn.install import ensure_cudnn
from .._cuda.toolkit.install import ensure_toolkit
from .._driver.entry import apply_driver
from .._driver.module_settings import reload_is_owed
from .._errors import Refusal
from .._options.parsing import AUTO, NONE
from .._options.requested_stack import RequestedStack
from .._plan.compatibility import driver_objection
from .._plan.driver_choice import DriverChoice
from .._plan.offer import newest_match
from .._plan.stack import Stack
from .._session.planning import IndexOffer, is_for_another_kernel, plan_stack
from .._session.session import Session
from .._stack.dry_run import predicted_inventory
from .._version import agree, numbers
from .journal import Snapshot
from .snapshots import predict


def _narrowed(session: Session, requested: RequestedStack) -> RequestedStack:
    """`auto` brings nothing new here: an upgrade of the driver must not add a toolkit that nobody asked for."""
    driver = session.host.driver
    has_driver = driver.installed_version or driver.loaded_version
    if not has_driver and session.host.gpus and requested.driver != NONE:
        session.ledger.warnings.append("No driver is installed, so there is none to upgrade. Run provision first.")
    toolkit = requested.named_toolkits or requested.frameworks
    parts = {
        "driver": has_driver,
        "toolkit": toolkit,
        "cudnn": toolkit or any(row.named for row in requested.all_cudnn),
    }
    return replace(requested, manage=tuple(part for part, managed in parts.items() if managed))


def _newest_of_branch(session: Session, requested: RequestedStack, stack: Stack) -> Stack:
    """To provision, any release of a branch will do. An upgrade to a branch is one to its newest."""
    kept = stack.driver
    if not (kept and kept.installed and requested.driver == str(kept.branch) and kept.source in ("nvidia", "distro")):
        return stack
    session.installer.staged.shield_driver = False
    newest = newest_match(IndexOffer(session, session.host.packages).driver_versions(kept.kind), requested.driver)
    return (
        plan_stack(session, replace(requested, driver=newest))
        if newest and numbers(newest) > numbers(kept.version)
        else stack
    )


def _driver(session: Session, choice: DriverChoice | None) -> dict[str, Any] | None:
    host = session.host
    if choice is None or (choice.installed and host.driver.state == "ready" and not reload_is_owed(session.installer)):
        return None
    if choice.takes_over or "runfile" in (choice.source, host.driver.source):
        raise Refusal(
            "A runfile's driver cannot be put back as it was, so upgrade neither installs nor replaces one.",
            "Drain the node yourself, and run provision with nvidia_driver_take_over or nvidia_driver_allow_replace.",
        )
    session.installer.drains_first = True
    apply_driver(session, choice)
    for toolkit in host.toolkits:
        rows = (row for row in session.catalog.toolkits if toolkit.version and agree(row.version, toolkit.version))
        session.ledger.warnings.extend(filter(None, (driver_objection(choice.version, row) for row in rows)))
    return asdict(choice)


def _libraries(session: Session, stack: Stack, requested: RequestedStack) -> list[dict[str, Any]]:
    """Leaves in the stack only what the upgrade brings."""
    toolkits, pairs, stack.toolkits = [], stack.toolkits, []
    for position, (toolkit, cudnn) in enumerate(pairs):
        for name, choice in (("CUDA", toolkit if "toolkit" in requested.manage else None), ("cuDNN", cudnn)):
            if choice and not choice.installed and choice.method != "package":
                session.ledger.warnings.append(
                    f"{name} {choice.version} comes by the method {choice.method}, and upgrade moves only packages."
                    " Run provision for it."
                )
        arrives = toolkit and not toolkit.installed and toolkit.method == "package" and "toolkit" in requested.manage
        if toolkit and arrives:
            default = position == 0
            ensure_toolkit(session, toolkit, default)
            components = toolkit.requested.placement.components or session.params["toolkit_components"]
            asked = AUTO if toolkit.requested.placement.src else toolkit.requested.version
            toolkits.append(
                {
                    "version": toolkit.version,
                    "asked": asked,
                    "components": list(components),
                    "compat": toolkit.compat,
                    "default": default,
                }
            )
            stack.toolkits.append((toolkit, None))
        if cudnn and not cudnn.installed and cudnn.method == "package" and (None, cudnn) not in stack.toolkits:
            ensure_cudnn(session, cudnn, cudnn.cuda_major if toolkit else None)
            stack.toolkits.append((None, cudnn))
    return toolkits


def find_target(session: Session, requested: RequestedStack) -> Snapshot | None:
    """None where there is nothing to do. The session's ledger must be dry."""
    if is_for_another_kernel(session):
        raise Refusal("nvidia_driver_kernel is for images, and upgrade for running nodes.", "Leave it out.")
    if unfinished := [name for name in session.ledger.record.in_use if session.ledger.record.unfinished(name)]:
        raise Refusal(f"An install of {unfinished[0]} was interrupted here.", "Run provision to finish it first.")
    requested = _narrowed(session, requested)
    stack = _newest_of_branch(session, requested, plan_stack(session, requested))
    session.result["skipped_because"] = stack.skipped
    choices = {"driver": _driver(session, stack.driver), "toolkits": _libraries(session, stack, requested)}
    if session.sources.lacks_a_src:
        raise Refusal(
            "upgrade cannot look into a src that is not on the node yet.", "Copy it there, and give its path."
        )
    if not choices["driver"] and not stack.toolkits:
        return None
    return predict(session.installers, predicted_inventory(session.host, stack, set()), choices)
