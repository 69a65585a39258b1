"""Brings a CUDA toolkit to present or absent, and looks after /usr/local/cuda."""

from __future__ import annotations

import os

from .._catalog.packages import compat_package
from .._errors import Refusal
from .._plan.record import toolkit_component
from .._plan.requests import toolkit_request
from .._plan.toolkit_choice import ToolkitChoice
from .._plan.transaction import Request, Rules
from .._plan.typed import AUTO
from .._probe.toolkits import DEFAULT_LINK
from .._version import agree, series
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


def _default_toolkit() -> str:
    """Runtime libraries alone count too: programs find them through the link."""
    return os.path.realpath(DEFAULT_LINK) if os.path.isdir(DEFAULT_LINK) else ""


def ensure_toolkit(installer: Installer, choice: ToolkitChoice, make_default: bool) -> None:
    ledger = installer.ledger
    component = toolkit_component(series(choice.version))
    # The packages move the link, so an interrupted run has to remember where it was.
    earlier = ledger.record.entry(component).pending.get("default", _default_toolkit())
    default = choice.path if make_default or not earlier else earlier
    if default != earlier and os.path.isdir(DEFAULT_LINK) and not os.path.islink(DEFAULT_LINK):
        raise Refusal(f"{DEFAULT_LINK} is a directory, so {choice.path} cannot be the default.", "Move it away first.")

    if not choice.installed:
        wanted = {"version": choice.version}
        request = toolkit_request(installer.manager.index("nvidia"), choice.version)
        roots = list(request.install)
        request = installer.resumed(component, wanted, request)
        changes = installer.simulate(request, Rules(f"Installing CUDA {choice.version}"))

        def pin_earlier() -> None:
            if earlier and not ledger.dry:
                _select_alternative(installer, earlier)

        installer.install(
            component, request, changes, wanted=wanted, roots=roots, pending={"default": earlier}, before=pin_earlier
        )
        if not ledger.dry and not os.path.exists(f"{choice.path}/bin/nvcc"):
            raise Refusal(
                f"The packages of CUDA {choice.version} are installed, but {choice.path}/bin/nvcc is missing.",
                "Run with state absent, then present again.",
            )
    if choice.compat:
        _ensure_compat(installer, component, series(choice.version))
    if choice.path != "/usr":  # the distribution's toolkit is on PATH as it is
        if default != earlier:
            ledger.show(DEFAULT_LINK, f"link to {earlier}\n" if earlier else "", f"link to {default}\n")
            ledger.act(f"make {default} the default toolkit", lambda: _point_default(installer, default))
        elif not ledger.dry:
            _restore_default(installer, earlier)
        if default != choice.path and not os.path.exists(f"{default}/bin/nvcc"):
            ledger.warnings.append(
                f"{DEFAULT_LINK} stays {default}, which has no nvcc for PATH."
                " To move it, give cuda_toolkit_version as a list."
            )
        ledger.put(_ENVIRONMENT, _PROFILE, text_file(_PROFILE_TEXT))
    ledger.record.entry(component).pending.pop("default", None)
    installer.finish(component)


def _ensure_compat(installer: Installer, component: str, version: str) -> None:
    name = compat_package(version)
    if name in installer.names:
        return
    if not any(row.name == name for row in installer.manager.index("nvidia")):
        raise Refusal(f"The repository has no {name}.", "Set cuda_toolkit_compat: false, and choose an older toolkit.")
    request = Request({name: None})
    entry = installer.ledger.record.entry(component)
    entry.wanted = entry.wanted or {"version": version}
    installer.install(component, request, installer.simulate(request, Rules(f"Installing {name}")), roots=[name])


def _select_alternative(installer: Installer, path: str) -> None:
    """Manual mode, so that no later package takes the link. It fails harmlessly for a toolkit that is no package."""
    installer.shell.run(
        "alternatives" if installer.stage.system.family == "el" else "update-alternatives", "--set", "cuda", path
    )


def _point_default(installer: Installer, path: str) -> None:
    _select_alternative(installer, path)
    if os.path.realpath(DEFAULT_LINK) != path:
        if not os.path.lexists(DEFAULT_LINK):
            installer.ledger.record.entry(_ENVIRONMENT).files[DEFAULT_LINK] = link(path).digest
        write_file(DEFAULT_LINK, link(path))


def _restore_default(installer: Installer, path: str) -> None:
    if os.path.isdir(path) and _default_toolkit() != path:
        _select_alternative(installer, path)
        if _default_toolkit() != path:
            write_file(DEFAULT_LINK, link(path))


def remove_toolkits(installer: Installer, version: str) -> None:
    """`auto` removes every toolkit that we installed."""
    ledger, record = installer.ledger, installer.ledger.record

    def ours() -> dict[str, str]:
        return {
            name: entry.wanted["version"]
            for name, entry in record.in_use.items()
            if name.startswith("cuda-") and entry.wanted
        }

    going = [name for name, release in ours().items() if version == AUTO or agree(release, version)]
    for toolkit in installer.host.toolkits:
        named = version == AUTO or agree(toolkit.version or "0", version)
        if named and os.path.basename(toolkit.path) not in ours():
            ledger.warnings.append(f"CUDA in {toolkit.path} was not installed by gpufleet.nvidia, so it stays.")
    earlier = _default_toolkit()
    for component in going:
        installer.remove(component, *installer.plan_removal(component))
        record.entry(component).pending.clear()
    if going and earlier and not ledger.dry:
        if os.path.basename(earlier) not in going:
            _restore_default(installer, earlier)
        if os.path.islink(DEFAULT_LINK) and not os.path.exists(DEFAULT_LINK):
            write_file(DEFAULT_LINK, None)
    if (going or version == AUTO) and not ours():
        ledger.drop_all(_ENVIRONMENT)
