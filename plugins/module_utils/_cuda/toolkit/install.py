"""Brings a CUDA toolkit to present or absent, by whichever method."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial

from ..._catalog.packages import compat_package
from ..._catalog.runfiles import find_runfile
from ..._errors import Refusal
from ..._options.parsing import AUTO
from ..._options.requested_stack import RequestedToolkit
from ..._packages.installer import Installer
from ..._packages.removal import plan_removal, remove_packages
from ..._packages.transactions import finish_install, install_packages
from ..._plan.offer import newest_match
from ..._plan.requests import toolkit_versions
from ..._plan.toolkit_choice import ToolkitChoice
from ..._plan.transaction import Request, Rules
from ..._prefix import tree
from ..._probe.machine import Machine
from ..._probe.prefix_records import CUDNN, ENVIRONMENT, TOOLKIT, Installed, is_ours, read_installed
from ..._probe.toolkits import DEFAULT_LINK
from ..._session.installers import installer_for
from ..._session.planning import explain
from ..._session.repair import repair_packages
from ..._session.session import Session
from ..._system.accounts import require_trusted
from ..._version import agree, numbers, series
from ..cudnn.install import remove_cudnn_from
from ..own_prefixes import (
    component_of,
    is_our_toolkit,
    list_prefix,
    listed_ahead,
    may_go_unnamed,
    recorded_toolkits,
    shared_with_others,
)
from ..prefix_repair import repair, report_replaced
from . import default as default_toolkit
from .environment import claim_modulefile, ensure_environment, linked_compiler, remove_environment
from .host_compiler import ensure_compiler
from .packages import install_toolkit_packages, is_satisfied


def ensure_toolkit(session: Session, choice: ToolkitChoice, make_default: bool) -> None:
    ledger, home, component = session.ledger, choice.path, component_of(choice.path)
    components = choice.requested.placement.components or tuple(session.params.get("toolkit_components") or ("full",))
    # The distribution's toolkit is on PATH as it is, and so is one that a site put there.
    # An environment is its owner's affair.
    kept = choice.installed
    by_site = kept and kept.default and not kept.managed and not default_toolkit.current_default()
    shared = session.privileged and home != "/usr" and (make_default or not (by_site or choice.method == "conda"))
    # Packages move the link, so an interrupted run has to remember where it was.
    earlier = ledger.record.entry(component).pending.get("default", default_toolkit.current_default())
    link = default_toolkit.read_link()
    default = home if make_default or not earlier else earlier
    if shared:
        default_toolkit.require_movable(earlier, default)
        shared = _may_set_default(session, choice, earlier, default, make_default)

    if not choice.installed:
        _refuse_replacing_by_link(session, choice, choice.version)
    elif choice.requested.placement.version:
        _refuse_replacing_by_link(session, choice, choice.requested.placement.version)
    record = read_installed(Machine(), home, TOOLKIT)
    ours = not choice.installed or is_ours(Machine(), home, TOOLKIT)
    if (modulefiles := _modulefiles(session)) and (ours or ledger.record.entry(component).roots):
        claim_modulefile(session.site, modulefiles, series(choice.version), home)
    if choice.installed and choice.requested.placement.method not in (AUTO, choice.method):
        ledger.warnings.append(
            f"CUDA {choice.version} in {home} came by another method"
            f" than {choice.requested.placement.method}, and stays."
            " Remove it first to change that."
        )
    if choice.compat:
        _require_compat(session.installer, series(choice.version))
    if choice.method == "package":
        _ensure_packages(session, choice, components, earlier)
    elif ours:
        with listed_ahead(session, home, TOOLKIT, series(choice.version)):
            ensure_toolkit_files(session, choice, components, record)
        report_replaced(session, home, TOOLKIT)
    repair_packages(session, TOOLKIT)
    if choice.compat:
        _ensure_compat(session.installer, component, series(choice.version))

    entry = ledger.record.entry(component)
    if ours or entry.roots:
        _ensure_usable(session, choice, components)
    if shared:
        displaces = default != earlier and not is_our_toolkit(session, earlier)
        default_toolkit.ensure_default(session.installer, earlier, link, default, home, displaces)
    if shared or (session.privileged and (component in ledger.record.in_use or ours)):
        entry = ledger.record.entry(component)
        if choice.method != "package" and ours:
            list_prefix(session, home, TOOLKIT, series(choice.version))
        entry.pending.pop("default", None)
        finish_install(session.installer, component)


def _modulefiles(session: Session) -> str | None:
    directory = session.params.get("modulefiles")
    if directory and not os.path.isabs(directory):
        raise Refusal(f"The directory for modulefiles, {directory}, is not absolute.", "Give its whole path.")
    return os.path.normpath(directory) if directory else None


def _may_set_default(session: Session, choice: ToolkitChoice, earlier: str, default: str, is_asked: bool) -> bool:
    """Refuses where root would come to load another user's libraries."""
    adds_packages = choice.method == "package" and not choice.installed
    planned = session.site.claimed  # a dry run has not moved the link for an earlier toolkit
    in_force = default if is_asked else planned.get(DEFAULT_LINK, default)
    if (default != earlier or adds_packages) and (risk := default_toolkit.loader_risk(in_force, adds_packages)):
        if is_asked or adds_packages:
            raise risk
        return False
    planned[DEFAULT_LINK] = in_force
    return True


