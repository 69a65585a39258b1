"""Prints the collection's public interface, one name a line. `make docs` keeps it in tests/unit/released."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._variable_names import KNOWN

ROOT = Path(__file__).resolve().parents[1]
PREFIX = "gpufleet.nvidia."
# The user docs name these modules, and show none of their options or results.
NAME_ONLY = ("nvidia_upgrade", "fleet_rollout")
INTERNAL = "Internal"  # the first word of the description of any other plugin or option that is not public


def ansible_doc(*arguments: str) -> dict[str, Any]:
    command = [str(Path(sys.executable).with_name("ansible-doc")), "--json", *arguments]
    output = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout
    return dict(json.loads(output))


def documented(kind: str) -> dict[str, Any]:
    names = ansible_doc("--type", kind, "--list", PREFIX.rstrip("."))
    public = sorted(name for name in names if not name.removeprefix(PREFIX).startswith("_"))
    return {name.removeprefix(PREFIX): doc for name, doc in ansible_doc("--type", kind, *public).items()}


def _is_internal(doc: Mapping[str, Any]) -> bool:
    description = doc.get("description") or ""
    return (description if isinstance(description, str) else description[0]).startswith(INTERNAL)


def _fields(owner: str, fields: Mapping[str, Any] | None) -> Iterator[str]:
    for name, field in (fields or {}).items():
        if _is_internal(field):
            continue
        default = f" = {json.dumps(field['default'])}" if field.get("default") is not None else ""
        yield f"{owner}{name}: {field.get('type', 'str')}{default}"
        yield from (f"{owner}{name} takes {choice}" for choice in field.get("choices") or ())
        yield from _fields(f"{owner}{name}.", field.get("contains") or field.get("suboptions"))


def interface() -> list[str]:
    lines = [f"playbook {path.stem}" for path in (ROOT / "playbooks").glob("*.yml")]
    lines += [f"variable {name}" for name in KNOWN]
    for kind in ("module", "filter"):
        for name, doc in documented(kind).items():
            if name in NAME_ONLY:
                lines.append(f"{kind} {name}")
            elif not _is_internal(doc["doc"]):
                lines += [f"{kind} {name}", *_fields(f"{kind} {name} option ", doc["doc"].get("options"))]
                lines += _fields(f"{kind} {name} returns ", doc.get("return"))
    for name, doc in documented("role").items():
        lines += [f"role {name}", *_fields(f"role {name} variable ", doc["entry_points"]["main"]["options"])]
    return sorted(lines)


if __name__ == "__main__":
    print(*interface(), sep="\n")
