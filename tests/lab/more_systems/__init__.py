"""More systems, each a thin layer over a stand-in. Their repositories are built only when one of them starts."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from ..cache import cached
from ..packaging import tree

_DATA = Path(__file__).parent / "data"
SETUP = Path(__file__).parent / "setup"
# OS -> the stand-in underneath. Its script in setup/ has its name.
BASES = {
    "proxmox": "debian13",
    "mint": "ubuntu",
    "pop": "ubuntu",
    "ubuntu-aws": "ubuntu",
    "amazon": "rocky",
    "oracle": "rocky",
    "oracle-rhck": "rocky",
    "centos": "rocky",
    "sles": "rocky",
}


def repositories() -> Path:
    return cached("more-mirror", [_DATA, tree.stand_ins()], partial(tree.build_repositories, data=_DATA))
