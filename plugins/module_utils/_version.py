"""NVIDIA versions are not PEP 440: keep the text, compare the integers."""

from __future__ import annotations

import re
from functools import lru_cache


@lru_cache(maxsize=4096)
def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"[0-9]{1,64}", version))


def kernel_order(kernel: str) -> tuple[int, ...]:
    """A word sorts before any number, so 553.el8_10 comes before its update 553.5.1.el8_10."""
    parts = re.findall(r"[0-9]{1,64}|[a-z][^0-9]{0,64}(?=[0-9])", kernel)
    return tuple(int(part) if part.isdigit() else -1 for part in parts)


@lru_cache(maxsize=4096)
def major(version: str) -> int:
    return numbers(version)[0]


@lru_cache(maxsize=4096)
def series(version: str) -> str:
    """12.4.1 -> 12.4"""
    return ".".join(version.split(".")[:2])


def starts_with(version: str, prefix: str) -> bool:
    """Whether 580.95.05 is a 580, by whole numbers: 9.10 is no 9.1."""
    wanted = numbers(prefix)
    return numbers(version)[: len(wanted)] == wanted


@lru_cache(maxsize=4096)
def agree(first: str, second: str) -> bool:
    """Whether two versions are the same as far as both are known."""
    return starts_with(first, second) or starts_with(second, first)


def upstream(package_version: str) -> str:
    """3:580.95.05-1.el9 -> 580.95.05"""
    found = re.match(r"(?:[0-9]+:)?([0-9]+(?:\.[0-9]+)*)", package_version)
    return found.group(1) if found else ""
