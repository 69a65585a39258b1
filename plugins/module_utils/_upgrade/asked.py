"""The digest by which a journal tells whether a later run asks for the same versions."""

from __future__ import annotations

import hashlib
import json

from .._plan.wish import Wish

# Journals store the digest, so this text is a stored format: it must not follow the classes as they grow.
_FIELDS = {
    "Wish": "driver kernel_modules source driver_src compute_only prebuilt fabric_manager site_key take_over toolkits"
    " cudnn cudnn_placement cudnn_by_toolkit frameworks assume_gpus platform allow_replace compat manage",
    "ToolkitWish": "version cudnn placement default for_framework framework_cudnn framework_loads_it",
    "CudnnWish": "version placement",
    "FrameworkWish": "text name releases cuda newer near",
    "Placement": "method prefix checksum components replace remote_src version cuda_major",
}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_text, value))}{',' * (len(value) == 1)})"
    if (kind := type(value).__name__) in _FIELDS:
        return f"{kind}({', '.join(f'{name}={_text(getattr(value, name))}' for name in _FIELDS[kind].split())})"
    return repr(value)


def wish_digest(wish: Wish) -> str:
    return digest(_text(wish))
