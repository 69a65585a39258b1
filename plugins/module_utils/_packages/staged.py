"""Repositories that a run may try before it adds them to the host."""

from __future__ import annotations

import glob
import os
import shutil
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from .._catalog.systems import OperatingSystem
from .._download.network import trusted_certificates
from .._options.upstreams import Upstreams
from .._probe.machine import Machine
from .._system.ledger_files import File, write_file
from .._system.scratch import new_folder
from .._system.shell import Shell

if TYPE_CHECKING:
    from .._download.bundle import Bundle

SITE_CA = "/etc/gpufleet/ca.pem"


class _Certificates(File):
    def __str__(self) -> str:
        return "(the private CA, and the host's own)\n"


@dataclass(frozen=True)
class LocalRepository:
    """An unpacked installer."""

    directory: str
    key: bytes


@dataclass
class StagedRepositories:
    """Repository settings that exist only in a scratch directory until a transaction has passed its checks."""

    machine: Machine
    shell: Shell
    system: OperatingSystem
    architecture: str
    upstreams: Upstreams
    warnings: list[str]
    shield_driver: bool  # the host's driver came from elsewhere, and NVIDIA's repository must not move it
    files: dict[str, File | None] = field(default_factory=dict)  # None: ours, and no longer wanted
    local: LocalRepository | None = None  # takes the place of NVIDIA's network repository
    litter: list[str] = field(default_factory=list)  # patterns for what the tools cache about the scratch directory
    package_urls: list[str] = field(default_factory=list)  # what a dry run would fetch
    ca_path: str | None = None
    bundle: Bundle | None = None  # takes the place of every repository
    index_is_fresh: bool = False  # this run's plan has just refreshed it, and kept it
    refreshes_all: bool = False  # dnf would otherwise trust its index of the host's own repositories for hours

    @cached_property
    def certificates(self) -> File | None:
        return _Certificates(trusted_certificates(self.ca_path)) if self.ca_path else None

    def staged_ca(self) -> str | None:
        path = f"{self.scratch}/ca.pem"
        write_file(path, self.certificates)
        return path if self.certificates else None

    def keeps_ca(self, upstream: str) -> bool:
        """An entry that stays on the host needs the CA too, or the host's own updates would fail on it."""
        mirror = self.upstreams.mirrors.get(upstream)
        if keeps := bool(self.certificates and mirror and mirror.url.startswith("https:")):
            self.files[SITE_CA] = self.certificates
        return keeps

    @cached_property
    def scratch(self) -> str:
        return new_folder()

    def close(self) -> None:
        if "scratch" in self.__dict__:
            shutil.rmtree(self.__dict__.pop("scratch"), ignore_errors=True)
        while self.litter:
            for path in glob.glob(self.litter.pop()):
                shutil.rmtree(path, ignore_errors=True) if os.path.isdir(path) else write_file(path, None)
