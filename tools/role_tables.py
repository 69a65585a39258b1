"""Rewrites the variable tables in docs/ from the roles' argument specs."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parents[1]
_TABLE = re.compile(r"(<!-- From the argument specs, by `make docs`: ([\w ]+) -->\n)(?:\|.*\n)*")


def role_options() -> dict[str, dict[str, Any]]:
    """By role."""
    paths = sorted(ROOT.glob("roles/[a-z]*/meta/argument_specs.yml"))
    return {path.parts[-3]: yaml.safe_load(path.read_text())["argument_specs"]["main"]["options"] for path in paths}


def _row(name: str, option: dict[str, Any]) -> str:
    description = option["description"]
    text = re.sub(r"\b[CV]\(([^)]*)\)", r"`\1`", description if isinstance(description, str) else " ".join(description))
    default = option.get("default", "")
    shown = f"[{', '.join(default)}]" if isinstance(default, list) else str(default).lower()
    return f"| `{name}` | {shown and f'`{shown}`'} | {text} |\n".replace("|  |", "| |")


def with_tables(page: str) -> str:
    options = {name: option for role in role_options().values() for name, option in role.items()}

    def table(found: re.Match[str]) -> str:
        names = [name for name in options if name.startswith(tuple(found.group(2).split()))]
        rows = (_row(name, options[name]) for name in (sorted(names) if found.group(2) == "gpufleet_" else names))
        return f"{found.group(1)}| Variable | Default | Meaning |\n|---|---|---|\n{''.join(rows)}"

    return _TABLE.sub(table, page)


if __name__ == "__main__":
    for path in ROOT.glob("docs/*.md"):
        path.write_text(with_tables(path.read_text()))
