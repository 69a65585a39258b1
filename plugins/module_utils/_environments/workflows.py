"""What each workflow does with all the environments of a host."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

from .._errors import Refusal
from .._formats.lockfile import LockedStack, Release
from .._options.environments import RequestedEnvironment, read_environments
from .._options.parsing import NONE
from .._options.requested_stack import RequestedFramework
from .._plan.stack import Stack
from .._probe.environments import read_made
from .._probe.machine import THIS_MACHINE
from .._probe.recorded import ENVIRONMENT_IN
from .._session.bundling import BundleContents, BundleRequest
from .._session.component import Plan
from .._session.planning import keep_installed_builds, plan_stack, read_request
from .._session.session import Session
from .._stored import DAMAGE, from_stored
from .._system.accounts import as_reader
from .elsewhere import bundle_environment, lock_environment
from .install import ensure_environment, is_as_asked, remove_environment
from .target import Target, choose_target

Options = Mapping[str, Any]


def _asked(options: Options, state: str) -> list[RequestedEnvironment]:
    return [row for row in read_environments(options["environments"], options["state"]) if row.state == state]


def _targets(session: Session, stack: Stack, options: Options) -> Iterator[tuple[RequestedEnvironment, Target]]:
    has_lockfile = (session.params.get("locked") or {}).get("file")
    locked = session.locked or (LockedStack(kind="without an entry") if has_lockfile else None)
    for wanted in _asked(options, "present"):
        architecture = session.host.system.architecture
        if target := choose_target(wanted, session.requested.frameworks, stack, architecture, locked):
            yield wanted, target
        else:
            session.ledger.warnings.append(
                f"The environment {wanted.path} is left out, as this host has no GPU to choose its build for. To make"
                " it here too, set gpufleet_assume_gpus or gpufleet_same_stack."
            )


def _remove_unwanted(session: Session, options: Options) -> None:
    for wanted in _asked(options, "absent"):
        remove_environment(session, wanted.path, is_named=True)
    if options["state"] == "absent" and not read_environments(options["environments"]):
        remove_all(session)


def remove_all(session: Session) -> None:
    for name in [name for name in session.ledger.record.in_use if name.startswith(ENVIRONMENT_IN)]:
        remove_environment(session, name.removeprefix(ENVIRONMENT_IN), is_named=False)


def provision(session: Session) -> None:
    params = session.params
    if params["targets"] is None and _asked(params, "present"):
        frameworks = tuple(map(RequestedFramework.from_controller, params["framework"] or ()))
        read_request(session, cuda=NONE, frameworks=frameworks, manage=())
        keep_installed_builds(session)
        targets = list(_targets(session, plan_stack(session, session.requested), params))
    else:
        try:
            planned = {path: from_stored(Target, row) for path, row in (params["targets"] or {}).items()}
        except DAMAGE:
            raise Refusal("targets does not come from a plan.", "Leave it out.") from None
        targets = [(wanted, planned[wanted.path]) for wanted in _asked(params, "present") if wanted.path in planned]
    _remove_unwanted(session, params)
    for wanted, target in targets:
        ensure_environment(session, wanted, target)
    if (source := session.sources.bundle) and source.opened and not session.ledger.dry:
        source.discard(item for item in source.section.files if item.path.endswith(".whl"))  # this host's copies


def plan_environments(session: Session, plan: Plan, options: Options) -> tuple[str, dict[str, Any]]:
    """Returns a line about the work, which is empty where there is none, and the targets by path."""
    ledger, targets = session.ledger, {}
    before = ledger.mark()
    _remove_unwanted(session, options)
    for wanted, target in _targets(session, plan.stack, options):
        plan.skipped_because = None
        targets[wanted.path] = asdict(replace(target, replaces=ensure_environment(session, wanted, target)))
    summary = "; ".join(ledger.changes[before[0] :]) or "the host's record is updated"
    return summary if ledger.mark() != before else "", targets


def lock(session: Session, stack: Stack, options: Options) -> dict[str, Release]:
    return {row.path: lock_environment(session, row, target) for row, target in _targets(session, stack, options)}


def bundle(contents: BundleContents, request: BundleRequest, stack: Stack) -> None:
    variables = request.variables
    for wanted in read_environments(variables["gpufleet_environments"], variables.get("gpufleet_environments_state")):
        if wanted.state == "present":
            architecture, frameworks = request.host.system.architecture, request.requested.frameworks
            if target := choose_target(wanted, frameworks, stack, architecture, request.locked):
                bundle_environment(contents, wanted, target)


def warn_of_outdated(session: Session, stack: Stack, options: Options) -> None:
    for wanted, target in _targets(session, stack, options):
        with as_reader(wanted.path):
            made = read_made(THIS_MACHINE, wanted.path)
        if not made or not is_as_asked(made, wanted, target):
            session.ledger.warnings.append(
                f"The environment {wanted.path} is not as asked for. Run provision once every node that uses it is"
                " upgraded: it needs no drain."
            )
