"""What win_gpu_info returns, in the planner's and the facts' own types."""

from __future__ import annotations

import json
import ntpath
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ...module_utils._catalog.windows import cudnn_parts
from ...module_utils._probe.model import Cudnn, Toolkit
from ...module_utils._probe.survey_model import Survey, SystemFacts
from ...module_utils._stored import DAMAGE
from ...module_utils._version import agree, major, numbers
from .environment import Environment
from .gpus import with_gpus
from .paths import Paths, same
from .remote import Remote

_FIRST_BUILD_OF_11 = 22000  # whose product name still says 10
# SYSTEM, Administrators, CREATOR OWNER, TrustedInstaller and Domain Admins.
_ADMINISTRATORS = re.compile(r"S-1-(5-18|5-32-544|3-0|5-80-956008885-[0-9-]+|5-21-[0-9-]+-512)")
_MAY_CHANGE = 0x500D0046  # to add and delete files, to change the access list or the owner, and the generic rights
_ARCHITECTURES = {"AMD64": "x86_64", "ARM64": "aarch64"}


@dataclass(frozen=True)
class Installed:
    """What our record in a prefix says, and which of its files are gone."""

    version: str
    cuda_major: int | None
    components: Sequence[str]
    source: str | None  # None: NVIDIA's manifests
    complete: bool
    missing: Sequence[str]

    @property
    def is_whole(self) -> bool:
        return self.complete and not self.missing


@dataclass(frozen=True)
class Copy:
    cudnn: Cudnn
    library: str
    home: str | None
    has_zlib: bool
    is_ours: bool
    lacks: Sequence[str]  # the DLLs that it loads for its first convolution


