"""How and where a driver, toolkit or cuDNN is to be installed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

from .._errors import Refusal
from .._secrets import has_secret, quoted, shown_name
from .._stored import DAMAGE, from_stored
from .inline import as_data
from .parsing import AUTO, read_list, read_switch, read_word
from .upstreams import read_src_url

MAX_PATH = 1000
METHODS = {"toolkit": (AUTO, "package", "archive", "runfile", "conda"), "cudnn": (AUTO, "package", "archive", "conda")}
COMPONENT_CHOICES = {
    "toolkit": ("full", "compiler", "runtime", "development"),
    "cudnn": ("runtime", "headers", "static"),
}
KEYS = {
    "toolkit": ("version", "method", "prefix", "src", "checksum", "components", "cudnn"),
    "cudnn": ("version", "method", "prefix", "src", "checksum", "components", "replace", "remote_src"),
}

_RELEASE = r"(?P<version>[0-9]+(?:\.[0-9]+){1,3})"
# NVIDIA's file names, and the method that each is for.
_NAMES = {
    "driver": (
        ("package", rf"nvidia-driver-local-repo-[a-z0-9]+-{_RELEASE}.*\.(deb|rpm)"),
        ("runfile", rf"NVIDIA-Linux-\w+-{_RELEASE}.*\.run"),
        ("package", r".*\.(deb|rpm)"),
        ("runfile", r".*"),
    ),
    "toolkit": (
        ("package", rf"cuda-repo-\w+-[0-9]+-[0-9]+-local[_-]{_RELEASE}.*\.(deb|rpm)"),
        ("runfile", rf"cuda_{_RELEASE}_.*linux.*"),
        ("package", r".*\.(deb|rpm)"),
        ("runfile", r".*"),
    ),
    "cudnn": (
        ("package", rf"cudnn-local-repo-[a-z0-9]+-{_RELEASE}.*\.(deb|rpm)"),
        ("archive", rf"cudnn-(?:linux|windows)-\w+-{_RELEASE}_cuda(?P<cuda>[0-9]+).*"),
        ("archive", rf"cudnn-(?P<cuda>[0-9]+)\.[0-9]+-(?:linux|windows(?:10|7)?)-\w+-v{_RELEASE}\..*"),
        ("archive", rf"nvidia_cudnn_cu(?P<cuda>[0-9]+)-{_RELEASE}-.*"),
        ("package", r".*\.(deb|rpm)"),
        ("archive", r".*"),
    ),
}


SEEN = "__seen"  # the key under which the action plugin tells of a src on the controller


@dataclass(frozen=True)
class Seen:
    """What a look into a src told."""

    fingerprint: str
    changed_at: float
    release: str | None = None  # of a local-repository installer


@dataclass(frozen=True)
class Placement:
    method: str = AUTO
    prefix: str | None = None  # a toolkit's own home, a cuDNN's cuda_home, or a conda environment
    src: str | None = field(default=None, repr=False)
    checksum: str | None = None
    components: tuple[str, ...] = ()  # empty: the usual ones
    replace: bool = False  # a cuDNN that was copied in by hand
    remote_src: bool = True  # False: src lies on the controller
    version: str | None = None  # these two as the name of src tells them
    cuda_major: int | None = None
    seen: Seen | None = None
    link: str | None = None  # the prefix as it was given, where that is itself a link


ANYHOW = Placement()


def read_placement(kind: str, given: Mapping[object, object]) -> Placement:
    keys = KEYS[kind]
    if unknown := [str(key) for key in given if key not in (*keys, SEEN)]:
        raise Refusal(f"A {kind} entry has the key {quoted(unknown[0])[:42]}.", f"Use the keys {', '.join(keys)}.")
    method = read_word(f"The {kind}'s method", given.get("method"), METHODS[kind])
    prefix, src = (read_path(key, given.get(key)) for key in ("prefix", "src"))
    remote_src = read_switch("remote_src", given.get("remote_src", True))
    named: dict[str, str] = {}
    if src:
        method, named = _follow_from(kind, src, method, remote_src)
    if method == "conda" and prefix is None and kind == "toolkit":  # a cuDNN follows its toolkit
        raise Refusal("The method conda needs an environment.", "Give its name or its path as the prefix.")
    _check_prefix(prefix, method)
    parts = read_list("components", given.get("components") or [])
    components = (read_word(f"A {kind} component", part, COMPONENT_CHOICES[kind]) for part in parts)
    return Placement(
        method=method,
        prefix=prefix,
        src=src,
        checksum=read_checksum(given.get("checksum"), src),
        components=tuple(dict.fromkeys(components)),
        replace=read_switch("replace", given.get("replace")),
        remote_src=remote_src,
        version=named.get("version"),
        cuda_major=int(named["cuda"]) if "cuda" in named else None,
        seen=_read_seen(given.get(SEEN)),
    )


def read_driver_placement(src: object, checksum: object) -> Placement:
    """A checksum alone is that of NVIDIA's runfile."""
    path = read_path("nvidia_driver_src", src)
    method, named = _follow_from("driver", path, AUTO, True) if path else (AUTO, {})
    sha256 = read_checksum(checksum, path or "runfile")
    return Placement(method, src=path, checksum=sha256, version=named.get("version"))


