"""The virtual environments that the user asked for, checked and in one spelling."""

from __future__ import annotations

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from .._catalog.frameworks import FRAMEWORK_NAMES, OTHER_NAMES
from .._errors import Refusal
from .._secrets import has_secret, public_url, quoted
from .inline import as_data
from .parsing import MAX_ENTRIES, UNSET, read_word
from .upstreams import Location, read_location

VARIABLE = "gpufleet_environments"
MAX_CHARACTERS = 1_000_000
MAX_LINE = 1000  # without its hashes
MAX_PATH = 200

_KEYS = ("requirements", "python", "state")
_FORM = "Write it as {/opt/envs/train: [torch==2.8, numpy]}."
# The scripts that venv and pip write put the path into shell code, and older ones do not quote it.
_PATH = re.compile(r"(/[\w.+@,=-]+)+", re.ASCII)
_COMMENT = re.compile(r"(?:^|\s)#.*")
_OPTION = re.compile(r"(?:^| )(?=-)")
_BETWEEN = re.compile(r" ?, ?(?=[A-Za-z])(?![^\[]*\])")
_HEAD = re.compile(r"([A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?) ?(\[[\w ,.-]*\])? ?(.*)", re.ASCII)
_BOUND = r"(?:[=!<>~]=|===|[<>]) ?v?[0-9][\w.*+!-]*"
_BOUNDS = re.compile(rf"(?:\( ?)?(?:{_BOUND}(?: ?, ?{_BOUND})*)?(?: ?\))?", re.ASCII)
_LOOSE_BOUND = re.compile(r"=? ?v?[0-9][\w.*+]*", re.ASCII)  # "torch=2.8" and "PyTorch 2.8", which the planner reads
_URL = re.compile(r"@ ?((?:git\+)?https?://\S+|git\+ssh://\S+)")
_PYTORCH_INDEX = re.compile(r"/whl/(cpu|cu[0-9]{3})/?$")


@dataclass(frozen=True)
class Requirement:
    name: str  # as indexes spell it
    text: str  # for pip, without its hashes
    bounds: str = ""
    is_url: bool = False
    has_marker: bool = False
    hashes: tuple[str, ...] = ()

    @property
    def line(self) -> str:
        return " ".join([self.text, *(f"--hash={digest}" for digest in self.hashes)])


@dataclass(frozen=True)
class RequestedEnvironment:
    path: str
    state: str = "present"
    requirements: tuple[Requirement, ...] = ()
    python: str | None = None  # a path, or a version such as 3.11
    index: Location | None = None
    pytorch_build: str | None = None  # cpu or such as cu126, from the line that names PyTorch's index

    @property
    def cpu_only(self) -> tuple[str, ...]:
        """The frameworks that are asked for without CUDA."""

        def lacks_cuda(row: Requirement) -> bool:
            if row.name == "torch":
                return bool(re.search(r"(\+|%2B)cpu", row.text)) or (
                    self.pytorch_build == "cpu" and "+" not in row.text
                )
            return row.name == "tensorflow-cpu" or bool(re.match(r"jax ?\[.*\b(cpu|tpu)\b", row.text))

        return tuple(sorted({row.name.removesuffix("-cpu") for row in self.requirements if lacks_cuda(row)}))

    @property
    def has_hashes(self) -> bool:
        return any(row.hashes for row in self.requirements)

    @property
    def digest(self) -> str:
        """Stored on hosts and in lockfiles. Order, spaces, case, the index and a new password do not change it."""
        texts = (_URL.sub(lambda url: "@" + _without_secret(url[1]), row.line) for row in self.requirements)
        lines = sorted({text.replace(" ", "").lower() for text in texts})
        return hashlib.sha256("\n".join([self.python or "", self.pytorch_build or "", *lines]).encode()).hexdigest()


def _without_secret(url: str) -> str:
    return public_url(url) + "".join(url.partition("#")[1:])


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def read_environments(value: object, state: str | None = None) -> tuple[RequestedEnvironment, ...]:
    """The `state` absent holds for all of them."""
    value = as_data(VARIABLE, value)
    if not value or (isinstance(value, str) and value.strip().lower() in UNSET):
        return ()
    if not isinstance(value, Mapping):
        raise Refusal(f"{VARIABLE} is not a mapping from paths to requirements.", _FORM)
    if len(value) > MAX_ENTRIES:
        raise Refusal(f"{VARIABLE} has {len(value)} entries.", f"Give at most {MAX_ENTRIES}.")
    rows = [_environment(_path(path), entry, state) for path, entry in value.items()]
    for one, other in ((one, other) for one in rows for other in rows if one is not other):
        if f"{one.path}/".startswith(f"{other.path}/"):
            raise Refusal(f"{VARIABLE} has {one.path} twice, or inside another.", "Give each a directory of its own.")
    return tuple(rows)


def _path(given: object) -> str:
    path = re.sub("^/+", "/", os.path.normpath(str(given).strip()))
    if len(path) > MAX_PATH or not _PATH.fullmatch(path):
        raise Refusal(
            f"{VARIABLE} has the key {quoted(str(given))[:80]}, which cannot be the path of an environment.",
            f"Give an absolute path of at most {MAX_PATH} letters, digits and the signs . _ - + @ , =",
        )
    return path