class WindowsHost:
    def __init__(self, answer: Mapping[str, Any], sources: Sequence[str] = ()) -> None:
        self.paths = Paths(answer["program_files"])
        self.sources = dict(zip(sources, answer["sources"]))  # size and time, or nothing for a missing file
        self.listed_prefixes: list[str] = answer["listed_prefixes"]
        self._prefixes, self._has_zlib = answer["prefixes"], answer["has_zlib"]
        self.windows_folder = ntpath.dirname(answer["system_folder"])
        homes = [row["path"] for row in self._prefixes if row["has_nvcc"] or _toolkit_version(row)]
        self.environment = Environment(answer, homes)
        toolkits = [self._toolkit(row) for row in self._prefixes if row["has_nvcc"] or row["toolkit"]]
        toolkits.sort(key=lambda row: numbers(row.version or ""))
        copies = [self._copy(copy, row["path"]) for row in self._prefixes for copy in row["copies"]]
        copies += [self._copy(copy, None) for copy in answer["copies"]]
        self.copies = sorted((self._with_default(copy, copies) for copy in copies), key=lambda copy: copy.cudnn.path)
        cudnn = tuple(copy.cudnn for copy in self.copies)
        survey = Survey(_system(answer["system"]), toolkits=tuple(toolkits), cudnn=cudnn)
        self.survey = with_gpus(survey, answer["devices"], answer["smi"])

    def installed(self, home: str, owner: str) -> Installed | None:
        record = self._prefix(home).get(owner)
        return Installed(**record) if record else None

    def records(self, owner: str) -> dict[str, Installed]:
        return {row["path"]: Installed(**row[owner]) for row in self._prefixes if row[owner]}

    def has_zlib(self, home: str) -> bool:
        return bool(self._prefix(home).get("has_zlib", self._has_zlib))

    def other_writers(self, home: str) -> list[str]:
        """Of a prefix that the request names: the accounts that can change it, and are not administrators."""
        writers = (row["account"] for row in self._prefix(home).get("access", ()) if row["rights"] & _MAY_CHANGE)
        return sorted({account for account in writers if not _ADMINISTRATORS.fullmatch(account)})

    def demos(self, home: str) -> list[str]:
        return list(self._prefix(home).get("demos", ()))

    def _prefix(self, home: str) -> Mapping[str, Any]:
        return next((row for row in self._prefixes if same(row["path"], home)), {})

    def _toolkit(self, row: Mapping[str, Any]) -> Toolkit:
        home, is_ours = row["path"], bool(row["toolkit"])
        is_usual, is_default = bool(self.paths.usual_series(home)), self.environment.is_default(home)
        return Toolkit(
            version=_toolkit_version(row) or self.paths.usual_series(home),
            path=home,
            method="installer" if is_usual and not is_ours else "archive",
            default=is_default,
            nvcc=ntpath.join(home, "bin", "nvcc.exe") if row["has_nvcc"] else None,
            managed=is_ours,
            system_wide=is_usual or is_default or (not is_ours and self.environment.names(home)),
        )

    def _copy(self, row: Mapping[str, Any], home: str | None) -> Copy:
        """Headers can be left over from another major, and a site can copy a release over ours."""
        record, folder = self.installed(home, "cudnn") if home else None, row["folder"]
        library_major = re.sub(r"\D", "", row["library"].partition("_")[2]) or "0"
        header = row["header_version"] if agree(row["header_version"] or "0", library_major) else None
        if record and not agree(record.version, header or library_major):
            record = None
        version = record.version if record else header or library_major
        if home:
            beside = _toolkit_version(self._prefix(home)) or self.paths.usual_series(home)
        else:
            beside = next(iter(re.findall(r"\\bin\\([0-9]+)\.[0-9]+", folder)), None)
        cuda_major = record.cuda_major if record else major(beside) if beside else None
        cudnn = Cudnn(version, folder, cuda_major, "archive" if home else "installer", bool(header))
        parts = [name.lower() for name in row["parts"]]
        lacks = [name for name in cudnn_parts(major(version)) if name not in parts]
        return Copy(cudnn, ntpath.join(folder, row["library"]), home, row["has_zlib"], bool(record), lacks)

    def _with_default(self, copy: Copy, copies: Sequence[Copy]) -> Copy:
        """Windows loads the first DLL of that name on Path."""
        folders = [row.cudnn.path for row in copies if same(*map(ntpath.basename, (row.library, copy.library)))]
        return replace(copy, cudnn=replace(copy.cudnn, default=self.environment.first_of(folders) == copy.cudnn.path))


def read_host(
    remote: Remote,
    prefixes: Sequence[str] = (),
    search_paths: Sequence[str] = (),
    sources: Sequence[str] = (),
    smi_seconds: float = 0,
) -> WindowsHost:
    lists = {"prefixes": list(prefixes), "search_paths": list(search_paths), "sources": list(sources)}
    return WindowsHost(remote.call("win_gpu_info", smi_seconds=smi_seconds, **lists), sources)


def _system(row: Mapping[str, Any]) -> SystemFacts:
    build, server = row["build"] or "0", re.search(r"Server ([0-9]{4})", row["product"] or "")
    release = server[1] if server else "11" if major(build) >= _FIRST_BUILD_OF_11 else "10"
    architecture = _ARCHITECTURES.get(row["architecture"], row["architecture"])
    return SystemFacts("windows", release, architecture, f"10.0.{build}", platform="windows")


def _toolkit_version(row: Mapping[str, Any]) -> str | None:
    if row["toolkit"]:
        return str(row["toolkit"]["version"])
    with suppress(*DAMAGE):
        release = re.fullmatch(
            r"([0-9]+\.[0-9]+(\.[0-9]{1,3})?)(\.[0-9]+)?", json.loads(row["version_json"])["cuda"]["version"]
        )
        if release:  # some put a date in the third place
            return release[1]
    if found := re.search(r"CUDA Version ([0-9]+(?:\.[0-9]+)+)", row["version_text"]):
        return found[1]
    number = int(row["header_version"] or 0)
    return f"{number // 1000}.{number % 1000 // 10}" if number else None
