"""Where the wheels of a new generation come from: an index, or a bundle."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Protocol

from .._download.private_files import readable, require_manifests
from .._errors import BundleFault, Refusal
from .._formats.bundle_manifest import REBUILD
from .._options.environments import RequestedEnvironment
from .._probe.environments import as_pins
from .._session.session import Session
from .._stored import DAMAGE, dump_stored, from_stored, load_stored
from .._system.accounts import as_root
from .index import index_for
from .pip import Venv, fetch_pip, lacks_pip
from .pythons import Python, find_python
from .recipe import ChoosePython, Recipe, make_recipe
from .target import Target, digest_of

if TYPE_CHECKING:
    from collections.abc import Callable

    from .._download.bundle import Bundle

_FORMAT = 1
_MAX_LIST_BYTES = 10**6


class Supply(Protocol):
    python: Python

    def fill(self, venv: Venv, folder: str) -> None:
        """Creates the environment, and puts the wheels for it into the folder."""


@dataclass(frozen=True)
class WheelList:
    """In a bundle, for one environment."""

    python: str
    packages: dict[str, str]
    wheels: dict[str, str]  # their checksums, by file name
    pip: dict[str, str]  # likewise, for a Python that brings none

    def __post_init__(self) -> None:
        if any("/" in name or not name.endswith(".whl") for name in (*self.wheels, *self.pip)):
            raise ValueError("a file is no wheel")

    def dumps(self) -> bytes:
        return dump_stored(_FORMAT, {"environment": asdict(self)}, sort_keys=True).encode()


def list_folder(wanted: RequestedEnvironment, target: Target) -> str:
    """The lists for these requirements and builds have names below it."""
    return f"environments/{digest_of(wanted.digest, *target.builds)}/"


def python_chooser(wanted: RequestedEnvironment, target: Target, first: str | None = None) -> ChoosePython:
    def choose(fits: Callable[[str], bool]) -> Python | None:
        return find_python(
            wanted.python, target.python or first, lambda version: fits(version) and target.python in (None, version)
        )

    return choose


def recipe_for(session: Session, wanted: RequestedEnvironment, target: Target, choose: ChoosePython) -> Recipe:
    upstreams = session.sources.upstreams
    return make_recipe(wanted, target, index_for(session.context, upstreams, wanted), upstreams, choose)


class FromIndex:
    def __init__(self, recipe: Recipe) -> None:
        self.python, self._recipe = recipe.python, recipe
        if not self.python.has_pip and not recipe.index.files("pip"):
            raise lacks_pip(self.python, recipe.index)

    def fill(self, venv: Venv, folder: str) -> None:
        pip = None if self.python.has_pip else fetch_pip(self._recipe.index, self.python, venv.work)
        if not pip and not self.python.has_pip:
            raise lacks_pip(self.python, self._recipe.index)
        venv.create(self.python, pip)
        venv.collect(self._recipe, folder)


class FromBundle:
    def __init__(
        self, session: Session, bundle: Bundle, wanted: RequestedEnvironment, target: Target, choose: ChoosePython
    ) -> None:
        self._bundle = bundle
        with as_root():
            require_manifests(session.context, wanted.path)
            names = [item.name for item in bundle.section.files if item.name.startswith(list_folder(wanted, target))]
            lists = list(map(partial(self._read, session), names))
        fitting = {row.python: row for row in lists if target.pins in ((), as_pins(row.packages))}
        if not fitting:
            what = "".join(f", with {build}" for build in target.builds)
            raise BundleFault(
                f"The bundle lacks the wheels for {wanted.path}{what}.", "Build it again with this run's variables."
            )
        python = choose(fitting.__contains__)
        if python is None:
            fix = "Install that Python. Or name one as the key python, and build the bundle again."
            raise Refusal(f"The bundle's wheels for {wanted.path} need Python {' or '.join(fitting)}.", fix)
        self.python, self._list = python, fitting[python.version]
        if not python.has_pip and not self._list.pip:
            raise Refusal(f"{python.path} has no ensurepip.", f"Install the package python{python.version}-venv.")
        by_digest = {item.sha256: item for item in bundle.section.files}
        digests = {**self._list.wheels, **({} if python.has_pip else self._list.pip)}
        if lacking := [name for name, digest in digests.items() if digest not in by_digest]:
            raise BundleFault(f"The bundle lacks {lacking[0]}.", REBUILD)
        self._items = {name: by_digest[digest] for name, digest in digests.items()}
        with as_root():
            (bundle.prepare if session.ledger.dry else bundle.obtain)(self._items.values())
        session.context.downloads.update({item.path: item.size for item in self._items.values()})

    def _read(self, session: Session, name: str) -> WheelList:
        data = self._bundle.read(session.context.nvidia.below(name), _MAX_LIST_BYTES)
        try:
            return from_stored(WheelList, load_stored(data, name, _FORMAT)["environment"])
        except DAMAGE:
            raise BundleFault(f"The bundle's file {name} is damaged.", REBUILD) from None

    def fill(self, venv: Venv, folder: str) -> None:
        with as_root():
            paths = self._bundle.obtain(self._items.values())
        for name, item in self._items.items():
            for place in [folder] * (name in self._list.wheels) + [venv.work] * (name in self._list.pip):
                os.symlink(readable(paths[item]), f"{place}/{name}")
        venv.create(self.python, None if self.python.has_pip else f"{venv.work}/{min(self._list.pip)}")
