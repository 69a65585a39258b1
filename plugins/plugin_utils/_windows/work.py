"""From the planner's choices to the jobs of win_cuda_files. A plan, check mode and a real run all come this way."""

from __future__ import annotations

import ntpath
from collections.abc import Sequence
from typing import Any

from ...module_utils._catalog.redistributables import implied
from ...module_utils._catalog.windows import needs_zlib
from ...module_utils._download.context import Download
from ...module_utils._download.download import require_checksum
from ...module_utils._errors import Refusal
from ...module_utils._options.placement import Placement
from ...module_utils._options.upstreams import read_src_url
from ...module_utils._plan.cudnn_choice import CudnnChoice
from ...module_utils._plan.hardware import Target
from ...module_utils._plan.toolkit_choice import ToolkitChoice
from ...module_utils._secrets import shown_name
from ...module_utils._version import agree, major, series
from . import archives
from .archives import Archive
from .facts import ZLIB_FIX
from .host import Installed, WindowsHost
from .paths import is_below, same
from .planning import Request
from .remote import Downloader

_TITLES = {"toolkit": "CUDA", "cudnn": "cuDNN"}
_CONFLICT_FIXES = {
    "toolkit": "Move it away, or give another prefix.",
    "cudnn": "Set replace: true, which keeps the other cuDNN's files and puts them back on removal.",
}


