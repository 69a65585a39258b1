"""Installs a CUDA toolkit, by whichever method."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial

from ..._catalog.packages import compat_package
from ..._catalog.runfiles import find_runfile
from ..._errors import Refusal
from ..._formats.install_record import Wanted
from ..._options.parsing import AUTO
from ..._packages.installer import Installer
from ..._packages.transactions import finish_install, install_request
from ..._plan.available import newest_match
from ..._plan.requests import toolkit_versions
from ..._plan.toolkit_choice import ToolkitChoice
from ..._plan.transaction import Request
from ..._probe.cuda.toolkits import DEFAULT_LINK
from ..._probe.prefix_records import ENVIRONMENT, TOOLKIT, Installed, is_ours, read_installed
from ..._session.installers import installer_for
from ..._session.planning import explain
from ..._session.repair import repair_packages
from ..._session.session import Session
from ..._system.accounts import require_trusted
from ..._version import agree, numbers, series
from ..own_prefixes import component_of, is_our_toolkit, list_prefix, listed_ahead
from ..prefix_methods import install_by_conda
from ..prefix_repair import repair, report_replaced
from . import default as default_toolkit
from . import module_default
from .environment import claim_modulefile, ensure_environment, linked_compiler
from .host_compiler import ensure_compiler
from .packages import install_toolkit_packages, is_satisfied


def ensure_toolkit(session: Session, choice: ToolkitChoice, make_default: bool) -> None:
    ledger, home, component = session.ledger, choice.path, component_of(choice.path)
    placement, cuda = choice.requested.placement, series(choice.version)
    components = placement.components or session.requested.toolkit_components
    # The distribution's toolkit is on PATH as it is, and so is one that a site put there.
    # A conda environment becomes the default only on request.
    kept = choice.installed
    by_site = kept and kept.default and not kept.managed and not default_toolkit.current_default(session.machine)
    shared = session.privileged and home != "/usr" and (make_default or not (by_site or choice.method == "conda"))
    # Packages move the link, so an interrupted run has to remember where it was.
    noted = ledger.record.entry(component).pending.default
    earlier = default_toolkit.current_default(session.machine) if noted is None else noted
    link = default_toolkit.read_link(session.machine)
    default = home if make_default or not earlier else earlier
    if shared:
        default_toolkit.require_movable(session.machine, earlier, default)
        shared = _may_set_default(session, choice, earlier, default, make_default)

    if not choice.installed:
        _refuse_replacing_by_link(session, choice, choice.version)
    elif placement.version:
        _refuse_replacing_by_link(session, choice, placement.version)
    record = read_installed(session.machine, home, TOOLKIT)
    ours = not choice.installed or is_ours(session.machine, home, TOOLKIT)
    if (modulefiles := _modulefiles(session)) and (ours or ledger.record.entry(component).roots):
        claim_modulefile(session.context, modulefiles, cuda, home)
    if choice.installed and placement.method not in (AUTO, choice.method):
        ledger.warnings.append(
            f"CUDA {choice.version} in {home} came by another method than {placement.method}, and stays."
            " Remove it first to change that."
        )
    if choice.compat:
        _require_compat(session.installer, cuda)
    if choice.method == "package":
        _ensure_packages(session, choice, components, earlier)
    elif ours:
        with listed_ahead(session, home, TOOLKIT, cuda):
            ensure_toolkit_files(session, choice, components, record)
        report_replaced(session, home, TOOLKIT)
    repair_packages(session, TOOLKIT)
    if choice.compat:
        _ensure_compat(session.installer, component, cuda)

    if ours or ledger.record.entry(component).roots:
        _ensure_usable(session, choice, components)
        if modulefiles:
            module_default.ensure_default(session.context, f"{modulefiles}/cuda", cuda, make_default)
    if shared:
        displaces = default != earlier and not is_our_toolkit(session, earlier)
        default_toolkit.ensure_default(session.installer, earlier, link, default, home, displaces)
    if shared or (session.privileged and (component in ledger.record.in_use or ours)):
        if choice.method != "package" and ours:
            list_prefix(session, home, TOOLKIT, cuda)
        ledger.record.entry(component).pending.default = None
        finish_install(session.installer, component)


def _modulefiles(session: Session) -> str | None:
    directory = session.params.get("modulefiles")
    if directory and not os.path.isabs(directory):
        raise Refusal(f"The directory for modulefiles, {directory}, is not absolute.", "Give its whole path.")
    return os.path.normpath(directory) if directory else None


def _may_set_default(session: Session, choice: ToolkitChoice, earlier: str, default: str, is_requested: bool) -> bool:
    """Refuses where root would come to load another user's libraries."""
    adds_packages = choice.method == "package" and not choice.installed
    planned = session.context.claimed  # a dry run has not moved the link for an earlier toolkit
    in_force = default if is_requested else planned.get(DEFAULT_LINK, default)
    affects_loader = default != earlier or adds_packages
    if affects_loader and (risk := default_toolkit.loader_risk(session.machine, in_force, adds_packages)):
        if is_requested or adds_packages:
            raise risk
        return False
    planned[DEFAULT_LINK] = in_force
    return True


