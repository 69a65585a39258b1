"""Where a run gets its files and packages: NVIDIA's servers, a mirror, or a bundle."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from .._download.context import RunContext, default_cache
from .._download.network import trusted_certificates
from .._options.upstreams import read_upstreams
from .._probe.model import System
from .._system.ledger import Ledger

if TYPE_CHECKING:
    from .._download.bundle import Bundle


class Sources:
    def __init__(self, params: Mapping[str, Any], check_mode: bool) -> None:
        self.upstreams = read_upstreams(params["mirror"], params["repo_key_fingerprint"], params["add_repository"])
        self.check_mode = check_mode
        self.bundle_address = None
        if params["bundle"]:
            from .._download.bundle import read_address

            self.bundle_address = read_address(params["bundle"])
        self.bundle: Bundle | None = None  # set by open
        self.lacks_a_src = False  # a dry run has met a src that is not on the host yet
        self._params = params
        self._temporary = ExitStack()

    def open(self, system: System, ledger: Ledger, installer_name: str) -> RunContext:
        params = self._params
        context = RunContext(
            dry=ledger.dry,
            nvidia=self.upstreams.base("nvidia"),
            architecture=str(system.architecture),
            cache=params["cache_dir"] or default_cache(),
            ca_path=self._ca_file(),
            retries=params["retries"],
            lock_timeout=params["lock_timeout"],
            changes=ledger.changes,
            warnings=ledger.warnings,
            takes_notes=not self.check_mode and (not ledger.dry or bool(params.get("keep_index"))),
            installer=installer_name,
        )
        if self.bundle_address:
            from .._download.bundle import Bundle
            from .._formats.bundle_manifest import system_name

            context.supply = self.bundle = Bundle(self.bundle_address, context, system_name(system), self.check_mode)
            self._temporary.callback(self.bundle.close)
        return context

    def _ca_file(self) -> str | None:
        path: str = self._params["ca_path"] or ""
        if not os.path.isfile(path):  # refused by the download that needs it
            return path or None
        file = self._temporary.enter_context(tempfile.NamedTemporaryFile(prefix="gpufleet-", suffix=".pem"))  # noqa: SIM115
        file.write(trusted_certificates(path))
        file.flush()
        os.fchmod(file.fileno(), 0o644)  # for work that is done as the owner of a tree
        return file.name

    def close(self) -> None:
        self._temporary.close()