def _refuse_replacing_by_link(session: Session, choice: ToolkitChoice, version: str) -> None:
    """Such as /usr/local/cuda. A toolkit that was moved from its usual home, and left a link, can still be updated."""
    link, target = choice.requested.placement.link or choice.path, os.path.realpath(choice.path)
    there = next((row for row in session.host.toolkits if row.path == target), None) if os.path.islink(link) else None
    if there and not agree(there.version or "0", version if choice.requested.placement.link else series(version)):
        raise Refusal(
            f"{link} is a link to {target}, which holds CUDA {there.version}, and {version} would replace that.",
            f"Give CUDA {version} a prefix of its own; the first entry of cuda_toolkit_version becomes /usr/local/cuda."
            f" To replace that toolkit, give {target} as the prefix.",
        )


def _ensure_packages(session: Session, choice: ToolkitChoice, components: Sequence[str], earlier: str) -> None:
    placement, component = choice.requested.placement, component_of(choice.path)
    exact = len(numbers(choice.requested.version)) > 2 and not placement.src
    has_nvcc = os.path.exists(f"{choice.path}/bin/nvcc")
    theirs = not session.ledger.record.entry(component).roots and choice.requested.version == AUTO and has_nvcc
    if choice.installed and (
        theirs or not session.privileged or is_satisfied(session.installer, choice.version, components, exact)
    ):
        return
    require_trusted(choice.path)
    installer = installer_for(session, placement)
    if installer is None:
        return
    version = newest_match(toolkit_versions(installer.manager.index("nvidia")), choice.version)
    if version is None:
        raise Refusal(f"The repository has no CUDA {choice.version}.", "Check src, or name another version.")
    pin_earlier = partial(default_toolkit.select_alternative, installer, earlier)
    install_toolkit_packages(installer, component, version, components, exact, {"default": earlier}, pin_earlier)
    session.installer.packages = installer.packages
    if (
        not session.ledger.dry
        and {"full", "compiler"} & set(components)
        and not os.path.exists(f"{choice.path}/bin/nvcc")
    ):
        raise Refusal(
            f"The packages of CUDA {choice.version} are installed, but {choice.path}/bin/nvcc is missing.",
            "Run with state absent, then present again.",
        )


def ensure_toolkit_files(
    session: Session, choice: ToolkitChoice, components: Sequence[str], record: Installed | None
) -> None:
    site, placement, home, version = session.site, choice.requested.placement, choice.path, choice.version
    if choice.method == "conda":
        from ..._prefix.conda.install import ensure_conda

        conda = {"channel": session.params["conda_channel"], "executable": session.params["conda_executable"]}
        ensure_conda(
            site, owner=TOOLKIT, environment=home, version=version, cuda_major=None, components=components, **conda
        )
        return
    if choice.installed and record and record.source and not placement.src:
        repair(session, home, TOOLKIT)
        return
    if placement.src:  # it may hold another update than the one that is installed
        version = choice.requested.version

    from .archive import NoManifest, ensure_toolkit_archive
    from .runfile import ensure_toolkit_runfile

    def check(found: str, __: int | None) -> None:
        if not agree(found, version):
            raise Refusal(f"src is CUDA {found}, and {version} is asked for.", "Correct the version.")
        _refuse_replacing_by_link(session, choice, found)

    source = {"src": placement.src, "checksum": placement.checksum}
    from_runfile = partial(
        ensure_toolkit_runfile, site, version=version, home=home, components=components, check=check, **source
    )
    if choice.method != "archive":
        from_runfile()
        return
    try:
        ensure_toolkit_archive(site, version=version, home=home, components=components)
    except NoManifest as lack:
        if placement.method != AUTO or not find_runfile(version, site.architecture):
            raise
        explain(session, f"{lack.cause} So it comes from NVIDIA's runfile.", f"CUDA {version} comes from")
        try:
            from_runfile()
        except Refusal as refusal:
            raise type(refusal)(f"{lack.cause} Its runfile was tried next. {refusal.cause}", refusal.fix) from None


def _ensure_usable(session: Session, choice: ToolkitChoice, components: Sequence[str]) -> None:
    name, home = series(choice.version), choice.path
    # Links that work stay: another host that shares the prefix may need them.
    compiler = linked_compiler(home)
    has_nvcc = {"full", "compiler"} & set(components) or os.path.exists(f"{home}/bin/nvcc")
    if choice.method != "conda" and has_nvcc and not (compiler and all(map(os.path.exists, compiler.values()))):
        limit = next((row.max_gcc for row in session.catalog.toolkits if row.version == name), None)
        fresh = bool(compiler) or read_installed(Machine(), home, ENVIRONMENT) is None
        compiler = ensure_compiler(session, component_of(home), name, limit, fresh)
    folders = [f"{home}/{'lib' if choice.method == 'conda' else 'lib64'}"]
    folders += [f"/usr/local/cuda-{name}/compat"] if choice.compat else []
    ensure_environment(session.site, home, name, folders, _modulefiles(session), compiler)


