"""The table that closes the playbook provision."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._fleet import Fleet
from .._reading import gpu_facts, task_message
from .._skips import skipped
from .outcomes import (
    Outcome,
    Result,
    Summary,
    add_on_registers,
    has_changes,
    host_table,
    outcome_of,
    outcomes,
    versions,
    with_fix,
)
from .table import describe_gpus


@dataclass
class Provisioned(Outcome):
    """Its result is the plan. The other fields are empty for a host that had nothing to do."""

    driver: Result = field(default_factory=dict)
    add_ons: list[Result] = field(default_factory=list)
    facts: Result = field(default_factory=dict)
    checks: str = ""


def has_work(outcome: Outcome) -> bool:
    return outcome.status == "ok" and any(outcome.result["steps"].values())


def planned(fleet: Fleet) -> list[Outcome]:
    """Each host's plan. No host is changed from a bundle that does not serve all of them."""
    hosts = outcomes(fleet, "__stack_plan")
    from_bundle = [outcome for outcome in hosts if "bundle" in outcome.result]
    if unserved := [outcome.host for outcome in from_bundle if outcome.status == "failed"]:
        for outcome in filter(has_work, from_bundle):
            outcome.fail(
                f"Not changed, since the bundle does not serve {', '.join(unserved[:5])}.",
                "Fix: Copy the bundle again, or build it again for those hosts. Or leave them out with --limit.",
            )
    return hosts


def verification_errors(verified: Result, reading: Result) -> list[str]:
    """From the results of cuda_verify and of nvidia_gpu_facts after it.

    Someone else's toolkit or cuDNN beside the default one does not count. An earlier failure that these checks left
    out does.
    """
    from ...module_utils._verify.model import Check, sum_up  # a run with nothing to do does not need it

    if error := outcome_of("", verified).error:
        return [error]
    checks = [Check(**row) for row in verified.get("checks", ())]
    counted = sum_up([check for check in checks if not check.is_aside]) if checks else verified
    if counted.get("failures"):
        return list(counted["failures"])
    if reading.get("failed"):
        return [task_message(reading, "The host could not be read again.")]
    problems = (gpu_facts(reading) or {}).get("problems", ()) if "failures" in verified else ()
    return [with_fix(row) for row in problems if (row["code"], row["severity"]) == ("check_failed", "error")]


def _provisioned(fleet: Fleet, outcome: Outcome) -> Provisioned:
    """Reads only what this run registered: an earlier play may have left results under the same names."""
    host, plan, done = outcome.host, outcome.result, Provisioned(**vars(outcome))
    if not has_work(outcome):
        return done
    done.driver = fleet.result(host, "__nvidia_driver_result")
    reading = fleet.result(host, "__gpufleet_reading")
    done.facts = gpu_facts(reading) or {}
    if plan.get("role_failed"):
        result = fleet.result(host, "ansible_failed_result")
        failed = next((item for item in result.get("results", ()) if item.get("failed")), result)
        done.fail(task_message(failed, "A task failed."))
        return done
    done.add_ons = [fleet.result(host, name) for name in add_on_registers(plan)]
    verified = fleet.result(host, "__verify_result")
    done.checks = verified.get("summary", "")
    done.fail(*verification_errors(verified, reading))
    return done


def _result(host: Provisioned, check_mode: bool) -> str:
    plan = host.result
    if host.trouble:
        return host.trouble
    if plan["skipped_because"]:
        return skipped(plan["skipped_because"])
    if any(result.get("reboot_required") for result in (host.driver, *host.add_ons)):
        return "would need a reboot" if check_mode else "needs a reboot"
    told = [result for result in host.add_ons if "restart_required" in result] or [plan]
    if engines := [name for result in told for name in result.get("restart_required") or ()]:
        return f"{'would need' if check_mode else 'needs'} a restart of {' and '.join(engines)}"
    if has_changes(plan) and check_mode:
        return "would change"
    result = "changed" if has_changes(plan) else "ok"
    checks = "skipped by tags" if "verify" in plan["settings"]["skipped_parts"] else host.checks
    return f"{result}; checks: {checks}" if checks else result


def _cells(host: Provisioned, check_mode: bool) -> list[str]:
    state = host.facts or host.result.get("before" if host.status == "failed" else "after")
    if not state or host.status == "unreachable":
        return ["?", "?", "?", "?", _result(host, check_mode)]
    return [describe_gpus(host.result.get("gpus") or ()), *versions(state), _result(host, check_mode)]


def _remarks(host: Provisioned) -> list[str | None]:
    plan = host.result
    remarks = [*plan.get("notes", ()), *host.driver.get("notes", ()), host.driver.get("next_step"), host.error]
    remarks += (text for result in host.add_ons for text in (*result.get("notes", ()), result.get("next_step")))
    remarks += (with_fix(row) for row in (host.facts or plan).get("problems", ()) if row["severity"] == "warning")
    for framework in (plan.get("stack") or {}).get("frameworks", ()):
        index = f", from {framework['pip_index']}" if framework["pip_index"] else ""
        remarks.append(f"Planned for {framework['name']} {framework['version']} with CUDA {framework['cuda']}{index}.")
    return remarks


def summary(fleet: Fleet) -> Summary:
    hosts = [_provisioned(fleet, outcome) for outcome in planned(fleet)]
    header = ["GPUS", "DRIVER", "CUDA", "CUDNN", "RESULT"]
    return host_table(hosts, header, lambda host: _cells(host, fleet.check_mode), _remarks)