class Work:
    """Each public method that returns something says whether it has added to the work."""

    def __init__(self, host: WindowsHost, downloader: Downloader) -> None:
        self._host, self._downloader = host, downloader
        self.jobs: list[dict[str, Any]] = []
        self.notes: list[str] = []

    @property
    def changes(self) -> list[str]:
        lines = []
        for job in self.jobs:
            name = f"{_TITLES[job['owner']]} {job['record']['version'] or ''}".strip()
            lines.append(
                f"install {name} in {job['prefix']}" if job["archives"] else f"remove {name} from {job['prefix']}"
            )
        for row in self._host.environment.settings():
            action = "set" if row["after"] else "remove"
            lines += [f"{action} the machine's {row['name']}"] if row["key"] == "variables" else []
        return lines or ["update the record of the machine's variables"] * bool(self._host.environment.settings())

    @property
    def diffs(self) -> list[dict[str, str]]:
        return [
            {
                **{side: (row[side] or "").replace(";", ";\n") + "\n" for side in ("before", "after")},
                **dict.fromkeys(("before_header", "after_header"), row["name"]),
            }
            for row in self._host.environment.settings()
            if row["key"] == "variables"
        ]

    @property
    def download_bytes(self) -> int:
        return sum(archive.get("size") or 0 for job in self.jobs for archive in job["archives"])

    def add_toolkit(self, choice: ToolkitChoice, components: Sequence[str], make_default: bool) -> bool:
        host, before = self._host, self._mark()
        home, version = host.paths.on_host(choice.path), choice.version
        record = host.installed(home, "toolkit")
        there = next((row for row in host.survey.toolkits if same(row.path, home)), None)
        if there and not choice.installed and not (record and series(record.version) == series(version)):
            raise Refusal(
                f"{home} holds CUDA {there.version}, and {version} would overwrite it.",
                "Remove it first, or give another prefix.",
            )
        if record or not there:
            self._require_fit_for_path(home)
        wanted = sorted({*components, *(record.components if record else ())})
        lacks_parts = record and (not record.is_whole or implied(wanted) != implied(record.components))
        if lacks_parts or not choice.installed:
            version, zips = archives.toolkit_archives(self._downloader, version, wanted)
            self._add_job(home, "toolkit", Installed(version, major(version), wanted, None, True, ()), zips)
        host.environment.add(there.path if there else home, version, bool(record or not there), make_default)
        return before != self._mark()

    def add_cudnn(self, choice: CudnnChoice, request: Request, targets: tuple[Target, ...]) -> str | None:
        """Returns the version, as far as it is known."""
        host, placement = self._host, choice.placement
        home = host.paths.on_host(str(choice.home))
        record, source = host.installed(home, "cudnn"), self._source(placement)
        others = [copy for copy in host.copies if copy.home and same(copy.home, home) and not copy.is_ours]
        if choice.installed and not (record and agree(record.version, choice.version)):
            if not choice.installed.headers and "headers" in (
                placement.components or request.requested.cudnn_components
            ):
                self.notes.append(
                    f"cuDNN {choice.version} in {home} has no headers. replace: true installs a whole one."
                )
            return None
        versions = [choice.version, *choice.fallbacks]
        components = {"runtime", *(placement.components or request.requested.cudnn_components)} - {"static"}
        if record and not (others and placement.replace) and _is_same(record, source, versions, choice.cuda_major):
            if record.is_whole and components <= set(record.components):
                return None
            if record.source and not source:
                raise Refusal(f"cuDNN {record.version} in {home} lacks files, and came from a src.", "Give that src.")
            versions, components = [record.version], {*components, *record.components}
        if source:
            version, archive = choice.version, self._given(placement)
        else:
            version, archive = archives.listed_cudnn(self._downloader, versions, choice.cuda_major)
        archive["rules"] = archives.cudnn_rules(components)
        archive["refusals"] = list(archives.cudnn_refusals(version, choice.cuda_major, request.catalog, targets))
        if not placement.remote_src:
            archives.check_on_controller(str(placement.src), archive)
        installed = Installed("" if source else version, choice.cuda_major, sorted(components), source, True, ())
        rivals = {"rival_folders": list(archives.CUDNN_FOLDERS), "rival_pattern": archives.CUDNN_FILES}
        self._add_job(home, "cudnn", installed, [archive], replace=placement.replace, **rivals)
        return version

    def remove(self, home: str, owner: str) -> bool:
        """A toolkit takes our cuDNN with it, and what we set for it."""
        host, before = self._host, self._mark()
        for part in dict.fromkeys(("cudnn", owner)):
            if (record := host.installed(home, part)) and not self.removes(home, part):
                self._add_job(home, part, record, [])
        if owner == "toolkit":
            remaining = {
                path: row.version for path, row in host.records(owner).items() if not self.removes(path, owner)
            }
            host.environment.remove(home, remaining)
        return before != self._mark()

    def remove_all(self) -> None:
        host = self._host
        homes = [*host.records("toolkit"), *host.records("cudnn"), *host.listed_prefixes, *host.environment.changed_for]
        for home in homes:
            self.remove(home, "toolkit")
        for home in host.listed_prefixes:  # an interrupted run may have left only folders
            if not any(same(job["prefix"], home) for job in self.jobs):
                self._add_job(home, "toolkit", Installed("", None, (), None, True, ()), [])

    def removes(self, home: str, owner: str) -> bool:
        return any((job["owner"], job["state"]) == (owner, "absent") and same(job["prefix"], home) for job in self.jobs)

    def carry_out(self, dry: bool) -> None:
        """A dry run finds what is in the way or in use, and checks a zip that lies on the host."""
        settings = [] if dry else self._host.environment.settings()
        if not self.jobs and not settings:
            return
        for archive in (archive for job in self.jobs for archive in job["archives"]):
            if (path := archive.pop("on_controller", None)) and not dry:
                archive["path"] = self._downloader.remote.send(path)
        answer = self._downloader.call(self.jobs, settings=settings, dry=dry)
        self.notes += answer["notes"]
        for job, version in zip(self.jobs, answer["versions"]):
            job["record"]["version"] = version
            if (
                job["archives"]
                and job["owner"] == "cudnn"
                and needs_zlib(version)
                and not self._host.has_zlib(job["prefix"])
            ):
                self.notes.append(f"cuDNN {version} needs zlibwapi.dll, which this host lacks. {ZLIB_FIX}")

    def _require_fit_for_path(self, home: str) -> None:
        host, fix = self._host, "Give a prefix that does not exist yet, which is then made for administrators alone."
        if same(home, host.windows_folder) or is_below(home, host.windows_folder):
            raise Refusal(f"{home} belongs to Windows.", fix)
        if not host.paths.usual_series(home) and (writers := host.other_writers(home)):
            raise Refusal(f"{home} goes on the machine's Path, and {', '.join(writers)} can change it.", fix)

    def _mark(self) -> tuple[int, list[dict[str, Any]]]:
        return len(self.jobs), self._host.environment.settings()

    def _add_job(self, home: str, owner: str, installed: Installed, zips: list[Archive], **more: Any) -> None:
        record = {name: getattr(installed, name) for name in ("version", "cuda_major", "source")}
        job = {"prefix": home, "owner": owner, "state": "present" if zips else "absent", "archives": zips, **more}
        record["components"] = list(installed.components)
        self.jobs.append({**job, "record": record, "conflict_fix": _CONFLICT_FIXES[owner]})

    def _source(self, placement: Placement) -> str | None:
        """The name of a src, then what tells it from another file of that name. Nothing, where it has been deleted."""
        if not placement.src:
            return None
        if "://" in placement.src and not placement.checksum:
            raise Refusal("A src that is a URL needs a checksum.", "Give checksum: sha256:... with it.")
        mark = placement.checksum or (placement.seen and placement.seen.fingerprint)
        return f"{shown_name(placement.src)}|{mark or self._host.sources[self._host.paths.on_host(placement.src)]}"

    def _given(self, placement: Placement) -> Archive:
        src, checksum = str(placement.src), placement.checksum
        if "://" in src:
            return archives.downloaded(self._downloader, Download(read_src_url(src), str(checksum)))
        if not placement.remote_src:
            if checksum:
                require_checksum(src, checksum)
            return {"label": shown_name(src), "sha256": checksum, "on_controller": src}
        path = self._host.paths.on_host(src)
        if not self._host.sources[path]:
            raise Refusal(f"This host has no file {path}.", "Give the path of NVIDIA's zip, and not of a folder.")
        return {"label": ntpath.basename(path), "sha256": checksum, "path": path}


def _is_same(record: Installed, source: str | None, versions: Sequence[str], cuda_major: int) -> bool:
    if source:
        is_deleted = source.endswith("|") and (record.source or "").startswith(source)
        return (is_deleted or record.source == source) and agree(record.version, versions[0])
    return record.cuda_major == cuda_major and any(agree(record.version, version) for version in versions)
