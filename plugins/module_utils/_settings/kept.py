"""The settings that each GPU is to have after every boot, and what it had before we set them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

from .._errors import Refusal
from .._options.gpu_settings import MIG, OFF
from .._probe.machine import Machine
from .._probe.recorded import KEPT_GPU_SETTINGS
from .._stored import DAMAGE, dump_stored, from_stored, load_stored
from .gpus import Gpu, Targets, are_valid

PATH = KEPT_GPU_SETTINGS
FORMAT = 1
RECORD_NAME = "gpu-settings"  # of the unit and its command, in the host's record


@dataclass(frozen=True)
class KeptGpu:
    uuid: str
    bus_id: str
    model: str
    wanted: dict[str, str] = field(default_factory=dict)
    before: dict[str, str] = field(default_factory=dict)  # only what we changed
    mig_devices: list[str] = field(default_factory=list)  # the profiles of the wanted layout, for the facts


def dumps(rows: Sequence[KeptGpu]) -> str | None:
    stored = [asdict(row) for row in sorted(rows, key=lambda row: row.bus_id) if row.wanted]
    return dump_stored(FORMAT, {"gpus": stored}, sort_keys=True) if stored else None


def read_kept(machine: Machine, gpus: Sequence[Gpu]) -> list[KeptGpu]:
    """A GPU of the same model that has taken the place of another gets its settings, as after a repair."""
    if not machine.exists(PATH):
        return []
    try:
        rows = [from_stored(KeptGpu, row) for row in load_stored(machine.read(PATH), PATH, FORMAT)["gpus"]]
        if not all(are_valid(row.wanted) and are_valid(row.before) for row in rows):
            raise ValueError("a setting has no valid value")
    except DAMAGE as error:
        raise Refusal(f"The GPU settings in {PATH} are damaged ({error}).", "Delete it, and run provision.") from error
    here, known = {gpu.uuid for gpu in gpus}, {row.uuid for row in rows}
    new = {(gpu.reading.bus_id, gpu.model): gpu.uuid for gpu in gpus if gpu.uuid not in known}
    return [row if row.uuid in here else replace(row, uuid=new.pop((row.bus_id, row.model), row.uuid)) for row in rows]


def with_targets(rows: Sequence[KeptGpu], gpus: Sequence[Gpu], targets: Targets) -> list[KeptGpu]:
    """A setting that `targets` leaves out stays as it is kept."""
    found = {row.uuid: row for row in rows}
    for gpu in (gpu for gpu in gpus if gpu.uuid in targets):
        row, values = found.get(gpu.uuid) or KeptGpu("", "", ""), targets[gpu.uuid]
        before = {name: gpu.values[name] for name in gpu.lacks(values) if name in gpu.values}
        wanted = {**row.wanted, **values}
        devices = gpu.devices(wanted.get(MIG, OFF)) or []
        found[gpu.uuid] = KeptGpu(gpu.uuid, gpu.reading.bus_id, gpu.model, wanted, {**before, **row.before}, devices)
    return list(found.values())


def without(rows: Sequence[KeptGpu], dropped: dict[str, list[str]]) -> list[KeptGpu]:
    def rest(values: dict[str, str], uuid: str) -> dict[str, str]:
        return {name: value for name, value in values.items() if name not in dropped.get(uuid, ())}

    return [replace(row, wanted=rest(row.wanted, row.uuid), before=rest(row.before, row.uuid)) for row in rows]
