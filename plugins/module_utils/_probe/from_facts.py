"""A host as its facts describe it, for planning away from it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .model import Cudnn, Driver, Gpu, Host, System, Toolkit

_PLANNED_GPU_FIELDS = ("pci_device_id", "name", "compute_capability", "kernel_driver", "virtualization")


def _build(kind: Any, values: Mapping[str, Any] | None) -> Any:
    return kind(**{name: values[name] for name in kind.__dataclass_fields__ if values and name in values})


def _toolkit(facts: Mapping[str, Any]) -> Any:
    """Older facts, from a cache or a report, do not say where a toolkit was found."""
    assumed = {"nvcc": f"{facts.get('path')}/bin/nvcc", "system_wide": facts.get("method") != "conda"}
    return _build(Toolkit, {**assumed, **facts})


def planned_facts(facts: Mapping[str, Any]) -> list[Any]:
    """All that a plan reads of the facts, and nothing that tells one GPU from another of its kind."""
    gpus = [[gpu.get(field) for field in _PLANNED_GPU_FIELDS] for gpu in facts["gpus"]]
    return [gpus, *map(facts.get, ("host", "nvswitch", "driver", "toolkits", "cudnn"))]


def host_from_facts(facts: Mapping[str, Any]) -> Host:
    return Host(
        system=_build(System, facts["host"]),
        gpus=tuple(_build(Gpu, gpu) for gpu in facts["gpus"]),
        nvswitch=bool(facts.get("nvswitch")),
        driver=_build(Driver, facts.get("driver")),
        toolkits=tuple(map(_toolkit, facts.get("toolkits") or ())),
        cudnn=tuple(_build(Cudnn, copy) for copy in facts.get("cudnn") or ()),
    )
