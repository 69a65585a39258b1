"""NVIDIA's zips for Windows: which ones a release has, where their members go, and what a zip must not be.

The patterns are for .NET, and use only what Python reads alike.
"""

from __future__ import annotations

import re
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from ...module_utils._catalog.catalog import Catalog
from ...module_utils._catalog.redistributables import FULL, MANIFESTS, OLDEST_MANIFEST, PROFILERS
from ...module_utils._catalog.windows import ONLY_ON_WINDOWS, PLATFORM
from ...module_utils._cuda.cudnn.manifest import NoArchive, find_archive
from ...module_utils._cuda.toolkit.archive import NoManifest, Part, choose_parts, find_manifest
from ...module_utils._download.context import Download
from ...module_utils._download.download import listed_download
from ...module_utils._errors import Refusal
from ...module_utils._options.parsing import AUTO
from ...module_utils._plan.compatibility import cudnn_objection
from ...module_utils._plan.hardware import Target
from ...module_utils._stored import DAMAGE
from ...module_utils._version import numbers, series
from .remote import Downloader

Archive = dict[str, Any]  # an entry of a job's `archives`

CUDNN_FOLDERS = ("bin", "bin/x64", "include", "lib", "lib/x64")
CUDNN_FILES = r"/cudnn(?!_frontend|_backend_base)\w*\.(dll|lib|h)$"  # the C++ frontend is another product
_FOR_WINDOWS = "Give NVIDIA's zip for Windows on x86_64."
_BY_INSTALLER = "Run NVIDIA's installer, and this collection adds cuDNN. Or name a release from {} on."


def toolkit_archives(downloader: Downloader, version: str, components: Sequence[str]) -> tuple[str, list[Archive]]:
    """The release, and its zips. The driver is in none of them."""
    context = downloader.context
    try:
        release, manifest = find_manifest(context, version)
        parts = [part for part in choose_parts(context, release, manifest, components) if part.name not in PROFILERS]
        for name in ONLY_ON_WINDOWS if FULL in components else ():
            if entry := manifest.get(name, {}).get(PLATFORM):
                parts.append(Part(name, listed_download(context.nvidia.below(MANIFESTS), entry), True))
    except NoManifest as lack:
        raise Refusal(lack.cause, f"{_BY_INSTALLER.format(OLDEST_MANIFEST)} A mirror must hold {MANIFESTS}.") from None
    except DAMAGE:
        raise Refusal(f"The manifest of CUDA {version} is not in NVIDIA's format.", "Copy it again.") from None
    refusals = [_refusal(r"(?m)\.so(\.[0-9]+)*$", "is an archive for Linux.", _FOR_WINDOWS)]
    return release, [
        {**downloaded(downloader, part.download), "rules": _toolkit_rules(part), "refusals": refusals} for part in parts
    ]


def _toolkit_rules(part: Part) -> list[dict[str, str]]:
    if not part.whole:
        return _rules((r"^[^/]+/(bin/.+\.dll)$", "$1"))
    return _rules(
        (r"^[^/]+/([^/]+)$", f"doc/{part.name}/$1"),  # each has a LICENSE
        (r"^[^/]+/lib/([^/]+\.lib)$", "lib/x64/$1"),
        (r"^[^/]+/((?:demo_suite|visual_studio_integration)/.+)$", "extras/$1"),
        (r"^[^/]+/(?!\.gpufleet/)(.+)$", "$1"),
    )


def listed_cudnn(downloader: Downloader, versions: Sequence[str], cuda_major: int) -> tuple[str, Archive]:
    """The first of these releases that NVIDIA has a zip of."""
    lacks = []
    for version in versions:
        try:
            found = find_archive(downloader.context, version, cuda_major)
        except NoArchive as lack:
            lacks.append(lack)
        else:
            return found.version, downloaded(downloader, found.download)
    raise lacks[0]


def downloaded(downloader: Downloader, download: Download) -> Archive:
    return {"label": downloader.label(download.location), "sha256": download.sha256, "size": download.size}


def cudnn_rules(components: Collection[str]) -> list[dict[str, str]]:
    """By name, since the folders differ from cuDNN 7 to 9, and in the wheels."""
    kinds = {"dll": "bin", **({"h": "include", "lib": "lib/x64"} if "headers" in components else {})}
    name = r"cudnn(?!_frontend|_backend_base)\w*"
    return _rules(*((rf"^(?:.*/)?({name}\.{kind})$", f"{folder}/$1") for kind, folder in kinds.items()))


def cudnn_refusals(
    version: str, cuda_major: int, catalog: Catalog, targets: tuple[Target, ...]
) -> Iterator[dict[str, str]]:
    """Each is sought in the members' names, and in a last line `version=` with what the headers say."""
    yield _refusal(r"libcudnn\w*\.so", "is an archive for Linux.", _FOR_WINDOWS)
    yield _refusal(r"(?i)windows-a(rm|arch)64|/arm64/", "is built for Arm.", _FOR_WINDOWS)
    yield _refusal(r"\A(?![\s\S]*cudnn64_[0-9]+\.dll)", "holds no cuDNN for Windows.", _FOR_WINDOWS)
    yield _refusal(r"\nversion=\Z", "lacks the header with cuDNN's version.", _FOR_WINDOWS)
    yield _refusal(
        rf"(?:[0-9]_cuda|nvidia_cudnn_cu)(?!{cuda_major}(?![0-9]))([0-9]+)",
        f"is built for CUDA $1, and its toolkit is CUDA {cuda_major}.",
        f"Give the build for CUDA {cuda_major} as src, or leave src out.",
    )
    if version != AUTO:
        wanted = r"\.".join(map(str, numbers(version)[:3]))
        yield _refusal(
            rf"\nversion=(?!{wanted}\b)(.+)", f"holds cuDNN $1, and not {version}.", "Leave the version out."
        )
    for row in catalog.cudnn:
        if cause := cudnn_objection(row, cuda_major, targets):
            when = rf"\nversion={re.escape(series(row.version))}\."
            yield _refusal(when, f"does not fit. {cause}", "Give a src that fits, or leave it out.")


def check_on_controller(path: str, archive: Mapping[str, Any]) -> None:
    """What can be told without sending it, so that a wrong file is refused before the toolkit is installed."""
    try:
        with zipfile.ZipFile(path) as file:
            listing = "\n".join(file.namelist())
    except (OSError, zipfile.BadZipFile):
        raise Refusal(f"{archive['label']} is damaged, is for Linux, or is not a zip.", _FOR_WINDOWS) from None
    for refusal in archive["refusals"]:
        if found := re.search(refusal["when"], listing):
            cause = refusal["cause"].replace("$1", found[found.lastindex or 0])
            raise Refusal(f"{archive['label']} {cause}", refusal["fix"])


def _rules(*pairs: tuple[str, str]) -> list[dict[str, str]]:
    return [{"pattern": pattern, "to": to} for pattern, to in pairs]


def _refusal(when: str, cause: str, fix: str) -> dict[str, str]:
    return {"when": when, "cause": cause, "fix": fix}
