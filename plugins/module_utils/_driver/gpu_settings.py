"""Keeps what a site has set on its GPUs across a reload or a reboot: save, restore, read again and compare."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from .._errors import Refusal
from .._formats.install_record import DRIVER
from .._probe.gpu import mig, saved_settings
from .._probe.gpu.gpu_settings import COMPUTE_MODE, DEFAULT_MODE, PERSISTENCE, PROHIBITED, SETTINGS, Reading
from .._probe.gpu.pci import driven_gpus
from .._probe.gpu.saved_settings import PATH, Saved, SavedGpu, describe, read_saved
from .._probe.kernel.driver import read_loaded
from .._probe.machine import Machine
from .._system.ledger import Ledger
from .._system.shell import Result
from . import services

COMMAND = "/usr/local/sbin/gpufleet-gpu-settings"  # sets what nvidia_gpu_settings keeps for each boot
PATIENCE = 300  # seconds for one reading, or for one change
_NOT_SHOWN = (
    "nvidia-smi does not show locked clocks (-lgc, -lmc) or the CUDA clocks override (-cc), so they are not restored"
    " after a reload or a reboot. If you use them, set them again, or lock the clocks with nvidia_gpu_settings."
)


class NotRestored(Refusal):
    def __init__(self, lacking: str, said: Sequence[str] = ()) -> None:
        super().__init__(
            "\n".join([f"These GPU settings are not back: {lacking}.", *dict.fromkeys(said)]),
            f"Remove the cause or set them with nvidia-smi, then run again. To do without them, delete {PATH}.",
        )


def read(machine: Machine) -> list[Reading]:
    return saved_settings.read_now(machine.within(PATIENCE)) if read_loaded(machine) else []


def _daemon_persists(ledger: Ledger) -> bool:
    unit = ledger.shell.run("systemctl", "show", "--property=ActiveState,ExecStart", services.PERSISTENCE).stdout
    return "ActiveState=active" in unit and "--no-persistence-mode" not in unit


def _set_by_site(ledger: Ledger, now: Sequence[Reading], unloads: bool) -> list[SavedGpu]:
    unit_waits = ledger.record.entry(DRIVER).pending.systemd  # the daemon runs by an older one
    # Off without the daemon is no choice of the site's, and on is what an enabled daemon brings after a boot.
    usual: str | None = "0"
    if now and not unit_waits and _daemon_persists(ledger):
        usual = "1" if not unloads and services.starts_at_boot(ledger.machine, services.PERSISTENCE) else None
    rows = []
    for gpu in now:
        defaults = {**gpu.defaults, PERSISTENCE: usual}
        values = {name: value for name, value in gpu.values.items() if value != defaults.get(name)}
        layout = None if gpu.mig_ends else gpu.layout
        if values or layout is not None:
            rows.append(SavedGpu(gpu.uuid, gpu.bus_id, values, layout, list(gpu.mig_uuids)))
    return rows


def _from_earlier_load(machine: Machine) -> Saved | None:
    """Settings saved before a reload or a reboot. The GPUs may have lost them, so no new reading takes their place."""
    saved = read_saved(machine)
    return saved if saved and saved.load != saved_settings.current_load(machine) else None


def to_keep(ledger: Ledger, now: Sequence[Reading], unloads: bool = True) -> list[SavedGpu]:
    """Changes nothing. Tells the user what will be restored, and what cannot be."""
    saved, warnings = read_saved(ledger.machine), ledger.warnings
    if earlier := _from_earlier_load(ledger.machine):
        gpus = earlier.gpus
    else:
        gpus = _set_by_site(ledger, now, unloads)
        gpus += [row for row in saved.gpus if not row.among(now)] if saved else []
        answered = {gpu.bus_id for gpu in now} | {row.bus_id for row in gpus}
        if silent := [bus_id for bus_id in driven_gpus(ledger.machine) if bus_id not in answered]:
            warnings.append(
                f"nvidia-smi cannot read GPU {', '.join(silent)}. A power limit, compute mode or other setting that"
                " it has is lost with a reload or a reboot. Set it again afterwards."
            )
    if notable := [row for row in gpus if row.layout is not None or row.values != {PERSISTENCE: "1"}]:
        warnings.append(f"These GPU settings are saved, and restored after the reload or reboot: {describe(notable)}.")
    warnings += [f"GPU {gpu.bus_id} has {what}, which is not restored." for gpu in now for what in gpu.others]
    warnings += [_NOT_SHOWN] if now else []
    return gpus


def store(ledger: Ledger, saved: Saved) -> None:
    if saved != read_saved(ledger.machine):
        ledger.put_state("save the GPU settings", PATH, saved.dumps())


def forget(ledger: Ledger) -> None:
    if ledger.machine.exists(PATH):
        ledger.put_state("drop the saved GPU settings", PATH, None)


def save_for_unload(ledger: Ledger) -> None:
    """Before the persistence daemon stops, as that alone can lose them."""
    if read_loaded(ledger.machine) and not _from_earlier_load(ledger.machine):
        store(ledger, Saved(to_keep(ledger, read(ledger.machine))))


def save_for_reboot(ledger: Ledger) -> bool:
    """Each run until the reboot reads them anew. Returns whether there is something to restore after it."""
    gpus = to_keep(ledger, read(ledger.machine), unloads=False)
    if not _from_earlier_load(ledger.machine):
        store(ledger, Saved(gpus, saved_settings.current_load(ledger.machine))) if gpus else forget(ledger)
    return bool(gpus)


def would_lose_layout(machine: Machine) -> bool:
    """Whether there are MIG instances that could not be created again."""
    saved = read_saved(machine)
    if saved and any(row.layout for row in saved.gpus):
        return False
    now = read(machine)
    is_unreadable = any(gpu.mig_mode and gpu.layout is None for gpu in now)
    return is_unreadable or (mig.has_instances(machine) and not any(gpu.layout for gpu in now))


def take_in_later_changes(ledger: Ledger) -> None:
    """Before a run changes anything: what the site has set since an earlier run's reload or reboot counts."""
    if saved := _from_earlier_load(ledger.machine):
        ledger.do(lambda: store(ledger, Saved(saved_settings.with_later_changes(saved.gpus, read(ledger.machine)))))


