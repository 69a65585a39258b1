"""What NVIDIA serves besides repositories. Cached apart from them, as no host's image depends on it."""

from __future__ import annotations

from pathlib import Path

from ..cache import cached
from ..packaging import keys, spec, tree
from ..packaging.payload import Payloads
from . import archives, installers, runfiles


def folder() -> Path:
    def build(out: Path) -> None:
        payloads = Payloads({"keys": keys.folder()})
        archives.build(out, payloads)
        installers.build(out, payloads)
        runfiles.build(out, payloads)

    data = [spec.DATA / name for name in ("archives.yml", "installers.yml", "runfiles.yml")]
    return cached("downloads", [*data, Path(__file__).parent, tree.stand_ins()], build)
