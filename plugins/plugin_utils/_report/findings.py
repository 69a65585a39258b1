"""The totals and findings that every format of the report shows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from ...module_utils._catalog.releases import BRANCHES
from ...module_utils._version import numbers
from .differences import Difference, find_differences
from .drift_model import KINDS, Drift
from .exposure import Exposure
from .hosts import SEVERITIES, Host, Problem, natural_order

# Their drivers come with Jetson Linux or Windows, and do not follow the data-centre branches.
_OWN_LIFE_CYCLE = ("jetson", "wsl2", "windows")


@dataclass(frozen=True)
class ModelTotal:
    model: str
    gpus: int
    hosts: int
    memory_mib: int


@dataclass(frozen=True)
class Case:
    message: str
    fix: str
    hosts: list[str]


@dataclass(frozen=True)
class ProblemTotal:
    severity: str
    code: str
    hosts: int
    cases: list[Case]  # the commonest first


@dataclass(frozen=True)
class EndedBranch:
    branch: str
    end_of_life: str | None  # a month, where NVIDIA gave one
    hosts: list[str]


@dataclass(frozen=True)
class Findings:
    title: str
    generated_at: datetime
    where: str | None
    cached: bool
    hosts: list[Host]
    models: list[ModelTotal]
    drivers: dict[str, int]  # hosts by version, the newest first
    toolkits: dict[str, int]
    differences: list[Difference]
    problems: list[ProblemTotal]
    ended_branches: list[EndedBranch]
    exposed: dict[Exposure, list[str]]  # with their hosts, the highest score first
    drift: dict[Drift, list[str]]  # with their hosts, by kind

    @property
    def gpu_count(self) -> int:
        return sum(total.gpus for total in self.models)

    @property
    def unread(self) -> list[Host]:
        return [host for host in self.hosts if not host.was_read and host.status != "skipped"]

    @property
    def pending_reboots(self) -> list[Host]:
        return [host for host in self.hosts if host.reboot_required]

    def hosts_with(self, least_severity: str) -> list[str]:
        """A host that could not be read counts as one with an error."""
        severities = SEVERITIES[: SEVERITIES.index(least_severity) + 1]
        return [host.name for host in self.hosts if host.problems and host.problems[0].severity in severities]

    @property
    def not_judged(self) -> dict[str, list[str]]:
        """The hosts that may be open to more bulletins than are shown, by the cause."""
        names = defaultdict(list)
        for host in (host for host in self.hosts if host.not_judged):
            names[host.not_judged].append(host.name)
        return names

    def hosts_with_score(self, least_cvss: float) -> list[str]:
        return [host.name for host in self.hosts if host.cvss is not None and host.cvss >= least_cvss]


def branch_of(version: str) -> str:
    return version.partition(".")[0]


def _model_totals(hosts: Sequence[Host]) -> list[ModelTotal]:
    gpus = Counter(model for host in hosts for model in host.models)
    holders = Counter(model for host in hosts for model in set(host.models))
    memory: Counter[str] = Counter()
    for host in hosts:
        for model, mib in zip(host.models, host.memory_mib):
            memory[model] += mib
    return [ModelTotal(model, count, holders[model], memory[model]) for model, count in gpus.most_common()]


def _by_version(versions: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(versions).items(), key=lambda item: numbers(item[0]), reverse=True))


def _problem_totals(hosts: Sequence[Host]) -> list[ProblemTotal]:
    affected: dict[Problem, list[str]] = defaultdict(list)
    for host in hosts:
        for problem in dict.fromkeys(host.problems):
            affected[problem].append(host.name)
    cases = defaultdict(list)
    for problem, names in sorted(affected.items(), key=lambda item: -len(item[1])):
        cases[problem.severity, problem.code].append(Case(problem.message, problem.fix, names))
    totals = [
        ProblemTotal(severity, code, len({name for case in found for name in case.hosts}), found)
        for (severity, code), found in cases.items()
    ]
    return sorted(totals, key=lambda total: (SEVERITIES.index(total.severity), -total.hosts, total.code))


def _ended_branches(hosts: Sequence[Host], today: datetime) -> list[EndedBranch]:
    users = defaultdict(list)
    for host in hosts:
        branch = branch_of(host.driver)
        if branch.isdecimal() and host.platform not in _OWN_LIFE_CYCLE:
            users[int(branch)].append(host.name)
    catalog = {row.branch: row for row in BRANCHES}
    ended = []
    for number, names in sorted(users.items()):
        row = catalog.get(number)
        month = row.end_of_life if row else None
        # Nothing is known of a branch newer than the catalog.
        unsupported = not (row and row.supported) and number <= max(catalog)
        is_over = month < f"{today:%Y-%m}" if month else unsupported
        if is_over:
            ended.append(EndedBranch(str(number), month, names))
    return ended


def _exposed(hosts: Sequence[Host]) -> dict[Exposure, list[str]]:
    names = defaultdict(list)
    for host in hosts:
        for exposure in host.exposures:
            names[exposure].append(host.name)
    return dict(sorted(names.items(), key=lambda item: (-item[0].cvss, -len(item[1]))))


def _drift(hosts: Sequence[Host]) -> dict[Drift, list[str]]:
    names = defaultdict(list)
    for host in hosts:
        for drift in dict.fromkeys(host.drift):
            names[drift].append(host.name)
    return dict(sorted(names.items(), key=lambda item: (KINDS.index(item[0].kind), -len(item[1]))))


def summarise(
    hosts: Iterable[Host],
    now: datetime,
    title: str,
    where: str | None = None,
    cached: bool = False,
    compared_groups: Collection[str] = (),
) -> Findings:
    ordered = sorted(hosts, key=lambda host: natural_order(host.name))
    return Findings(
        title,
        now,
        where,
        cached,
        ordered,
        models=_model_totals(ordered),
        drivers=_by_version(host.driver or "none" for host in ordered if host.driver or host.models),
        toolkits=_by_version(version for host in ordered for version in host.toolkits or ("none",) * bool(host.models)),
        differences=find_differences(ordered, compared_groups),
        problems=_problem_totals(ordered),
        ended_branches=_ended_branches(ordered, now),
        exposed=_exposed(ordered),
        drift=_drift(ordered),
    )
