"""Takes out of a conda environment what we added, and nothing that is still needed."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from dataclasses import replace

from ..._download.context import RunContext
from ..._errors import Refusal
from ..._probe.prefix_records import CUDNN, TITLES, record_path
from ..._system.disk import remove_empty
from ..._text import some
from ..tree import report_kept, staging
from ..tree_owner import working_in
from . import state
from .edits import changed_files, give_back, guarded, resumed
from .state import CondaRecord, Package
from .tool import call, environment_path, tool_for

_TRASH = (".c~", ".conda_trash", ".mamba_trash")  # what the tools rename and then fail to delete
_TOOLS_OWN = ("conda-meta/history", "conda-meta/created_at", "conda-meta/conda-meta.lock", "conda-meta/mamba_trash.txt")


def remove_conda(context: RunContext, *, owner: str, environment: str, executable: str | None) -> None:
    home = environment_path(environment, executable)
    if state.read_record(home, owner) is None:
        return
    tool = tool_for(home, executable)
    with working_in(context, home):
        state.require_place(home)
        if edited := changed_files(home, owner):
            context.warnings.append(f"Changed since the install, and so left in {home}: {some(edited)}.")
        if context.dry or _remove(context, tool, home, owner):
            context.changes.append(f"remove {TITLES[owner]} from the conda environment {home}")


def _remove(context: RunContext, tool: str, home: str, owner: str) -> bool:
    """False where another host has removed it while we waited."""
    with staging(context, home, 0):
        record = state.read_record(home, owner)
        if record is None:
            return False
        _take_out(context, tool, home, owner, record)
    if record.made and not state.read_packages(home):
        delete_environment(home, record)
    report_kept(context, home)
    return True


def _take_out(context: RunContext, tool: str, home: str, owner: str, record: CondaRecord) -> None:
    packages, heir = state.read_packages(home), None
    with contextlib.suppress(Refusal):  # the other may have come by another method
        heir = state.read_record(home, state.other(owner))
    ours = record.added(packages)
    theirs = heir.added(packages) if heir else set()
    wanted = state.requested_names(home) - {*record.asked, *(heir.asked if heir else ())}
    wanted |= (updated := _updated_by_hand(owner, record, packages))
    for_users = ours & state.needed_by((set(packages) - ours - theirs) | wanted, packages)
    kept = for_users | (ours & state.needed_by(theirs, packages))
    if heir:  # so that removing both leaves nothing, in either order
        names, asked = tuple(sorted(theirs | kept)), tuple(sorted({*heir.asked, *record.asked}))
        maker = record if record.made else heir
        names = tuple(name for name in names if not updated or name not in state.needed_by(updated, packages))
        heir = replace(heir, packages=names, asked=asked, made=maker.made, in_their_folder=maker.in_their_folder)
        state.write_record(home, state.other(owner), heir)
    with resumed(context, home, owner, same_release=True):
        if ours - kept:
            # Forced, since the solver would also take or change packages that are not ours.
            arguments = ["remove", f"--prefix={home}", "--force", "--offline", *sorted(ours - kept)]
            with guarded(context, home, changed_files(home, owner), put_back=True):
                call(tool, arguments, {}, "Repair the environment with conda, and run this again.")
    give_back(home, record.displaced)
    if updated:
        staying = ", ".join(sorted(updated))
        context.warnings.append(f"{staying} stays in {home}, since someone has installed another release.")
    elif needed := sorted(for_users.intersection(state.SIGNS[owner])):
        context.warnings.append(f"{', '.join(needed)} stays in {home}, since other packages there need it.")
    os.unlink(record_path(home, owner))


def _updated_by_hand(owner: str, record: CondaRecord, packages: Mapping[str, Package]) -> set[str]:
    """The packages that stand for the release, if it is no longer the one that we installed."""
    names = {"cudnn"} if owner == CUDNN else set(state.METAPACKAGES.values())
    versions = {name: packages[name].version for name in names & record.added(packages)}
    if record.installed is None or record.before is not None or record.installed.version in versions.values():
        return set()
    return set(versions)


def delete_environment(home: str, record: CondaRecord) -> None:
    """Unless it holds a file that neither a package nor the tool brought."""
    paths = [os.path.join(folder, name) for folder, folders, files in os.walk(home) for name in (*folders, *files)]
    files = [path for path in paths if os.path.islink(path) or not os.path.isdir(path)]
    if not all(path.endswith(_TRASH) or os.path.relpath(path, home) in _TOOLS_OWN for path in files):
        return
    for path in files:
        os.unlink(path)
    for path in (*sorted(paths, reverse=True), *[home] * (not record.in_their_folder)):
        remove_empty(path)
    state.register(home, present=False)
