"""The options that name a whole stack, and the request that they make."""

from __future__ import annotations

from typing import Any

from .._catalog.systems import FAMILIES, find_system
from .._driver.entry import DRIVER_OPTIONS
from .._errors import Refusal
from .._options.driver_settings import requested_driver
from .._options.requested_stack import COMPONENTS, RequestedFramework, RequestedStack
from .._session.entry import COMPAT_OPTION, CUDNN_COMPONENTS_OPTION, TOOLKIT_COMPONENTS_OPTION, VERSION_OPTION
from .._session.planning import read_request
from .._session.session import Session

STACK_OPTIONS: dict[str, dict[str, Any]] = {
    "driver_version": VERSION_OPTION,
    **DRIVER_OPTIONS,
    "toolkit_version": VERSION_OPTION,
    "toolkit_components": TOOLKIT_COMPONENTS_OPTION,
    "modulefiles": {"type": "path"},
    "cudnn_version": VERSION_OPTION,
    "cudnn_components": CUDNN_COMPONENTS_OPTION,
    "compat": COMPAT_OPTION,
    "framework": {"type": "raw"},
    "by_family": {"type": "dict"},
}


def _for_this_family(session: Session) -> dict[str, Any]:
    by_family, allowed = session.params["by_family"] or {}, {"driver_version", "source", "kernel_modules"}
    if set(by_family) - FAMILIES or not all(
        isinstance(options, dict) and set(options) <= allowed for options in by_family.values()
    ):
        raise Refusal("by_family has the wrong structure.", "Write it as {ubuntu: {driver_version: 580}}.")
    system = find_system(session.host.system.distribution, session.host.system.release)
    return dict(by_family.get(system.family, {})) if system else {}


def requested_stack(session: Session, manage: tuple[str, ...] = COMPONENTS) -> RequestedStack:
    params = session.params
    params.update(_for_this_family(session))
    return read_request(
        session,
        driver=params["driver_version"],
        cuda=params["toolkit_version"],
        cudnn=params["cudnn_version"],
        # The action plugin has matched the requirements, since hosts have no `packaging`.
        frameworks=tuple(map(RequestedFramework.from_controller, params["framework"] or ())),
        compat=params["compat"],
        manage=manage,
        **requested_driver(params if "driver" in manage else {**params, "allow_replace": False, "take_over": False}),
    )
