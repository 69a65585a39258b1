"""Takes out of a conda environment what we added, and nothing that is still needed."""

from __future__ import annotations

import contextlib
import os
import shutil
from dataclasses import replace

from .._errors import Refusal
from .._probe.prefix_records import DIRECTORY, record_path
from .conda_state import (
    SIGNS,
    TITLES,
    Record,
    needed_by,
    other,
    read_packages,
    read_record,
    register,
    requested,
    require_place,
    write_record,
)
from .conda_tool import call, environment_path, tool_for
from .site import Site
from .tree import staging
from .tree_owner import working_in

_TRASH = (".c~", ".conda_trash", ".mamba_trash")  # what the tools rename and then fail to delete


def remove_conda(site: Site, *, owner: str, environment: str, executable: str | None) -> bool:
    home = environment_path(environment, executable)
    if read_record(home, owner) is None:
        return False
    tool = tool_for(home, executable)
    with working_in(site, home):
        return _remove(site, tool, home, owner)


def _remove(site: Site, tool: str, home: str, owner: str) -> bool:
    require_place(home)
    change = f"remove {TITLES[owner]} from the conda environment {home}"
    if site.dry:
        site.changes.append(change)
        return True
    with staging(site, home, 0):
        record = read_record(home, owner)
        if record is None:
            return False
        _take_out(site, tool, home, owner, record)
    if record.made and not read_packages(home):
        delete_environment(home)
    site.changes.append(change)
    return True


def _take_out(site: Site, tool: str, home: str, owner: str, record: Record) -> None:
    packages, heir = read_packages(home), None
    with contextlib.suppress(Refusal):  # the other may have come by another method
        heir = read_record(home, other(owner))
    ours = record.added(packages)
    theirs = heir.added(packages) if heir else set()
    wished = requested(home) - {*record.asked, *(heir.asked if heir else ())}
    for_users = ours & needed_by((set(packages) - ours - theirs) | wished, packages)
    kept = for_users | (ours & needed_by(theirs, packages))
    if heir:  # so that removing both leaves nothing, in either order
        names, asked = tuple(sorted(theirs | kept)), tuple(sorted({*heir.asked, *record.asked}))
        write_record(home, other(owner), replace(heir, packages=names, asked=asked, made=heir.made or record.made))
    if ours - kept:
        # Forced, since the solver would also take or change packages that are not ours.
        arguments = ["remove", f"--prefix={home}", "--force", "--offline", *sorted(ours - kept)]
        call(tool, arguments, {}, "Mend the environment with conda, and run this again.")
    if needed := sorted(for_users.intersection(SIGNS[owner])):
        site.warnings.append(f"{', '.join(needed)} stays in {home}, since other packages there need it.")
    os.unlink(record_path(home, owner))


def delete_environment(home: str) -> None:
    """Unless it holds a file that no package brought."""
    for folder, folders, files in os.walk(home):
        if folder == home:
            folders[:] = [name for name in folders if name not in ("conda-meta", DIRECTORY)]
        links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
        if any(not name.endswith(_TRASH) for name in files + links):
            return
    if not any(os.path.exists(record_path(home, owner)) for owner in TITLES):
        shutil.rmtree(home, ignore_errors=True)
        register(home, present=False)
