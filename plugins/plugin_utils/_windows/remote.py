"""The calls of the three PowerShell modules, and the addresses that the host downloads from."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from ansible.errors import AnsibleConnectionFailure

from ...module_utils._catalog.windows import PLATFORM
from ...module_utils._download.context import RunContext
from ...module_utils._download.download import MAX_MANIFEST_BYTES
from ...module_utils._download.network import proxy_environment
from ...module_utils._download.transfer import NotFound
from ...module_utils._download.unpack import MAX_MEMBERS, MAX_UNPACKED_BYTES
from ...module_utils._errors import Refusal
from ...module_utils._options.upstreams import Location, read_upstreams
from ...module_utils._secrets import shown_name
from .._ansible_internals import run_other_module, send_file
from .._plain import plain

if TYPE_CHECKING:
    from ansible.plugins.action import ActionBase


class ModuleFailed(Exception):
    """Its message has the cause and the fix."""


class Remote:
    def __init__(self, action: ActionBase, task_vars: Mapping[str, Any]) -> None:
        self._action, self._task_vars = action, task_vars

    def call(self, module: str, **arguments: Any) -> dict[str, Any]:
        result = dict(plain(run_other_module(self._action, f"gpufleet.nvidia.{module}", arguments, self._task_vars)))
        if result.get("unreachable"):
            raise AnsibleConnectionFailure(result.get("msg"))
        if result.get("failed"):
            raise ModuleFailed(" ".join(str(result[key]) for key in ("msg", "module_stderr") if result.get(key)))
        return result

    def send(self, path: str) -> str:
        return send_file(self._action, path)


class Downloader:
    """The host makes every request, as on Linux: the controller may not reach the mirror."""

    def __init__(self, remote: Remote, options: Mapping[str, Any]) -> None:
        self.remote, self._options = remote, options
        self._addresses: dict[str, dict[str, str]] = {}
        self._manifests: dict[str, str | None] = {}

    @property
    def context(self) -> RunContext:
        """For the code that finds a release in NVIDIA's manifests. Of a supply, that uses only `read`."""
        nvidia = read_upstreams(self._options.get("mirror"), None, True).base("nvidia")
        return RunContext(dry=True, nvidia=nvidia, architecture=PLATFORM, supply=self)  # type: ignore[arg-type]

    def read(self, location: Location, limit: int) -> bytes:
        if location.url not in self._manifests:
            self._manifests[location.url] = self.call(manifest=self.label(location)).get("content")
        if (content := self._manifests[location.url]) is None:
            raise NotFound(f"The server has no {shown_name(location.url)}.", "Check gpufleet_mirror.")
        return base64.b64decode(content)

    def label(self, location: Location) -> str:
        """The name by which a job asks for it. Only `addresses`, which Ansible never logs, has the credentials."""
        if self._options.get("bundle"):
            raise Refusal("A bundle has no files for Windows.", 'Set gpufleet_bundle: "" for this host, and a mirror.')
        address = {"url": location.url}
        if location.username:
            login = base64.b64encode(f"{location.username}:{location.password or ''}".encode())
            address["authorization"] = f"Basic {login.decode()}"
        proxy = proxy_environment(self._options.get("proxy"), self._options.get("no_proxy"))
        if proxy_bypass_environment(urlsplit(location.url).netloc, {"no": proxy.get("no_proxy", "")}):
            address["proxy"] = ""
        elif "https_proxy" in proxy:
            address["proxy"] = proxy["https_proxy"]
        self._addresses[shown_name(location.url)] = address
        return shown_name(location.url)

    def call(self, jobs: Sequence[Mapping[str, Any]] = (), **arguments: Any) -> dict[str, Any]:
        limits = {
            "bytes": MAX_UNPACKED_BYTES,
            "members": MAX_MEMBERS,
            "manifest_bytes": MAX_MANIFEST_BYTES,
            "retries": self._within("retries", 10),
            "lock_seconds": self._within("lock_timeout", 86400),
        }
        return self.remote.call(
            "win_cuda_files", jobs=list(jobs), addresses=self._addresses, limits=limits, **arguments
        )

    def _within(self, name: str, most: int) -> int:
        if not 0 <= (value := int(self._options[name])) <= most:
            raise Refusal(f"gpufleet_{name} is {value}.", f"Give a number from 0 to {most}.")
        return value