def due(ledger: Ledger) -> list[SavedGpu] | None:
    """None where no reload and no reboot has come since the saving."""
    if saved := _from_earlier_load(ledger.machine):
        return saved_settings.with_later_changes(saved.gpus, read(ledger.machine)) if ledger.dry else saved.gpus
    return None


class GpuCommands:
    """Changes GPUs with nvidia-smi. A setting that a GPU does not support ends with status 0: read it again to know."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.reasons: list[str] = []  # for an error, if a setting turns out to be missing

    def smi(self, *arguments: str) -> Result:
        result = self._ledger.shell.run_within(PATIENCE, "nvidia-smi", *arguments)
        said = " ".join(f"{result.stdout} {result.stderr}".split())
        if result.status or re.search("warning|deprecated", said, re.IGNORECASE):
            self.reasons.append(f"`nvidia-smi {' '.join(arguments)}`: {said or 'no answer'}")
        return result

    def set_values(self, uuid: str, values: Mapping[str, str]) -> None:
        for name in (name for name in SETTINGS if name in values):
            self.smi("-i", uuid, *SETTINGS[name].arguments(values[name]))

    def complete_layout(self, uuid: str, layout: mig.Layout) -> None:
        """Creates the instances that the GPU lacks, each at its place."""
        machine = self._ledger.machine.within(PATIENCE)
        instances = mig.read_instances(machine).get(uuid) or mig.read_instances_of(machine, uuid) or {}
        present = {(profile, start): (name, made) for name, (profile, start, made) in instances.items()}
        for profile, start, computes in layout:
            name, made = present.get((profile, start), ("", []))
            if not name:
                said = self.smi("mig", "-i", uuid, "-cgi", f"{profile}:{start}").stdout
                name = "".join(re.findall(r"created GPU instance ID +(\d+)", said)[:1])
            if name and (rest := computes[len(made) :]):
                profiles = [] if rest == [mig.WHOLE] else [",".join(map(str, rest))]
                self.smi("mig", "-i", uuid, "-gi", name, "-cci", *profiles)


class Restorer(GpuCommands):
    """Adds what is missing, so it completes what an interrupted run or the site's own boot service began."""

    def __init__(self, ledger: Ledger, gpus: Sequence[SavedGpu]) -> None:
        super().__init__(ledger)
        self._gpus, self._lacks_requested = gpus, False
        self._read()

    def _read(self) -> None:
        self._now = read(self._ledger.machine) if self._gpus else []
        self._lacking = saved_settings.missing(self._ledger.machine, self._gpus, self._now)

    def _work(self) -> list[tuple[SavedGpu, Reading]]:
        return [(row, gpu) for row in self._lacking if (gpu := row.among(self._now))]

    @property
    def lacks_mig_mode(self) -> bool:
        return any(row.layout is not None and not gpu.mig_mode for row, gpu in self._work())

    @property
    def lacks_layout(self) -> bool:
        return any(row.layout is not None for row, __ in self._work())

    def enable_mig(self) -> None:
        """Only on GPUs that nobody has open."""
        for row, gpu in self._work():
            if row.layout is not None and not gpu.mig_mode:
                self._ledger.act(f"turn MIG on for GPU {gpu.bus_id}", partial(self.smi, "-i", gpu.uuid, "-mig", "1"))

    def restore(self) -> None:
        self._read()  # the daemons have started since
        for row, gpu in self._work():
            self._ledger.act(f"restore {describe([row])}", partial(self._restore, row, gpu))

    def restore_requested(self) -> None:
        """No reading shows locked clocks, and a driver that did not work had no settings to save."""
        only = ["--clocks"] if self._gpus else []  # what was in force before the reload wins
        if self._ledger.machine.exists(COMMAND):
            result = self._ledger.do(self._ledger.shell.run_within, 2 * PATIENCE, COMMAND, *only)
            if result and result.status:
                self._lacks_requested = True
                self.reasons.append(result.stderr.strip())

    def _restore(self, row: SavedGpu, gpu: Reading) -> None:
        self.set_values(gpu.uuid, row.values)
        if row.layout and gpu.layout is not None:
            self.complete_layout(gpu.uuid, row.layout)

    def require_restored(self) -> None:
        self._ledger.do(self._compare)

    def _compare(self) -> None:
        self._read()
        if self._lacking or self._lacks_requested:
            raise NotRestored(describe(self._lacking) or "those of nvidia_gpu_settings", self.reasons)
        warnings = self._ledger.warnings
        for row in self._gpus:
            gpu = row.among(self._now)
            if saved_settings.is_gone(self._ledger.machine, row, self._now):
                warnings.append(f"A GPU has left this host, and no other one is given its settings. {describe([row])}.")
            elif gpu and row.layout and row.mig_uuids and list(gpu.mig_uuids) != row.mig_uuids:
                warnings.append(f"The MIG instances of GPU {gpu.bus_id} have new UUIDs. `nvidia-smi -L` lists them.")


@contextlib.contextmanager
def open_for_work(ledger: Ledger, gpus: Sequence[SavedGpu]) -> Iterator[None]:
    """For the checks of a drained node: a GPU that prohibits all work could not be shown to run a kernel."""
    now = read(ledger.machine) if any(row.values.get(COMPUTE_MODE) == PROHIBITED for row in gpus) else []
    closed = [gpu for gpu in now if gpu.values.get(COMPUTE_MODE) == PROHIBITED]

    def set_mode(mode: str) -> Restorer:
        restorer = Restorer(ledger, [SavedGpu(gpu.uuid, gpu.bus_id, {COMPUTE_MODE: mode}) for gpu in closed])
        restorer.restore()
        return restorer

    try:
        set_mode(DEFAULT_MODE)
        yield
    finally:
        set_mode(PROHIBITED).require_restored()
