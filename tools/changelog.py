"""Prints CHANGELOG.md from changelogs/changelog.yaml, the form that Ansible's tools read."""

from __future__ import annotations

import textwrap
from pathlib import Path

import yaml

_SECTIONS = {
    "breaking_changes": "Breaking changes",
    "major_changes": "New",
    "minor_changes": "Changed",
    "deprecated_features": "Deprecated",
    "removed_features": "Removed",
    "security_fixes": "Security fixes",
    "bugfixes": "Fixed",
}


def changelog() -> str:
    releases = yaml.safe_load((Path(__file__).parents[1] / "changelogs/changelog.yaml").read_text())["releases"]
    blocks = ["# Changelog"]
    for version, release in reversed(releases.items()):
        blocks.append(f"## {version}")
        for section, entries in release["changes"].items():
            lines = (textwrap.fill(f"- {entry.replace('``', '`')}", 120, subsequent_indent="  ") for entry in entries)
            blocks += [f"### {_SECTIONS[section]}", "\n".join(lines)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    print(changelog(), end="")
