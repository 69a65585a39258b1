"""Reads a mig-parted file, on the controller since hosts have no YAML parser."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import yaml

from ..module_utils._errors import Refusal
from ..module_utils._options.gpu_settings import MIG, is_layout, is_set, read_parted_entries
from ..module_utils._options.parsing import split_list
from ..module_utils._secrets import quoted

_MAX_BYTES = 10**6
_VARIABLE = "nvidia_gpu_settings_mig_file"
_EXAMPLE = "It needs `version: v1`, and under `mig-configs` a list for each name."


def with_configurations(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options of nvidia_gpu_settings, with the file's entries in place of each name of a configuration."""
    found = dict(options)
    if not (path := str(found.pop("mig_file", None) or "").strip()) or found.get("state") == "absent":
        return found

    def looked_up(entry: Any) -> Any:
        name = entry.get(MIG) if isinstance(entry, Mapping) else None
        if not isinstance(name, str) or not is_set(name):
            return entry
        configurations, name = read_configurations(os.path.expanduser(path)), name.strip()
        alike = [known for known in configurations if known.lower() == name.lower()]
        if name not in configurations and len(alike) != 1:
            if is_layout(name):
                return entry
            raise Refusal(f"{path} has no configuration {quoted(name)}.", f"Use one of {', '.join(configurations)}.")
        entries = configurations[name if name in configurations else alike[0]]
        if not read_parted_entries(f"{name} in {path}", entries) or not isinstance(entries, list):
            raise Refusal(f"The configuration {name} in {path} is not a list of entries.", _EXAMPLE)
        return {**entry, MIG: [{str(key).strip().lower(): item for key, item in row.items()} for row in entries]}

    if is_set(found.get("per_gpu")):
        found["per_gpu"] = [looked_up(entry) for entry in split_list("nvidia_gpu_settings_per_gpu", found["per_gpu"])]
    return dict(looked_up(found))


def read_configurations(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            return _configurations(path, file.read(_MAX_BYTES + 1))
    except OSError as error:
        raise Refusal(
            f"The mig-parted file {path} cannot be read: {error.strerror}.",
            f"Give {_VARIABLE} as a file on the controller. Copy it there if only the nodes have it.",
        ) from None


@lru_cache(maxsize=4)
def _configurations(path: str, data: bytes) -> dict[str, Any]:
    if len(data) > _MAX_BYTES:
        raise Refusal(f"{path} is over 1 MB, and so not a mig-parted file.", f"Check {_VARIABLE}.")
    try:
        stored = yaml.safe_load(data)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise Refusal(f"{path} is not YAML{place}.", "Correct it. It has to be UTF-8, indented with spaces.") from None
    configurations = stored.get("mig-configs") if isinstance(stored, dict) else None
    if not configurations or not isinstance(configurations, dict) or stored.get("version") != "v1":
        raise Refusal(f"{path} is not a mig-parted file of version v1.", _EXAMPLE)
    return {str(name): entries for name, entries in configurations.items()}
