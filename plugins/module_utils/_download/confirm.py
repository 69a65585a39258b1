"""Asks a server whether it has a file, without downloading it."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from .._errors import Refusal
from .._options.upstreams import Location
from .._retry import Transient, retry
from .context import Download, RunContext
from .transfer import Forbidden, NotFound, UnknownMethod, peek, shown
from .unpack import is_web_page, login_page

_AT_ONCE = 8
_SHORT_TIMEOUT = 5


class _OtherSize(Refusal):
    pass


def confirm(context: RunContext, download: Download) -> int:
    """Returns its size, or 0 where nothing tells it."""
    passing = (Transient, NotFound, _OtherSize) if download.listed else (Transient,)
    return retry(context.retries, partial(_ask, context, download), passing)


def _ask(context: RunContext, download: Download) -> int:
    # Some servers refuse HEAD or answer it carelessly, and a signed link is valid for GET alone.
    with suppress(Refusal):
        head = peek(context, download.location, 0)
        if head.size and download.size in (None, head.size) and "html" not in head.content_type:
            return head.size
    found = peek(context, download.location, 512)
    if is_web_page(found.start):
        raise login_page(shown(download.location), "the file")
    if found.size is not None and download.size not in (None, found.size):
        raise _OtherSize(
            f"{shown(download.location)} has {found.size} bytes, and its manifest says {download.size}.",
            "Copy the file to the mirror again.",
        )
    return found.size or download.size or 0


def require_listed(context: RunContext, locations: Sequence[Location], fix: str) -> None:
    """For files that another program will fetch, with proxies and logins of its own: only a clear no counts."""
    out_of_reach, answers = threading.Event(), threading.Event()
    forbidden: list[Location] = []

    def is_missing(location: Location) -> bool:
        try:
            if not out_of_reach.is_set():
                retry(context.retries, partial(_touch, context, location), (NotFound,))  # a mirror may be synchronising
                answers.set()
        except NotFound:
            out_of_reach.set()  # one is enough
            return True
        except Forbidden:
            forbidden.append(location)
        except Refusal:
            out_of_reach.set()
        return False

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        missing = [location for location, gone in zip(locations, pool.map(is_missing, locations)) if gone]
    missing += forbidden if answers.is_set() else []  # as S3 and its like say it
    if missing:
        raise Refusal(f"The index lists {shown(missing[0])}, which is not there.", fix)


def _touch(context: RunContext, location: Location) -> None:
    try:
        peek(context, location, 0, _SHORT_TIMEOUT)
    except Refusal as refusal:
        if isinstance(refusal, Transient) and not isinstance(refusal, UnknownMethod):
            raise
        peek(context, location, 1, _SHORT_TIMEOUT)
