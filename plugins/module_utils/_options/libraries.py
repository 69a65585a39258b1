"""cuda_libraries, as people write it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote

from .._catalog.libraries import LIBRARIES, Library
from .._errors import Refusal
from .._secrets import has_secret, quoted, shown_name
from .._version import agree, major
from .inline import as_data
from .parsing import AUTO, MAX_ENTRIES, MAX_TEXT, NONE, UNSET, read_exact_version, read_word
from .placement import read_checksum, read_path
from .upstreams import read_src_url

VARIABLE = "cuda_libraries"
PACKAGE, ARCHIVE = "package", "archive"
_KEYS = ("version", "method", "src", "checksum")
_RELEASE = r"(?P<version>[0-9]+(?:\.[0-9]+){1,3})"
# Of NVIDIA's wheels, redistributable archives, and NCCL's two kinds of archive.
_FILE_NAMES = (
    rf"_cu(?P<cuda>[0-9]+)-{_RELEASE}",
    rf"-{_RELEASE}_cuda(?P<cuda>[0-9]+)",
    rf"_{_RELEASE}-[0-9]+\+cuda(?P<cuda>[0-9]+)",
    rf"-{_RELEASE}-archive",
)


class RequestedLibrary(NamedTuple):
    library: Library
    version: str = AUTO
    method: str = AUTO
    src: str | None = None
    checksum: str | None = None
    cuda_major: int | None = None  # as the name of src tells it


def read_libraries(value: object) -> list[RequestedLibrary]:
    """A library may come several times, with a src for each CUDA major."""
    entries = list(_entries(as_data(VARIABLE, value), depth=0))
    if len(entries) > MAX_ENTRIES:
        raise Refusal(f"{VARIABLE} has {len(entries)} entries.", f"Give at most {MAX_ENTRIES}.")
    rows = list(dict.fromkeys(row for name, given in entries if (row := _read(name, given))))
    kinds = [(row.library.title, bool(row.src), row.cuda_major) for row in rows]
    if twice := [kind[0] for kind in kinds if kinds.count(kind) > 1]:
        raise Refusal(f"{VARIABLE} names {twice[0]} twice.", "Name it once, or with one src for each CUDA major.")
    return rows


def _as_list(value: object) -> list[object]:
    return (value or [None]) if isinstance(value, list) else [value]


def _entries(value: object, depth: int) -> Iterator[tuple[object, object]]:
    """Each name, with what is said of it."""
    if isinstance(value, Mapping) and "name" in value:
        yield value["name"], {key: item for key, item in value.items() if key != "name"}
    elif isinstance(value, Mapping):
        yield from ((name, row) for name, rows in value.items() for row in _as_list(rows))
    elif isinstance(value, (list, tuple)):
        if depth:
            raise Refusal(f"{VARIABLE} has a list inside a list.", "Give one list, such as [nccl, cutensor].")
        yield from (entry for item in value[: MAX_ENTRIES + 1] for entry in _entries(item, 1))
    elif (text := str(value).strip("\ufeff\"' \t\r\n")).lower() not in UNSET:
        if len(text) > MAX_TEXT:
            raise Refusal(f"{VARIABLE} has a text of over {MAX_TEXT} characters.", "Give a list of names.")
        for word in re.split(r"\s*,\s*|(?<![=:@\s])\s+(?![=:@\s]|v?[0-9])", text):
            found = re.fullmatch(r"([A-Za-z_]+)(?:\s*(?:==?|[:@ -])\s*(.+))?", word)
            yield from [(found[1], found[2]) if found else (word, None)] if word else ()


def _read(name: object, given: object) -> RequestedLibrary | None:
    library = LIBRARIES.get(str(name).strip().lower().removeprefix("lib").replace("_", ""))
    if library is None:
        fix = f"Choose among {', '.join(LIBRARIES)}. cuDNN has its own variable, cudnn_version."
        raise Refusal(f"{VARIABLE} has no library {quoted(name)[:60]}.", fix)
    where = f"{library.name} in {VARIABLE}"
    entry = given if isinstance(given, Mapping) else {"version": given}
    if unknown := [str(key) for key in entry if key not in _KEYS]:
        raise Refusal(f"{where} has the key {quoted(unknown[0])[:42]}.", f"Use the keys {', '.join(_KEYS)}.")
    version = read_exact_version(where, entry.get("version"))
    if version == NONE:
        return None
    method = read_word(f"The method of {where}", entry.get("method"), (AUTO, PACKAGE, ARCHIVE))
    src = read_path("src", entry.get("src"))
    row = RequestedLibrary(library, version, method, src, read_checksum(entry.get("checksum"), src))
    if src:
        return _with_src(row, src, where)
    if method == ARCHIVE and not library.manifest_key:
        fix = "Leave method out, or give NVIDIA's wheel or archive as src."
        raise Refusal(f"NVIDIA lists no archives of {library.title}.", fix)
    return row


def _with_src(row: RequestedLibrary, src: str, where: str) -> RequestedLibrary:
    if "://" not in src and (not src.startswith(("/", "~")) or has_secret(src)):
        fix = "Start it with https://, or give a path on the host."
        raise Refusal(f"The src of {where} is neither a URL nor an absolute path.", fix)
    if "://" in src and not row.checksum:
        raise Refusal(f"The src of {where} is a URL, and has no checksum.", "Give checksum: sha256:... beside it.")
    name = (unquote(read_src_url(src).url.partition("?")[0]) if "://" in src else src).rpartition("/")[2]
    if row.library.name == "tensorrt" or row.method == PACKAGE or name.endswith((".deb", ".rpm")):
        raise Refusal(f"{where} has a src, and packages come only from a repository.", "Leave src out.")
    told = next((found.groupdict() for pattern in _FILE_NAMES if (found := re.search(pattern, name))), {})
    version = told.get("version", row.version)
    if version == AUTO:
        raise Refusal(f"The name of {shown_name(src)} does not tell its version.", f"Give version for {where}.")
    if not agree(version, row.version):
        fix = f"Ask for that version, or give the file of {row.version} as src."
        raise Refusal(f"{shown_name(src)} is version {version}, and {where} asks for {row.version}.", fix)
    return row._replace(version=version, method=ARCHIVE, cuda_major=major(told["cuda"]) if "cuda" in told else None)
