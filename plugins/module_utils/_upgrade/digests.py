"""The digest by which a journal tells whether a later run asks for the same versions."""

from __future__ import annotations

import hashlib
import json

from .._options.placement import Placement
from .._options.requested_stack import RequestedCudnn, RequestedFramework, RequestedStack, RequestedToolkit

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


def request_digest(requested: RequestedStack) -> str:
    return digest(_text(requested))
