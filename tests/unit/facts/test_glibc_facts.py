"""The host's C library, and the toolkits that clash with it."""

import pytest

from .hosts import H100, V100

DECLARATION = "extern __DEVICE_FUNCTIONS_DECL__ __device_builtin__ double                 cospi(double x){};\n"


@pytest.mark.parametrize(
    ("package", "glibc"),
    [(("libc6", "2.41-12+deb13u1"), "2.41"), (("glibc", "2.34-168.el9_6"), "2.34"), (None, "2.39")],
)
def test_glibc_is_its_packages_or_else_the_systems(host, package, glibc):
    host.package("libc6-arm64-cross", "2.50-1")
    if package:
        host.package(*package)
    assert host.facts("min")["host"]["glibc"] == glibc


@pytest.mark.parametrize(
    ("device", "glibc", "cuda", "fix"),
    [(H100, "2.41", "12.9.1", '["13.0"]'), (H100, "2.43", "13.0.2", '["13.2"]'), (V100, "2.41", "12.4.1", "conda")],
)
def test_a_toolkit_that_clashes_is_a_problem(host, device, glibc, cuda, fix):
    host.working(device, flavour="proprietary").toolkit(cuda)
    assert host.problems() == {}
    host.package("libc6", f"{glibc}-1")
    problem = host.problems()["glibc_too_new"]
    assert f"glibc {glibc}" in problem["message"] and fix in problem["fix"]


def test_a_patched_header_and_a_conda_environment_are_no_problem(host):
    host.package("libc6", "2.41-12")
    for name in ("bin/nvcc", "conda-meta/cuda-nvcc-12.9.86-h1_0.json"):
        host.write(f"/opt/conda/{name}")
    header = host.toolkit("12.9.1") + "/include/crt/math_functions.h"
    host.write(header, DECLARATION.format(""))
    assert list(host.problems()) == ["glibc_too_new"]
    host.write(header, DECLARATION.format(" noexcept (true)"))
    assert host.problems() == {}
