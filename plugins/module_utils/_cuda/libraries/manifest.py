"""Finds a library's archive in NVIDIA's redistributable manifests."""

from __future__ import annotations

import re

from ..._catalog.redistributables import PLATFORMS
from ..._download.context import Download, RunContext
from ..._download.download import fetch_json, listed_download
from ..._download.transfer import shown
from ..._errors import Refusal
from ..._options.libraries import VARIABLE
from ..._plan.libraries import LibraryChoice
from ..._plan.locked import LOCK_AGAIN
from ..._stored import DAMAGE
from ..._version import major, numbers, starts_with

_BY_HAND = "give NVIDIA's wheel or archive as its src"


def find_archive(context: RunContext, choice: LibraryChoice) -> tuple[str, Download]:
    """The whole version, and its file."""
    folder = context.nvidia.below(f"compute/{choice.library.name}/redist")
    for name in _manifest_names(choice):
        location = folder.below(f"redistrib_{name}.json")
        if (manifest := fetch_json(context, location)) is None:
            continue
        try:
            product = manifest[choice.library.manifest_key]
            version = re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,4}){1,3}", product["version"])[0]  # type: ignore[index]
            entry = product.get(PLATFORMS.get(context.architecture), {}).get(f"cuda{major(choice.cuda)}")
            download = listed_download(folder, entry) if entry and starts_with(version, choice.version) else None
        except DAMAGE:
            fix = f"Copy the manifest to the mirror again, or {_BY_HAND}."
            raise Refusal(f"{shown(location)} is not a manifest of {choice.library.title}.", fix) from None
        if download and choice.checksum not in (None, download.sha256):
            raise Refusal(
                f"{choice} is locked with the checksum {choice.checksum}, and its source now has {download.sha256}.",
                f"Put the original files back on the mirror. If the new ones are right, {LOCK_AGAIN}.",
            )
        if download:
            return version, download
    raise Refusal(
        f"{shown(folder)} has no archive of {choice} on {context.architecture}.",
        f"In {VARIABLE}, name a release by three numbers, such as {choice.library.manifests[0]}, or {_BY_HAND}.",
    )


def _manifest_names(choice: LibraryChoice) -> list[str]:
    """NVIDIA has no list of them, so a release that the catalog lacks has to be named."""
    parts = numbers(choice.version)
    known = [name for name in choice.library.manifests if numbers(name)[: len(parts)] == parts[:3]]
    return known or ([".".join(map(str, (*parts, 0)[:3]))] if len(parts) > 1 else [])
