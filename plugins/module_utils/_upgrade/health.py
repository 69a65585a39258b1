"""Whether a node works. Any fault keeps it out of service, and only a new one sends it back."""

from __future__ import annotations

from dataclasses import replace

from .._driver import gpu_settings
from .._errors import Refusal
from .._probe.gpu.pci import driven_gpus
from .._probe.kernel.driver import module_users
from .._probe.machine import THIS_MACHINE
from .._system.shell import Shell
from .._verify.model import FAILED, PASSED, SKIPPED, Check, Options, failures_of, sum_up
from .._verify.run import verify_host
from .holders import loaded_modules
from .journal import Baseline, CheckId, Journal
from .policy import UNVERIFIED, Policy

_HARMLESS = ("driver", "toolkit", "cudnn", "library")  # they give no GPU any work, so they may run beside jobs
_ACCEPT = f"Run from a login that may open the GPUs, or add {UNVERIFIED} to gpufleet_upgrade_accept."


class Halt(Refusal):
    """The node stays as it is and out of service: this is no reason to go back, or going back would do harm."""


class Unhealthy(Halt):
    """It fails a check, and the upgrade is not the cause."""


def _name(check: Check) -> CheckId:
    return CheckId(check.kind, check.subject)


def _names(checks: list[Check], status: str) -> list[CheckId]:
    return [_name(check) for check in checks if check.status == status]


def run_checks(options: Options, record: bool = True) -> list[Check]:
    return [check for check in verify_host(options, record=record, allow_unchecked=True) if not check.is_aside]


def _failures(checks: list[Check]) -> tuple[str, str] | None:
    """The cause and the fix."""
    failures = failures_of(checks)
    fixes = dict.fromkeys(fix for __, fix in failures)
    return ("\n".join(cause for cause, __ in failures), " ".join(fixes)) if failures else None


def failures_now(policy: Policy) -> tuple[str, str] | None:
    """Leaves busy GPUs alone, so the node need not be drained."""
    return _failures(run_checks(policy.verify))


def unhealthy(cause: str, fix: str) -> Unhealthy:
    return Unhealthy(cause, f"{fix} Then run upgrade again, which checks the node and returns it to service.")


def why_unchecked(checks: list[Check], options: Options, kind: str) -> str | None:
    of_kind = [check for check in checks if check.kind == kind]
    if options.wants(kind) and all(check.status == SKIPPED for check in of_kind):
        return of_kind[0].reason if of_kind else "Nothing was checked."
    return None


def fault_of_untouched(policy: Policy, dry: bool) -> str | None:
    """Why a node that has nothing to upgrade is not fine."""
    checks = run_checks(policy.verify, record=not dry)
    if failures := _failures(checks):
        return str(Refusal(*failures))
    reason = why_unchecked(checks, policy.verify, "driver") if driven_gpus(THIS_MACHINE) else None
    if reason and UNVERIFIED not in policy.accept:
        return str(Refusal(f"cuda_verify could not check the driver. {reason}", _ACCEPT))
    return None


def known_faults(policy: Policy, reloads: bool) -> list[CheckId]:
    """The checks that fail already. Refuses a node whose GPUs could not be checked afterwards."""
    harmless = [kind for kind in policy.verify.checks if kind in _HARMLESS]
    options = replace(policy.verify, checks=harmless, level="quick")
    checks = run_checks(options, record=False) if options.checks else []
    must_check = UNVERIFIED not in policy.accept and (reloads or driven_gpus(THIS_MACHINE))
    if must_check and (reason := why_unchecked(checks, options, "driver")):
        what = "a new driver" if reloads else "the GPUs"
        raise Refusal(f"cuda_verify could not check {what} here. {reason}", _ACCEPT)
    if reloads:
        _require_readable_layout(policy)
    return _names(checks, FAILED)


def _require_readable_layout(policy: Policy) -> None:
    if UNVERIFIED not in policy.accept and gpu_settings.would_lose_layout(THIS_MACHINE):
        raise Refusal(
            "The MIG layout cannot be read while the driver does not work, and a reload would erase it.",
            f"Add {UNVERIFIED} to gpufleet_upgrade_accept, and create the layout again afterwards.",
        )


