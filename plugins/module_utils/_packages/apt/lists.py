"""The package lists that apt has checked against a signature, read one record at a time."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..._system.shell import Shell

# Lists as plain files, and no others than the packages'.
PLAIN_LISTS = (
    'Acquire::GzipIndexes "false";',
    'Acquire::IndexTargets::deb::Packages::KeepCompressed "false";',
    'Acquire::Languages "none";',
)
_FIELD = re.compile(
    rb"^(Package|Source|Version|Architecture|Filename|Size|SHA256): *(\S+)", re.MULTILINE | re.IGNORECASE
)


@dataclass(frozen=True)
class PackageList:
    file: str
    site: str  # the repository's address, without a closing slash
    url: str
    key: str  # its name in the Release file
    suite: str
    component: str
    origin: str
    signed: bool


@dataclass(frozen=True)
class Deb:
    name: str
    version: str
    architecture: str
    source: str
    filename: str
    size: int
    sha256: str


def package_lists(shell: Shell, config: str) -> list[PackageList]:
    output = shell.require("apt-get", "-c", config, "indextargets", "Created-By: Packages")
    rows = (dict(re.findall(r"^([\w-]+): (.*)$", text, re.MULTILINE)) for text in output.split("\n\n"))
    return [
        PackageList(
            row["Filename"],
            row["Repo-URI"].rstrip("/"),
            row["URI"],
            row["MetaKey"],
            row.get("Release", ""),
            row.get("Component", ""),
            row.get("Origin", ""),
            row.get("Trusted") == "yes",
        )
        for row in rows
        if os.path.exists(row.get("Filename", ""))
    ]


def _records(path: str) -> Iterator[bytes]:
    rest = b""
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            *records, rest = (rest + chunk).split(b"\n\n")
            yield from records
    yield rest


def read_debs(path: str) -> Iterator[tuple[Deb, bytes]]:
    """Each with the text of its record."""
    for record in _records(path):
        fields = {name.lower().decode(): value.decode("utf-8", "replace") for name, value in _FIELD.findall(record)}
        if {"package", "version", "filename"} <= set(fields):
            name, size = fields["package"], fields.get("size", "")
            deb = Deb(
                name,
                fields["version"],
                fields.get("architecture", ""),
                fields.get("source", name),
                os.path.normpath(fields["filename"]),
                int(size) if size.isdecimal() else 0,
                fields.get("sha256", "").lower(),
            )
            yield deb, record.strip(b"\n") + b"\n\n"
