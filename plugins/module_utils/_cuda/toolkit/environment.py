"""What makes a toolkit usable on its own: a script to source, a modulefile, and a compiler that it accepts."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..._download.context import RunContext
from ..._errors import Refusal
from ..._prefix import tree
from ..._prefix.ownership import holdings, locate
from ..._prefix.tree_owner import working_among_modulefiles
from ..._probe.machine import THIS_MACHINE
from ..._probe.prefix_records import ENVIRONMENT, Installed, read_installed
from ..._system.disk import explained, remove_empty, require_room
from .module_default import drop_default

_HEADER = "# Managed by gpufleet.nvidia.\n"
# nvcc puts this directory first on its own PATH. In bin, the links would be everyone's gcc.
_COMPILER_FOLDER = "nvvm/bin"


def _search_paths(home: str, folders: list[str]) -> list[tuple[str, str]]:
    libraries = [("LD_LIBRARY_PATH", folder) for folder in folders]
    return [("PATH", f"{home}/bin"), *libraries, ("CMAKE_PREFIX_PATH", home)]


def script(home: str, folders: list[str]) -> str:
    paths = _search_paths(home, folders)
    lines = [f"export {name}={shlex.quote(home)}" for name in ("CUDA_HOME", "CUDA_PATH")]
    lines += [f'export {name}={shlex.quote(path)}"${{{name}:+:${name}}}"' for name, path in paths]
    return _HEADER + "\n".join(lines) + "\n"


def is_script_for(home: str) -> bool | None:
    """Whether our script there was written for this home, or for one that it is a copy of. None without a script."""
    found = re.match(f"{re.escape(_HEADER)}export CUDA_HOME=(.*)", THIS_MACHINE.read(f"{home}/env.sh"))
    with contextlib.suppress(ValueError):
        return os.path.realpath("".join(shlex.split(found[1]))) == os.path.realpath(home) if found else None
    return None


def modulefile(home: str, version: str, folders: list[str]) -> str:
    """In Tcl, which Lmod reads too."""

    def word(text: str) -> str:
        quoted = re.sub(r'([\\"$\[\]{}])', r"\\\1", text)
        # Lmod reads a Tcl file as Latin-1.
        return '"' + re.sub("[\x80-\uffff]", lambda found: f"\\u{ord(found.group()):04x}", quoted) + '"'

    lines = [f'module-whatis "CUDA Toolkit {version}"', "conflict cuda"]
    lines += [f"setenv {name} {word(home)}" for name in ("CUDA_HOME", "CUDA_PATH")]
    lines += [f"prepend-path {name} {word(path)}" for name, path in _search_paths(home, folders)]
    return "#%Module1.0\n" + _HEADER + "\n".join(lines) + "\n"


def linked_compiler(home: str) -> dict[str, str]:
    installed = read_installed(THIS_MACHINE, home, ENVIRONMENT)
    names = [name for name in installed.components if name.startswith(_COMPILER_FOLDER)] if installed else []
    return {os.path.basename(name): target for name in names if (target := THIS_MACHINE.link(f"{home}/{name}"))}


def claim_modulefile(context: RunContext, modulefiles: str, version: str, home: str) -> None:
    """Refuses, before the install, a modulefile name that another installed or requested toolkit has."""
    listed, target = f"{modulefiles}/cuda/{version}", f"{home}/modulefile"
    present = THIS_MACHINE.link(listed) if os.path.lexists(listed) else target
    if present != target or context.claimed.setdefault(listed, target) != target:
        raise Refusal(
            f"{listed} is another toolkit's modulefile, so {home} cannot have it.",
            "List one of the two in another directory, or remove the other toolkit first.",
        )
    if not os.path.lexists(listed):
        with working_among_modulefiles(replace(context, dry=True), os.path.dirname(listed)):
            require_room(os.path.dirname(listed), 0)


def ensure_environment(
    context: RunContext, home: str, version: str, folders: list[str], modulefiles: str | None, compiler: dict[str, str]
) -> None:
    """`folders` are the library directories; `compiler` maps gcc and g++ to the ones that this toolkit takes."""
    texts = {"env.sh": script(home, folders)}
    links = {f"{_COMPILER_FOLDER}/{name}": target for name, target in compiler.items()}
    listed = f"{modulefiles}/cuda/{version}" if modulefiles else None
    if listed:
        texts["modulefile"] = modulefile(home, version, folders)
    machine, earlier = THIS_MACHINE, read_installed(THIS_MACHINE, home, ENVIRONMENT)
    differing = {name for name, text in texts.items() if machine.read(f"{home}/{name}") != text.strip()}
    differing |= {name for name, target in links.items() if machine.link(f"{home}/{name}") != target}
    wanted = Installed(version, "archive", components=(*texts, *links), source=listed)
    theirs = _theirs(home, wanted.components, set(texts) - differing) if differing or earlier != wanted else set()
    if in_force := sorted(theirs & differing):
        context.warnings.append(
            f"Written or edited by hand in {home}, and so left alone: {', '.join(in_force)}."
            " Move it away and run again to get this collection's file."
        )
    installed = _without(wanted, theirs)
    if differing - theirs or not earlier or _without(earlier, theirs) != installed:
        if earlier and earlier.source != listed:
            _unlist(context, home, earlier)
        context.do(_write, context, home, texts, links, installed)
        context.changes.append(f"write {', '.join(installed.components) or 'the record of the environment'} in {home}")
    if listed and not os.path.lexists(listed):
        context.act(f"link {listed}", lambda: _link_modulefile(context, home, listed))


def _link_modulefile(context: RunContext, home: str, listed: str) -> None:
    with explained(f"link {listed}"), working_among_modulefiles(context, os.path.dirname(listed)):
        os.makedirs(os.path.dirname(listed), exist_ok=True)
        with contextlib.suppress(FileExistsError):  # another host that shares the directory was quicker
            os.symlink(f"{home}/modulefile", listed)


def _theirs(home: str, names: Sequence[str], as_wanted: set[str]) -> set[str]:
    """Of these names, the files that someone else has written or edited."""
    root = os.path.realpath(home)
    held = holdings(root, ENVIRONMENT, tree.recorded(root, ENVIRONMENT))
    ours = held.ours | held.damaged | (held.unproven & as_wanted)
    return {name for name in names if os.path.lexists(f"{root}/{name}") and locate(root, name) not in ours}


def _without(installed: Installed, names: set[str]) -> Installed:
    return replace(installed, components=tuple(name for name in installed.components if name not in names))


def _write(context: RunContext, home: str, texts: dict[str, str], links: dict[str, str], installed: Installed) -> None:
    reported = len(context.changes)
    with tree.staging(context, home, 1 << 16) as staged:
        for name in installed.components:
            if name in texts:
                Path(staged, name).write_text(texts[name], encoding="utf-8")
            else:
                Path(staged, name).parent.mkdir(parents=True, exist_ok=True)
                Path(staged, name).symlink_to(links[name])
        tree.switch(context, staged, home, ENVIRONMENT, installed)
    del context.changes[reported:]


def _unlist(context: RunContext, home: str, installed: Installed) -> None:
    def unlink(listed: str) -> None:
        folder = os.path.dirname(listed)
        with explained(f"remove {listed}"), working_among_modulefiles(context, folder):
            os.unlink(listed)
            if os.path.basename(folder) == "cuda":
                remove_empty(folder)

    if installed.source and THIS_MACHINE.link(installed.source) == f"{home}/modulefile":
        drop_default(context, *os.path.split(installed.source))
        context.act(f"remove {installed.source}", partial(unlink, installed.source))


def remove_environment(context: RunContext, home: str) -> None:
    if installed := read_installed(THIS_MACHINE, home, ENVIRONMENT):
        _unlist(context, home, installed)
        tree.remove(context, home, ENVIRONMENT)
