"""How each host came through a task, and the pieces of text that several summaries share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...module_utils._options.tables.add_ons import ADD_ONS
from .._fleet import Fleet
from .._reading import failure
from .._skips import advice, skipped
from .cudnn_pairs import cudnn_by_toolkit, in_version_order, short_version
from .table import folded_remarks, render_table

Result = Mapping[str, Any]


class Summary(NamedTuple):
    lines: list[str]
    errors: dict[str, str]  # the hosts that must fail, and why


@dataclass
class Outcome:
    host: str
    result: Result
    status: str = "ok"  # or skipped, failed, unreachable
    message: str | None = None  # why it is not ok

    @property
    def error(self) -> str | None:
        return None if self.status == "skipped" else self.message

    @property
    def trouble(self) -> str | None:
        """The RESULT column of a host that is not ok."""
        if self.status == "skipped":
            return skipped(str(self.message))
        return None if self.status == "ok" else self.status

    def fail(self, *errors: str) -> None:
        if errors and self.status == "ok":
            self.status, self.message = "failed", " ".join(errors)


def outcome_of(host: str, result: Result) -> Outcome:
    return Outcome(host, result, *failure(result) or ())


def outcomes(fleet: Fleet, register: str) -> list[Outcome]:
    """From the result that each host registered. A host that gpufleet_where or a `when` passed over has none."""
    found = []
    for host in fleet.hosts:
        if left_out := fleet.left_out.get(host):
            if left_out["status"] != "unmatched":
                found.append(Outcome(host, {}, left_out["status"], left_out["message"]))
        elif host not in fleet.active:
            found.append(Outcome(host, fleet.result(host, register), "unreachable"))
        elif (result := fleet.result(host, register)).get("unreachable") or not result.get("skipped"):
            found.append(outcome_of(host, result))
    return found


def errors_of(hosts: Iterable[Outcome]) -> dict[str, str]:
    return {outcome.host: outcome.error for outcome in hosts if outcome.error}


def host_table(
    hosts: Sequence[Outcome],
    header: Sequence[str],
    cells: Callable[[Any], Sequence[str]],
    remarks: Callable[[Any], Iterable[str | None]],
) -> Summary:
    """A row for each host. Remarks and errors come above the table, once for all the hosts that share them."""
    above = folded_remarks((row.host, (*remarks(row), row.error, advice(row.message))) for row in hosts)
    table = render_table(["HOST", *header], ([row.host, *cells(row)] for row in hosts))
    return Summary(above + table, errors_of(hosts))


def versions(state: Result) -> list[str]:
    """Driver, CUDA and cuDNN, from the facts or a plan's before and after."""
    toolkits, copies = (
        in_version_order([row for row in state[part] if row.get("method") not in ("conda", "pip")])
        for part in ("toolkits", "cudnn")
    )
    driver = " ".join(filter(None, (state["driver"]["installed_version"], state["driver"]["kernel_modules"])))
    cuda = ", ".join(dict.fromkeys(short_version(toolkit, 2) for toolkit in toolkits))
    return [text or "-" for text in (driver, cuda, cudnn_by_toolkit(toolkits, copies))]


def has_changes(plan: Result) -> bool:
    return any(steps for part, steps in plan["steps"].items() if part != "verify")


def add_ons_with_work(plan: Result) -> list[str]:
    return [name for name in ADD_ONS if plan["steps"].get(name)]


def add_on_registers(plan: Result) -> list[str]:
    """The variables in which this run's tasks of add-ons have left their results."""
    return [f"__{ADD_ONS[name].module}_result" for name in add_ons_with_work(plan)]


def with_fix(problem: Result) -> str:
    return f"{problem['message']} Fix: {problem['fix']}"
