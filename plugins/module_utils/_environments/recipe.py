"""Works out, from the pages of the indexes, which Python and which lines give an environment its planned builds."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from .._catalog.frameworks import WITH_TORCH
from .._download.transfer import shown
from .._errors import Refusal
from .._options.environments import RequestedEnvironment
from .._options.upstreams import Location, Upstreams
from .._text import some
from .._version import numbers, starts_with
from .index import File, Index, with_login
from .pythons import Python
from .target import Target

_AT_ONCE = 8
_COMPILED_PART = {"jax": "jaxlib"}

# From a test of a Python's version to one that passes it.
ChoosePython = Callable[[Callable[[str], bool]], "Python | None"]


@dataclass(frozen=True, repr=False)
class Recipe:
    python: Python
    index: Index
    lines: tuple[str, ...]
    constraints: tuple[str, ...] = ()
    pages: tuple[Location, ...] = ()  # of PyTorch's index. Only these projects come from there


@dataclass(frozen=True)
class _Offer:
    """The wheels of one framework that are of the right release and build."""

    title: str
    index: Index
    wheels: Sequence[File]


def _public(version: str) -> str:
    """1.0.0+cu126 and 1.0 are one release."""
    return re.sub(r"(\.0)+$", "", version.partition("+")[0].lower())


def _exact(bounds: str) -> str | None:
    found = re.search(r"==([0-9][\w.+!]*)$", bounds)
    return found[1] if found else None


def make_recipe(
    wanted: RequestedEnvironment, target: Target, index: Index, upstreams: Upstreams, choose_python: ChoosePython
) -> Recipe:
    """Refuses what the indexes do not have. It downloads no package."""
    by_url = {row.name for row in wanted.requirements if row.is_url}
    planned = {row.build.name: row for row in target.frameworks if row.requirements and row.build.name not in by_url}
    lines = [row.line for row in wanted.requirements if wanted.has_hashes or row.name not in planned]
    lines += [] if wanted.has_hashes else [line for row in planned.values() for line in row.requirements]
    versions = {row.name: _exact(row.bounds) for row in wanted.requirements if not row.is_url and not row.has_marker}
    versions.update({name: _exact(row.requirements[0]) for name, row in planned.items()})
    versions.update({name: version for name, version in target.packages.items() if name not in by_url})

    def offer(source: Index, name: str, is_build: Callable[[str], bool] = lambda local: True) -> _Offer:
        build, version = planned[name].build if name in planned else None, versions.get(name)
        # jaxlib can be a release behind jax.
        exact = version and name not in _COMPILED_PART
        release = ".".join(build.release.split(".")[:2]) if build else ""
        wheels = [
            file
            for file in source.files(_COMPILED_PART.get(name, name))
            if file.runs_on(source.context.architecture)
            and starts_with(file.version, release)
            and is_build(file.version.partition("+")[2])
            and (not exact or _public(file.version) == _public(str(version)))
        ]
        title = f"{name} {version or release}".strip() + (f" for CUDA {build.cuda}" if build else "")
        return _Offer(title, source, wheels)

    offers = {name: offer(index, name) for name in planned if name != "torch" and index.tells_all}
    pages: tuple[Location, ...] = ()
    if "torch" in planned or ("torch" in wanted.cpu_only and "torch" not in by_url):
        tag = f"cu{planned['torch'].build.cuda.replace('.', '')}" if "torch" in planned else "cpu"
        is_default = "torch" in planned and planned["torch"].is_default
        pytorch = replace(index, location=upstreams.base("pytorch").below(f"whl/{tag}"))
        if index.tells_all and not index.is_pypi and "pytorch" not in upstreams.mirrors:
            offers["torch"] = offer(index, "torch", lambda local: local == tag or (is_default and not local))
        if "torch" not in offers or not offers["torch"].wheels:
            pages = tuple(map(pytorch.page, WITH_TORCH))
            if index.tells_all:
                offers["torch"] = _from_pytorch(wanted, index, lambda: offer(pytorch, "torch", (tag, "").__contains__))
    python = _python(wanted, list(offers.values()), choose_python)
    constraints = list(target.pins)
    if "torch" in offers and not wanted.has_hashes:
        wheels = [file for file in offers["torch"].wheels if file.runs_with(python.version)]
        if pages and not any("+" in file.version for file in wheels):
            # Some builds for Arm have the same version as PyPI's, which has no CUDA.
            newest = max(wheels, key=lambda file: numbers(file.version))
            lines.append(f"torch @ {with_login(newest.location)}" + (f"#sha256={newest.sha256}" * bool(newest.sha256)))
        elif "torch" in planned:
            constraints += _other_builds(index.files("torch"), wheels, planned["torch"].build.release)
    if index.tells_all:
        bounds = {row.name: row.bounds for row in wanted.requirements if row.name in versions and not row.has_marker}
        bounds.update({name: f"=={version}" for name, version in versions.items() if version})
        _require_listed(wanted, index, {name: bounds[name] for name in bounds if name not in offers}, pages)
    return Recipe(python, index, tuple(lines), () if wanted.has_hashes else tuple(constraints), pages)


def _from_pytorch(wanted: RequestedEnvironment, index: Index, read: Callable[[], _Offer]) -> _Offer:
    try:
        return read()
    except Refusal as refusal:
        raise Refusal(
            f"For the planned torch of {wanted.path}, PyTorch's index is needed. {refusal.cause}",
            f"Set the key pytorch of gpufleet_mirror to a copy of it, or put that build on {shown(index.location)}."
            f" {refusal.fix}",
        ) from None


def _other_builds(files: Sequence[File], wheels: Sequence[File], release: str) -> Iterator[str]:
    """Rules out what pip would prefer to the planned build: a later patch release, or a build that sorts higher."""
    right = {file.version for file in wheels}
    patches = set(map(_public, right))
    for version in sorted({file.version for file in files if starts_with(file.version, release)} - right):
        if "+" in version or _public(version) not in patches:
            yield f"torch!={version}"


def _python(wanted: RequestedEnvironment, offers: Sequence[_Offer], choose: ChoosePython) -> Python:
    for offer in offers:
        if not offer.wheels:
            raise Refusal(
                f"{wanted.path} needs {offer.title}, and {shown(offer.index.location)} has no such wheel for"
                f" {offer.index.context.architecture}.",
                "Put it on that index, or name a release that it has in gpufleet_environments.",
            )

    def fits(version: str) -> bool:
        return all(any(file.runs_with(version) for file in offer.wheels) for offer in offers)

    if python := choose(fits):
        return python
    if not offers:
        raise Refusal(f"This host lacks the Python for {wanted.path}.", "Install it, or correct the key python.")
    possible = some(version for minor in range(9, 30) if fits(version := f"3.{minor}")) or "in different versions"
    lack = f"Its python, {wanted.python}, is missing or is another" if wanted.python else "This host has none of them"
    raise Refusal(
        f"{wanted.path} needs {some(offer.title for offer in offers)}, with wheels for Python {possible}. {lack}.",
        "Install such a Python, and give its path as the key python of that environment. Or name an older release.",
    )


def _release(version: str) -> tuple[int, ...]:
    """Its first numbers, padded so that 1.0 and 1.0.0rc1 are equal."""
    return (*numbers(re.split(r"[^0-9.]", version.lstrip("v"))[0]), *[0] * 8)[:8]


def _may_meet(version: str, bounds: str) -> bool:
    """Hosts have no `packaging`, so this says no only where the release's numbers alone rule it out."""

    def allows(sign: str, bound: str) -> bool:
        if bound.endswith(".*"):
            return sign == "!=" or _release(version)[: bound.count(".")] == _release(bound)[: bound.count(".")]
        have, want = _release(version), _release(bound)
        return {">": have >= want, "~": have >= want, "<": have <= want, "=": have == want}.get(sign[0], True)

    pairs = re.findall(r"([=!<>~]+)([^,]+)", bounds)
    return "!" in version or all("!" in bound or allows(sign, bound) for sign, bound in pairs)


def _require_listed(
    wanted: RequestedEnvironment, index: Index, bounds: dict[str, str], pages: Sequence[Location]
) -> None:
    names = [name for name in bounds if not (pages and name in WITH_TORCH)]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        listed = dict(zip(names, pool.map(index.files, names)))
    lacking = [
        name + bounds[name] for name in names if not any(_may_meet(file.version, bounds[name]) for file in listed[name])
    ]
    if lacking:
        raise Refusal(
            f"{wanted.path} needs {some(lacking)}, which {shown(index.location)} does not have.",
            "Correct the requirement, or put it on that index. An index's URL usually ends in /simple.",
        )
