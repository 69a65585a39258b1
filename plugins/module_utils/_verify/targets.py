"""Which GPUs may be given work, decided before CUDA touches any."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._probe.gpu.wsl import smi_program
from .._probe.kernel.driver import gpu_users
from .._probe.machine import Machine
from .._probe.survey_model import GpuFacts, Survey, own_gpus
from .explain import GPU_FIX
from .findings import diagnosed
from .model import FAILED, IDLE_MIB, PASSED, SKIPPED, Check, Verdict

_DAEMONS = (
    "nvidia-persiste",
    "nv-fabricmanage",
    "nv-hostengine",
    "dcgm-exporter",
    "nvidia-imex",
)  # as the kernel shortens them
_HIDDEN = Verdict(SKIPPED, "This login may not open the GPU devices.")


@dataclass(frozen=True)
class Target:
    gpu: GpuFacts
    subject: str
    selector: str = ""  # for CUDA_VISIBLE_DEVICES
    obstacle: Verdict | None = None
    contended: bool = False  # a job may rightly keep us out
    job: str | None = None  # what shows that one is running

    @property
    def place(self) -> str:
        return self.gpu.pci_bus_id or self.gpu.uuid or "integrated"

    def check(self, kind: str, verdict: Verdict, ran_on: Sequence[str] = ()) -> Check:
        return verdict.of(kind, self.subject, self.place, ran_on)

    def after(self, verdict: Verdict, reason: str) -> Target:
        """For the next checks. They leave out a GPU that has not passed, with this reason if it has failed."""
        if verdict.status == PASSED:
            return self
        return replace(self, obstacle=Verdict(SKIPPED, reason) if verdict.status == FAILED else verdict)


def driver_obstacle(machine: Machine, survey: Survey) -> Verdict | None:
    """Why CUDA cannot start on this host, and whether that is a fault."""
    state = survey.driver.state
    if not own_gpus(survey.gpus):
        return Verdict(SKIPPED, "All GPUs belong to virtual machines." if survey.gpus else "This host has no GPU.")
    if state == "hidden":
        return _HIDDEN
    if survey.system.platform == "container" and not machine.glob("/dev/nvidia[0-9]*"):
        return Verdict(SKIPPED, "This container was given no GPU.")
    if state == "not_loaded" and survey.boot.running_kernel_has_module is False and survey.boot.has_module:
        kernel = survey.system.next_boot_kernel
        return Verdict(SKIPPED, f"The driver is built for kernel {kernel}, which is not running.")
    return None if state == "ready" else diagnosed(survey)


def find_targets(machine: Machine, survey: Survey, use_busy_gpus: bool) -> list[Target]:
    gpus = own_gpus(survey.gpus)
    processes = _ask(machine, "--query-compute-apps=gpu_uuid,pid")
    modes = _ask(machine, "--query-gpu=uuid,compute_mode") or {}
    targets = []
    for gpu in gpus:
        subject = f"GPU {gpu.pci_bus_id or gpu.name}"
        selector = gpu.uuid or ("0" if len(gpus) == 1 else "")
        if gpu.mig_mode == "enabled":
            selector = next((str(device["uuid"]) for device in gpu.mig_devices if device.get("uuid")), "")
            subject += " (MIG)"
        mode = modes.get(gpu.uuid or "", "").lower()
        obstacle = _gpu_obstacle(survey, gpu, selector, mode)
        job = None if obstacle else _job(gpu, processes)
        claim = None if obstacle else job or _claim(machine, survey, gpu, processes, mode)
        if claim and not use_busy_gpus:
            obstacle = Verdict(SKIPPED, f"{claim} Set use_busy_gpus to check it anyway.")
        targets.append(Target(gpu, subject, selector, obstacle, bool(claim), job))
    return targets


def _gpu_obstacle(survey: Survey, gpu: GpuFacts, selector: str, mode: str) -> Verdict | None:
    if gpu.state == "hidden":
        return _HIDDEN
    if gpu.state == "lost":
        return Verdict(FAILED, "The GPU has fallen off the bus.", "Drain the host and power-cycle it.")
    is_held = gpu.state != "ready" and gpu.kernel_driver not in ("nvidia", None) and gpu.pci_bus_id
    if is_held or gpu.state == "unavailable":
        return diagnosed(survey, gpu.pci_bus_id) or Verdict(FAILED, "The driver does not list the GPU.", GPU_FIX)
    if not selector and gpu.mig_mode == "enabled":
        return Verdict(SKIPPED, "MIG is on, and the GPU has no instance that this login can see.")
    if not selector:
        return Verdict(SKIPPED, "The GPU's UUID is unknown, so it cannot be picked out.")
    return Verdict(SKIPPED, "The compute mode prohibits all work.") if mode == "prohibited" else None


def _job(gpu: GpuFacts, processes: dict[str, str] | None) -> str | None:
    names = [gpu.uuid, *(device.get("uuid") for device in gpu.mig_devices)]
    if any(name in (processes or {}) for name in names):
        return "A process is using the GPU."
    # A container is not shown other containers' processes, but it is shown their memory.
    if gpu.usage and (gpu.usage.memory_used_mib or 0) > IDLE_MIB:
        return f"More than {IDLE_MIB} MiB of the GPU's memory are in use."
    return None


def _claim(machine: Machine, survey: Survey, gpu: GpuFacts, processes: dict[str, str] | None, mode: str) -> str | None:
    """Why a check's CUDA context could disturb a job, although none is seen."""
    if mode.startswith("exclusive"):
        return "The GPU is in exclusive mode, where a check would lock out a job that starts meanwhile."
    if gpu.usage and gpu.usage.memory_used_mib is not None:
        return None
    if survey.system.platform == "linux" and os.geteuid() == 0:
        if processes is not None or all(name in _DAEMONS for name in gpu_users(machine).values()):
            return None
        return "A process has a GPU of this host open."
    return "This login cannot tell whether the GPU is in use."


def _ask(machine: Machine, query: str) -> dict[str, str] | None:
    """The second column by the first, a UUID. None where nvidia-smi does not say."""
    output = machine.run(smi_program(machine), query, "--format=csv,noheader")
    rows = dict(re.findall(r"^((?:GPU|MIG)-[^,\s]+), *(.*)$", output.text if output else "", re.MULTILINE))
    return rows if rows or (output and output.status == 0) else None
