"""A node as scontrol sees it."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from ..._errors import Refusal
from ..._probe.slurm.syntax import gpu_counts, same_gpus
from .scheduler import HEALTH, MARKS, REPAIR, UPGRADE, Tool, no_longer_drained, not_back, timed_out, wait_for
from .slurm_power import require_no_power_saving

_OUT = {"DRAIN", "DRAINING", "DRAINED", "DOWN", "FAIL"}
_BUSY = {"ALLOCATED", "MIXED", "COMPLETING"}
_UNSTEADY = {"REBOOT_REQUESTED", "REBOOT_ISSUED", "POWER_DOWN", "POWERING_DOWN", "POWERING_UP", "RESUME_AFTER"}
_UNFIT = {"NOT_RESPONDING", "INVALID_REG", *_UNSTEADY}
# What Slurm itself writes, over our reason too, when a node reboots or registers before its MIG layout is back.
_OWN_REASONS = ("Node unexpectedly rebooted", "Not responding", "gres/gpu")
# After the reason of a node that was only DOWN, which ReturnToService ends as soon as slurmd registers.
_ALSO_DRAINED = " (also drained for {})"
_PROLOG_FAILED, _OUR_PROLOG = "Prolog error", "/gpufleet-health-prolog"


@dataclass(frozen=True)
class State:
    is_out: bool
    is_busy: bool
    reason: str
    flags: frozenset[str]
    owner: str  # who asks

    @property
    def is_ours(self) -> bool:
        return self.is_out and self.reason.startswith(MARKS[self.owner])

    @property
    def unfit_flags(self) -> list[str]:
        return sorted(self.flags & _UNFIT)

    @property
    def also_drained(self) -> str:
        return _ALSO_DRAINED.format(MARKS[self.owner][0])

    @property
    def their_reason(self) -> str:
        return self.reason.replace(self.also_drained, "")  # Slurm may have added to its end


def parse_node(text: str, name: str, owner: str = UPGRADE) -> State:
    state = re.search(r"^\s*State=(\S+)", text, re.MULTILINE)
    if state is None or re.findall(r"^NodeName=(\S+)", text, re.MULTILINE) != [name]:
        raise Refusal(f"Slurm has no single node called {name}.", "Set gpufleet_upgrade_node_name.")
    flags = set(re.findall(r"[A-Z_]+", state.group(1)))
    flags |= {"NOT_RESPONDING"} if "*" in state.group(1) else set()
    flags |= {"RESUME_AFTER"} if re.search(r"\bResumeAfterTime=[0-9]", text) else set()
    reason = re.search(r"^\s*Reason=(.*?)(?: \[[^\[\]]*@[^\[\]]*\])?\s*$", text, re.MULTILINE)
    is_busy = bool(flags & _BUSY or re.search(r"^\s*CPUAlloc=[1-9]", text, re.MULTILINE))
    return State(bool(flags & _OUT), is_busy, reason.group(1) if reason else "", frozenset(flags), owner)


class SlurmNode:
    def __init__(self, tool: Tool, name: str, their_reason: str = "", owner: str = UPGRADE) -> None:
        """`their_reason` is that of someone else's drain, as it was before the switch."""
        self._tool, self._name, self._their_reason, self._owner = tool, name, their_reason, owner

    def _state(self) -> State:
        state = parse_node(self._tool.ask("show", "node", self._name), self._name, self._owner)
        if self._owner == REPAIR and state.reason == _PROLOG_FAILED and self._has_only_our_prolog():
            return replace(state, reason=f"{MARKS[HEALTH][0]}: {state.reason}")
        return state

    def _has_only_our_prolog(self) -> bool:
        """Slurm does not say which prolog has failed."""
        prologs = re.findall(r"^Prolog(?:\[\d+\])? *= *(\S+)", self._tool.ask("show", "config"), re.MULTILINE)
        return bool(prologs) and all(path.endswith(_OUR_PROLOG) for path in prologs)

    def drained_by_others(self) -> str | None:
        state = self._state()
        return (state.their_reason or "no reason given") if state.is_out and not state.is_ours else None

    def is_in_service(self) -> bool:
        return not self._state().is_out

    def require_steady(self) -> None:
        if pending := sorted(self._state().flags & _UNSTEADY):
            raise Refusal(
                f"Slurm has {pending[0]} pending for {self._name}, which could come in the middle of the switch.",
                "Run again when Slurm has finished that.",
            )
        require_no_power_saving(self._tool, self._name)

    def require_gres(self, gres: str, deadline: float) -> None:
        """slurmctld expects the GPUs that it read at its start. It leaves out more, and takes fewer for invalid."""

        def difference() -> list[str]:
            text = self._tool.ask("show", "node", self._name)
            has = "".join(re.findall(r"^\s*Gres=(\S*)", text, re.MULTILINE)[:1])
            if not same_gpus(gpu_counts(gres), gpu_counts(has)):
                return [f"has Gres={has}"]
            return ["does not accept the node so"] * ("INVALID_REG" in parse_node(text, self._name).flags)

        def failure(found: str) -> Refusal:
            return Refusal(
                f"{self._name} needs Gres={gres}, and slurmctld {found}.",
                "Check slurm.conf on the controller, and slurmctld's log. Restart slurmctld, then run again.",
            )

        wait_for(difference, deadline, failure)

    def take_out(self, reason: str) -> bool:
        state = self._state()
        if not state.is_ours and state.flags & _OUT == {"DOWN"}:
            reason = state.reason + state.also_drained
        elif state.is_out and (not state.is_ours or state.reason == reason):
            return False
        self._tool.ask("update", f"NodeName={self._name}", "State=DRAIN", f"Reason={reason}")
        return True

    def empty(self, deadline: float) -> None:
        def remaining() -> list[str]:
            state = self._state()
            if not state.is_out:
                raise no_longer_drained(self._name)
            return self._jobs() or (["a job"] if state.is_busy else [])

        wait_for(remaining, deadline, timed_out)
        self.require_steady()

    def _jobs(self) -> list[str]:
        """Also those that are suspended, which leave their node IDLE."""
        command = [re.sub(r"scontrol$", "squeue", word) for word in self._tool.command]
        if command == self._tool.command:
            return []
        status, output, __ = self._tool.attempt("-ah", "-w", self._name, "-o", "job %i of %u", command=command)
        return output.splitlines() if status == 0 else []

    def _restore_their_reason(self, deadline: float) -> bool:
        def is_overwritten() -> bool:
            state = self._state()
            return state.is_out and state.reason.startswith(_OWN_REASONS)

        if not self._their_reason or self._their_reason.startswith(_OWN_REASONS) or not is_overwritten():
            return False
        with suppress(Refusal):  # each registration that fails would overwrite it again
            wait_for(lambda: sorted(self._state().flags & {"INVALID_REG"}), deadline, not_back)
        if restores := is_overwritten():
            self._tool.ask("update", f"NodeName={self._name}", f"Reason={self._their_reason}")
        return restores

    def put_back(self, was_in_service: bool, deadline: float) -> bool:
        def is_ours(state: State) -> bool:
            return state.is_ours or (state.is_out and was_in_service and state.reason.startswith(_OWN_REASONS))

        def obstacles(also: set[str]) -> list[str]:
            state = self._state()
            return [f"{flag} {state.reason}".strip() for flag in sorted(state.flags & (_UNFIT | also))]

        state = self._state()
        if state.also_drained in state.reason:
            self._tool.ask("update", f"NodeName={self._name}", "State=UNDRAIN")
            if self._state().is_out:
                self._tool.ask("update", f"NodeName={self._name}", f"Reason={state.their_reason}")
            return True
        if not is_ours(state):
            return self._restore_their_reason(deadline)
        wait_for(lambda: obstacles(set()), deadline, not_back)
        if not is_ours(self._state()):
            return False
        self._tool.ask("update", f"NodeName={self._name}", "State=RESUME")
        wait_for(lambda: obstacles(_OUT), deadline, not_back)
        return True