def listed_urls(toolkit_version: object, cudnn_version: object) -> list[str]:
    """Each src that is a URL, in an order that a host and the controller agree on."""
    return list(_urls([as_data("cuda_toolkit_version", toolkit_version), as_data("cudnn_version", cudnn_version)]))


def _urls(value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        if "://" in (src := read_path("src", value.get("src")) or ""):
            yield src
        value = [value[key] for key in sorted(value, key=str)]
    for item in value if isinstance(value, (list, tuple)) else ():
        yield from _urls(item)


def _read_seen(value: object) -> Seen | None:
    try:
        return from_stored(Seen, value) if isinstance(value, Mapping) else None
    except DAMAGE:
        raise Refusal(f"{SEEN} is the collection's own key.", "Leave it out.") from None


def read_path(key: str, value: object) -> str | None:
    if value is None or value == "":
        return None
    if not isinstance(value, str) or len(value) > MAX_PATH or not value.strip().replace("\u3000", " ").isprintable():
        raise Refusal(f"{key} is not a path of up to {MAX_PATH} printable characters.", "Give one path.")
    return value.strip().rstrip("/") or "/"


def _follow_from(kind: str, src: str, method: str, remote_src: bool) -> tuple[str, dict[str, str]]:
    is_url = "://" in src
    if remote_src and not is_url and (not src.startswith(("/", "~")) or has_secret(src)):
        on_controller = ", or set remote_src: false for a file on the controller" if kind == "cudnn" else ""
        # Not quoted back: without a scheme, nothing tells a password from a file's name.
        raise Refusal(
            f"The {kind}'s src is neither a URL nor an absolute path.",
            f"Start it with https://, or give a path on the host{on_controller}.",
        )
    name = (unquote(read_src_url(src).url.partition("?")[0]) if is_url else src).rpartition("/")[2]
    follows, found = next((way, found) for way, pattern in _NAMES[kind] if (found := re.fullmatch(pattern, name)))
    if method not in (AUTO, follows):
        raise Refusal(f"{shown_name(src)} is for the method {follows}, and {method} is asked for.", "Leave method out.")
    return follows, found.groupdict()


def _check_prefix(prefix: str | None, method: str) -> None:
    if prefix is None or (method == "conda" and re.fullmatch(r"\w[\w.+-]*", prefix)):
        return
    if method == "package":
        raise Refusal("Packages choose their own directory, so they take no prefix.", "Leave method or the prefix out.")
    if not prefix.startswith(("/", "~")) or ":" in prefix:
        raise Refusal(
            f"The prefix {quoted(prefix)} is not absolute, or has a colon.", "Give an absolute path without a colon."
        )


def read_checksum(value: object, src: str | None) -> str | None:
    if not value:
        return None
    found = re.fullmatch(r"(?:sha-?256\s*[:=]\s*)?([0-9a-f]{64})(?:\s.*)?", str(value)[:MAX_PATH].strip().lower())
    if not found:
        raise Refusal("checksum is not a SHA-256.", "Give sha256: and the 64 hex digits that `sha256sum` prints.")
    if not src:
        raise Refusal("checksum is given without a src.", "Leave it out: NVIDIA's own files are checked anyway.")
    return found.group(1)
