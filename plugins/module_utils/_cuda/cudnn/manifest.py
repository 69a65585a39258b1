"""Finds a cuDNN archive in NVIDIA's redistributable manifests."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from ..._catalog.redistributables import PLATFORMS
from ..._catalog.releases import CUDNN_RELEASES
from ..._download.context import Download, RunContext
from ..._download.download import fetch_json, listed_download
from ..._download.transfer import shown
from ..._errors import Refusal
from ..._stored import DAMAGE
from ..._version import agree, numbers, series

_REDIST = "compute/cudnn/redist"
_FIRST_MANIFEST = (8, 5)
_HIGHEST_PATCH = 3  # tried for a series that the catalog does not know
_OTHER_RELEASES = 3  # looked up to name one that works
_BY_HAND = "download the archive from NVIDIA and give it as src"


class NoArchive(Refusal):
    """NVIDIA has no manifest with this release."""


@dataclass(frozen=True)
class Archive:
    version: str
    cuda_major: int
    download: Download


def find_archive(context: RunContext, version: str | None, cuda_major: int | None) -> Archive:
    fitting = [row.version for row in reversed(CUDNN_RELEASES) if cuda_major is None or cuda_major in row.cuda_majors]
    wanted = version or ""
    if len(numbers(wanted)) < 2:
        candidates = [release for release in fitting if agree(release, wanted)][:_OTHER_RELEASES]
    else:
        candidates = [wanted]
    offered: list[Archive] = []
    for name in (name for candidate in candidates for name in _manifest_names(candidate)):
        archives = _archives(context, name)
        offered += archives
        matches = [row for row in archives if agree(row.version, wanted) and cuda_major in (None, row.cuda_major)]
        if len(matches) > 1:
            majors = " or ".join(str(row.cuda_major) for row in matches)
            raise Refusal(f"cuDNN {matches[0].version} is built for CUDA {majors}.", "Give cuda_version.")
        if matches:
            return matches[0]
    raise _not_offered(context, wanted, cuda_major, offered, fitting)


def _manifest_names(version: str) -> list[str]:
    parts = numbers(version)
    if parts < _FIRST_MANIFEST:
        return []
    known = next((numbers(row.version) for row in CUDNN_RELEASES if agree(row.version, version)), ())
    fullest = max(parts, known, key=len)
    highest = fullest[2] if len(fullest) > 2 else _HIGHEST_PATCH
    names = [(*parts[:2], highest)]
    if parts[0] == 8 and len(fullest) == 4:
        names.append(fullest)
    if len(parts) == 2:
        names += [(*parts, patch) for patch in reversed(range(highest))]
    return [".".join(map(str, name)) for name in names]


def _archives(context: RunContext, name: str) -> list[Archive]:
    location = context.nvidia.below(f"{_REDIST}/redistrib_{name}.json")
    manifest = fetch_json(context, location)
    if manifest is None:
        return []
    try:
        builds = manifest["cudnn"].get(PLATFORMS.get(context.architecture, context.architecture), {})
        if "relative_path" in builds:
            builds = {builds["relative_path"]: builds}
        return [_archive(context, manifest["cudnn"]["version"], variant, entry) for variant, entry in builds.items()]
    except DAMAGE:
        raise Refusal(
            f"{shown(location)} is not a cuDNN manifest.", f"Copy the manifest to the mirror again, or {_BY_HAND}."
        ) from None


def _archive(context: RunContext, version: str, variant: str, entry: Any) -> Archive:
    download = listed_download(context.nvidia.below(_REDIST), entry)
    if not re.fullmatch(r"[0-9.]+", version):
        raise ValueError
    # The last part of the version can differ between the builds of one release.
    named = re.search(r"-([0-9]+(?:\.[0-9]+){3})_cuda", entry["relative_path"])
    return Archive(named.group(1) if named else version, int(re.findall(r"cuda([0-9]+)", variant)[0]), download)


def _not_offered(
    context: RunContext, wanted: str, cuda_major: int | None, offered: list[Archive], fitting: list[str]
) -> NoArchive:
    what = f"cuDNN {wanted}".strip() + (f" for CUDA {cuda_major}" if cuda_major else "")
    cause = f"{shown(context.nvidia)} has no archive of {what} on {context.architecture}"
    if wanted and numbers(wanted) < _FIRST_MANIFEST[: len(numbers(wanted))]:
        return NoArchive(f"{cause}: NVIDIA's manifests begin with 8.5.", f"Please {_BY_HAND}.")
    if majors := sorted({row.cuda_major for row in offered if agree(row.version, wanted)}):
        cause += f", only for CUDA {' and '.join(map(str, majors))}"
    not_newer = [release for release in fitting if numbers(series(release)) <= numbers(series(wanted))]
    others = (not_newer or fitting[::-1])[:_OTHER_RELEASES]
    nearby = (row for release in others for name in _manifest_names(release) for row in _archives(context, name))
    for rows in (offered, nearby):
        if works := next((row for row in rows if cuda_major in (None, row.cuda_major)), None):
            return NoArchive(f"{cause}.", f"Ask for cuDNN {works.version}, or {_BY_HAND}.")
    return NoArchive(f"{cause}.", f"Check that the mirror carries {_REDIST}, or {_BY_HAND}.")
