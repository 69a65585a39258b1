"""The digest by which a journal tells whether a later run asks for the same versions."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from .._options.placement import Placement
from .._options.requested_stack import RequestedCudnn, RequestedFramework, RequestedStack, RequestedToolkit
from .._options.tables.add_ons import UPGRADED_ADD_ONS

# Journals store the digest, so this text is a stored format: it must not follow the classes as they grow.
_STORED_AS: dict[type, tuple[str, str]] = {
    RequestedStack: (
        "Wish",
        "driver kernel_modules source driver_src compute_only prebuilt fabric_manager site_key take_over toolkits"
        " cudnn cudnn_placement cudnn_by_toolkit frameworks assume_gpus platform allow_replace compat manage",
    ),
    RequestedToolkit: (
        "ToolkitWish",
        "version cudnn placement default for_framework framework_cudnn framework_loads_it",
    ),
    RequestedCudnn: ("CudnnWish", "version placement"),
    RequestedFramework: ("FrameworkWish", "text name releases cuda newer near"),
    Placement: ("Placement", "method prefix checksum components replace remote_src version cuda_major"),
}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_text, value))}{',' * (len(value) == 1)})"
    if type(value) in _STORED_AS:
        kind, fields = _STORED_AS[type(value)]
        return f"{kind}({', '.join(f'{name}={_text(getattr(value, name))}' for name in fields.split())})"
    return repr(value)


def _with_text_keys(value: object) -> object:
    """YAML makes numbers of some keys, and those do not sort among text."""
    return json.loads(json.dumps(value, default=str))


def request_digest(requested: RequestedStack, params: Mapping[str, Any] | None = None) -> str:
    """An add-on that is off, and an option that has its default, are left out: a later release may have more."""
    add_ons = {
        name: {key: given[key] for key, row in table.items() if not row.secret and given[key] != row.default}
        for name, option in UPGRADED_ADD_ONS.items()
        if (given := (params or {}).get(name)) and (table := option.suboptions)
    }
    return digest([_text(requested), _with_text_keys(add_ons)] if add_ons else _text(requested))
