"""The checksum of a file of any size."""

from __future__ import annotations

import hashlib
from typing import Any


def file_hash(path: str, algorithm: str = "sha256") -> Any:
    """A hash object, to which more can be added."""
    digest = hashlib.new(algorithm)
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest


def file_digest(path: str, algorithm: str = "sha256") -> str:
    return str(file_hash(path, algorithm).hexdigest())