def _environment(path: str, entry: object, state: str | None) -> RequestedEnvironment:
    where = f"{VARIABLE} for {path}"
    entry = as_data(where, entry) if isinstance(entry, str) and entry.lstrip().startswith("{") else entry
    keys = entry if isinstance(entry, Mapping) else {"requirements": entry}
    if unknown := [key for key in keys if key not in _KEYS]:
        raise Refusal(f"{where} has the key {quoted(str(unknown[0]))[:42]}.", f"Use the keys {', '.join(_KEYS)}.")
    if "absent" in (state, read_word(f"The state in {where}", keys.get("state"), ("present", "absent"))):
        return RequestedEnvironment(path, "absent")
    found = RequestedEnvironment(path, python=_python(where, keys.get("python")))
    requirements: list[Requirement] = []
    for line in _lines(where, keys.get("requirements")):
        text, *options = _OPTION.split(line)
        if len(text) > MAX_LINE:
            raise Refusal(f"{where} has a line of over {MAX_LINE} characters.", "Give one requirement on each line.")
        hashes = []
        for option in options:
            if text and (digest := re.fullmatch(r"--hash[= ](sha(?:256|384|512):[0-9a-f]+)", option)):
                hashes.append(digest[1])
            else:
                found = _with_index(where, found, option)
        parts = [text] if re.search("[;@]", text) else _BETWEEN.split(text)
        requirements += [_requirement(where, part, tuple(hashes)) for part in parts if part]
    return replace(found, requirements=tuple(requirements))


def _python(where: str, value: object) -> str | None:
    text = str(value or "").strip()
    if text.lower() in (*UNSET, "auto", "python", "python3", "3"):
        return None
    if version := re.fullmatch(r"(?i)(?:python ?)?(3\.(?:9|[1-9][0-9]))", text):
        return version[1]
    if not text.startswith("/") or not text.isprintable():
        fix = 'Give the absolute path of an interpreter, or a quoted version from "3.9" on, such as "3.10".'
        raise Refusal(f"The python in {where} cannot be {quoted(value)[:80]}.", fix)
    return text


def _lines(where: str, value: object) -> Iterator[str]:
    value = as_data(where, value)
    entries = [entry for entry in (value if isinstance(value, (list, tuple)) else [value]) if entry is not None]
    if not all(isinstance(entry, str) for entry in entries):
        raise Refusal(f"{where} is not pip requirements.", _FORM)
    if sum(map(len, entries)) > MAX_CHARACTERS:
        raise Refusal(f"{where} is longer than {MAX_CHARACTERS:,} characters.", "Leave out the hashes or comments.")
    texts: list[str] = []
    for entry in entries:
        if "\0" in entry:
            raise Refusal(f"{where} is not UTF-8 text. PowerShell writes UTF-16.", "Save the file as UTF-8.")
        text = unicodedata.normalize("NFKC", entry).replace("\ufeff", "").strip()
        if texts and text.startswith(("<", ">", "!=", "==", "~=")):
            texts[-1] += f",{text}"  # YAML cuts [torch>=2.7,<2.9] at the comma
        else:
            texts.append(text)
    whole = "\n".join(_COMMENT.sub("", line).rstrip() for text in texts for line in text.splitlines())
    lines = (" ".join(line.split()) for line in f"{whole}\n".replace("\\\n", " ").split("\n"))
    return filter(None, lines)


def _with_index(where: str, found: RequestedEnvironment, option: str) -> RequestedEnvironment:
    name, url = (*re.split("[= ]", option, maxsplit=1), "")[:2]
    if name not in ("-i", "--index-url", "--extra-index-url"):
        shown = name if re.fullmatch(r"-[a-zA-Z]|--[a-z-]{1,30}", name) else "that starts with -"
        raise Refusal(
            f"{where} has the option {shown}. Only --index-url and --hash are followed.",
            "Remove it. For a file, give its text: \"{{ lookup('file', 'requirements.txt') }}\".",
        )
    location = read_location(url.strip("\"'"))
    if location is None:
        fix = "Give an http://, https:// or file:// URL, and percent-encode signs in a password."
        raise Refusal(f"{where} has an index that is not a usable URL.", fix)
    build = _PYTORCH_INDEX.search(location.url)
    if build and re.match(r"https://download(-r2)?\.pytorch\.org/whl/", location.url):
        return replace(found, pytorch_build=build[1])
    if name == "--extra-index-url" or found.index not in (None, location):
        raise Refusal(
            f"{where} has a second index. pip would take each package from the one with the higher version, so a"
            " stranger's package could replace yours.",
            "Give one --index-url that has all packages, or name a private package as `name @ URL`. For a copy of"
            " PyTorch's index, set the key pytorch of gpufleet_mirror.",
        )
    return replace(found, index=location, pytorch_build=build[1] if build else found.pytorch_build)


def _requirement(where: str, text: str, hashes: tuple[str, ...]) -> Requirement:
    spelled, marker = (*re.split(" ;|; " if "@" in text else ";", text, maxsplit=1), "")[:2]
    if head := _HEAD.fullmatch(spelled.strip()):
        name, rest = canonical(head[1]), head[3]
        name = OTHER_NAMES.get(name, name)
        is_url = bool(_URL.fullmatch(rest))
        is_file = not rest and head[1].endswith((".txt", ".whl", ".tar.gz", ".zip"))
        is_bounded = _BOUNDS.fullmatch(rest) or (name in FRAMEWORK_NAMES and _LOOSE_BOUND.fullmatch(rest))
        if (is_url or is_bounded) and not is_file and text.isprintable():
            bounds = "" if is_url else re.sub("[ ()]", "", rest)
            return Requirement(name, text, bounds, is_url, bool(marker), hashes)
    shown = "a line with a URL" if has_secret(text) or "://" in text else f'"{ascii(text[:80])[1:-1]}"'
    raise Refusal(
        f"{where} has {shown}, which is not a requirement.",
        'Give one on each line, such as "numpy<3" or "name @ https://...". For a requirements file, give its text:'
        " \"{{ lookup('file', 'requirements.txt') }}\".",
    )
