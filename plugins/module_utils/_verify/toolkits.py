"""The check of each toolkit: nvcc builds a program for this host's GPUs."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from .._catalog.glibc import GLIBC_LIMITS
from .._plan.glibc import glibc_cause, glibc_fix
from .._probe.cuda.login import Login
from .._probe.machine import Output, whole_path
from .._probe.model import Toolkit
from .._version import numbers
from .children import Children
from .explain import failed
from .model import FAILED, PASSED, SKIPPED, Verdict
from .runner import toolkit_trees

_PROGRAM = """\
__global__ void fill(int *values) { values[threadIdx.x] = threadIdx.x; }

int main()
{
    int *values;
    cudaMalloc(&values, 32 * sizeof(int));
    fill<<<1, 32>>>(values);
    return cudaDeviceSynchronize();
}
"""
_SOURCE = "check.cu"
_HOST_TOOLS = ("gcc", "g++", "cc", "c++", "as", "ld")
_UNKNOWN_ARCHITECTURE = re.compile("Unsupported gpu architecture|is not defined for option 'gpu-arch")


def check_toolkit(children: Children, toolkit: Toolkit, capabilities: Sequence[str], login: Login) -> Verdict:
    """Where the shell's start-up files name nvcc's host compiler, nvcc runs under them."""
    if not toolkit.nvcc:
        return Verdict(SKIPPED, "This toolkit has no nvcc.")
    command = ["bash", "-lc", 'exec "$@"', "bash", toolkit.nvcc] if login.names_compiler else [toolkit.nvcc]
    folders = [*whole_path().split(":"), *(login.path if login.names_compiler else ())]
    code = [*toolkit_trees(toolkit.path), *login.compiler_paths]
    code += filter(os.path.lexists, (f"{folder}/{name}" for folder in folders for name in _HOST_TOOLS))
    with children.trusted_with(toolkit.nvcc, code, files={_SOURCE: _PROGRAM}) as trusted:
        return trusted.obstacle(toolkit.nvcc) or trusted.signed(_build(trusted, command, toolkit, capabilities))


def _build(children: Children, command: list[str], toolkit: Toolkit, capabilities: Sequence[str]) -> Verdict:
    built = []
    for capability in capabilities or [""]:
        for architecture in _architectures(capability):
            output, program = _compile(children, command, toolkit, architecture)
            if not _UNKNOWN_ARCHITECTURE.search(output.errors):
                break
        else:
            reason = f"nvcc cannot build for compute capability {capability}."
            return Verdict(FAILED, reason, "Use a toolkit that knows this GPU. The playbook provision picks one.")
        if output.status != 0 or not program.exists():
            clash = _glibc_clash(output.errors, capabilities)
            return clash or failed(children.failure(output), _fix(toolkit, output.errors))
        built += [architecture] if architecture else []
    goal = ", ".join(built) or "its default architecture, as no GPU is known here"
    return Verdict(PASSED, f"nvcc builds a program for {goal}.", figures={"architectures": built})


def _architectures(capability: str) -> list[str]:
    """Best first: code for X.y also runs on a later X.z."""
    if not capability:
        return [""]
    major, minor = numbers(capability)[:2]
    return [f"sm_{major}{lower}" for lower in range(minor, -1, -1)]


def _compile(children: Children, command: list[str], toolkit: Toolkit, architecture: str) -> tuple[Output, Path]:
    source, program = children.folder / _SOURCE, children.folder / f"check{os.urandom(4).hex()}"
    flags = [f"-arch={architecture}"] if architecture else []
    # A conda environment has its own host compiler beside nvcc.
    path = {"PATH": f"{toolkit.path}/bin:{whole_path()}"}
    return children.command([*command, *flags, "-o", str(program), str(source)], path), program


def _glibc_clash(errors: str, capabilities: Sequence[str]) -> Verdict | None:
    for limit in reversed(GLIBC_LIMITS):
        if found := re.search(rf"exception specification is incompatible[^\n]*\b{limit.function}\b.", errors):
            reason = f"This nvcc {glibc_cause(None, limit)}: {found.group(0)}."
            return Verdict(FAILED, reason, glibc_fix(limit, capabilities))
    return None


def _fix(toolkit: Toolkit, errors: str) -> str:
    if "unsupported GNU version" in errors:
        version = toolkit.max_gcc or "of a version that it accepts"
        return f"Install gcc and g++ {version}, and link them into {toolkit.path}/bin as gcc and g++."
    if re.search(r"(gcc|g\+\+|c\+\+): (No such file|not found)|cc1plus|host compiler", errors):
        return "Install g++, which nvcc needs as its host compiler."
    return "Install the toolkit again, with its compiler and the CUDA runtime's development files."
