"""Where a module meets Ansible: the options that they share, and their results."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, NoReturn

from .. import _code_cache
from .._discreet_module import DiscreetModule
from .._errors import BundleFault, Refusal
from .._options.option import Table, argument_spec
from .._options.tables.install import INSTALL
from .._probe.machine import Machine
from .._probe.recorded import RECORD_PATH
from .._system import files
from .._system.shell import Shell
from .session import Session


def run_module(
    options: Table, work: Callable[[Session], None], read_only: bool = False, dry_first: bool = False
) -> NoReturn:
    module = DiscreetModule(argument_spec({**options, **INSTALL}), supports_check_mode=True)
    machine, shell = Machine(), Shell(module, module.params["retries"], module.params["lock_timeout"])
    session, failure, blames_bundle = None, None, False
    try:
        if dry_first and not module.check_mode:  # so that a refusal half-way comes before any change
            with closing(Session(module, machine, shell, dry=True)) as dry_run:
                work(dry_run)
        session = Session(module, machine, shell, dry=read_only or module.check_mode)
        work(session)
        session.ledger.save()
    except Refusal as refusal:
        failure, blames_bundle = str(refusal), isinstance(refusal, BundleFault)
    except OSError as error:
        failure = f"{error}. Fix: Remove the cause, such as a full or read-only disk, then run again."
    except Exception:
        module.fail_if_traceback_tells_secrets()
        raise
    finally:
        if session:
            session.close()

    result: dict[str, Any] = {"changed": False}
    if session:
        ledger = session.ledger
        notes = list(dict.fromkeys(ledger.warnings))
        changed = bool(ledger.changes) and not read_only
        result.update(session.result, changed=changed, changes=ledger.changes, notes=notes)
        if module._diff and not read_only:
            result["diff"] = ledger.diffs
        for note in notes:
            module.warn(note)
    if session and (bundle := session.sources.bundle) and bundle.opened:
        result["bundle"] = {"wanted": sorted(bundle.wanted), "expected": sorted(bundle.expected)}
        if failure and not blames_bundle:
            failure += " Only the bundle was asked: if it lacks something, build it again for this host."
    if failure:
        module.fail_json(failure, **result)
    if not module.check_mode:
        update_code_cache()
    module.exit_json(**result)


def update_code_cache() -> None:
    """Only a host on which we have installed something keeps it. A /run that is no mount would end up in an image."""
    with suppress(OSError, Refusal):  # without the cache, a run is only slower
        if not os.path.exists(RECORD_PATH):
            files.remove(_code_cache.PATH)
        elif os.geteuid() == 0 and os.path.ismount("/run") and (content := _code_cache.new_content()):
            files.write(_code_cache.PATH, content, 0o600)
