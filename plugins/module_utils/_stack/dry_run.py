"""A dry run of a whole stack, so that nothing is changed on a host unless all of it can be."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from .._cuda.cudnn.install import ensure_cudnn, remove_cudnn
from .._cuda.prefix_repair import homes_with_records, repair_named
from .._cuda.toolkit.install import ensure_toolkit, remove_toolkits
from .._driver.activation import Reboot
from .._driver.entry import PLAIN_DRIVER_OPTIONS, apply_driver
from .._driver.install import remove_driver
from .._errors import Refusal
from .._options.parsing import AUTO, NONE
from .._options.placement import Placement, listed_urls
from .._options.requested_stack import RequestedCudnn, RequestedStack
from .._plan.conflict import Unsupported
from .._plan.stack import Stack
from .._probe.model import Cudnn, Host
from .._probe.prefix_records import CUDNN, TOOLKIT
from .._secrets import masked
from .._session.installers import confirm_packages, download_bytes, run_removal
from .._session.planning import plan_stack
from .._session.session import Session
from .._version import agree, major, numbers, series

Steps = list[dict[str, Any]]


def plan_steps(session: Session, requested: RequestedStack, absent: set[str]) -> None:
    """Leaves in the result the module calls that have work to do."""
    session.result.update(gpus=[asdict(gpu) for gpu in session.host.gpus], before=inventory(session.host))
    present = requested
    if "driver" in absent:
        present = replace(present, driver=NONE, allow_replace=False)
    if "toolkit" in absent:
        present = replace(present, toolkits=())
    if "cudnn" in absent:
        present = replace(present, manage=tuple(name for name in requested.manage if name != "cudnn"))
    try:
        stack = plan_stack(session, present)
    except Unsupported as refusal:
        if not absent.issuperset(requested.manage):  # only a removal has nothing to do on such a system
            raise
        stack = Stack(skipped=f"{refusal.cause} {refusal.fix}")
        session.result["stack"] = stack.as_dict()
    session.result["reboot_required"] = False
    steps = {
        "driver": _driver_removal(session, requested) if "driver" in absent else _driver(session, stack),
        "toolkit": _toolkit_removal(session, requested)
        if "toolkit" in absent
        else _toolkits(session, requested, stack),
        "cudnn": _cudnn_removal(session, requested) if "cudnn" in absent else _cudnn(session, stack),
    }
    for owner, is_wanted in ((TOOLKIT, bool(requested.toolkits)), (CUDNN, requested.cudnn != NONE)):
        if is_wanted and owner in requested.manage and not absent & {TOOLKIT, owner} and not stack.skipped:
            steps[owner] += _repairs(session, stack, owner)
    confirm_packages(session)
    session.result.update(
        steps=steps,
        prefixes=sorted(requested.prefixes),
        download_bytes=download_bytes(session),
        skipped_because=None if any(steps.values()) else stack.skipped,
        after=predicted_inventory(session.host, stack, {name for name in absent if steps[name]}),
    )


def _if_pending(session: Session, work: Callable[[], object], **arguments: Any) -> Steps:
    before = session.ledger.mark()
    left_to_do = work()
    return [arguments] if left_to_do or before != session.ledger.mark() else []


def _driver(session: Session, stack: Stack) -> Steps:
    choice = stack.driver
    if choice is None:
        return []
    options = {name: session.params[name] for name in PLAIN_DRIVER_OPTIONS if session.params.get(name) is not None}
    exact = {"version": choice.version, "kernel_modules": choice.kernel_modules, "source": choice.source}

    def work() -> Reboot | None:
        reboot = apply_driver(session, choice)
        # Whether a module lets go of the GPUs is known only by trying.
        session.result["reboot_required"] = True if reboot else None if session.ledger.has_unloaded else False
        return reboot

    return _if_pending(
        session, work, state="present", **{**options, **({"version": AUTO} if choice.installed else exact)}
    )


def _driver_removal(session: Session, requested: RequestedStack) -> Steps:
    return _if_pending(
        session,
        partial(run_removal, session, requested.driver, lambda: remove_driver(session.installer)),
        state="absent",
        version=AUTO,
    )


def _toolkits(session: Session, requested: RequestedStack, stack: Stack) -> Steps:
    steps = []
    for choice in (toolkit for toolkit, __ in stack.toolkits if toolkit and "toolkit" in requested.manage):
        entry = choice.requested
        # A patch release that nobody asked for must not become a pin.
        version = entry.version if choice.installed or len(numbers(entry.version)) > 2 else series(choice.version)
        work = partial(ensure_toolkit, session, choice, entry.default)
        steps += _if_pending(
            session, work, state="present", version=version, default=entry.default, **_options(session, entry.placement)
        )
    return steps


def _options(session: Session, placement: Placement) -> dict[str, Any]:
    """A result carries no credentials, so a step names its URL by its place in the options."""
    options = {name: getattr(placement, name) for name in ("method", "prefix", "checksum")}
    src, urls = placement.src, listed_urls(session.params.get("toolkit_version"), session.params.get("cudnn_version"))
    source = {"src": masked(src), "src_index": urls.index(src)} if src in urls else {"src": src, "src_index": None}
    return {**options, "components": list(placement.components), **source}


def _repairs(session: Session, stack: Stack, owner: str) -> Steps:
    """Repairs what earlier runs installed in prefixes that this run does not name."""
    if owner == TOOLKIT:
        served = {toolkit.path for toolkit, __ in stack.toolkits if toolkit}
        step: dict[str, Any] = {"default": False}
    else:
        served = {cudnn.home for __, cudnn in stack.toolkits if cudnn and cudnn.home}
        step = {"cuda_version": AUTO, "replace": False, "remote_src": True}
    steps = []
    for home in (home for home in homes_with_records(session, owner) if home not in served):
        work = partial(repair_named, session, home, owner)
        steps += _if_pending(
            session, work, state="repaired", version=AUTO, **step, **_options(session, Placement(prefix=home))
        )
    return steps


def _toolkit_removal(session: Session, requested: RequestedStack) -> Steps:
    steps = []
    for entry in requested.toolkits:
        work = partial(run_removal, session, entry.version, partial(remove_toolkits, session, entry))
        where = _options(session, Placement(entry.placement.method, entry.placement.prefix))
        steps += _if_pending(session, work, state="absent", version=entry.version, default=False, **where)
    return steps


def _cudnn(session: Session, stack: Stack) -> Steps:
    steps: Steps = []
    done = []
    for index, (toolkit, choice) in enumerate(stack.toolkits):
        if choice is None or choice in done:
            continue
        done.append(choice)
        taken = []
        toolkit_major = choice.cuda_major if toolkit else None
        pending = _if_pending(session, lambda: taken.append(ensure_cudnn(session, choice, toolkit_major)))  # noqa: B023
        stack.toolkits[index] = (toolkit, replace(choice, version=taken[0]))
        placement = replace(choice.placement, method=choice.method or AUTO, prefix=choice.home)
        step = {
            "state": "present",
            "version": taken[0],
            "cuda_version": str(choice.cuda_major) if toolkit or not placement.src else AUTO,
            "replace": placement.replace,
            "remote_src": placement.remote_src,
        }
        if not placement.remote_src:  # for the controller, which checks the file
            step["architecture"] = session.site.architecture
        steps += [{**step, **_options(session, placement)}] if pending else []
    session.result["stack"] = stack.as_dict()
    return steps


def _cudnn_removal(session: Session, requested: RequestedStack) -> Steps:
    """Removes cuDNN from the requested toolkits, or from all toolkits where the request names none."""
    entries = [entry for entry in requested.toolkits if entry.version != AUTO or entry.placement.prefix]
    scopes = [(entry.version, requested.cudnn_for(entry, entry.version), entry.placement.prefix) for entry in entries]
    scopes = scopes or [(cuda, cudnn, None) for cuda, cudnn in requested.cudnn_by_toolkit]
    for_all = requested.cudnn_for(next(iter(requested.toolkits), None), None)
    unnamed = [
        row.version
        for row in session.host.toolkits
        if row.version
        and not any(
            row.path == entry.placement.prefix if entry.placement.prefix else agree(row.version, entry.version)
            for entry in entries
        )
    ]
    steps = []
    for cuda, cudnn, toolkit_home in scopes or [(AUTO, for_all, None)]:
        if entries and not toolkit_home and all(major(version) != major(cuda) for version in unnamed):
            cuda = str(major(cuda))  # so that the toolkits of this request do not keep the packages for each other
        if (
            cudnn.placement.src
            and cudnn.version == AUTO
            and cuda == AUTO
            and not (cudnn.placement.prefix or toolkit_home)
        ):
            raise Refusal("The name of src does not tell which cuDNN to remove.", "Give its prefix or its version.")
        placement = Placement(cudnn.placement.method, cudnn.placement.prefix or toolkit_home)
        removal = partial(remove_cudnn, session, RequestedCudnn(cudnn.version, placement), cuda)
        step = {"version": cudnn.version, "cuda_version": cuda, "replace": False, "remote_src": True}
        steps += _if_pending(
            session,
            partial(run_removal, session, cudnn.version, removal),
            state="absent",
            **step,
            **_options(session, placement),
        )
    return steps


def inventory(host: Host) -> dict[str, Any]:
    """In the shape of the facts, as far as a summary needs it."""
    driver = host.driver
    return {
        "driver": {
            "installed_version": driver.installed_version or driver.loaded_version,
            "kernel_modules": driver.kernel_modules,
        },
        "toolkits": [{"version": toolkit.version} for toolkit in host.toolkits],
        "cudnn": [{"version": copy.version} for copy in host.cudnn],
    }


def predicted_inventory(host: Host, stack: Stack, removed: set[str]) -> dict[str, Any]:
    after = inventory(host)
    if stack.driver or "driver" in removed:
        after["driver"] = {
            "installed_version": stack.driver and stack.driver.version,
            "kernel_modules": stack.driver and stack.driver.kernel_modules,
        }
    toolkits = [toolkit for toolkit, __ in stack.toolkits if toolkit and not toolkit.installed]
    kept = [old for old in host.toolkits if "toolkit" not in removed and all(old.path != new.path for new in toolkits)]
    after["toolkits"] = [{"version": old.version} for old in kept] + [{"version": new.version} for new in toolkits]
    fresh = [cudnn for __, cudnn in stack.toolkits if cudnn and not cudnn.installed]
    copies = ["?" if cudnn.version == AUTO else cudnn.version for cudnn in fresh]

    def replaced(old: Cudnn) -> bool:
        return any(
            old.path.startswith(f"{new.home}/")
            if new.home
            else old.method == "package" and agree(str(old.version), str(major(new.version)))
            for new in fresh
        )

    stay = [old.version for old in host.cudnn if "cudnn" not in removed and not replaced(old)]
    after["cudnn"] = [{"version": version} for version in (*stay, *copies)]
    return after
