"""Matches pip requirements against the catalog. On the controller, because hosts have no `packaging`."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import lru_cache

from ansible.utils.display import Display

from ..module_utils._catalog.frameworks import PYTORCH_INDEX, FrameworkRelease, releases_of
from ..module_utils._catalog.systems import REPOSITORY_ARCHITECTURES
from ..module_utils._errors import Refusal
from ..module_utils._options.parsing import MAX_ENTRIES
from ..module_utils._options.requested_stack import RequestedFramework
from ..module_utils._version import agree, numbers
from ._requirements import Index, Line, read_lines

with contextlib.suppress(ImportError):  # ansible-core depends on it, but ansible-test imports plugins without
    from packaging.specifiers import SpecifierSet

MAX_LINES = 100


def frameworks_for_host(value: object) -> list[dict[str, object]]:
    """As a module's option."""
    warnings: list[str] = []
    frameworks = read_frameworks(value, warnings)
    for warning in warnings:
        Display().warning(warning)
    return [
        {key: list(item) if isinstance(item, tuple) else item for key, item in asdict(requested).items()}
        for requested in frameworks
    ]


def read_frameworks(value: object, warnings: list[str] | None = None) -> tuple[RequestedFramework, ...]:
    """Lines that can all hold become one requirement. Those that cannot stay apart, and each is planned for."""
    if isinstance(value, Mapping) and set(value) == {"general", "environments"}:  # from `with_environments`
        from ._environment_frameworks import environment_frameworks

        general = read_frameworks(value["general"], warnings)
        return (*general, *environment_frameworks(value["environments"], general, read_frameworks))
    lines = read_lines(value, [] if warnings is None else warnings)
    if len(lines) > MAX_LINES:
        raise Refusal(f"gpufleet_framework has {len(lines)} lines about frameworks.", f"Give at most {MAX_LINES}.")
    architectures: dict[RequestedFramework, list[str]] = {}
    for machine in REPOSITORY_ARCHITECTURES:
        for requested in _joined([(line, indexes) for line, indexes in lines if machine in line.architectures]):
            architectures.setdefault(requested, []).append(machine)
    if len(architectures) > MAX_ENTRIES:
        raise Refusal(
            f"gpufleet_framework has {len(architectures)} requirements that cannot be joined.",
            f"Give at most {MAX_ENTRIES} to one host.",
        )
    return tuple(replace(requested, architectures=tuple(machines)) for requested, machines in architectures.items())


def _joined(lines: Sequence[tuple[Line, list[Index]]]) -> list[RequestedFramework]:
    """In the order of their first lines. The narrowest are placed first, so that a wide one fits in with them."""
    alone = [_match((line,), tuple(indexes)) for line, indexes in lines]
    bounded = {one.name for one, (line, __) in zip(alone, lines) if one.releases and line.requirement.specifier}
    groups: list[tuple[list[int], RequestedFramework]] = []
    for at in sorted(range(len(lines)), key=lambda at: len(alone[at].releases)):
        line = lines[at][0]
        # A lock file also has old releases for old Pythons, and jaxlib can be one release behind jax.
        is_secondary = not line.on_any_python or line.requirement.name.startswith(("jaxlib", "jax-", "jax_"))
        if is_secondary and not alone[at].releases and line.framework in bounded:
            continue
        for position, (members, group) in enumerate(groups):
            both = sorted([*members, at])
            if group.name != line.framework or len({alone[member].cuda for member in both} - {None}) > 1:
                continue
            indexes = tuple(index for member in both for index in lines[member][1])
            if _has_build(joined := _match(tuple(lines[member][0] for member in both), indexes)):
                groups[position] = both, joined
                break
        else:
            groups.append(([at], alone[at]))
    return list(dict.fromkeys(group for __, group in sorted(groups, key=lambda pair: pair[0])))


def _has_build(requested: RequestedFramework) -> bool:
    releases = (release for release in releases_of(requested.name) if release.key in requested.releases)
    return any(agree(build.cuda, requested.cuda or "") for release in releases for build in release.builds)


@lru_cache(maxsize=256)
def _match(lines: tuple[Line, ...], indexes: tuple[Index, ...]) -> RequestedFramework:
    """The releases that satisfy all of these lines."""
    name, releases = lines[0].framework, releases_of(lines[0].framework)
    specifier = ",".join(sorted({str(bound) for line in lines for bound in line.requirement.specifier}, reverse=True))
    extras = tuple(sorted({extra for line in lines for extra in line.requirement.extras}))
    cuda = next(filter(None, map(_cuda_of, lines)), None)
    text = lines[0].text
    if len({line.text for line in lines}) > 1:
        shown = extras or ([f"cuda{cuda[:2]}"] if cuda and name == "jax" else [])
        text = name + (f"[{','.join(shown)}]" if shown else "") + specifier

    # A preview counts as its release.
    bounds = SpecifierSet(re.sub(r"\+[^,]*|\.?(a|b|rc|dev|post)[0-9]*", "", specifier))
    matching = [release for release in releases if _matches(release, bounds)]
    if name == "torch" and not cuda and (cuda := _cuda_of_index(indexes, matching)):
        # With its scheme, messages would hide all of this text as a possible secret.
        text += f" --index-url {PYTORCH_INDEX.removeprefix('https://')}{cuda.replace('.', '')}"
    patches = tuple(sorted(str(bound) for bound in bounds if len(numbers(bound.version)) > 2))
    requested = RequestedFramework(text, name, (), cuda, extras=extras, patch_bounds=patches)
    if not matching and (newer := _past_the_catalog(releases[0], bounds)):
        return replace(requested, releases=(releases[0].key,), newer=newer)
    near = max((bound.version.removesuffix(".*") for bound in bounds), key=numbers, default="")
    return replace(requested, releases=tuple(release.key for release in matching), near=near)


def _cuda_of(line: Line) -> str | None:
    """torch==2.8.0+cu126, jax[cuda12] and jax-cuda12-plugin name their CUDA."""
    local = re.search(r"\+([^,]*)", str(line.requirement.specifier))
    if local and (build := re.match(r"cu([0-9]{2})([0-9])\b", local.group(1))):
        return ".".join(build.groups())
    named = local.group(1) if local else " ".join([line.requirement.name, *sorted(line.requirement.extras)])
    found = re.search(r"cuda([0-9]{2})", named)
    if local and not found:
        raise Refusal(f'"{line.text}" names no CUDA build.', "Leave the + part out, or write it as +cu126.")
    return found.group(1) if found else None


def _cuda_of_index(indexes: Sequence[Index], matching: Sequence[FrameworkRelease]) -> str | None:
    """pip takes the newest release, so an extra index counts only if it has that one."""
    built = [build.cuda for release in matching[:1] for build in release.builds]
    only = [index.cuda for index in indexes if index.is_only_one]
    return only[-1] if only else max((row.cuda for row in indexes if row.cuda in built), key=numbers, default=None)


def _past_the_catalog(newest: FrameworkRelease, bounds: SpecifierSet) -> str | None:
    """Names the release that the bounds ask for, if it is newer than any in the catalog."""
    floors = (numbers(bound.version)[:2] for bound in bounds if not bound.operator.startswith(("<", "!")))
    major, minor = (*max(floors, default=()), 0, 0)[:2]
    for series in (f"{major}.{minor}", f"{major}.{minor + 1}"):
        if numbers(series) > numbers(newest.series) and _matches(replace(newest, series=series), bounds):
            return f"after {newest.series}" if (major, minor) == numbers(newest.series) else series
    return None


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