def _require_compat(installer: Installer, version: str) -> None:
    name = compat_package(version)
    if name not in installer.names and not any(row.name == name for row in installer.manager.index("nvidia")):
        raise Refusal(f"The repository has no {name}.", "Set cuda_toolkit_compat: false, and choose an older toolkit.")


def _ensure_compat(installer: Installer, component: str, version: str) -> None:
    name = compat_package(version)
    if name in installer.names:
        return
    require_trusted(f"/usr/local/cuda-{version}")
    installer.manager.index("nvidia")
    request = Request({name: None})
    entry = installer.ledger.record.entry(component)
    entry.wanted = entry.wanted or {"version": version}
    install_packages(
        installer, component, request, installer.simulate(request, Rules(f"Installing {name}")), roots=[name]
    )


def remove_toolkits(session: Session, requested: RequestedToolkit) -> None:
    """With a prefix, the one there. `auto` is every toolkit that we installed, and each takes its own cuDNN along."""
    ledger, prefix, method = session.ledger, requested.placement.prefix, requested.placement.method
    found = {toolkit.path: toolkit for toolkit in session.host.toolkits}

    def named(home: str, version: str | None) -> bool:
        installed = read_installed(Machine(), home, TOOLKIT)
        came_by = installed.method if installed else found[home].method if home in found else "package"
        in_place = home == prefix if prefix else requested.version == AUTO or home.startswith("/usr/local/cuda-")
        of_version = requested.version == AUTO or agree(version or "0", requested.version)
        return in_place and of_version and (bool(prefix) or method in (AUTO, came_by))

    versions = {**recorded_toolkits(session), **{home: toolkit.version for home, toolkit in found.items()}}
    # One that only PATH leads to may be another host's, on shared storage.
    near = [
        home
        for home in found
        if home in (prefix, default_toolkit.current_default()) or home.startswith(("/usr/local/", "/opt/"))
    ]
    ours = {*recorded_toolkits(session), *(home for home in near if is_ours(Machine(), home, TOOLKIT))}
    asked = [home for home, version in versions.items() if named(home, version)]
    whose = "" if session.privileged else " as this user"
    ledger.warnings.extend(
        f"CUDA in {home} was not installed by gpufleet.nvidia{whose}, so it stays."
        for home in asked
        if home not in ours
    )
    takes_all = requested.version == AUTO and not prefix
    asked = [home for home in asked if home in ours and not (takes_all and _serves_others(session, home))]
    going = [home for home in asked if prefix or may_go_unnamed(session, home, TOOLKIT, takes_all)]
    earlier, link = default_toolkit.current_default(), default_toolkit.read_link()
    for home in asked:
        with_cudnn = home in going and bool(prefix or may_go_unnamed(session, home, CUDNN, takes_all))
        _remove(session, home, with_files=home in going, with_cudnn=with_cudnn)
    if session.privileged and (asked or takes_all):
        left = [
            home for home in recorded_toolkits(session) if home == earlier or not os.path.isdir(f"{home}/conda-meta")
        ]
        default_toolkit.tidy_default(session.installer, earlier, link, going, last=not left)


def _serves_others(session: Session, home: str) -> bool:
    """Whether other hosts may use this packaged toolkit. A diskless host's own mounts do not count."""
    entry = session.ledger.record.entry(component_of(home))
    how = shared_with_others(session, home) if entry.roots and "home" not in entry.wanted else None
    if not how or shared_with_others(session, "/var/lib"):
        return False
    session.ledger.warnings.append(
        f"CUDA in {home} {how}, where other hosts may use it, so its packages stay. To remove them, run provision"
        f' with cuda_toolkit_state: absent and cuda_toolkit_version: "{home.rpartition("cuda-")[2]}".'
    )
    return True


def _remove(session: Session, home: str, with_files: bool, with_cudnn: bool) -> None:
    """Where the files stay, the host still gives up its entry and the packages that it added for them."""
    site, component = session.site, component_of(home)
    has_packages = session.privileged and component in session.ledger.record.in_use
    removal = plan_removal(session.installer, component) if has_packages else None  # it may refuse
    if removal and (entry := session.ledger.record.entry(component)).roots:
        # Recorded before the first file goes: a full disk then stops the run with the toolkit whole.
        entry.pending["packages"] = "remove"
        session.ledger.save()
    if with_files:
        remove_environment(site, home)
    if with_cudnn:
        remove_cudnn_from(session, home)
    if with_files and os.path.isdir(f"{home}/conda-meta"):
        from ..._prefix.conda.removal import remove_conda

        remove_conda(site, owner=TOOLKIT, environment=home, executable=session.params["conda_executable"])
    elif with_files:
        tree.remove(site, home, TOOLKIT)
    if removal:
        remove_packages(session.installer, component, *removal)
        session.ledger.record.entry(component).pending.clear()
