"""Installs cuDNN, by whichever method."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ..._catalog.packages import cudnn_packages
from ..._errors import Refusal
from ..._formats.install_record import Wanted, cudnn_component
from ..._options.parsing import AUTO
from ..._packages.holds import with_hold_plugin
from ..._packages.transactions import finish_install, hold_packages, install_packages, resumed
from ..._plan.available import newest_match
from ..._plan.cudnn_choice import CudnnChoice, refuse_unfit
from ..._plan.hardware import find_targets
from ..._plan.requests import cudnn_request, cudnn_runtime_version, cudnn_versions
from ..._plan.transaction import Rules
from ..._prefix import tree
from ..._probe.prefix_records import CUDNN, is_ours, read_installed
from ..._session.installers import installer_for
from ..._session.planning import explain
from ..._session.repair import repair_packages
from ..._session.session import Session
from ..._version import agree, major, upstream
from ..own_prefixes import list_prefix, listed_ahead, recorded_toolkits
from ..prefix_methods import install_by_conda, is_conda
from ..prefix_repair import repair, report_replaced


def ensure_cudnn(session: Session, choice: CudnnChoice, toolkit_major: int | None) -> str:
    """Returns the version, which for an archive may be a fallback."""
    components = components_of(choice, session.requested.cudnn_components)
    if choice.home is None and choice.method == "package":
        _ensure_packages(session, choice, components)
    repair_packages(session, CUDNN)
    if choice.home is None:
        return choice.version
    record = read_installed(session.machine, choice.home, CUDNN)
    if choice.installed and not is_ours(session.machine, choice.home, CUDNN) and not tree.interrupted(choice.home):
        session.ledger.warnings.append(
            f"cuDNN {choice.version} in {choice.home} was put there by hand. It stays, unless `replace` is set for it."
        )
        return choice.version
    version, changes = choice.version, len(session.ledger.changes)
    if choice.installed and record and record.source:
        repair(session, choice.home, CUDNN)
    else:
        with listed_ahead(session, choice.home, CUDNN, choice.version):
            version = ensure_cudnn_files(session, choice, components, toolkit_major)
    if not choice.placement.replace:
        report_replaced(session, choice.home, CUDNN)
    # An earlier release did not record it. Inside a recorded toolkit it is found anyway, which spares a step.
    if session.privileged and (len(session.ledger.changes) > changes or choice.home not in recorded_toolkits(session)):
        installed = read_installed(session.machine, choice.home, CUDNN)
        list_prefix(session, choice.home, CUDNN, installed.version if installed else version)
    return version


def components_of(choice: CudnnChoice, usual: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(("runtime", *(choice.placement.components or usual))))


def ensure_cudnn_files(session: Session, choice: CudnnChoice, components: list[str], toolkit_major: int | None) -> str:
    from .manifest import NoArchive

    context, placement, home = session.context, choice.placement, str(choice.home)
    if choice.method == "conda":
        ensure = partial(install_by_conda, session, CUDNN, home, cuda_major=choice.cuda_major, components=components)
    elif is_conda(session, home):
        raise Refusal(f"{home} is a conda environment, which takes no archive.", "Use the method conda.")
    else:
        from .archive import ensure_cudnn_archive

        def check(version: str, cuda_major: int | None) -> None:
            targets = find_targets(session.host, session.requested.assume_gpus, session.catalog, [])
            refuse_unfit(session.catalog, targets, version, cuda_major, toolkit_major)

        ensure = partial(
            ensure_cudnn_archive,
            context,
            cuda_home=home,
            cuda_major=toolkit_major if placement.src else choice.cuda_major,
            src=placement.src,
            checksum=placement.checksum,
            components=components,
            replace=placement.replace,
            check=check,
            src_is_coming=context.dry and not placement.remote_src,
            seen=placement.seen,
        )
    record = read_installed(session.machine, home, CUDNN)
    versions = [choice.version, *choice.fallbacks]
    fits = record and any(agree(record.version, version) for version in versions if version != AUTO)
    if record and (choice.installed or (fits and not choice.named)):
        versions = [record.version]
    failures: list[Refusal] = []
    for version in versions:
        try:
            ensure(version=None if version == AUTO else version)
            if failures:
                explain(session, CUDNN, choice.version, f"{failures[0].cause} So {home} gets cuDNN {version}.")
            elif not agree(version, choice.version):
                explain(session, CUDNN, choice.version, f"{home} keeps its cuDNN {version}.")
            return version
        except NoArchive as failure:
            failures.append(failure)
    raise failures[0]


def _ensure_packages(session: Session, choice: CudnnChoice, components: Sequence[str]) -> None:
    if choice.version == AUTO:
        raise Refusal("The name of src does not tell which cuDNN it is.", "Give the version too.")
    component = cudnn_component(choice.version, choice.cuda_major)
    ours = component in session.ledger.record.in_use
    if choice.installed and not (session.privileged and session.system.has_packages and (ours or choice.named)):
        return
    groups = cudnn_packages(session.system, major(choice.version), choice.cuda_major)
    members = {name for group in groups.values() for name in group}

    if not choice.installed or any(groups[part][0] not in session.installer.names for part in components):
        installer = installer_for(session, choice.placement)
        if installer is None:
            return
        index = installer.manager.index("nvidia")
        offered = newest_match(cudnn_versions(index, choice.cuda_major), choice.version)
        version = cudnn_runtime_version(installer.packages if choice.installed else index, choice) if offered else None
        if version is None or not any(row.version == version for row in index):
            raise Refusal(
                f"The repository has no cuDNN {choice.version} for CUDA {choice.cuda_major} with these components.",
                "Name another version, or ask only for the components that are installed.",
            )
        wanted = Wanted(version=upstream(version), cuda_major=choice.cuda_major)
        request = cudnn_request(index, version, groups, components, installer.names)
        roots = list(request.install)
        request = resumed(installer, component, wanted, with_hold_plugin(installer, request))
        removable = frozenset(members.intersection(installer.ledger.record.entry(component).packages))
        changes = installer.simulate(request, Rules(f"Installing cuDNN {choice.version}", removable=removable))
        install_packages(installer, component, request, changes, wanted=wanted, roots=roots)
        session.installer.packages = installer.packages
    # Later releases keep the package names and drop older GPUs, so a routine upgrade would break those.
    hold_packages(session.installer, component, members & session.installer.names)
    finish_install(session.installer, component)
