from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import pytest

from . import Host, Lab
from .by_hand import Start


@pytest.fixture(scope="module")
def lab() -> Iterator[Lab]:
    with Lab(f"traps-{os.getpid()}") as running:
        yield running


@pytest.fixture
def start(lab: Lab) -> Iterator[Start]:
    def fresh(**options: Any) -> Host:
        return lab.start("node", **options)

    yield fresh
    lab.mirror.heal()
    for host in lab.hosts.values():
        host.stop()
