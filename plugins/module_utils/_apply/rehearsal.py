"""A dry run of a whole stack, so that nothing is changed on a host unless all of it can be."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from .._plan.stack import Stack
from .._plan.typed import AUTO, NONE
from .._plan.wish import Wish
from .._probe.model import Host
from .._version import major
from .cudnn import ensure_cudnn, remove_cudnn
from .driver import Reboot, ensure_driver, remove_driver
from .session import Session
from .toolkit import ensure_toolkit, remove_toolkits

Steps = list[dict[str, Any]]


def rehearse(session: Session, wish: Wish, absent: set[str]) -> None:
    """Leaves in the result the module calls that have work to do."""
    session.result.update(gpus=[asdict(gpu) for gpu in session.host.gpus], before=_inventory(session.host))
    present = wish
    if "driver" in absent:
        present = replace(present, driver=NONE, allow_replace=False)
    if "toolkit" in absent:
        present = replace(present, toolkits=())
    if "cudnn" in absent:
        present = replace(present, manage=tuple(name for name in wish.manage if name != "cudnn"))
    stack = session.plan(present)
    session.result["reboot_required"] = False
    steps = {
        "driver": _driver_removal(session, wish) if "driver" in absent else _driver(session, wish, stack),
        "toolkit": _toolkit_removal(session, wish) if "toolkit" in absent else _toolkits(session, wish, stack),
        "cudnn": _cudnn_removal(session, wish) if "cudnn" in absent else _cudnn(session, stack),
    }
    session.result.update(
        steps=steps,
        download_bytes=sum(session.installer.downloads.values()) if any(steps.values()) else 0,
        skipped_because=None if any(steps.values()) else stack.skipped,
        after=_foreseen(session.host, stack, {name for name in absent if steps[name]}),
    )


def _if_pending(session: Session, work: Callable[[], object], **arguments: Any) -> Steps:
    ledger = session.ledger
    before = len(ledger.changes), ledger.record.dumps()
    left_to_do = work()
    return [arguments] if left_to_do or before != (len(ledger.changes), ledger.record.dumps()) else []


def _driver(session: Session, wish: Wish, stack: Stack) -> Steps:
    choice = stack.driver
    if choice is None:
        return []
    exact = {"version": choice.version, "kernel_modules": choice.kernel_modules, "source": choice.source}

    def work() -> Reboot | None:
        reboot = ensure_driver(session.installer, choice, session.kernel, wish.allow_replace)
        # Whether a module lets go of the GPUs is known only by trying.
        unloads = any(change.startswith("unload") for change in session.ledger.changes)
        session.result["reboot_required"] = True if reboot else None if unloads else False
        return reboot

    return _if_pending(session, work, state="present", **({"version": AUTO} if choice.installed else exact))


def _driver_removal(session: Session, wish: Wish) -> Steps:
    return _if_pending(session, partial(session.remove, wish.driver, remove_driver), state="absent", version=AUTO)


def _toolkits(session: Session, wish: Wish, stack: Stack) -> Steps:
    steps = []
    for choice in (toolkit for toolkit, _ in stack.toolkits if toolkit and "toolkit" in wish.manage):
        work = partial(ensure_toolkit, session.installer, choice, choice.wish.default)
        version = choice.wish.version if choice.installed else choice.version
        steps += _if_pending(session, work, state="present", version=version, default=choice.wish.default)
    return steps


def _toolkit_removal(session: Session, wish: Wish) -> Steps:
    steps = []
    for entry in wish.toolkits:
        work = partial(session.remove, entry.version, partial(remove_toolkits, version=entry.version))
        steps += _if_pending(session, work, state="absent", version=entry.version, default=False)
    return steps


def _cudnn(session: Session, stack: Stack) -> Steps:
    steps = []
    for choice in dict.fromkeys(cudnn for _, cudnn in stack.toolkits if cudnn):
        work = partial(ensure_cudnn, session.installer, choice, session.params["cudnn_components"])
        steps += _if_pending(
            session, work, state="present", version=choice.version, cuda_version=str(choice.cuda_major)
        )
    return steps


def _cudnn_removal(session: Session, wish: Wish) -> Steps:
    named = [*wish.cudnn_by_toolkit, *((entry.version, entry.cudnn) for entry in wish.toolkits if entry.cudnn)]
    steps = []
    for cuda, version in named or [(AUTO, wish.cudnn)]:
        removal = partial(remove_cudnn, version=version, cuda_major=None if cuda == AUTO else major(cuda))
        work = partial(session.remove, version, removal)
        steps += _if_pending(session, work, state="absent", version=version, cuda_version=cuda)
    return steps


def _inventory(host: Host) -> dict[str, Any]:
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


def _foreseen(host: Host, stack: Stack, removed: set[str]) -> dict[str, Any]:
    after = _inventory(host)
    if stack.driver or "driver" in removed:
        after["driver"] = {
            "installed_version": stack.driver and stack.driver.version,
            "kernel_modules": stack.driver and stack.driver.kernel_modules,
        }
    toolkits = [toolkit for toolkit, _ in stack.toolkits if toolkit and not toolkit.installed]
    kept = [old for old in host.toolkits if "toolkit" not in removed and all(old.path != new.path for new in toolkits)]
    after["toolkits"] = [{"version": old.version} for old in kept] + [{"version": new.version} for new in toolkits]
    copies = list(dict.fromkeys(cudnn.version for _, cudnn in stack.toolkits if cudnn and not cudnn.installed))
    majors = {major(version) for version in copies}
    stay = [
        old.version for old in host.cudnn if old.version and "cudnn" not in removed and major(old.version) not in majors
    ]
    after["cudnn"] = [{"version": version} for version in (*stay, *copies)]
    return after
