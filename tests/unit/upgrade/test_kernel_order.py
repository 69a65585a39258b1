"""Which of two kernels is the newer, with names that the distributions have published."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.kernel import kernels
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.kernel_packages import choose_kernel


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("4.18.0-553.el8_10.x86_64", "4.18.0-553.5.1.el8_10.x86_64"),
        ("4.18.0-553.el8_10.x86_64", "4.18.0-553.8.1.el8_10.x86_64"),
        ("4.18.0-553.8.1.el8_10.x86_64", "4.18.0-553.16.1.el8_10.x86_64"),
        ("5.14.0-427.42.1.el9_4.x86_64", "5.14.0-427.42.1.el9_4.0.1.x86_64"),
        ("6.12.74+deb13-amd64", "6.12.74+deb13+1-amd64"),
        ("6.1.0-9-cloud-amd64", "6.1.0-28-cloud-amd64"),
        ("6.8.0-90-generic", "6.8.0-100-generic"),
    ],
)
def test_an_update_comes_after_the_kernel_that_it_replaces(tmp_path, old, new):
    (tmp_path / "boot").mkdir()
    for kernel in (old, new):
        (tmp_path / f"lib/modules/{kernel}").mkdir(parents=True)
        (tmp_path / f"boot/vmlinuz-{kernel}").write_text("image")
    machine = Machine(str(tmp_path))
    assert (kernels.installed_kernels(machine), kernels.next_boot_kernel(machine)) == ([old, new], new)
    for running in (old, new):
        installer = SimpleNamespace(machine=machine, host=SimpleNamespace(system=SimpleNamespace(kernel=running)))
        assert choose_kernel(installer, "installed") == new
