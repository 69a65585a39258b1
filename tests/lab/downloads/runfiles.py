"""The driver's runfiles: a shell script with an archive after it."""

from __future__ import annotations

import gzip
import hashlib
from pathlib import Path

from ..packaging import deb, spec
from ..packaging.payload import Payloads
from ..system import write

HEADER = """\
#! /bin/sh
label="NVIDIA Accelerated Graphics Driver for Linux-x86_64 {version}"
version_string={version}
exec /bin/sh /usr/lib/lab/guest/run.sh runfile archive {version} "$0" {digest} "$@"
"""


def build(out: Path, payloads: Payloads) -> None:
    data, parts = spec.load("runfiles.yml"), spec.load("parts.yml")
    for version in data["versions"]:
        contents = spec.package("runfile", data["contents"], {**data["vars"], "V": version}, parts)
        payloads.make(contents)
        archive = gzip.compress(deb.tar(contents.files), mtime=0)
        header = HEADER.format(version=version, digest=hashlib.sha256(archive).hexdigest())
        write(out / f"tesla/{version}/NVIDIA-Linux-x86_64-{version}.run", header.encode() + archive)
