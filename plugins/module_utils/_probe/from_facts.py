"""A host as its facts describe it, for planning away from it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .model import Cudnn, Driver, Gpu, Host, System, Toolkit


def _build(kind: Any, values: Mapping[str, Any] | None) -> Any:
    return kind(**{name: values[name] for name in kind.__dataclass_fields__ if values and name in values})


def host_from_facts(facts: Mapping[str, Any]) -> Host:
    return Host(
        system=_build(System, facts["host"]),
        gpus=tuple(_build(Gpu, gpu) for gpu in facts["gpus"]),
        nvswitch=bool(facts.get("nvswitch")),
        driver=_build(Driver, facts.get("driver")),
        toolkits=tuple(
            _build(Toolkit, toolkit) for toolkit in facts.get("toolkits") or () if toolkit.get("nvcc", True)
        ),
        cudnn=tuple(_build(Cudnn, copy) for copy in facts.get("cudnn") or ()),
    )
