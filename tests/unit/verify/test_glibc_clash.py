"""A compile that fails over the C library says so."""

import pytest

from ..facts.hosts import H100, V100, bus

# As NVIDIA/cuda-samples issue 378 quotes it.
ERROR = (
    "/usr/include/x86_64-linux-gnu/bits/mathcalls.h(79): error: exception specification is incompatible with that of"
    ' previous function "{}" (declared at line 2601 of /usr/local/cuda/include/crt/math_functions.h)'
)


@pytest.mark.parametrize(
    ("device", "functions", "fix"),
    [(H100, ["cospi"], '["13.0"]'), (H100, ["cospi", "rsqrt"], '["13.2"]'), (V100, ["cospi"], "conda")],
)
def test_the_cause_is_glibc_and_the_fix_is_no_reinstall(host, device, functions, fix):
    host.pci(bus(0), device)
    host.nvcc("".join(f"echo '{ERROR.format(name)}' >&2\n" for name in functions) + "exit 1")
    [check] = host.verify("toolkit")["checks"]
    assert check["status"] == "failed" and "glibc" in check["reason"]
    assert fix in check["fix"] and "again" not in check["fix"]
