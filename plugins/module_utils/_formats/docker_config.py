"""The nvidia runtime in Docker's daemon.json. Every other key stays as it is."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Mapping
from typing import Any, NoReturn

from .._errors import Refusal
from .._options.tables.container_toolkit import RUNTIME_PROGRAM
from .install_record import Wanted

DEFAULT = "default-runtime"
RUNTIME_ADDED, _SECTION_ADDED = "added", "with its section"  # values of Wanted.runtime
_RUNTIME = {"args": [], "path": RUNTIME_PROGRAM}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f'the key "{key}" is there twice')
        found[key] = value
    return found


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def parse(data: bytes, path: str) -> dict[str, Any]:
    try:
        text = data.decode("utf-8-sig").strip() or "{}"
        config = json.loads(text, object_pairs_hook=_without_repeats, parse_constant=_no_constant)
        if not isinstance(config, dict) or not isinstance(config.get("runtimes") or {}, dict):
            raise ValueError("it, or its runtimes, is not an object")
    except (ValueError, RecursionError) as error:
        raise Refusal(
            f"{path} is broken: {error}.", "Correct its JSON, or leave docker out of nvidia_container_toolkit_runtimes."
        ) from None
    return config


def render(config: Mapping[str, Any], like: bytes) -> bytes:
    indent = re.search(rb'^([ \t]+)"', like, re.MULTILINE)
    return (json.dumps(config, indent=indent.group(1).decode() if indent else 4) + "\n").encode()


def has_runtime(config: Mapping[str, Any]) -> bool:
    return "nvidia" in (config.get("runtimes") or {})


def merge(config: Mapping[str, Any], ours: Wanted, wanted: bool, as_default: bool) -> tuple[dict[str, Any], Wanted]:
    """`ours` notes what we have added, and the default that we displaced. Returns both anew."""
    merged, ours = copy.deepcopy(dict(config)), copy.copy(ours)
    if wanted and not has_runtime(merged):
        ours.runtime = RUNTIME_ADDED if "runtimes" in merged else _SECTION_ADDED
        merged["runtimes"] = {**(merged.get("runtimes") or {}), "nvidia": copy.deepcopy(_RUNTIME)}
    if wanted and as_default:
        if merged.get(DEFAULT) != "nvidia":
            ours.default = str(merged.get(DEFAULT) or "")
            merged[DEFAULT] = "nvidia"
    else:
        if ours.default is not None and merged.get(DEFAULT) == "nvidia":
            merged.update({DEFAULT: ours.default}) if ours.default else merged.pop(DEFAULT)
        ours.default = None
    # Docker does not start with a default runtime that it lacks.
    if not wanted and merged.get(DEFAULT) != "nvidia" and ours.runtime:
        if (merged.get("runtimes") or {}).get("nvidia") == _RUNTIME:
            del merged["runtimes"]["nvidia"]
        if ours.runtime == _SECTION_ADDED and merged.get("runtimes") == {}:
            del merged["runtimes"]
        ours.runtime = None
    return merged, ours


def our_part(config: Mapping[str, Any]) -> str:
    """For diffs, since the rest may hold a proxy's password or a log driver's token."""
    part = {key: config[key] for key in (DEFAULT, "runtimes") if key in config}
    return json.dumps(part, indent=4) + "\n" if part else ""