def _refuse_replacing_by_link(session: Session, choice: ToolkitChoice, version: str) -> None:
    """Refuses to replace a toolkit through a link such as /usr/local/cuda. One that was moved can be updated."""
    link, target = choice.requested.placement.link or choice.path, session.machine.resolve(choice.path)
    there = session.machine.is_link(link) and next((row for row in session.host.toolkits if row.path == target), None)
    if there and not agree(there.version or "0", version if choice.requested.placement.link else series(version)):
        raise Refusal(
            f"{link} is a link to {target}, which holds CUDA {there.version}, and {version} would replace that.",
            f"Give CUDA {version} a prefix of its own; the first entry of cuda_toolkit_version becomes /usr/local/cuda."
            f" To replace that toolkit, give {target} as the prefix.",
        )


def _ensure_packages(session: Session, choice: ToolkitChoice, components: Sequence[str], earlier: str) -> None:
    placement, component = choice.requested.placement, component_of(choice.path)
    exact = len(numbers(choice.requested.version)) > 2 and not placement.src
    has_nvcc = session.machine.exists(f"{choice.path}/bin/nvcc")
    theirs = not session.ledger.record.entry(component).roots and choice.requested.version == AUTO and has_nvcc
    theirs = theirs or not session.system.has_packages
    if choice.installed and (
        theirs or not session.privileged or is_satisfied(session.installer, choice.version, components, exact)
    ):
        return
    require_trusted(session.machine.path(choice.path))
    installer = installer_for(session, placement)
    if installer is None:
        return
    version = newest_match(toolkit_versions(installer.manager.index("nvidia")), choice.version)
    if version is None:
        raise Refusal(f"The repository has no CUDA {choice.version}.", "Check src, or name another version.")
    install_toolkit_packages(installer, component, version, components, exact, earlier)
    session.installer.packages = installer.packages
    if {"full", "compiler"} & set(components):
        session.ledger.do(_require_nvcc, session, choice)


def _require_nvcc(session: Session, choice: ToolkitChoice) -> None:
    if not session.machine.exists(f"{choice.path}/bin/nvcc"):
        raise Refusal(
            f"The packages of CUDA {choice.version} are installed, but {choice.path}/bin/nvcc is missing.",
            "Run with state absent, then present again.",
        )


def ensure_toolkit_files(
    session: Session, choice: ToolkitChoice, components: Sequence[str], record: Installed | None
) -> None:
    context, placement, home, version = session.context, choice.requested.placement, choice.path, choice.version
    if choice.method == "conda":
        install_by_conda(session, TOOLKIT, home, version, None, components)
        return
    if choice.installed and record and record.source and not placement.src:
        repair(session, home, TOOLKIT)
        return
    if placement.src:  # it may hold another update than the one that is installed
        version = choice.requested.version

    from .archive import NoManifest, ensure_toolkit_archive
    from .runfile import ensure_toolkit_runfile

    def check(found: str, __: int | None) -> None:
        _refuse_replacing_by_link(session, choice, found)

    source = {"src": placement.src, "checksum": placement.checksum}
    from_runfile = partial(
        ensure_toolkit_runfile, context, version=version, home=home, components=components, check=check, **source
    )
    if choice.method != "archive":
        from_runfile()
        return
    try:
        ensure_toolkit_archive(context, version=version, home=home, components=components)
    except NoManifest as lack:
        if placement.method != AUTO or not find_runfile(version, context.architecture):
            raise
        explain(session, TOOLKIT, version, f"{lack.cause} So it comes from NVIDIA's runfile.")
        try:
            from_runfile()
        except Refusal as refusal:
            raise type(refusal)(f"{lack.cause} Its runfile was tried next. {refusal.cause}", refusal.fix) from None


def _ensure_usable(session: Session, choice: ToolkitChoice, components: Sequence[str]) -> None:
    name, home = series(choice.version), choice.path
    # Links that work stay: another host that shares the prefix may need them.
    compiler = linked_compiler(session.machine.path(home))
    has_nvcc = {"full", "compiler"} & set(components) or session.machine.exists(f"{home}/bin/nvcc")
    if choice.method != "conda" and has_nvcc and not (compiler and all(map(session.machine.exists, compiler.values()))):
        fresh = bool(compiler) or read_installed(session.machine, home, ENVIRONMENT) is None
        compiler = ensure_compiler(session, component_of(home), name, fresh)
    folders = [f"{home}/{'lib' if choice.method == 'conda' else 'lib64'}"]
    folders += [f"/usr/local/cuda-{name}/compat"] if choice.compat else []
    ensure_environment(session.context, session.machine.path(home), name, folders, _modulefiles(session), compiler)


def _require_compat(installer: Installer, version: str) -> None:
    name = compat_package(version)
    if name not in installer.names and not any(row.name == name for row in installer.manager.index("nvidia")):
        raise Refusal(f"The repository has no {name}.", "Set cuda_toolkit_compat: false, and choose an older toolkit.")


def _ensure_compat(installer: Installer, component: str, version: str) -> None:
    name = compat_package(version)
    if name in installer.names:
        return
    require_trusted(installer.machine.path(f"/usr/local/cuda-{version}"))
    installer.manager.index("nvidia")
    entry = installer.ledger.record.entry(component)
    entry.wanted = entry.wanted or Wanted(version=version)
    install_request(installer, component, Request({name: None}), name, roots=[name])
