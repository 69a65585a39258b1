"""Matches pip requirements against the catalog. On the controller, because hosts have no `packaging`."""

from __future__ import annotations

import contextlib
import difflib
import re
import unicodedata
from dataclasses import asdict
from functools import lru_cache

from ..module_utils._catalog.frameworks import FRAMEWORK_NAMES, FrameworkRelease, releases_of
from ..module_utils._errors import Refusal
from ..module_utils._options.parsing import MAX_ENTRIES, MAX_TEXT, UNSET
from ..module_utils._options.requested_stack import RequestedFramework
from ..module_utils._secrets import has_secret
from ..module_utils._version import numbers, series

with contextlib.suppress(ImportError):  # ansible-core depends on it, but ansible-test imports plugins without
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.specifiers import SpecifierSet

_ALIASES = {"pytorch": "torch", "tf": "tensorflow", "tensorflow-gpu": "tensorflow", "jaxlib": "jax"}
# A comma before a digit or an operator is inside a requirement; one before a name is between two.
_BETWEEN = re.compile(r"""['"]?\s*[,\n]\s*['"]?(?=[A-Za-z])(?![^\[]*\])|(?<=[0-9*\]])\s+(?=[A-Za-z])""")


def read_frameworks(value: object) -> tuple[RequestedFramework, ...]:
    entries = list(value) if isinstance(value, (list, tuple)) else [value]
    usable = (not entry or (isinstance(entry, str) and len(entry) <= MAX_TEXT) for entry in entries)
    if len(entries) > MAX_ENTRIES or not all(usable):
        raise Refusal(
            f"gpufleet_framework is not up to {MAX_ENTRIES} requirements of up to {MAX_TEXT} characters.",
            'Write it as "torch==2.8", or as a list of such.',
        )
    if any(has_secret(str(entry)) for entry in entries):  # now, since its parts would be quoted back
        raise Refusal(
            "gpufleet_framework cannot be a URL, or hold one.", 'Write a name and its bounds, as in "torch==2.8".'
        )
    texts = (unicodedata.normalize("NFKC", str(entry)).strip().lower() for entry in entries if entry)
    texts = (text[1:-1] if text.startswith("[") and text.endswith("]") else text for text in texts)
    frameworks = [_read(part.strip(" \r\"'")) for text in texts if text not in UNSET for part in _BETWEEN.split(text)]
    names = [requested.name for requested in frameworks]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise Refusal(f"gpufleet_framework names {twice} twice.", f'Join its bounds, as in "{twice}>=2.4,<2.9".')
    return tuple(frameworks)


@lru_cache(maxsize=256)
def _read(text: str) -> RequestedFramework:
    # "PyTorch 2.8", "torch=2.8" and "torch==2.8.x" are not pip's spelling, but mean one thing only.
    spelled = re.sub(r"^([a-z][a-z_-]*?(?:\[.*\])?)(?:\s*={1,2}\s*|[\s-]*)v?(?=[0-9])", r"\1==", text)
    spelled = re.sub(r"\.x\b", ".*", re.sub(r"==([0-9]+)$", r"==\1.*", spelled))
    try:
        requirement = Requirement(spelled)
    except InvalidRequirement:
        requirement = None
    if requirement is None or requirement.url or requirement.marker:
        raise Refusal(
            f"gpufleet_framework cannot be {text!r}.", 'Write a name and its bounds, as in "torch>=2.7,<2.9".'
        )
    name = _ALIASES.get(requirement.name, requirement.name)
    if name not in FRAMEWORK_NAMES:
        close = difflib.get_close_matches(name, [*FRAMEWORK_NAMES, *_ALIASES], n=1, cutoff=0.5)
        hint = f"Did you mean {_ALIASES.get(close[0], close[0])}? " if close else ""
        raise Refusal(
            f"gpufleet_framework names {name!r}, which the catalog does not know.",
            f"{hint}Use {', '.join(FRAMEWORK_NAMES)}.",
        )

    bounds, cuda = _split_build(requirement, text)
    releases = releases_of(name)
    keys = tuple(release.key for release in releases if _matches(release, bounds))
    near = max((bound.version.removesuffix(".*") for bound in bounds), key=numbers, default="")
    newest = numbers(releases[0].series)
    floors = [bound for bound in bounds if not bound.operator.startswith(("<", "!"))]
    if not keys and any(numbers(bound.version)[:2] + (0,) * (bound.operator == ">") > newest for bound in floors):
        newer = series(near) if numbers(near)[:2] > newest else f"after {releases[0].series}"
        return RequestedFramework(text, name, (releases[0].key,), cuda, newer)
    return RequestedFramework(text, name, keys, cuda, near=near)


def _split_build(requirement: Requirement, text: str) -> tuple[SpecifierSet, str | None]:
    """jax[cuda12] and torch==2.8.0+cu126 name their CUDA. A preview counts as its release."""
    specifier = str(requirement.specifier)
    local = re.search(r"\+([^,]*)", specifier)
    build = local and re.fullmatch(r"cu([0-9]{2})([0-9])", local.group(1))
    if local and not build:
        raise Refusal(f"{text!r} names no CUDA build.", "Leave the + part out, or write it as +cu126.")
    extra = re.search(r"cuda([0-9]{2})", " ".join(requirement.extras))
    bounds = SpecifierSet(re.sub(r"\+[^,]*|\.?(a|b|rc|dev|post)[0-9]*", "", specifier))
    return bounds, ".".join(build.groups()) if build else extra.group(1) if extra else None


def _matches(release: FrameworkRelease, bounds: SpecifierSet) -> bool:
    """The catalog lists series, so any patch that the bounds allow will do."""
    first, last = release.patches
    named = [numbers(bound.version)[2] for bound in bounds if len(numbers(bound.version)) > 2]
    patches = {first, last, *(patch + step for patch in named for step in (0, 1) if first <= patch + step <= last)}
    # `!=2.8` and `>2.8` speak of the series, as `==2.8` does.
    for bound in bounds:
        if numbers(bound.version) == numbers(release.series) and bound.operator in ("!=", ">", "=="):
            if bound.operator != "==":
                return False
            bounds = SpecifierSet(",".join(str(other) for other in bounds if other != bound))
    return any(bounds.contains(f"{release.series}.{patch}") for patch in patches)


def frameworks_for_host(value: object) -> list[dict[str, object]]:
    """Matched here, since hosts have no `packaging`."""
    return [{**asdict(requested), "releases": list(requested.releases)} for requested in read_frameworks(value)]
