"""The facts come from sysfs, /proc, the catalog and nvidia-smi's XML. Its CSV is a second witness."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from plugins.module_utils._diagnose.problems import diagnose
from plugins.module_utils._probe.gpu.wsl import WSL_SMI
from plugins.module_utils._probe.machine import Machine, which
from plugins.module_utils._probe.survey_model import GpuFacts

from .steps import PATIENCE, Failed, Trial, require

Row = dict[str, str]


def _number(text: str) -> float:
    return float(text.split()[0])


def _bus_id(text: str) -> str:
    domain, _, rest = text.lower().partition(":")
    return f"{int(domain, 16):04x}:{rest}"


# By the field of --query-gpu: the fact, and how the CSV's text becomes its value.
FIELDS: dict[str, tuple[str, Callable[[str], object]]] = {
    "uuid": ("uuid", str),
    "name": ("name", str),
    "serial": ("serial", str),
    "pci.bus_id": ("pci_bus_id", _bus_id),
    "pci.device_id": ("pci_device_id", lambda text: text[2:6].lower()),
    "vbios_version": ("vbios_version", str),
    "compute_cap": ("compute_capability", str),
    "memory.total": ("memory_total_mib", _number),
    "persistence_mode": ("persistence_mode", str.lower),
    "mig.mode.current": ("mig_mode", str.lower),
    "ecc.mode.current": ("ecc_mode", str.lower),
    "enforced.power.limit": ("power_limit_w", _number),
    "pcie.link.gen.max": ("pcie_max_generation", _number),
    "pcie.link.width.max": ("pcie_max_width", _number),
}


def smi() -> str:
    return which("nvidia-smi") or WSL_SMI


def show_working_gpus(trial: Trial) -> str:
    problems = diagnose(trial.survey)
    lines = [f"{row.severity} {row.code}: {row.message} Fix: {row.fix}" for row in problems]
    require(
        trial.gpus,
        "\n".join(["This login has no working NVIDIA GPU. Fix: Run this where nvidia-smi lists one.", *lines]),
    )
    require(all(row.severity != "error" for row in problems), "\n".join(lines))
    return "\n".join(lines) or "They have no problem."


def parse_csv(text: str) -> list[Row]:
    """Without the values that a GPU does not have."""
    header, *lines = [line.split(", ") for line in text.splitlines() if ", " in line]
    names = [name.partition(" [")[0] for name in header]
    rows = [dict(zip(names, cells)) for cells in lines if len(cells) == len(names)]
    return [{name: cell for name, cell in row.items() if cell != "N/A" and cell[:1] != "["} for row in rows]


def _ask_smi() -> list[Row]:
    """One field that this driver does not know fails the whole query."""
    fields = [*FIELDS, "driver_version"]
    while True:
        output = Machine(timeout=PATIENCE).run(smi(), f"--query-gpu={','.join(fields)}", "--format=csv")
        said = f"{output.text}{output.errors}" if output else "It is not installed."
        unknown = re.search(r'Field "(\S+)" is not a valid field', said)
        if unknown and unknown[1] in fields:
            fields.remove(unknown[1])
        elif output and output.status == 0:
            return parse_csv(output.text)
        else:
            raise Failed(f"`nvidia-smi --query-gpu` failed: {said.strip()[-300:]}")


def compare(rows: Sequence[Row], gpus: Sequence[GpuFacts], driver: str | None) -> int:
    """Returns the count of the values that agree."""
    by_uuid = {gpu.uuid: gpu for gpu in gpus}
    require(len(rows) == len(gpus), f"nvidia-smi lists {len(rows)} GPUs, and the facts have {len(gpus)} that work.")
    pairs = []
    for number, row in enumerate(rows):
        gpu = by_uuid.get(row.get("uuid"))
        require(gpu, f"No GPU of the facts has the UUID of nvidia-smi's GPU {number}.")
        pairs.append((number, "loaded_version", driver, row.get("driver_version")))
        pairs += [
            (number, fact, getattr(gpu, fact), read(row[name])) for name, (fact, read) in FIELDS.items() if name in row
        ]
    differences = [
        f"GPU {number}: {fact} differs."
        if fact == "serial"
        else f"GPU {number}: {fact} is {ours}, and nvidia-smi says {theirs}."
        for number, fact, ours, theirs in pairs
        if ours != theirs
    ]
    require(not differences, "\n".join(differences))
    return len(pairs)


def agree_with_smi(trial: Trial) -> str:
    return f"{compare(_ask_smi(), trial.gpus, trial.survey.driver.loaded_version)} values are equal."
