"""The nvidia runtime in containerd's config.toml, as marked lines among the user's own.

Python 3.9 has no TOML, and a rewrite would lose comments. So the text is edited, and containerd itself reads
the result back: its `config dump` has one plain line for each setting. A drop-in file would not do, since before
containerd 2.1 it replaces the whole CRI section.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from .._options.tables.container_toolkit import RUNTIME_PROGRAM

Key = tuple[str, ...]

_BEGIN, _END = "# BEGIN gpufleet.nvidia\n", "# END gpufleet.nvidia\n"
_BLOCK = re.compile(f"^{re.escape(_BEGIN)}.*?^{re.escape(_END)}", re.MULTILINE | re.DOTALL)
_DEFAULT_LINE = 'default_runtime_name = "nvidia"  # gpufleet.nvidia'
_MARKED = re.compile(rf"^([ \t]*){re.escape(_DEFAULT_LINE)}(?: replaced: (.*))?\n", re.MULTILINE)
_HEADER = re.compile(r"""^[ \t]*\[+((?:"[^"\n]*"|'[^'\n]*'|[\w. \t-])+)\]+[ \t]*(?:#.*)?\r?\n""", re.MULTILINE)
_SETTING = re.compile(r"^[ \t]*[^#\s]", re.MULTILINE)
_VERSION = "version = 2\n"
_PLUGINS = {1: "cri", 2: "io.containerd.grpc.v1.cri"}
_NEWEST_PLUGIN = "io.containerd.cri.v1.runtime"
_EMPTY = ('""', "''", "false", "0", "[]")
_RUNC = "io.containerd.runc.v2"


def _key(text: str) -> Key:
    return tuple(part.strip("\"'") for part in re.findall(r""""[^"]*"|'[^']*'|[\w-]+""", text))


@dataclass(frozen=True)
class Dump:
    """The settings that containerd would run with, less the empty ones. Values are TOML text."""

    settings: Mapping[Key, str]

    @classmethod
    def parse(cls, output: str) -> Dump:
        settings, table = {}, Key()
        for line in output.splitlines():
            name, equals, value = line.strip().partition(" = ")
            if header := _HEADER.match(line + "\n"):
                table = _key(header.group(1))
            elif equals and _key(name) and value not in _EMPTY and (table or name != "imports"):
                settings[(*table, *_key(name))] = value
        return cls(settings)

    def _below(self, *path: str) -> dict[Key, str]:
        start = 3 + len(path)
        return {
            key[start:]: value
            for key, value in self.settings.items()
            if key[0] == "plugins" and key[2:start] == ("containerd", *path)
        }

    @property
    def serves_kubernetes(self) -> bool:
        """Docker's own containerd package switches the CRI plugin off."""
        return not re.search(r"""["'.]cri["']""", self.settings.get(("disabled_plugins",), ""))

    @property
    def default(self) -> str:
        return self._below("default_runtime_name").get((), "runc").strip("\"'")

    def runtime(self, name: str) -> dict[Key, str]:
        return self._below("runtimes", name)

    @property
    def others(self) -> dict[Key, str]:
        """All that we must leave as it is."""
        return {
            key: value
            for key, value in self.settings.items()
            if key[2:5] != ("containerd", "runtimes", "nvidia") and key[2:] != ("containerd", "default_runtime_name")
        }


def without_ours(text: str) -> str:
    theirs = _MARKED.sub(lambda found: f"{found[1]}{found[2]}\n" if found[2] else "", _BLOCK.sub("", text))
    # Settings that someone added to a file that we began are of the version that we gave it.
    inherits = f"{_BEGIN}{_VERSION}" in text and _SETTING.search(theirs)
    return _VERSION + theirs if inherits else theirs


def names_nvidia_as_default(text: str) -> bool:
    """Whether the text makes nvidia the default runtime. It reads CRI-O's settings too."""
    return bool(re.search(r"""^[ \t]*default_runtime(_name)?[ \t]*=[ \t]*["']nvidia""", text, re.MULTILINE))


def our_part(text: str) -> str:
    """For diffs, since the rest may hold a registry's password."""
    return "".join((*(found[0] for found in _MARKED.finditer(text)), *_BLOCK.findall(text)))


def with_ours(text: str, dump: Dump, as_default: bool) -> str:
    """`text` has no lines of ours, and `dump` is what containerd makes of it."""
    text += "\n" if text and not text.endswith("\n") else ""
    blank = not _SETTING.search(text)
    stated = re.search(r"^[ \t]*version[ \t]*=[ \t]*([0-9]{1,4})", _HEADER.split(text)[0], re.MULTILINE)
    version = int(stated.group(1)) if stated else 2 if blank else 1
    section = ("plugins", _PLUGINS.get(version, _NEWEST_PLUGIN), "containerd")
    headers = {_key(found.group(1)): found for found in _HEADER.finditer(text)}

    block = ""
    if as_default and dump.default != "nvidia":
        if section in headers:
            text = _with_default(text, headers[section].end())
        else:
            block += _tables(section, {("default_runtime_name",): '"nvidia"'})
    if not dump.runtime("nvidia"):
        # Naming one runtime makes containerd 1 forget its built-in runc.
        if dump.runtime("runc") and not any(key[:5] == (*section, "runtimes", "runc") for key in headers):
            block += _tables((*section, "runtimes", "runc"), dump.runtime("runc"))
        # The default's settings, above all SystemdCgroup, which has to agree with the kubelet's.
        models = (dump.runtime(name) for name in (dump.default, "runc"))
        model = next((found for found in models if found and _RUNC in found.get(("runtime_type",), _RUNC)), {})
        settings = {("runtime_type",): f'"{_RUNC}"', **model, ("options", "BinaryName"): f'"{RUNTIME_PROGRAM}"'}
        block += _tables((*section, "runtimes", "nvidia"), settings)
    return text + (_BEGIN + _VERSION * blank + block + _END if block else "")


def _with_default(text: str, start: int) -> str:
    following = _HEADER.search(text, start)
    line = re.compile(r"^([ \t]*)(default_runtime_name[ \t]*=.*)$", re.MULTILINE)
    if found := line.search(text, start, following.start() if following else len(text)):
        return f"{text[: found.start()]}{found[1]}{_DEFAULT_LINE} replaced: {found[2]}{text[found.end() :]}"
    return f"{text[:start]}  {_DEFAULT_LINE}\n{text[start:]}"


def _tables(root: Key, settings: Mapping[Key, str]) -> str:
    def quoted(part: str) -> str:
        return part if re.fullmatch(r"[\w-]+", part) else f'"{part}"'

    tables: dict[Key, str] = {}
    for key, value in sorted(settings.items()):
        tables[key[:-1]] = tables.get(key[:-1], "") + f"  {quoted(key[-1])} = {value}\n"
    return "".join(f"[{'.'.join(map(quoted, (*root, *table)))}]\n{lines}" for table, lines in sorted(tables.items()))
