"""cuDNN's packages or archive for a bundle."""

from __future__ import annotations

from dataclasses import replace

from ..._catalog.packages import cudnn_packages
from ..._plan.cudnn_choice import CudnnChoice
from ..._plan.requests import cudnn_request, cudnn_runtime_version
from ..._session.bundling import BundleContents
from ..._version import major
from .install import components_of, ensure_cudnn_files


def add_cudnn(contents: BundleContents, choice: CudnnChoice, usual: tuple[str, ...], toolkit_major: int | None) -> None:
    session, version, components = contents.session, choice.version, components_of(choice, usual)
    if choice.method == "conda":
        contents.warn(f"A bundle holds no conda packages, so cuDNN {version} is left out.")
        return
    if choice.placement.src:
        contents.add_src(choice.placement)
    elif choice.method == "package":
        index = contents.collector.index("nvidia")
        groups = cudnn_packages(session.system, major(version), choice.cuda_major)
        contents.gather(cudnn_request(index, str(cudnn_runtime_version(index, choice)), groups, components, set()))
    else:
        version = ensure_cudnn_files(session, replace(choice, home=contents.scratch_home), components, toolkit_major)
    contents.stacks.add(f"cuDNN {version} for CUDA {choice.cuda_major}")
