"""A node's upgrade on disk, written ahead of each step: where it comes from, where it goes, and how far it is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol

from .._errors import Refusal
from .._probe.gpu.saved_settings import SavedGpu, require_valid
from .._probe.machine import Machine
from .._settings.gpu_state import GpuState
from .._stored import DAMAGE, dump_stored, from_stored, load_stored
from .._system.ledger_files import File, read_file, write_file

FORMAT = 1
PATH = "/var/lib/gpufleet/upgrade.json"
_BETWEEN = " check of "  # a stored check's kind and subject: part of the format, and no message

UPGRADED, ROLLED_BACK, UNCHANGED = "upgraded", "rolled back", "unchanged"


class Phase:
    """As the journal stores them, in order. From DRAINING to RETURNING the node may be out of service."""

    PREPARED, DRAINING, SWITCHING, REBOOTING = "prepared", "draining", "switching", "rebooting"
    CHECKING, RETURNING, CLOSED = "checking", "returning", "closed"
    ALL = (PREPARED, DRAINING, SWITCHING, REBOOTING, CHECKING, RETURNING, CLOSED)


@dataclass
class Snapshot:
    """The node before or after, as far as the upgrade touches it."""

    versions: dict[str, Any]  # of driver, toolkits and cuDNN, in the shape of the facts
    packages: dict[str, str | None]  # None: not installed
    automatic: list[str]  # what apt may remove once nothing needs it
    holds: list[str]
    entries: dict[str, dict[str, Any]]  # of the install record, by component
    files: dict[str, dict[str, Any] | None]  # None: there is no such file
    default_toolkit: str
    kernels: list[str] = field(default_factory=list)  # those that have the driver's module
    choices: dict[str, Any] | None = None  # of a state that the node has never been in: the installers complete it
    gpu_settings: GpuState | None = None  # only where the upgrade changes them

    @property
    def driver(self) -> tuple[str | None, str | None]:
        return self.versions["driver"]["installed_version"], self.versions["driver"]["kernel_modules"]

    @property
    def present(self) -> dict[str, str]:
        return {name: version for name, version in self.packages.items() if version}

    @property
    def absent(self) -> list[str]:
        return [name for name, version in self.packages.items() if version is None]


@dataclass
class KernelMove:
    """The kernel `before` is the default until the one `after` has passed its checks."""

    before: str
    after: str
    switch_follows: bool = False  # the packages move after the reboot that is under way


@dataclass(frozen=True)
class CheckId:
    kind: str
    subject: str

    def __str__(self) -> str:
        return f"{self.kind} check of {self.subject}"


@dataclass
class Baseline:
    """The node before the upgrade, to tell old faults from new ones."""

    faults: list[CheckId] = field(default_factory=list)  # the checks that failed already
    is_noted: bool = False  # on the drained node; before that there are only the faults that show beside jobs
    gpus: int = 0
    modules: list[str] = field(default_factory=list)
    mig: dict[str, list[list[Any]]] = field(default_factory=dict)  # by bus id; only earlier releases noted it
    units: list[str] = field(default_factory=list)  # NVIDIA's, that we stopped
    services: list[str] = field(default_factory=list)  # the user's, likewise
    passed: list[CheckId] | None = None  # the checks that did; the first release did not note them
    settings: list[SavedGpu] | None = None  # of the GPUs; None until they are read


class NodeJournal(Protocol):
    """What the journals of upgrade and repair share."""

    baseline: Baseline
    scheduler: str
    owner: dict[str, Any] | None

    @property
    def is_open(self) -> bool: ...

    @property
    def is_on_trial(self) -> bool:
        """Whether any fault now counts against the change that was made."""

    def save(self) -> None: ...


@dataclass
class Journal:
    before: Snapshot
    after: Snapshot
    reloads: bool  # the kernel module has to be replaced
    drains: bool
    scheduler: str
    asked: str  # a digest of the request
    basis: str  # a digest of the node as it was planned
    stash: dict[str, list[str]] = field(default_factory=dict)  # "name version" -> path and SHA-256
    baseline: Baseline = field(default_factory=Baseline)
    phase: str = Phase.PREPARED
    is_rollback: bool = False  # `after` is where an earlier upgrade came from
    undoing: bool = False
    reboots: bool = False
    boot_id: str = ""  # of the boot that asked for a reboot, or that passed the checks
    owner: dict[str, Any] | None = None
    began: float = 0
    waits_until: float = 0
    outcome: str | None = None
    error: str | None = None
    was_in_service: bool | None = None  # as the scheduler said at the first drain
    previous: str | None = None  # the journal of the last upgrade that succeeded, until this one has too
    held_for: str | None = None  # an old fault, which alone keeps the node out of service
    reached: Snapshot | None = None  # the node as the last switch left it, to tell what was changed later
    kernel: KernelMove | None = None

    @property
    def is_open(self) -> bool:
        return self.phase not in (Phase.PREPARED, Phase.CLOSED)

    @property
    def is_on_trial(self) -> bool:
        return self.phase == Phase.CHECKING and not self.undoing

    @property
    def is_untouched(self) -> bool:
        """No package has moved."""
        return self.phase in (Phase.PREPARED, Phase.DRAINING) or (self.outcome == UNCHANGED and not self.undoing)

    @property
    def goal(self) -> Snapshot:
        return self.before if self.undoing else self.after

    @property
    def goal_kernel(self) -> str | None:
        return (self.kernel.before if self.undoing else self.kernel.after) if self.kernel else None

    @property
    def goes_back(self) -> bool:
        """Whether the goal is the node as it was before an upgrade."""
        return self.undoing != self.is_rollback

    @property
    def moves_packages(self) -> bool:
        return bool(self.after.packages or self.after.choices)

    @property
    def takes_gpus(self) -> bool:
        """Whether no program may have a GPU open during the switch."""
        return self.reloads or self.after.gpu_settings is not None

    @property
    def changes_mig(self) -> bool:
        return bool(self.after.gpu_settings and self.after.gpu_settings.changes_mig)

    def serves(self, rollback: bool, request_digest: str) -> bool:
        """Whether it set out to do what a run asks for."""
        return rollback == self.is_rollback and (rollback or request_digest == self.asked)

    def enter(self, phase: str) -> None:
        self.phase = phase
        self.save()

    def save(self) -> None:
        # Private: it holds copies of files with a mirror's credentials.
        write_file(PATH, File(self.dumps().encode(), 0o600))

    def dumps(self) -> str:
        stored = asdict(self)
        for name in ("before", "after", "reached"):
            if stored[name] and stored[name]["gpu_settings"] is None:
                del stored[name]["gpu_settings"]
        _convert_checks(stored["baseline"], lambda check: check["kind"] + _BETWEEN + check["subject"])
        return dump_stored(FORMAT, stored, sort_keys=True)


def _convert_checks(baseline: dict[str, Any], convert: Callable[[Any], Any]) -> None:
    for key in ("faults", "passed"):
        if isinstance(baseline.get(key), list):
            baseline[key] = list(map(convert, baseline[key]))


def read_journal(machine: Machine) -> Journal | None:
    file = read_file(machine, PATH)
    return load_journal(file.data.decode("utf-8", "replace")) if file else None


def load_journal(text: str) -> Journal:
    try:
        stored = load_stored(text, PATH, FORMAT)
        del stored["format"]
        if stored["phase"] not in Phase.ALL:
            raise ValueError("its phase is unknown")
        _convert_checks(stored["baseline"], lambda text: dict(zip(("kind", "subject"), text.split(_BETWEEN, 1))))
        journal = from_stored(Journal, stored)
        snapshots = filter(None, (journal.before, journal.after, journal.reached))
        if not all(isinstance(part, (str, type(None))) for snapshot in snapshots for part in snapshot.driver):
            raise TypeError("a driver is of the wrong type")
        require_valid(journal.baseline.settings or ())
        return journal
    except DAMAGE as error:
        raise Refusal(
            f"The upgrade's journal {PATH} is damaged ({error}).",
            "Check the node with the playbook verify, then move the file away."
            " After that, this upgrade cannot be rolled back.",
        ) from error
