"""The fields of ansible_facts.nvidia_gpu, against which expressions are checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..module_utils._catalog.gpus import GENERATIONS


@dataclass(frozen=True)
class Shape:
    kind: str  # a JMESPath type, or "any". Every value may also be null
    fields: Mapping[str, Shape] = field(default_factory=dict)
    item: Shape | None = None
    choices: tuple[str, ...] = ()
    closed: bool = False  # whether the choices are all the values there can be


ANY = Shape("any")
STRING = Shape("string")
NUMBER = Shape("number")
BOOLEAN = Shape("boolean")


def array(item: Shape) -> Shape:
    return Shape("array", item=item)


def _object(**fields: Shape) -> Shape:
    return Shape("object", fields)


def _one_of(choices: str) -> Shape:
    return Shape("string", choices=tuple(choices.split()), closed=True)


FACTS = _object(
    count=NUMBER,
    nvswitch=BOOLEAN,
    host=_object(
        distribution=STRING, release=STRING, architecture=STRING, kernel=STRING, platform=STRING, secure_boot=BOOLEAN
    ),
    gpus=array(
        _object(
            pci_bus_id=STRING,
            pci_device_id=STRING,
            name=STRING,
            uuid=STRING,
            architecture=Shape("string", choices=tuple(row.architecture for row in GENERATIONS)),
            compute_capability=STRING,
            memory_total_mib=NUMBER,
            kernel_driver=STRING,
            numa_node=NUMBER,
            mig_mode=STRING,
            mig_devices=array(ANY),
        )
    ),
    driver=_object(
        state=_one_of("absent not_loaded ready mismatch unresponsive hidden"),
        loaded_version=STRING,
        installed_version=STRING,
        kernel_modules=STRING,
        source=STRING,
        max_cuda_version=STRING,
        reboot_required=BOOLEAN,
        next_boot_ok=BOOLEAN,
    ),
    toolkits=array(_object(version=STRING, path=STRING, method=STRING, default=BOOLEAN)),
    cudnn=array(_object(version=STRING, path=STRING, cuda_major=NUMBER, method=STRING)),
    problems=array(_object(code=STRING, severity=_one_of("error warning info"), message=STRING, fix=STRING)),
)
