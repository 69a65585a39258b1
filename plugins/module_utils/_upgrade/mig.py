"""The MIG layout, which a reload of the module erases. From Hopper on, the mode goes with it."""

from __future__ import annotations

import re
from typing import Any

from .._errors import Refusal
from .._probe.machine import Machine

# For each GPU in MIG mode, by bus id: its GPU instances, as [profile, first slice, [compute instances' profiles]].
Layout = dict[str, list[list[Any]]]

_PATIENCE = 300  # seconds for one call of nvidia-smi
_GPU_INSTANCE = re.compile(r"^\|\s*(\d{1,4})\s+MIG \S+\s+(\d{1,4})\s+(\d{1,4})\s+(\d{1,4}):\d+", re.MULTILINE)
_COMPUTE_INSTANCE = re.compile(r"^\|\s*(\d{1,4})\s+(\d{1,4})\s+MIG \S+\s+(\d{1,4})\s+(\d{1,4})", re.MULTILINE)


def _smi(*arguments: str, may_be_empty: bool = False) -> str:
    output = Machine(timeout=_PATIENCE).run("nvidia-smi", *arguments)
    if output and (output.status == 0 or (may_be_empty and re.search(r"No .*instances found", output.text))):
        return output.text
    said = f"{output.text}\n{output.errors}".strip() if output else "It is not installed."
    raise Refusal(
        f"`nvidia-smi {' '.join(arguments)}` failed, so the MIG layout cannot be kept: {said or 'no answer'}\n",
        "Mend that, then run again.",
    )


def _modes() -> dict[str, tuple[str, bool]]:
    """Each GPU's index, and whether it is in MIG mode."""
    text = _smi("--query-gpu=index,pci.bus_id,mig.mode.current", "--format=csv,noheader")
    rows = re.findall(r"^(\d+), *([^,]+), *(.*)$", text, re.MULTILINE)
    return {bus.lower(): (index, mode.strip() == "Enabled") for index, bus, mode in rows}


def parse_instances(gpu_instances: str, compute_instances: str, index: str) -> dict[str, list[Any]]:
    """Those of one GPU, by their id."""
    computes = sorted(_COMPUTE_INSTANCE.findall(compute_instances), key=lambda row: int(row[3]))
    return {
        instance: [int(profile), int(start), [int(row[2]) for row in computes if row[:2] == (gpu, instance)]]
        for gpu, profile, instance, start in _GPU_INSTANCE.findall(gpu_instances)
        if gpu == index
    }


def _listings() -> tuple[str, str]:
    return _smi("mig", "-lgi", may_be_empty=True), _smi("mig", "-lci", may_be_empty=True)


def has_instances(machine: Machine) -> bool:
    """Tells even where nvidia-smi does not work."""
    return bool(machine.glob("/proc/driver/nvidia/capabilities/gpu*/mig/gi*"))


def read_layout() -> Layout:
    enabled = {bus: index for bus, (index, on) in _modes().items() if on}
    listings = _listings() if enabled else ("", "")
    return {bus: sorted(parse_instances(*listings, index).values()) for bus, index in enabled.items()}


def without_mode(layout: Layout) -> list[str]:
    """The indexes of the GPUs that have lost MIG mode."""
    return [index for bus, (index, on) in _modes().items() if bus in layout and not on] if layout else []


def enable(index: str) -> None:
    _smi("-i", index, "-mig", "1")


def restore_layout(layout: Layout) -> None:
    """Adds what is missing, so it completes what an interrupted run or the site's own boot service began."""
    if not layout:
        return
    modes, listings = _modes(), _listings()
    for bus, instances in layout.items():
        if bus not in modes:
            continue  # the count of GPUs tells
        index = modes[bus][0]
        present = {tuple(row[:2]): (name, row[2]) for name, row in parse_instances(*listings, index).items()}
        for profile, start, computes in instances:
            name, made = present.get((profile, start), (None, []))
            if name is None:
                said = _smi("mig", "-i", index, "-cgi", f"{profile}:{start}")
                name = "".join(re.findall(r"GPU instance ID +(\d+)", said)[:1])
            if missing := computes[len(made) :]:
                _smi("mig", "-i", index, "-gi", name, "-cci", ",".join(map(str, missing)))
