"""Removes the CUDA toolkits that this collection installed, by whichever method."""

from __future__ import annotations

from ..._formats.install_record import Pending, Transaction
from ..._options.parsing import AUTO
from ..._options.requested_stack import RequestedToolkit
from ..._packages.removal import plan_removal, remove_packages
from ..._probe.model import Cudnn, Toolkit
from ..._probe.prefix_records import CUDNN, TOOLKIT, is_ours, read_installed
from ..._session.session import Session
from ..._version import agree
from ..cudnn.removal import remove_cudnn_from
from ..own_prefixes import component_of, may_go_unnamed, recorded_toolkits, shared_with_others
from ..prefix_methods import is_conda, remove_files
from . import default as default_toolkit
from .environment import remove_environment


def remove_toolkits(session: Session, requested: RequestedToolkit) -> list[Toolkit | Cudnn]:
    """With a prefix, the one there. `auto` is every toolkit that we installed. Returns them, and the cuDNN in them."""
    ledger, prefix, method = session.ledger, requested.placement.prefix, requested.placement.method
    found = {toolkit.path: toolkit for toolkit in session.host.toolkits}
    earlier, link = default_toolkit.current_default(session.machine), default_toolkit.read_link(session.machine)

    def named(home: str, version: str | None) -> bool:
        installed = read_installed(session.machine, home, TOOLKIT)
        came_by = installed.method if installed else found[home].method if home in found else "package"
        in_place = home == prefix if prefix else requested.version == AUTO or home.startswith("/usr/local/cuda-")
        of_version = requested.version == AUTO or agree(version or "0", requested.version)
        return in_place and of_version and (bool(prefix) or method in (AUTO, came_by))

    versions = {**recorded_toolkits(session), **{home: toolkit.version for home, toolkit in found.items()}}
    # One that only PATH leads to may be another host's, on shared storage.
    near = [home for home in found if home in (prefix, earlier) or home.startswith(("/usr/local/", "/opt/"))]
    ours = {*recorded_toolkits(session), *(home for home in near if is_ours(session.machine, home, TOOLKIT))}
    homes = [home for home, version in versions.items() if named(home, version)]
    for home in (home for home in homes if home not in ours):
        ledger.leave_alone(f"CUDA in {home}", home, "" if session.privileged else " as this user")
    takes_all = requested.version == AUTO and not prefix
    homes = [home for home in homes if home in ours and not (takes_all and _serves_others(session, home))]
    going = [home for home in homes if prefix or may_go_unnamed(session, home, TOOLKIT, takes_all)]
    removed: list[Toolkit | Cudnn] = [found[home] for home in going if home in found]
    for home in homes:
        with_cudnn = home in going and bool(prefix or may_go_unnamed(session, home, CUDNN, takes_all))
        removed += _remove(session, home, with_files=home in going, with_cudnn=with_cudnn)
    if session.privileged and (homes or takes_all):
        left = [home for home in recorded_toolkits(session) if home == earlier or not is_conda(session, home)]
        default_toolkit.tidy_default(session.installer, earlier, link, going, last=not left)
    return removed


def _serves_others(session: Session, home: str) -> bool:
    """Whether other hosts may use this packaged toolkit. A diskless host's own mounts do not count."""
    entry = session.ledger.record.entry(component_of(home))
    how = shared_with_others(session, home) if entry.roots and not entry.wanted.home else None
    if not how or shared_with_others(session, "/var/lib"):
        return False
    session.ledger.warnings.append(
        f"CUDA in {home} {how}, where other hosts may use it, so its packages stay. To remove them, run provision"
        f' with cuda_toolkit_state: absent and cuda_toolkit_version: "{home.rpartition("cuda-")[2]}".'
    )
    return True


def _remove(session: Session, home: str, with_files: bool, with_cudnn: bool) -> list[Cudnn]:
    """Where the files stay, the host still gives up its entry and the packages that it added for them."""
    context, component = session.context, component_of(home)
    has_packages = session.privileged and component in session.ledger.record.in_use
    removal = plan_removal(session.installer, component) if has_packages else None  # it may refuse
    if removal and (entry := session.ledger.record.entry(component)).roots:
        # Recorded before the first file goes: a full disk then stops the run with the toolkit whole.
        entry.pending.packages = Transaction.REMOVE
        session.ledger.save()
    if with_files:
        from ..libraries.install import remove_from_home

        remove_from_home(session, home)
        remove_environment(context, session.machine.path(home))
    cudnn = remove_cudnn_from(session, home) if with_cudnn else []
    if with_files:
        remove_files(session, TOOLKIT, home)
    if removal:
        remove_packages(session.installer, component, *removal)
        session.ledger.record.entry(component).pending = Pending()
    return cudnn
