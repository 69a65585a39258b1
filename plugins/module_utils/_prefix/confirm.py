"""Asks a server whether it has a file, without downloading it."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from .._errors import Refusal
from .site import Download, Site
from .transfer import NotFound, Transient, peek, retry, shown
from .unpack import is_web_page


class _OtherSize(Refusal):
    pass


def confirm(site: Site, download: Download) -> int:
    """Returns its size, or 0 where nothing tells it."""
    return retry(
        site, partial(_ask, site, download), (Transient, NotFound, _OtherSize) if download.listed else (Transient,)
    )


def _ask(site: Site, download: Download) -> int:
    # Some servers refuse HEAD or answer it carelessly, and a signed link is valid for GET alone.
    with suppress(Refusal):
        head = peek(site, download.location, 0)
        if head.size and download.size in (None, head.size) and "html" not in head.content_type:
            return head.size
    found = peek(site, download.location, 512)
    if is_web_page(found.start):
        raise Refusal(
            f"{shown(download.location)} is an HTML page, most likely a login, and not the file.",
            "Log in and download the file in a browser, then give it as src.",
        )
    if found.size is not None and download.size not in (None, found.size):
        raise _OtherSize(
            f"{shown(download.location)} has {found.size} bytes, and its manifest says {download.size}.",
            "Copy the file to the mirror again.",
        )
    return found.size or download.size or 0
