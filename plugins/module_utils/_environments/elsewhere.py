"""Resolves an environment in a scratch folder: for its versions in a lockfile, and for its wheels in a bundle."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager

from .._errors import Refusal
from .._formats.lockfile import Release
from .._options.environments import RequestedEnvironment
from .._plan.transaction import Request
from .._probe.environments import STORE, as_pins, read_made
from .._probe.machine import THIS_MACHINE
from .._session.bundling import BundleContents
from .._session.session import Session
from .._system import files, scratch
from .._system.accounts import as_account, as_reader, worker_for
from .install import is_as_asked
from .pip import Venv, fetch_pip, lacks_pip, wheel_versions
from .recipe import Recipe
from .supply import WheelList, list_folder, python_chooser, recipe_for
from .target import Target, digest_of


@contextmanager
def _scratch_venv(recipe: Recipe, title: str) -> Iterator[tuple[Venv, str | None]]:
    """With the index's newest pip where it has one, and the path of that."""
    folder = scratch.new_folder()
    try:
        venv, pip = Venv(f"{folder}/venv", folder, title), fetch_pip(recipe.index, recipe.python, folder)
        if not pip and not recipe.python.has_pip:
            raise lacks_pip(recipe.python, recipe.index)
        venv.create(recipe.python, pip)
        yield venv, pip
    finally:
        scratch.remove(folder)


def lock_environment(session: Session, wanted: RequestedEnvironment, target: Target) -> Release:
    """What it was made with, as long as that meets the request."""
    with as_reader(wanted.path):
        made = read_made(THIS_MACHINE, wanted.path)
    if made and is_as_asked(made, wanted, target):
        return Release(made.python, components=as_pins(made.packages), sha256=wanted.digest)
    if session.context.supply:
        fix = "Run provision first, or run lock without gpufleet_bundle."
        raise Refusal(f"The versions for {wanted.path} cannot be chosen from a bundle.", fix)
    with as_account(worker_for(f"{wanted.path}/{STORE}")):
        recipe = recipe_for(session, wanted, target, python_chooser(wanted, target, made.python if made else None))
        with _scratch_venv(recipe, wanted.path) as (venv, __):
            return Release(recipe.python.version, components=as_pins(venv.versions_for(recipe)), sha256=wanted.digest)


def bundle_environment(contents: BundleContents, wanted: RequestedEnvironment, target: Target) -> None:
    """The builder has the system of the hosts, and so its pip takes the wheels that theirs would."""
    session, gathered = contents.session, contents.files
    name = f"{list_folder(wanted, target)}{digest_of(*target.pins)}.json"
    if any(item.name == name for item in gathered.items.values()):
        return
    recipe = recipe_for(session, wanted, target, python_chooser(wanted, target))
    contents.stacks.update(map(str, target.builds))
    if recipe.python.version == session.system.newer_python:
        contents.gather(Request({f"python{recipe.python.version}": None}, source="distro"))
    if session.params["work"]["looks_only"]:
        contents.warn(f"The wheels for {wanted.path} are not counted: pip chooses them when the bundle is built.")
        return
    with _scratch_venv(recipe, wanted.path) as (venv, pip):
        os.mkdir(folder := f"{venv.work}/wheels")
        venv.collect(recipe, folder)
        packages, origin = wheel_versions(folder), recipe.index.location
        wheels = {file: gathered.add_file(f"{folder}/{file}", origin) for file in os.listdir(folder)}
        own_pip = {os.path.basename(pip): gathered.add_file(pip, origin)} if pip else {}
        data = WheelList(recipe.python.version, packages, wheels, own_pip).dumps()
        files.write(listed := f"{venv.work}/wheels-{hashlib.sha256(name.encode()).hexdigest()[:8]}.json", data)
        gathered.add_file(listed, origin, name)
