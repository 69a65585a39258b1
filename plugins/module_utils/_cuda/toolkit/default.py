"""/usr/local/cuda, and its nvcc on everyone's PATH."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from ..._errors import Refusal
from ..._formats.install_record import Wanted
from ..._packages.installer import Installer
from ..._probe.cuda.toolkits import DEFAULT_LINK
from ..._probe.machine import Machine
from ..._probe.trust import exposure, exposures_below
from ..._system.ledger import Ledger
from ..._system.ledger_files import link, text_file, write_file

_ENVIRONMENT = "toolkit-environment"
_PROFILE = "/etc/profile.d/gpufleet-cuda.sh"
_PROFILE_TEXT = f"""\
# No LD_LIBRARY_PATH: it would shadow the CUDA libraries that PyTorch and JAX bring.
case ":$PATH:" in
  *:{DEFAULT_LINK}/bin:*) ;;
  *) export PATH="{DEFAULT_LINK}/bin:$PATH" ;;
esac
"""
_NOT_FOR_ROOT = """\
# Another user can change this toolkit, so it is not on root's PATH.
[ "$(id -u)" = 0 ] ||
"""


@dataclass(frozen=True)
class Link:
    """How the default is set, beside where it leads. Packages change both as they come and go."""

    text: str | None
    is_pinned: bool  # its alternative is in manual mode


def read_link(machine: Machine) -> Link:
    modes = (machine.read(f"{folder}/cuda") for folder in ("/var/lib/dpkg/alternatives", "/var/lib/alternatives"))
    return Link(machine.link(DEFAULT_LINK), any(text.startswith("manual") for text in modes))


def current_default(machine: Machine) -> str:
    """Where the link leads, or "". A folder without nvcc counts, and so does a file system that is not mounted."""
    target = machine.resolve(DEFAULT_LINK)
    return target if machine.is_dir(target) or not target.startswith("/usr/local/") else ""


def require_movable(machine: Machine, earlier: str, default: str) -> None:
    if default != earlier and machine.is_dir(DEFAULT_LINK) and not machine.is_link(DEFAULT_LINK):
        raise Refusal(f"{DEFAULT_LINK} is a directory, so {default} cannot be the default.", "Move it away first.")


def loader_risk(machine: Machine, default: str, adds_packages: bool) -> Refusal | None:
    """NVIDIA's packages put the default's libraries into the loader's cache, from where root's programs take them."""
    if not (found := exposure(machine.path(f"{default}/lib64"))):
        return None
    settings = map(machine.read, ["/etc/ld.so.conf", *machine.glob("/etc/ld.so.conf.d/*.conf")])
    if not adds_packages and not any(re.search(rf"(?m)^\s*{DEFAULT_LINK}/", text) for text in settings):
        return None
    return Refusal(
        f"With {default} as the default toolkit, root would load libraries from there through /etc/ld.so.conf.d,"
        f" and {found}.",
        "List a toolkit of root's first in cuda_toolkit_version. Users get the other from its env.sh or modulefile.",
    )


def _alternatives(installer: Installer, *arguments: str) -> None:
    installer.ledger.run(installer.system.alternatives_command, *arguments)


def select_alternative(installer: Installer, path: str) -> None:
    """Manual mode, so that no later package takes the link. It fails harmlessly for a toolkit that is no package."""
    if path:
        _alternatives(installer, "--set", "cuda", path)


def _set_link(ledger: Ledger, target: str | None) -> None:
    ledger.do(write_file, ledger.machine.path(DEFAULT_LINK), link(target) if target else None)


def _make_default(installer: Installer, path: str) -> None:
    select_alternative(installer, path)
    if current_default(installer.machine) != path:
        files = installer.ledger.record.entry(_ENVIRONMENT).files
        if DEFAULT_LINK in files or not installer.machine.lexists(DEFAULT_LINK):
            files[DEFAULT_LINK] = link(path).digest
        _set_link(installer.ledger, path)


def ensure_default(installer: Installer, earlier: str, was: Link, default: str, toolkit: str, displaces: bool) -> None:
    """`displaces`: the earlier default is not one that we installed, so it comes back when this one goes."""
    ledger, machine = installer.ledger, installer.machine
    noted = ledger.record.entry(_ENVIRONMENT).wanted
    if default != earlier:
        if earlier and displaces and earlier != noted.default:
            noted.displaced, noted.link = earlier, was.text or earlier
        if noted.displaced:
            noted.default = default
        ledger.show(DEFAULT_LINK, f"link to {earlier}\n" if earlier else "", f"link to {default}\n")
        ledger.act(f"make {default} the default toolkit", lambda: _make_default(installer, default))
    else:
        restore_default(installer, earlier, was.text)
    if not was.is_pinned and read_link(machine).is_pinned:
        noted.alternative = True
    if default != toolkit and (not ledger.dry or machine.is_dir(default)) and not machine.exists(f"{default}/bin/nvcc"):
        ledger.warnings.append(
            f"{DEFAULT_LINK} stays {default}, which has no nvcc for PATH."
            " To move it, give cuda_toolkit_version as a list."
        )
    is_exposed = any(exposures_below(machine.path(f"{default}/bin")))
    ledger.put(_ENVIRONMENT, _PROFILE, text_file(_NOT_FOR_ROOT * is_exposed + _PROFILE_TEXT))


def restore_default(installer: Installer, path: str, text: str | None = None) -> None:
    """Packages move or delete the link as they come and go. `text` is how a site had written it."""
    if path and current_default(installer.machine) != path:
        select_alternative(installer, path)
        if current_default(installer.machine) != path:
            _set_link(installer.ledger, path)
    leads_to = text and installer.machine.resolve(os.path.join(os.path.dirname(DEFAULT_LINK), text))
    if text and leads_to == path and installer.machine.link(DEFAULT_LINK) != text:
        _set_link(installer.ledger, text)


def tidy_default(installer: Installer, earlier: str, was: Link, removed: list[str], last: bool) -> None:
    """After a removal. `last`: no toolkit that we installed is left."""
    ledger, entry = installer.ledger, installer.ledger.record.entry(_ENVIRONMENT)
    noted, displaced = entry.wanted, entry.wanted.displaced or ""
    gives_back = earlier in removed or (last and earlier == noted.default)
    if gives_back and installer.machine.is_dir(displaced) and displaced not in removed:
        entry.files.pop(DEFAULT_LINK, None)
        ledger.show(DEFAULT_LINK, f"link to {earlier}\n", f"link to {displaced}\n")
        ledger.act(
            f"make {displaced} the default toolkit again", lambda: restore_default(installer, displaced, noted.link)
        )
    elif earlier not in removed:
        restore_default(installer, earlier, was.text)
    elif installer.machine.is_link(DEFAULT_LINK) and not installer.machine.exists(DEFAULT_LINK):
        _set_link(ledger, None)
        if entry.files.pop(DEFAULT_LINK, None):
            ledger.changes.append(f"remove {DEFAULT_LINK}")
    if gives_back:
        entry.wanted = Wanted(alternative=noted.alternative)
    if last:
        if noted.alternative and (now := read_link(installer.machine)).is_pinned:
            default = current_default(installer.machine)
            _alternatives(installer, "--auto", "cuda")
            restore_default(installer, default, now.text)
        entry.wanted = Wanted()
        ledger.drop_all(_ENVIRONMENT)
