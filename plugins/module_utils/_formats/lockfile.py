"""The entries of a lockfile. A group's gpufleet_same_stack reaches its hosts as such an entry too."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, field
from typing import Any

FORMAT = 1
_VERSION = re.compile(r"auto|[0-9]{1,4}(\.[0-9]{1,4}){0,3}")
_FORMS = {
    "method": "package|archive|runfile|conda|nvidia|distro",
    "kernel_modules": "open|proprietary",
    "sha256": "[0-9a-f]{64}",
}


@dataclass(frozen=True)
class Release:
    """One driver, toolkit, cuDNN or container toolkit. What is None, and the version `auto`, are left open."""

    version: str
    method: str | None = None  # for a driver, its source
    kernel_modules: str | None = None
    components: tuple[str, ...] = ()
    sha256: str | None = None

    def __post_init__(self) -> None:
        if not _VERSION.fullmatch(self.version):
            raise ValueError(f"{self.version[:40]!r} is not a version")
        for key, form in _FORMS.items():
            if (text := getattr(self, key)) and not re.fullmatch(form, text):
                raise ValueError(f"{key} cannot be {text[:40]!r}")


@dataclass(frozen=True)
class LockedToolkit:
    cuda: Release | None = None  # None for a cuDNN without a toolkit
    cudnn: Release | None = None


@dataclass(frozen=True)
class LockedFramework:
    name: str
    release: str
    cuda: str
    environment: str | None = None  # the path that it is for


@dataclass(frozen=True)
class LockedStack:
    kind: str | None = None  # of the hosts that it is for. None is for any
    variables: dict[str, str] = field(default_factory=dict)  # that it was made with
    driver: Release | None = None
    toolkits: tuple[LockedToolkit, ...] = ()
    frameworks: tuple[LockedFramework, ...] = ()
    container_toolkit: Release | None = None
    add_ons: dict[str, dict[str, Release]] = field(default_factory=dict)  # by add-on, and then by a name of its own
    builds_for: str | None = None  # the compute capability that a host without GPUs is planned for

    def as_stored(self) -> dict[str, Any]:
        return dict(_without_empty(asdict(self)))


@dataclass(frozen=True)
class Lock:
    """The module option `locked`: the entries, and what a host needs to find its own."""

    stacks: tuple[LockedStack, ...]
    file: str | None = None  # None where they come from gpufleet_same_stack
    variables: dict[str, str] = field(default_factory=dict)  # of this host


def _without_empty(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_empty(item) for key, item in value.items() if item}
    return [_without_empty(item) for item in value] if isinstance(value, tuple) else value
