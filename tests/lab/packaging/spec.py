"""Reads the package descriptions. data/README.md explains their form."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ..system import HERE

DATA = HERE / "data"
RELATIONS = ("depends", "recommends", "provides", "conflicts", "breaks", "replaces")
ONLY_ONE = ("provides", "conflicts", "replaces")
SCRIPTS = ("after_install", "before_replace", "before_remove", "after_remove")


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class File:
    content: bytes | Path
    mode: int = 0o644

    def read(self) -> bytes:
        return self.content.read_bytes() if isinstance(self.content, Path) else self.content


@dataclass
class Package:
    name: str
    version: str
    arch: str = "native"  # or "all"
    source: str = ""
    component: str = "main"
    description: str = "Stand-in package of the gpufleet test lab"
    unlisted: bool = False  # installed on fresh hosts, but gone from the index
    streams: list[str] = field(default_factory=list)
    relations: dict[str, list[str]] = field(default_factory=dict)
    scripts: dict[str, str] = field(default_factory=dict)
    recipes: dict[str, str] = field(default_factory=dict)  # path -> text, as in the data
    files: dict[str, File | Link] = field(default_factory=dict)  # the recipes, made by payload.py


def load(name: str, data: Path = DATA) -> Any:
    # BaseLoader keeps every scalar a string, so that 9.10 stays 9.10.
    return yaml.load((data / name).read_text(), Loader=yaml.BaseLoader)


def fill(value: Any, variables: dict[str, str]) -> Any:
    """Replace each <NAME>, in keys too. The value of a variable may name other variables."""
    if isinstance(value, dict):
        return {fill(key, variables): fill(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, variables) for item in value]
    return re.sub(r"<([A-Z_]+)>", lambda match: fill(variables[match[1]], variables), value)


def package(name: str, entry: dict[str, Any], variables: dict[str, str], parts: dict[str, Any]) -> Package:
    variables = {**variables, **entry.get("vars", {})}
    variables["PACKAGE"] = name
    pieces = fill([*(parts[part] for part in entry.get("parts", [])), entry], variables)
    entry = pieces[-1]
    plain = {key: entry[key] for key in ("arch", "source", "component", "description", "streams") if key in entry}
    made = Package(fill(name, variables), entry["version"], unlisted=bool(entry.get("unlisted")), **plain)
    for key in RELATIONS:
        listed = [entry.get("only_one", "") if key in ONLY_ONE else "", entry.get(key, "")]
        made.relations[key] = [item.strip() for item in ",".join(listed).split(",") if item.strip()]
    for key in SCRIPTS:
        made.scripts[key] = "\n".join(piece[key] for piece in pieces if key in piece)
    for piece in pieces:
        made.recipes.update(piece.get("files", {}))
    return made


def _rows(group: dict[str, Any], repo: dict[str, Any], name: str) -> Iterator[dict[str, str]]:
    holds = repo.get("holds")
    for row in group.get("each", [{}]):
        if name not in row.get("in", [name]) or (holds and row.get("V") not in holds):
            continue
        moved = {"V": holds[row["V"]], **repo.get("row", {})} if holds else {}
        for variant in group.get("variants", [{}]):
            variables = {**repo["vars"], **group.get("vars", {}), **row, **moved, **variant}
            variables.update(zip(("X", "Y", "Z"), variables.get("V", "").split(".")))
            variables["B"] = variables["X"]
            yield variables


def _wanted(entry: dict[str, Any], variables: dict[str, str]) -> bool:
    def is_set(name: str) -> bool:
        return bool(fill(variables.get(name, ""), variables))

    return all(map(is_set, entry.get("if", "").split())) and not any(map(is_set, entry.get("unless", "").split()))


def repositories(mirror_url: str, data: Path = DATA) -> dict[str, Any]:
    repos: dict[str, Any] = load("repos.yml", data)
    shared = load("variables.yml")
    for repo in repos.values():
        repo["vars"] = {"MIRROR": mirror_url, **shared["all"], **shared[repo["format"]], **repo.get("vars", {})}
    return repos


def packages(repos: dict[str, Any], data: Path = DATA) -> dict[str, list[Package]]:
    """Every package of every repository. Where a name and version come up twice, the first one counts."""
    parts = load("parts.yml")
    found: dict[str, dict[tuple[str, str], Package]] = defaultdict(dict)
    for path in sorted((data / "packages").glob("*.yml")):
        for group in load(f"packages/{path.name}", data):
            for repo in filter(repos.__contains__, group["repos"]):
                for variables in _rows(group, repos[repo], repo):
                    for name, own in group["packages"].items():
                        entry = {**group.get("defaults", {}), **own}
                        if _wanted(entry, variables):
                            made = package(name, entry, variables, parts)
                            found[repo].setdefault((made.name, made.version), made)
    return {repo: list(by_key.values()) for repo, by_key in found.items()}
