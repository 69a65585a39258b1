"""Brings one environment to what was asked for. All work in it is done as the owner of its directory."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from .._catalog.frameworks import FRAMEWORK_NAMES, WITH_TORCH
from .._errors import Refusal
from .._formats.install_record import Entry, Wanted
from .._options.environments import RequestedEnvironment
from .._packages.transactions import install_request
from .._plan.transaction import Request
from .._prefix.tree_owner import real_home
from .._probe.environments import CURRENT, STORE, Made, as_pins, departures, load_made, read_made, versions_in
from .._probe.failed_checks import read_failed_checks
from .._probe.machine import THIS_MACHINE
from .._probe.recorded import ENVIRONMENT_IN
from .._probe.trust import exposures_below
from .._session.session import Session
from .._stored import DAMAGE
from .._system.accounts import as_account, as_reader, as_root, worker_for
from .._system.disk import Lock, explained, require_room
from .._text import some
from .._version import series
from . import generations
from .pip import Venv, wheel_versions
from .pythons import Python
from .recipe import ChoosePython
from .supply import FromBundle, FromIndex, Supply, python_chooser, recipe_for
from .target import NAME, Target, digest_of

_OWN_PATH = "Give these hosts the same requirements, and gpufleet_same_stack. Or give each kind a path of its own."


def entry_of(session: Session, path: str) -> Entry:
    """Only root keeps the host's record."""
    return session.ledger.record.entry(ENVIRONMENT_IN + path) if session.privileged else Entry()


def read_ours(path: str) -> Made | None:
    try:
        return load_made(THIS_MACHINE, path)
    except DAMAGE:
        fix = "If nobody needs what it holds, delete the directory and run again."
        raise Refusal(f"The record of the environment {path} is damaged.", fix) from None


def is_as_asked(made: Made, wanted: RequestedEnvironment, target: Target) -> bool:
    is_as_locked = not target.python or (target.python, target.pins) == (made.python, as_pins(made.packages))
    return made.requirements == wanted.digest and made.builds == target.builds and is_as_locked


def ensure_environment(session: Session, wanted: RequestedEnvironment, target: Target) -> str:
    """Returns the generation that it found in use, or nothing."""
    path, ledger, entry = wanted.path, session.ledger, entry_of(session, wanted.path)
    installer = str(session.context.installer)  # this opens the CA and the bundle, which root does
    real_home(path)
    with explained(f"make the environment {path}"):
        with as_reader(path):
            seen, is_sound = _inspect(session, wanted, target)
        with _noted_ahead(session, entry, installer) if not seen else nullcontext():
            was_made = not is_sound and _renew(session, wanted, target)
    is_own = seen.made_by == installer if seen else was_made
    found = entry.wanted.found if seen and entry.wanted.version else not is_own
    listed = Wanted(version=_request(wanted, target), installer=installer, found=found)
    if session.privileged and not entry.wanted.version and not was_made:
        ledger.changes.append(f"note the environment {path}, which is there already")
    if listed != entry.wanted and session.privileged:
        entry.wanted = listed
        ledger.save()
    return seen.generation if seen else ""


@contextmanager
def _noted_ahead(session: Session, entry: Entry, installer: str) -> Iterator[None]:
    """So that uninstall finds what a killed run leaves. A run that fails leaves nothing."""
    before, entry.wanted = entry.wanted, entry.wanted or Wanted(installer=installer)
    try:
        session.ledger.save()
        yield
    except (Refusal, OSError):
        entry.wanted = before
        session.ledger.save()
        raise


def _request(wanted: RequestedEnvironment, target: Target) -> str:
    return digest_of(wanted.digest, *target.builds, *target.pins)


def _has_python(path: str) -> bool:
    return os.path.exists(f"{path}/{CURRENT}/bin/python")


