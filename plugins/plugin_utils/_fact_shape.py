"""The fields of ansible_facts.nvidia_gpu, against which expressions are checked.

They are taken from the module's documentation, so a new fact needs no entry here.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import yaml

from ..module_utils._catalog.gpus import GENERATIONS
from ..module_utils._catalog.systems import DISTRIBUTIONS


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


_SCALARS = {"str": STRING, "int": NUMBER, "float": NUMBER, "bool": BOOLEAN}
_CLOSED = ("driver.state", "driver.kernel_modules", "host.platform", "problems.severity")


def _marked(markup: str, description: object) -> tuple[str, ...]:
    return tuple(re.findall(rf"\b{markup}\(([\w-]+)\)", str(description)))


def _documented(path: str, entry: Mapping[str, Any]) -> Shape:
    kind = entry.get("elements", "raw") if entry["type"] == "list" else entry["type"]
    if kind == "dict":
        # Small mappings name their keys in the description.
        fields = dict.fromkeys(() if "contains" in entry else _marked("C", entry["description"]), ANY)
        for name, child in entry.get("contains", {}).items():
            fields[name] = _documented(f"{path}.{name}".lstrip("."), child)
        shape = Shape("object", fields) if fields else ANY
    elif path == "gpus.architecture":
        shape = Shape("string", choices=tuple(row.architecture for row in GENERATIONS))
    elif path == "host.distribution":  # Ansible's own facts spell these with capitals
        shape = Shape("string", choices=DISTRIBUTIONS)
    elif kind == "str":
        shape = Shape("string", choices=_marked("V", entry["description"]), closed=path in _CLOSED)
    else:
        shape = _SCALARS.get(kind, ANY)
    return array(shape) if entry["type"] == "list" else shape


@lru_cache(maxsize=1)
def fact_shape() -> Shape:
    from ..modules.nvidia_gpu_facts import RETURN  # brings every probe with it, so only where an expression is used

    returned = yaml.load(RETURN, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return _documented("", returned["ansible_facts"]["contains"]["nvidia_gpu"])