def already_failing(fault: CheckId) -> str:
    return f"The {fault} fails already. If it still does after the upgrade, the node stays out of service."


def _check(journal: Journal, policy: Policy) -> list[Check]:
    return run_checks(replace(policy.verify, use_busy_gpus=journal.drains and journal.takes_gpus))


def note_baseline(journal: Journal, shell: Shell, policy: Policy) -> list[CheckId]:
    """Returns the faults that only the drained node shows."""
    baseline, checks = journal.baseline, _check(journal, policy)
    failed = _names(checks, FAILED)
    if journal.reloads:
        baseline.gpus, baseline.modules = len(driven_gpus(THIS_MACHINE)), sorted(loaded_modules(shell))
        baseline.modules += [name for name in reversed(module_users(THIS_MACHINE)) if name not in baseline.modules]
        _require_readable_layout(policy)
    new = [fault for fault in failed if fault not in baseline.faults]
    baseline.faults, baseline.passed, baseline.is_noted = failed, _names(checks, PASSED), True
    return new


def _losses(baseline: Baseline, shell: Shell) -> list[str]:
    losses = []
    if (count := len(driven_gpus(THIS_MACHINE))) < baseline.gpus:
        losses.append(f"The driver has {count} GPUs, and had {baseline.gpus}.")
    if "nvidia_peermem" in baseline.modules and "nvidia_peermem" not in loaded_modules(shell):
        losses.append("nvidia_peermem was loaded, and does not load now.")
    return losses


def _is_new(check: Check, baseline: Baseline) -> bool:
    if _name(check) in (baseline.passed or ()):
        return True
    # An error of the facts is not listed beside a check that fails, and the first release did not look for any.
    may_have_been_there = check.from_facts and (bool(baseline.faults) or baseline.passed is None)
    return not may_have_been_there and _name(check) not in baseline.faults


def _had_no_cuda(baseline: Baseline) -> bool:
    """Then nothing else could be checked, and there is nothing to go back to."""
    failed = any(check.kind == "driver" for check in baseline.faults)
    return failed and not any(check.kind == "driver" for check in baseline.passed or ())


def _left_unchecked(checks: list[Check], journal: Journal, options: Options) -> str | None:
    """After a reload or a new setting, some GPU has to run a kernel, and so has each one that was given one before."""
    if not journal.takes_gpus:
        return None
    before = {*journal.baseline.faults, *(journal.baseline.passed or ())}
    for check in checks if options.wants("kernel") else ():
        if (check.kind, check.status) == ("kernel", SKIPPED) and _name(check) in before:
            return f"{check.subject}: {check.reason}"
    return why_unchecked(checks, options, "driver") or why_unchecked(checks, options, "kernel")


def require_healthy(journal: Journal, shell: Shell, policy: Policy, notes: list[str]) -> str:
    """Returns the count of the checks. A Refusal that is no Halt blames the upgrade."""
    baseline, checks = journal.baseline, _check(journal, policy)
    failed, failures = [check for check in checks if check.status == FAILED], _failures(checks)
    can_go_back = not _had_no_cuda(baseline)
    if failures and can_go_back and any(_is_new(check, baseline) for check in failed):
        raise Refusal(*failures)
    # What a node loses without CUDA says nothing more.
    if journal.reloads and (can_go_back or not failed) and (losses := _losses(baseline, shell)):
        raise (Refusal if can_go_back else unhealthy)("\n".join(losses), "Read the NVRM lines of `dmesg`.")
    if failures:
        raise unhealthy(f"{failures[0]}\nThe node was faulty before the upgrade too.", failures[1])
    if reason := _left_unchecked(checks, journal, policy.verify):
        cause = f"Driver {journal.goal.driver[0]} is in place, and cuda_verify could not check it. {reason}"
        if UNVERIFIED not in policy.accept:
            raise Halt(cause, _ACCEPT)
        notes.append(cause)
    return str(sum_up(checks)["summary"])
