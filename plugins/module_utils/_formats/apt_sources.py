"""apt's source entries, in both of their formats."""

from __future__ import annotations

import re
from dataclasses import dataclass

_ONE_LINE = re.compile(r"^[ \t]*(deb(?:-src)?)[ \t]+(?:\[([^\]\n]*)\][ \t]*)?([^\s#]+)[ \t]+([^#\n]+).*$", re.MULTILINE)
_STANZA = re.compile(r"(?:^.*\S.*\n?)+", re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+)[ \t]*:(.*(?:\n[ \t].*)*)", re.MULTILINE)
# apt stops if two entries for one suite differ in these.
_SHARED_OPTIONS = ("trusted", "check-valid-until", "valid-until-min", "valid-until-max", "check-date", "snapshot")
_COMMENT = re.compile(r"^#.*\n?", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    uri: str
    suite: str
    components: tuple[str, ...]
    signed_by: str  # paths or fingerprints, or the key itself
    binary: bool
    text: str  # the line or stanza that it came from
    options: tuple[tuple[str, str], ...] = ()

    def stanza_for(self, components: tuple[str, ...]) -> str:
        more = "".join(f"{name.title()}: {value}\n" for name, value in self.options)
        return stanza(self.uri, self.suite, components, self.signed_by) + more

    def url(self, architecture: str) -> str:
        """A flat repository may have any part of its path in the suite."""
        joined = self.uri if self.components else f"{self.uri.rstrip('/')}/{self.suite.lstrip('./')}"
        return joined.replace("$(ARCH)", architecture).rstrip("/")


def parse_sources(path: str, text: str) -> list[Source]:
    return _deb822(text) if path.endswith(".sources") else _one_line(text)


def _shared(fields: dict[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple((name, fields[name]) for name in _SHARED_OPTIONS if name in fields)


def _one_line(text: str) -> list[Source]:
    sources = []
    for found in _ONE_LINE.finditer(text):
        words = [word.strip('"') for word in found.group(4).split()]
        fields = {name: value.strip('"') for name, value in re.findall(r"([\w-]+)=(\S+)", found.group(2) or "")}
        if words:
            uri, key, binary = found.group(3).strip('"'), fields.get("signed-by", ""), found.group(1) == "deb"
            sources.append(Source(uri, words[0], tuple(words[1:]), key, binary, found.group(0), _shared(fields)))
    return sources


def _deb822(text: str) -> list[Source]:
    sources = []
    for stanza in _STANZA.findall(text):
        fields = {name.lower(): value.strip() for name, value in _FIELD.findall(_COMMENT.sub("", stanza))}
        if fields.get("enabled", "yes").lower() in ("no", "false", "off", "0", "without", "disable"):
            continue
        components = tuple(fields.get("components", "").split())
        binary = "deb" in fields.get("types", "").split()
        sources += [
            Source(uri, suite, components, fields.get("signed-by", ""), binary, stanza, _shared(fields))
            for uri in fields.get("uris", "").split()
            for suite in fields.get("suites", "").split()
        ]
    return sources


def stanza(uri: str, suite: str, components: tuple[str, ...], signed_by: str) -> str:
    fields = {"Types": "deb", "URIs": uri, "Suites": suite, "Components": " ".join(components), "Signed-By": signed_by}
    return "".join(f"{name}: {value}\n" for name, value in fields.items() if value)


def without(text: str, unwanted: list[Source], kept: list[Source]) -> str:
    """A file's text less some entries. Entries that shared a stanza with them are written again."""
    gone = {source.text for source in unwanted}
    for entry in gone:
        text = re.sub(f"^{re.escape(entry.rstrip())}[ \t\r]*$", "", text, flags=re.MULTILINE)
    again = [source for source in kept if source.text in gone and source.binary]
    return text + "".join("\n\n" + row.stanza_for(row.components) for row in again)
