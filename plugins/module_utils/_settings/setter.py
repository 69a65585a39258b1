"""Sets values on the GPUs and reads them back. The module and the command for the boot both use it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial

from .._driver import services
from .._driver.gpu_settings import GpuCommands
from .._errors import Refusal
from .._options.gpu_settings import DEFAULT, ECC, GPU_CLOCKS, MEMORY_CLOCKS, MIG, OFF
from .._probe.gpu import mig
from .._probe.gpu.gpu_settings import SETTINGS
from .._probe.machine import Machine
from .._stored import dump_stored
from .._system import files
from .._system.ledger import Ledger
from .._text import some
from .gpus import CLOCKS, LOCKED_CLOCKS, Gpu, GpuReader, Targets, layout_of, locked_clocks

_CLOCK_FLAGS = {GPU_CLOCKS: ("-lgc", "-rgc"), MEMORY_CLOCKS: ("-lmc", "-rmc")}  # to lock, and to unlock
_HELPERS = 5  # seconds for a monitor's nvidia-smi to end


def jobs_by_gpu(machine: Machine, gpus: Sequence[Gpu]) -> dict[str, str]:
    """By UUID, for those that are in use. A program needs the GPU's own device file for a MIG instance too."""
    jobs = services.gpu_jobs(machine, services.NO_JOBS)
    opened = {pid: set(map(machine.link, machine.glob(f"/proc/{pid}/fd/*"))) for pid in jobs}
    found = {}
    for gpu in gpus:
        minor = gpu.reading.details.get("minor")
        if users := [pid for pid in jobs if minor is None or f"/dev/nvidia{minor}" in opened[pid]]:
            found[gpu.uuid] = some(f"{jobs[pid]} (pid {pid})" for pid in users)
    return found


def lasting_jobs(machine: Machine, gpus: Sequence[Gpu]) -> dict[str, str]:
    if jobs_by_gpu(machine, gpus):
        services.wait_for_idle_gpus(machine, _HELPERS, services.NO_JOBS)
        return jobs_by_gpu(machine, gpus)
    return {}


def only_adds(gpu: Gpu, value: str) -> bool:
    """Whether this value of MIG leaves every instance that the GPU has."""
    return mig.is_part_of(layout_of(gpu.values.get(MIG, OFF)), layout_of(value))


class Setter:
    def __init__(self, ledger: Ledger, reader: GpuReader) -> None:
        self._ledger, self._reader, self._commands = ledger, reader, GpuCommands(ledger)

    def change(self, gpu: Gpu, name: str, value: str) -> None:
        text = f"set {gpu.describe(name, value)} on GPU {gpu.index}"
        self._ledger.act(text, partial(self._set, gpu, name, value))

    def require(self, targets: Targets) -> list[Gpu]:
        """Returns the GPUs as they are now. nvidia-smi ends with status 0 for much that it has not done."""
        gpus = self._reader.read()
        lacking = [
            f"GPU {gpu.index}: {gpu.describe(name, value)}"
            for gpu in gpus
            for name, value in gpu.lacks(targets.get(gpu.uuid, {})).items()
        ]
        lacking += [f"{uuid} does not answer" for uuid in targets.keys() - {gpu.uuid for gpu in gpus}]
        if lacking:
            raise Refusal(
                "\n".join([f"These GPU settings did not take effect: {'; '.join(lacking)}.", *self._commands.reasons]),
                "Remove the cause or leave the setting out, then run again.",
            )
        return gpus

    def _set(self, gpu: Gpu, name: str, value: str) -> None:
        if name == MIG:
            self._set_mig(gpu, value)
        elif name == ECC:
            self._commands.smi("-i", gpu.uuid, "-e", value)
        elif name in CLOCKS:
            self._lock_clock(gpu, name, value)
        else:
            self._commands.set_values(gpu.uuid, {name: value})

    def _lock_clock(self, gpu: Gpu, name: str, value: str) -> None:
        lock, unlock = _CLOCK_FLAGS[name]
        result = self._commands.smi("-i", gpu.uuid, *((unlock,) if value == DEFAULT else (lock, value)))
        has_failed = result.status or re.search("not supported|as warning", result.stdout, re.IGNORECASE)
        clocks = locked_clocks(self._ledger.machine)
        clocks.setdefault(gpu.uuid, {})[name] = DEFAULT if has_failed and value == gpu.values[name] else value
        if not has_failed or value == gpu.values[name]:
            files.write(self._ledger.machine.path(LOCKED_CLOCKS), dump_stored(1, {"gpus": clocks}).encode())

    def _set_mig(self, gpu: Gpu, value: str) -> None:
        commands, is_on = self._commands, gpu.reading.mig_mode
        if gpu.reading.layout and not (only_adds(gpu, value) and value != OFF):
            # A job may have started since the plan, and nvidia-smi would destroy the instances beside it.
            if users := lasting_jobs(self._ledger.machine, [gpu]):
                commands.reasons.append(f"GPU {gpu.index} is in use by {users[gpu.uuid]}.")
                return
            has_computes = any(computes for __, __, computes in gpu.reading.layout)
            for flag in ("-dci", "-dgi") if has_computes else ("-dgi",):
                if commands.smi("mig", "-i", gpu.uuid, flag).status:
                    return
        if (value == OFF) != (gpu.values[MIG] == OFF):
            commands.smi("-i", gpu.uuid, "-mig", "0" if value == OFF else "1")
            now = next((other for other in self._reader.read() if other.uuid == gpu.uuid), None)
            is_on = bool(now and now.reading.mig_mode)
            self._restore_after_reset(gpu, now or gpu)
        if is_on and (layout := layout_of(value)):
            commands.complete_layout(gpu.uuid, layout)

    def _restore_after_reset(self, before: Gpu, now: Gpu) -> None:
        """Ampere resets the GPU to change the mode."""
        had = before.reading.values
        self._commands.set_values(
            before.uuid,
            {name: had[name] for name in SETTINGS if name in had and now.reading.values.get(name) != had[name]},
        )
        for name in (name for name in CLOCKS if before.values[name] != DEFAULT):
            self._lock_clock(before, name, before.values[name])
