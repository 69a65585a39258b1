"""`cuda` and its like, which tie a toolkit to a driver of one source and kind, when that driver is replaced."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

from .._catalog.packages import is_cuda_meta
from .._errors import Refusal
from .._packages.installer import Installer
from .._plan.transaction import Request


def with_cuda_metas(installer: Installer, request: Request) -> Request:
    """They stay if the new driver can serve them. If not, they are named, or apt might upgrade them and the toolkit."""
    metas = set(filter(is_cuda_meta, installer.names))
    broken = _touched(installer, request, metas) if metas else set()
    if broken == set():
        return request
    # Where cuda-drivers takes the open modules too, as from 615.
    kept = {name: request.pins[name] for name in request.remove if name == "cuda-drivers" and name in request.pins}
    if kept:
        remove = tuple(name for name in request.remove if name not in kept)
        keeping = replace(request, install={**request.install, **kept}, remove=remove)
        if _touched(installer, keeping, metas) == set():
            return keeping
    going, requirements = {*request.remove, *(broken or ())}, installer.manager.requirements()
    while more := {
        name for name in metas - going if any(needed and needed <= going for needed in requirements.get(name, ()))
    }:
        going |= more
    return replace(request, remove=(*request.remove, *sorted(going & metas)))


def _touched(installer: Installer, request: Request, metas: Collection[str]) -> set[str] | None:
    """None where there is no way at all."""
    try:
        return {change.name for change in installer.manager.simulate(request) if change.name in metas}
    except Refusal:
        return None


def toolkits_of(installer: Installer, going: Iterable[str]) -> list[str]:
    """The toolkits' packages that the next autoremove would take, once these are gone."""
    metas = set(filter(is_cuda_meta, going))
    requirements = installer.manager.requirements() if metas else {}
    needed = {name for meta in metas for providers in requirements.get(meta, ()) for name in providers}
    return sorted(name for name in needed if name.startswith(("cuda-toolkit", "cuda-libraries")))


def keep_toolkits(installer: Installer, going: Iterable[str]) -> None:
    """Before the meta packages go."""
    if names := toolkits_of(installer, going):
        change = f"mark {', '.join(names)} as manually installed"
        installer.ledger.act(change, lambda: installer.manager.mark_asked_for(names))
