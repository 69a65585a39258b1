"""The kernel and the ctypes calls, judged by NVIDIA's own assembler and header."""

import ctypes
import re

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._verify.jobs.gpu import PTX
from ansible_collections.gpufleet.nvidia.plugins.module_utils._verify.jobs.libcuda import ATTRIBUTES, SIGNATURES

from tests.lab.system import run

from .nvidia import cuda_file

POINTER_CLASS = 5  # of gcc's __builtin_classify_type


@pytest.mark.parametrize(
    ("major", "architectures"), [("11", "35 37 50 52 60 61 70"), ("13", "75 80 86 89 90 100 103 110 120 121")]
)
def test_ptxas_assembles_the_kernel_for_every_generation(tmp_path, major, architectures):
    (tmp_path / "scale.ptx").write_bytes(PTX)
    for architecture in architectures.split():
        cubin = tmp_path / f"{architecture}.cubin"
        run(
            cuda_file(major, "ptxas"),
            "--warning-as-error",
            f"-arch=sm_{architecture}",
            "-o",
            cubin,
            tmp_path / "scale.ptx",
        )
        assert b".text.scale" in cubin.read_bytes()


def objections(header, signatures, *flags):
    """Has gcc compare each ctypes argument with the header's parameter."""
    declared = run("gcc", "-E", "-P", *flags, header).stdout
    source = f'#include "{header}"\n'
    for name, types in signatures.items():
        prototype = re.search(rf"\b{name}\s*\(([^)]*)\)\s*;", declared)
        if not prototype:
            return f"{name} is not declared"
        parameters = [re.findall(r"\w+", part)[-1] for part in prototype[1].split(",") if part != "void"]
        claims = [f"{len(parameters)} == {len(types)}"]
        for parameter, kind in zip(parameters, types):
            typed = issubclass(kind, ctypes._Pointer)
            pointer = typed or kind in (ctypes.c_void_p, ctypes.c_char_p)
            claims.append(f"sizeof({parameter}) == {ctypes.sizeof(kind)}")
            claims.append(f"(__builtin_classify_type({parameter}) == {POINTER_CLASS}) == {int(pointer)}")
            claims += [f"sizeof(*{parameter}) == {ctypes.sizeof(kind._type_)}"] if typed else []
        asserts = "".join(f'_Static_assert({claim}, "{name}");' for claim in claims)
        source += f"void check_{name}({prototype[1]}) {{ {asserts} }}\n"
    return run("gcc", "-fsyntax-only", *flags, "-x", "c", "-", input=source, check=False).stderr


@pytest.mark.parametrize("major", ["11", "13"])
def test_the_calls_are_declared_as_in_cuda_h(major):
    header = cuda_file(major, "cuda.h")
    assert objections(header, SIGNATURES) == ""
    for name, number in ATTRIBUTES.items():
        assert re.search(rf"CU_DEVICE_ATTRIBUTE_{name} += {number},", header.read_text())


@pytest.mark.parametrize(
    "mistake",
    [
        {"cuMemAlloc": SIGNATURES["cuMemAlloc_v2"]},
        {"cuMemAlloc_v2": (ctypes.POINTER(ctypes.c_uint), ctypes.c_size_t)},
        {"cuMemcpyHtoD_v2": SIGNATURES["cuMemcpyDtoH_v2"]},
        {"cuLaunchKernel": SIGNATURES["cuLaunchKernel"][:-1]},
    ],
)
def test_a_wrong_symbol_or_signature_is_noticed(mistake):
    assert objections(cuda_file("13", "cuda.h"), mistake)