def _inspect(session: Session, wanted: RequestedEnvironment, target: Target) -> tuple[Made | None, bool]:
    """What is there, and whether that can stay. It refuses to replace what is someone else's."""
    path = wanted.path
    if generations.is_foreign(path):
        raise Refusal(
            f"{path} holds files that gpufleet.nvidia did not make, so it is not changed.",
            "Choose a new or empty directory, or move that one away. To check an environment of your own, set"
            " gpufleet_verify_python.",
        )
    made = read_ours(path)
    if made is None:
        return None, False
    runs_here = made.architecture == session.context.architecture and _has_python(path)
    if made.made_by != session.context.installer:
        maker = made.made_by.rpartition("@")[2][:80]
        if not runs_here:
            cause = f"{maker} made {path} for Python {made.python} on {made.architecture}, which this host lacks."
            raise Refusal(cause, "Install that Python here, or give this kind of host a path of its own.")
        # A host replaces another's work only when its own request has changed. Otherwise they would take turns.
        is_unchanged = entry_of(session, path).wanted.version in (None, _request(wanted, target))
        if session.privileged and is_unchanged and not is_as_asked(made, wanted, target):
            raise Refusal(
                f"{maker} made {path} with other requirements or versions than this host asks for.",
                f"If they have changed, run provision on {maker} first. {_OWN_PATH}",
            )
    if not (runs_here and is_as_asked(made, wanted, target) and generations.is_linked(path)):
        return made, False
    has_failed = any(row.place == f"{path}/bin/python" for row in read_failed_checks(session.machine) or ())
    is_damaged = departures(made, versions_in(THIS_MACHINE, path), bool(target.python))
    return made, not (is_damaged or (has_failed and generations.lacks_files(path, made)))


def _renew(session: Session, wanted: RequestedEnvironment, target: Target) -> bool:
    """False where another host that shares the path was quicker."""
    path, ledger = wanted.path, session.ledger
    with as_account(worker_for(f"{path}/{STORE}")):
        require_room(f"{path}/{STORE}", 0)
        levels = next(
            level for level in range(path.count("/") + 1) if os.path.exists(path.rsplit("/", level)[0] or "/")
        )
        with nullcontext() if ledger.dry else Lock(f"{path}/{generations.LOCK}", session.context.lock_timeout):
            old, is_sound = _inspect(session, wanted, target)
            if is_sound:
                return False
            is_repair = old is not None and is_as_asked(old, wanted, target)
            if old and not is_repair and target.replaces not in (None, old.generation):
                raise Refusal(f"Another host has made {path} in another way during this run.", _OWN_PATH)
            if old and is_repair and not target.python and _has_python(path):
                target = replace(target, pins=as_pins(old.packages), python=old.python)
            if old and os.geteuid() == 0 and (other := next(exposures_below(f"{path}/{STORE}"), None)):
                fix = f"Give it to one account with `chown -R USER {path}`, as whom it is then changed."
                raise Refusal(f"Root does not change the environment {path}, because {other}.", fix)
            supply = _supply(session, wanted, target, old)
            verb = "repair" if is_repair else "replace" if old else "make"
            holds = some([f"Python {supply.python.version}", *target.builds])
            ledger.changes.append(f"{verb} the environment {path} with {holds}")
            after = ledger.do(_make, session, wanted, target, supply, old, old.levels if old else levels)
            lines = after and as_pins(after.packages)
            names = target.pins or (*map(str, target.builds), *(row.name + row.bounds for row in wanted.requirements))
            ledger.show(path, _listing(as_pins(old.packages) if old else ()), _listing(lines or names))
    return True


