"""A dry run of a whole stack, so that nothing is changed on a host unless all of it can be."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any

from .._driver.module_settings import reload_is_owed
from .._plan.conflict import Unsupported
from .._plan.homes import toolkit_homes
from .._plan.inventory import inventory, predicted_inventory
from .._plan.stack import Stack
from .._probe.model import Driver
from .._session.component import Plan
from .._session.installers import confirm_packages, download_bytes, keep_index
from .._session.planning import plan_stack
from .._session.session import Session
from .components import COMPONENTS
from .request import requested_stack


def dry_run(session: Session) -> None:
    """The work of nvidia_stack_info. Its result has the module calls that have work to do."""
    params, result = session.params, session.result
    requested = requested_stack(session, tuple(params["manage"]))
    result.update(gpus=[asdict(gpu) for gpu in session.host.gpus], before=inventory(session.host))
    if params["describe"]:
        from .locking import describe_stack
        from .offers import describe_offers

        describe = describe_stack if params["describe"] == "entry" else describe_offers
        describe(session, requested.without([part for part in requested.manage if params[f"{part}_state"] == "absent"]))
        return
    states = {component.name: component.requested_state(params) for component in COMPONENTS}
    absent = [name for name, state in states.items() if state == "absent"]
    try:
        stack = plan_stack(session, requested.without(absent))
    except Unsupported as refusal:
        if any(name not in absent for name in requested.manage):  # only a removal has nothing to do on such a system
            raise
        stack = Stack(skipped=f"{refusal.cause} {refusal.fix}")
    if session.locked:
        from .locking import require_same_files

        require_same_files(session, requested, session.locked, stack)

    plan = Plan(requested, stack, absent, stack.skipped, steps={name: [] for name in states})
    for component in COMPONENTS:
        if states[component.name] == "present":
            plan.steps[component.name] = component.plan(session, plan)
        elif states[component.name] == "absent":
            plan.steps[component.name] = component.plan_removal(session, plan)
    confirm_packages(session)

    has_work = any(plan.steps.values())
    index = {"index_read_at": keep_index(session) if has_work and params["keep_index"] else None}
    result.update(
        index,
        stack=stack.as_dict(),
        steps={name: [{**step, **index} for step in steps] for name, steps in plan.steps.items()},
        reboot_required=plan.reboot_required,
        prefixes=sorted(requested.prefixes),
        download_bytes=download_bytes(session),
        skipped_because=None if has_work else plan.skipped_because,
        after=_after(session, plan),
        homes=toolkit_homes(session.host, requested, stack),
        awaits_reboot=session.host.driver.reboot_required or reload_is_owed(session.ledger),
    )
    if params["verify"] is not None:
        from .verification import plan_verification

        plan_verification(session, params["verify"])


def _after(session: Session, plan: Plan) -> dict[str, Any]:
    host = replace(
        session.host,
        driver=Driver() if "driver" in plan.absent and plan.steps["driver"] else session.host.driver,
        toolkits=tuple(toolkit for toolkit in session.host.toolkits if toolkit not in plan.removed),
        cudnn=tuple(copy for copy in session.host.cudnn if copy not in plan.removed),
    )
    after = predicted_inventory(host, plan.stack)
    if "toolkit" not in plan.requested.manage:  # the planner takes a named toolkit for granted
        after["toolkits"] = inventory(host)["toolkits"]
    return after
