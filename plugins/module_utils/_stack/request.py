"""The request that the options of a whole stack make."""

from __future__ import annotations

from .._catalog.systems import FAMILIES
from .._errors import Refusal
from .._options.requested_stack import PLANNED_TOGETHER, RequestedStack, stack_arguments
from .._session.planning import keep_installed_builds, read_request
from .._session.session import Session


def requested_stack(session: Session, manage: tuple[str, ...] = PLANNED_TOGETHER) -> RequestedStack:
    by_family, allowed = session.params["by_family"] or {}, {"driver_version", "source", "kernel_modules"}
    has_valid_options = all(isinstance(options, dict) and set(options) <= allowed for options in by_family.values())
    if set(by_family) - FAMILIES or not has_valid_options:
        raise Refusal("by_family has the wrong structure.", "Write it as {ubuntu: {driver_version: 580}}.")
    if system := session.host.system.row:
        session.params.update(by_family.get(system.family, {}))
    # A driver that this run does not manage only bounds the other versions.
    keep_driver = {} if "driver" in manage else {"allow_replace": False, "take_over": False}
    read_request(session, manage=manage, **stack_arguments({**session.params, **keep_driver}))
    if session.params["locked"]:
        from .locking import apply_lock

        apply_lock(session)
    keep_installed_builds(session)
    return session.requested
