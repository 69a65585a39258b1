"""A toolkit's packages: the chosen components, and for an exact release the pins and holds that keep it so."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ..._catalog.packages import series_suffix, toolkit_extras, toolkit_metas, toolkit_packages
from ..._formats.install_record import Pending, Wanted, toolkit_component
from ..._packages.holds import release_holds, with_hold_plugin
from ..._packages.installer import Installer
from ..._packages.transactions import hold_packages, install_packages, resumed
from ..._plan.requests import extras_request, pinned, release_pins, toolkit_request
from ..._plan.transaction import Request, Rules
from ..._version import agree, series, upstream
from .default import select_alternative


def _lacking_extras(installer: Installer, version: str, components: Sequence[str]) -> list[str]:
    have = {package.name for package in installer.packages if package.configured}
    extras = toolkit_extras(installer.system, series(version), components)
    return [name for name in extras if name not in have]


def is_satisfied(installer: Installer, version: str, components: Sequence[str], exact: bool) -> bool:
    """Without `exact`, any release of the series will do."""
    return not _lacking_extras(installer, version, components) and _has_metas(installer, version, components, exact)


def _has_metas(installer: Installer, version: str, components: Sequence[str], exact: bool) -> bool:
    record, component = installer.ledger.record, toolkit_component(series(version))
    have = {package.name: package.version for package in installer.packages if package.configured}
    metas = toolkit_metas(installer.system, series(version), components)
    if record.unfinished(component) or not all(name in have for name in metas):
        return False
    if not exact:
        return True
    wanted = record.entry(component).wanted
    if wanted.pins is None or wanted.version != version:
        return False
    pins = {name: build for name, build in wanted.pins.items() if name in have}
    return all(have[name] == build for name, build in pins.items()) and set(pins) <= installer.manager.held()


def install_toolkit_packages(
    installer: Installer, component: str, version: str, components: Sequence[str], exact: bool, default: str
) -> None:
    """Adds to what is installed, and keeps `default` the default toolkit. The caller finishes the component."""
    entry = installer.ledger.record.entry(component)
    roots = toolkit_metas(installer.system, series(version), components)
    lacking = _lacking_extras(installer, version, components)
    # A toolkit that lacks nothing else stays at its release.
    completes = bool(lacking) and not installer.staged.local and _has_metas(installer, version, components, exact)
    if completes:
        version = next(upstream(package.version) for package in installer.packages if package.name == roots[0])
    if entry.wanted.pins is not None and entry.wanted.version and agree(entry.wanted.version, version):
        version, exact = entry.wanted.version, True  # a component added to a pinned release joins it
    index, request = installer.manager.index("nvidia"), Request()
    if not completes:
        request = toolkit_request(index, version, roots)
        version = upstream(str(request.install[roots[0]]))
    wanted = Wanted(version=version)
    system, suffix = installer.system, series_suffix(series(version))
    builds = installer.manager.builds(suffix) if exact or lacking else []
    removable: frozenset[str] = frozenset()

    offered = extras_request(builds, system, version, components).install
    request = Request({**request.install, **{name: offered[name] for name in lacking if name in offered}})
    if gone := [name for name in lacking if name not in offered]:
        installer.ledger.warnings.append(
            f"CUDA {version} lacks {', '.join(gone)}. Put that on the mirror or build the bundle again, then run again."
        )
    if not request.install:
        return

    if exact:
        # From all metas: nvcc, for one, takes any cudart, and only the libraries' meta package says which.
        metas = toolkit_packages(system, series(version)).values()
        pins = wanted.pins = release_pins(builds, metas, version)
        request = with_hold_plugin(installer, pinned(request, pins, installer.names))
        # A later release may have brought a component that this one lacks.
        removable = frozenset(name for name in entry.packages if name.endswith(suffix) and name not in pins)
    elif entry.holds:
        request = replace(request, moves_held=True)

    request = resumed(installer, component, wanted, request)
    changes = installer.simulate(request, Rules(f"Installing CUDA {version}", removable=removable))
    pending, before = Pending(default=default), partial(select_alternative, installer, default)
    install_packages(installer, component, request, changes, wanted=wanted, roots=roots, pending=pending, before=before)
    if exact:
        hold_packages(installer, component, installer.names.intersection(request.pins))
    else:
        release_holds(installer, component)
