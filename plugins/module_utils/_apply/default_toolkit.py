"""/usr/local/cuda, and its nvcc on everyone's PATH."""

from __future__ import annotations

import os

from .._errors import Refusal
from .._probe.toolkits import DEFAULT_LINK
from .installer import Installer
from .ledger import link, text_file, write_file

_ENVIRONMENT = "toolkit-environment"
_PROFILE = "/etc/profile.d/gpufleet-cuda.sh"
_PROFILE_TEXT = f"""\
# No LD_LIBRARY_PATH: it would shadow the CUDA libraries that PyTorch and JAX bring.
case ":$PATH:" in
  *:{DEFAULT_LINK}/bin:*) ;;
  *) export PATH="{DEFAULT_LINK}/bin:$PATH" ;;
esac
"""


def current_default() -> str:
    """Runtime libraries alone count too, and so does a file system that is not mounted just now."""
    target = os.path.realpath(DEFAULT_LINK)
    return target if os.path.isdir(target) or not target.startswith("/usr/local/") else ""


def require_movable(earlier: str, default: str) -> None:
    if default != earlier and os.path.isdir(DEFAULT_LINK) and not os.path.islink(DEFAULT_LINK):
        raise Refusal(f"{DEFAULT_LINK} is a directory, so {default} cannot be the default.", "Move it away first.")


def select_alternative(installer: Installer, path: str) -> None:
    """Manual mode, so that no later package takes the link. It fails harmlessly for a toolkit that is no package."""
    if path and not installer.ledger.dry:
        program = "alternatives" if installer.stage.system.family == "el" else "update-alternatives"
        installer.shell.run(program, "--set", "cuda", path)


def _point(installer: Installer, path: str) -> None:
    if current_default() != path or not os.path.lexists(DEFAULT_LINK):
        was_there = os.path.lexists(DEFAULT_LINK)
        select_alternative(installer, path)
        if current_default() != path:
            if not was_there:
                installer.ledger.record.entry(_ENVIRONMENT).files[DEFAULT_LINK] = link(path).digest
            write_file(DEFAULT_LINK, link(path))


def ensure_default(installer: Installer, earlier: str, default: str, toolkit: str) -> None:
    ledger = installer.ledger
    if default != earlier:

        def move() -> None:
            select_alternative(installer, default)
            _point(installer, default)

        ledger.show(DEFAULT_LINK, f"link to {earlier}\n" if earlier else "", f"link to {default}\n")
        ledger.act(f"make {default} the default toolkit", move)
    elif not ledger.dry:
        restore_default(installer, earlier)
    if default != toolkit and (not ledger.dry or os.path.isdir(default)) and not os.path.exists(f"{default}/bin/nvcc"):
        ledger.warnings.append(
            f"{DEFAULT_LINK} stays {default}, which has no nvcc for PATH."
            " To move it, give cuda_toolkit_version as a list."
        )
    ledger.put(_ENVIRONMENT, _PROFILE, text_file(_PROFILE_TEXT))


def restore_default(installer: Installer, path: str) -> None:
    """Packages move or delete the link as they come and go."""
    if path and current_default() != path:
        select_alternative(installer, path)
        if current_default() != path:
            write_file(DEFAULT_LINK, link(path))


def tidy_default(installer: Installer, earlier: str, removed: list[str], last: bool) -> None:
    """After a removal. `last`: no toolkit of ours is left."""
    if not installer.ledger.dry:
        if earlier not in removed:
            restore_default(installer, earlier)
        elif os.path.islink(DEFAULT_LINK) and not os.path.exists(DEFAULT_LINK):
            write_file(DEFAULT_LINK, None)
            installer.ledger.record.entry(_ENVIRONMENT).files.pop(DEFAULT_LINK, None)
    if last:
        installer.ledger.drop_all(_ENVIRONMENT)