def _listing(lines: tuple[str, ...]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _supply(session: Session, wanted: RequestedEnvironment, target: Target, old: Made | None) -> Supply:
    installed = python_chooser(wanted, target, old.python if old else None)

    def choose(fits: Callable[[str], bool]) -> Python | None:
        return installed(fits) or _install_python(session, wanted.python or target.python, installed, fits)

    if bundle := session.sources.bundle:
        return FromBundle(session, bundle, wanted, target, choose)
    session.result["downloads_wheels"] = True
    return FromIndex(recipe_for(session, wanted, target, choose))


def _install_python(
    session: Session, given: str | None, installed: ChoosePython, fits: Callable[[str], bool]
) -> Python | None:
    """The newer Python of a distribution whose own is too old for today's frameworks."""
    version = session.system.newer_python
    if not (session.privileged and version and given in (None, version) and fits(version)):
        return None
    name = f"python{version}"
    with as_root():
        if name not in session.installer.names:
            session.installer.manager.index(None)
            install_request(session.installer, NAME, Request({name: None}, source="distro"), name)
            session.ledger.record.entry(NAME).packages = []  # removal leaves it, as an environment may stay
    return Python(f"/usr/bin/{name}", version) if session.ledger.dry else installed(fits)


def _make(
    session: Session, wanted: RequestedEnvironment, target: Target, supply: Supply, old: Made | None, levels: int
) -> Made:
    path, warnings = wanted.path, session.ledger.warnings
    with generations.new_generation(path) as (home, work):
        venv, wheels = Venv(home, work, path), f"{work}/wheels"
        os.mkdir(wheels)
        supply.fill(venv, wheels)
        venv.install(wheels)
        present = versions_in(THIS_MACHINE, home)
        packages = {name: present.get(name, version) for name, version in wheel_versions(wheels).items()}
        if target.python and packages != target.packages:
            other = sorted(set(as_pins(packages)) ^ set(target.pins))
            fix = "Run the playbook gpufleet.nvidia.lock. Or, without a lockfile, delete the directory."
            raise Refusal(f"pip gives {path} other packages than it is to have: {some(other)}.", fix)
        _require_builds(venv, wanted, target, packages, warnings)
        named = {row.name for row in wanted.requirements if row.bounds or row.is_url}
        made = Made(
            generation=os.path.basename(home),
            requirements=wanted.digest,
            python=supply.python.version,
            architecture=session.context.architecture,
            made_by=str(session.context.installer),
            builds=target.builds,
            cpu_only=wanted.cpu_only,
            packages=packages,
            bounded=tuple(sorted(named | {build.name for build in target.builds})),
            seeded=tuple(sorted(set(present) - set(packages))),
            files=generations.complete(home),
            levels=levels,
        )
        if old and (left := generations.carry_over(path, old, made)):
            warnings.append(
                f"Added to {path} or edited by hand, and not in the new environment: {some(left)}. It is in"
                f" {generations.home_of(path, old.generation)} until the next change."
            )
        carried = set(versions_in(THIS_MACHINE, home)) - set(present)
        if unmet := carried and venv.unmet_requirements(carried):
            warnings.append(
                f"Packages that someone added to {path} no longer fit it: {' '.join(unmet[:5])} Install other versions"
                " of them, or add them to its requirements."
            )
        generations.switch(path, made)
    return made


def _require_builds(
    venv: Venv, wanted: RequestedEnvironment, target: Target, packages: dict[str, str], warnings: list[str]
) -> None:
    """What does not import, or is another build, never takes the place of what is there."""
    planned = {row.build.name: row for row in target.frameworks}
    for name in (
        name for name in dict.fromkeys((*FRAMEWORK_NAMES, *WITH_TORCH)) if name in packages or name in planned
    ):
        cuda, row = venv.import_framework(name), planned.get(name)
        if row and row.requirements and name == "torch" and series(cuda or "") != row.build.cuda:
            got = f"for CUDA {cuda}" if cuda else "without CUDA"
            raise Refusal(
                f"{wanted.path} needs {row.build}, and pip got a build {got}.",
                "Set the key pytorch of gpufleet_mirror to PyTorch's index or a copy of it.",
            )
        if name in FRAMEWORK_NAMES and not row and name not in wanted.cpu_only:
            warnings.append(
                f"Another package brought {name} {packages[name]} into {wanted.path}, so its build was not planned."
                f" Add {name}=={packages[name].partition('+')[0]} to its requirements."
            )


def remove_environment(session: Session, path: str, is_named: bool) -> None:
    """Unless the user has named it, one that this host only found there stays for the others that share it."""
    ledger, entry = session.ledger, entry_of(session, path)
    with explained(f"remove the environment {path}"):
        with as_reader(path):
            is_foreign, is_there = generations.is_foreign(path), os.path.isdir(f"{path}/{STORE}")
            # A host that was killed while it waited for another has not learnt whose it is.
            made = None if entry.wanted.version else read_made(THIS_MACHINE, path)
        is_found = entry.wanted.found or (made is not None and made.made_by != entry.wanted.installer)
        if is_foreign:
            ledger.leave_alone(path)
        elif is_there and is_found and not is_named:
            ledger.leave_alone(path, whose=" on this host")
        elif is_there:
            real_home(path)
            with as_account(worker_for(f"{path}/{STORE}")):
                _remove(session, path)
    if entry.wanted:
        entry.wanted = Wanted()
        ledger.act(f"forget the environment {path}", lambda: None)


def _remove(session: Session, path: str) -> None:
    ledger = session.ledger
    with nullcontext() if ledger.dry else Lock(f"{path}/{generations.LOCK}", session.context.lock_timeout):
        made = read_ours(path)
        if made and (added := generations.additions(path, made)):
            ledger.warnings.append(
                f"The environment {path} stays, because someone added or edited {some(added)}. If nobody needs that,"
                " delete the directory."
            )
            return
        ledger.changes.append(f"remove the environment {path}")
        ledger.show(path, _listing(as_pins(made.packages) if made else ()), "")
        ledger.do(generations.remove, path)
    ledger.do(generations.remove_folders, path, made.levels if made else 0)
