"""Brings cuDNN to present or absent."""

from __future__ import annotations

from collections.abc import Sequence

from .._catalog.packages import cudnn_packages
from .._errors import Refusal
from .._plan.cudnn_choice import CudnnChoice
from .._plan.record import cudnn_component
from .._plan.requests import cudnn_request, cudnn_runtime_version
from .._plan.transaction import Rules
from .._plan.typed import AUTO
from .._version import agree, major, upstream
from .installer import Installer


def ensure_cudnn(installer: Installer, choice: CudnnChoice, components: Sequence[str]) -> None:
    component = cudnn_component(choice.version, choice.cuda_major)
    ours = component in installer.ledger.record.in_use
    if choice.installed and (choice.installed.method != "package" or not (ours or choice.named)):
        return
    groups = cudnn_packages(installer.stage.system.family, major(choice.version), choice.cuda_major)
    members = {name for group in groups.values() for name in group}
    components = ["runtime", *components]

    if not choice.installed or any(groups[part][0] not in installer.names for part in components):
        index = installer.manager.index("nvidia")
        version = cudnn_runtime_version(installer.packages if choice.installed else index, choice)
        if not any(row.version == version for row in index) or version is None:
            raise Refusal(
                f"The repository no longer has cuDNN {choice.version}, so its missing components cannot be added.",
                "Name another cudnn_version, or ask only for the components that are installed.",
            )
        wanted = {"version": upstream(version), "cuda_major": str(choice.cuda_major)}
        request = cudnn_request(index, version, groups, components, installer.names)
        roots = list(request.install)
        request = installer.resumed(component, wanted, installer.with_hold_plugin(request))
        removable = frozenset(members.intersection(installer.ledger.record.entry(component).packages))
        changes = installer.simulate(request, Rules(f"Installing cuDNN {choice.version}", removable=removable))
        installer.install(component, request, changes, wanted=wanted, roots=roots)
    # Later releases keep the package names and drop older GPUs, so a routine upgrade would break those.
    installer.hold(component, members & installer.names)
    installer.finish(component)


def remove_cudnn(installer: Installer, version: str, cuda_major: int | None) -> None:
    """`auto` removes every cuDNN that we installed, for `cuda_major` if given."""
    record = installer.ledger.record

    def named(release: str, cuda: object) -> bool:
        return (version == AUTO or agree(release, version)) and (cuda_major is None or str(cuda) == str(cuda_major))

    for copy in installer.host.cudnn:
        if not copy.version or not named(copy.version, copy.cuda_major):
            continue
        component = cudnn_component(copy.version, copy.cuda_major)
        if copy.method != "package" or not record.entry(component).roots:
            installer.ledger.warnings.append(f"cuDNN in {copy.path} was not installed by gpufleet.nvidia, so it stays.")
            if copy.method == "package" and not record.entry(component).wanted and component in record.in_use:
                installer.remove(component, *installer.plan_removal(component))
    for component, entry in record.in_use.items():
        if (
            component.startswith("cudnn")
            and entry.wanted
            and named(entry.wanted["version"], entry.wanted["cuda_major"])
        ):
            installer.remove(component, *installer.plan_removal(component))
