"""One request at a time: opening a URL, and reading it."""

from __future__ import annotations

import os
import re
import string
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any
from urllib.parse import quote, unquote, urljoin, urlsplit

from .._errors import Refusal
from .._options.upstreams import Location
from .._retry import Transient
from .._secrets import masked, redact
from .context import RunContext

TIMEOUT = 30
_MAX_REDIRECTS = 10
_CHUNK = 1 << 18


class NotFound(Refusal):
    """HTTP 404, or a missing file."""


class Forbidden(Refusal):
    """HTTP 403."""


class UnknownMethod(Transient):
    """HTTP 501, as from a server that does not know HEAD."""


def shown(location: Location) -> str:
    """Without the query, which in a signed link is a credential."""
    return masked(location.url).partition("?")[0]


@dataclass
class Response:
    location: Location
    body: IO[bytes]
    start: int  # the offset of the body's first byte: 0 where the server would not resume
    length: int | None
    downgraded: bool = False  # redirected from https to http

    def chunks(self) -> Iterator[bytes]:
        received = 0
        while chunk := _read(self.location, self.body, _CHUNK):
            received += len(chunk)
            yield chunk
        if self.length is not None and received < self.length:
            raise _unreachable(self.location, f"the connection closed after {received} of {self.length} bytes")


@contextmanager
def request(context: RunContext, location: Location, offset: int = 0) -> Iterator[Response]:
    response = _open_file(location) if location.url.startswith("file:") else _open_http(context, location, offset)
    with closing(response.body):
        yield response


@dataclass(frozen=True)
class Glimpse:
    size: int | None  # of the whole file
    content_type: str
    start: bytes


def peek(context: RunContext, location: Location, length: int, timeout: int | None = None) -> Glimpse:
    """Asks for the first `length` bytes, and with HEAD for none. A server that sends more is cut off."""
    if location.url.startswith("file:"):
        with request(context, location) as response:
            return Glimpse(response.length, "", response.body.read(length))
    method, span = ("GET", f"0-{length - 1}") if length else ("HEAD", "")
    with closing(_send(location, context.ca_path, method, span, timeout or TIMEOUT)) as body:
        told = body.headers.get("Content-Range", "").rpartition("/")[2]
        size = told if body.status == 206 else body.headers.get("Content-Length", "")
        start = _read(location, body, length) if length else b""
        return Glimpse(int(size) if size.isdecimal() else None, body.headers.get("Content-Type", ""), start)


def read_start(location: Location, length: int, ca_path: str | None) -> bytes:
    """At most `length` bytes of a file that should be small."""
    with closing(_send(location, ca_path, "GET", "", TIMEOUT)) as body:
        return _read(location, body, length)


def _read(location: Location, body: IO[bytes], length: int) -> bytes:
    from http.client import HTTPException

    try:
        return body.read(length)
    except (OSError, HTTPException) as error:
        raise _unreachable(location, str(error)) from None


def _open_file(location: Location) -> Response:
    path = unquote(urlsplit(location.url).path)
    if not os.path.isfile(path):
        raise NotFound(f"{path} is no file on this host.", "Check the address, and that the mirror carries the file.")
    return Response(location, open(path, "rb"), 0, os.path.getsize(path))


def _follow_redirects(location: Location, redirects: int = _MAX_REDIRECTS, **options: Any) -> Any:
    """Follows redirects itself, since urllib would take the proxy's login along to a host that it reaches directly."""
    from urllib.error import HTTPError

    from ansible.module_utils.urls import open_url

    try:
        return open_url(
            location.url,
            url_username=location.username,
            url_password=location.password,
            force_basic_auth=bool(location.username),
            follow_redirects="none",
            decompress=False,
            **options,
        )
    except HTTPError as error:
        target = error.headers.get("Location") if error.code in (301, 302, 303, 307, 308) else None
        url = urljoin(location.url, quote(target or "", safe=string.punctuation, encoding="latin-1"))
        if not target or not redirects or not url.startswith(("http://", "https://")):
            raise
    is_same_server = urlsplit(url)[:2] == urlsplit(location.url)[:2]
    return _follow_redirects(replace(location, url=url) if is_same_server else Location(url), redirects - 1, **options)


def _send(location: Location, ca_path: str | None, method: str, span: str, timeout: int) -> Any:
    from http.client import HTTPException
    from urllib.error import HTTPError

    from ansible.module_utils.urls import ConnectionError as UrlError

    if ca_path and not os.path.exists(ca_path):
        raise Refusal(f"ca_path {ca_path} is not on this host.", "Give the PEM file of your CA.")
    try:
        headers = {"Range": f"bytes={span}"} if span else {}
        return _follow_redirects(location, method=method, headers=headers, ca_path=ca_path, timeout=timeout)
    except HTTPError as error:
        if error.code == 416 and span:
            return _send(location, ca_path, method, "", timeout)
        if error.code >= 500 or error.code in (408, 429):
            kind = UnknownMethod if error.code == 501 else Transient
            raise _unreachable(location, f"HTTP {error.code}", kind) from None
        raise {403: Forbidden, 404: NotFound}.get(error.code, Refusal)(
            f"Could not fetch {shown(location)}: HTTP {error.code}.",
            "Check the address and the credentials, also in gpufleet_mirror and gpufleet_proxy,"
            " and that the mirror carries the file.",
        ) from None
    except (OSError, HTTPException, UrlError, ValueError) as error:
        _refuse_untrusted(location, error)
        raise _unreachable(location, str(error)) from None


def _open_http(context: RunContext, location: Location, offset: int) -> Response:
    body = _send(location, context.ca_path, "GET", f"{offset}-" if offset else "", TIMEOUT)
    resumed = re.match(r"bytes ([0-9]+)-", body.headers.get("Content-Range", "")) if body.status == 206 else None
    start = int(resumed.group(1)) if resumed else 0
    if offset and start not in (0, offset):
        body.close()
        return _open_http(context, location, 0)
    length = body.headers.get("Content-Length", "")
    downgraded = location.url.startswith("https:") and not body.geturl().startswith("https:")
    return Response(location, body, start if offset else 0, int(length) if length.isdecimal() else None, downgraded)


def _refuse_untrusted(location: Location, error: Exception) -> None:
    import ssl

    if isinstance(getattr(error, "reason", None), ssl.SSLCertVerificationError):
        raise Refusal(
            f"The certificate of {shown(location)} is not trusted: {error}.",
            "For a private CA, give its PEM file as gpufleet_ca_path, or add it to the host's trust store.",
        ) from None


def _unreachable(location: Location, detail: str, kind: type[Transient] = Transient) -> Transient:
    detail = re.sub(r"\?\S+", "", redact(detail))
    return kind(
        f"Could not fetch {shown(location)}: {detail}.",
        "Check gpufleet_mirror or the address, and this host's network and proxy. The next run resumes.",
    )
