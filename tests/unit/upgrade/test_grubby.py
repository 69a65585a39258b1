"""EL's boot loader and kernel names, against the lab's grubby."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.systems import find_system
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.transaction import Available
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.model import Package
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system.shell import Result, Shell
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.boot_loader import boot_loader
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.kernel_packages import (
    choose_kernel,
    kernel_request,
)

from tests.lab.guest.grub import Grub

VERSIONS = "5.14.0-503.14.1.el9_5", "5.14.0-503.15.1.el9_5"
OLD, NEW = (f"{version}.x86_64" for version in VERSIONS)
PARTS = ("kernel", "kernel-core", "kernel-modules", "kernel-modules-extra")


def unpack(root, kernel):
    for folder in ("boot", f"lib/modules/{kernel}"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / f"boot/vmlinuz-{kernel}").touch()


@pytest.fixture
def grub(tmp_path):
    unpack(tmp_path, OLD)
    grub = Grub(tmp_path)
    grub.install()
    return grub


@pytest.fixture
def installer(tmp_path, grub):
    machine, shell = Machine(str(tmp_path)), Shell(None, 0, 0)
    machine.which = lambda program: f"/usr/sbin/{program}"

    def run(program, *words, **_):
        try:
            return Result(0, getattr(grub, program.replace("-", "_"))(*words) or "", "")
        except SystemExit as error:
            return Result(1, "", str(error))

    shell.run = run
    rows = [Available(name, version, "other") for name in PARTS for version in VERSIONS]
    return SimpleNamespace(
        machine=machine,
        shell=shell,
        system=find_system("rocky", "9"),
        ledger=SimpleNamespace(warnings=[]),
        host=SimpleNamespace(system=SimpleNamespace(kernel=OLD)),
        packages=[Package(name, VERSIONS[0]) for name in (*PARTS, "kernel-headers")],
        manager=SimpleNamespace(index=lambda _: [], versions=lambda names: [row for row in rows if row.name in names]),
    )


def test_latest_has_the_parts_of_the_running_kernel(installer):
    assert choose_kernel(installer, "latest") == choose_kernel(installer, VERSIONS[1]) == NEW
    assert kernel_request(installer, NEW).install == dict.fromkeys(PARTS, VERSIONS[1])


def test_the_new_kernel_boots_once_and_then_always(tmp_path, grub, installer):
    loader = boot_loader(installer)
    loader.require_boot_once()
    with loader.staying_on(OLD):
        unpack(tmp_path, NEW)
        grub.add_kernel(NEW)
        assert grub.boot() == OLD, "a power cut during the install"
    assert grub.boot() == OLD
    loader.boot_once(NEW)
    assert (grub.boot(), grub.boot()) == (NEW, OLD)
    loader.make_default(NEW)
    assert (grub.boot(), grub.boot()) == (NEW, NEW)


@pytest.mark.parametrize(("kernel", "is_back"), [(NEW, True), (OLD, False)])
def test_a_default_by_position_comes_back_if_it_starts_the_right_kernel(tmp_path, grub, installer, kernel, is_back):
    grub.grub2_editenv("-", "set", "saved_entry=0")
    with boot_loader(installer).staying_on(OLD):
        unpack(tmp_path, NEW)
        grub.add_kernel(NEW)
    boot_loader(installer).make_default(kernel)
    assert (grub.boot(), grub.grub2_editenv("-", "list") == "saved_entry=0\n") == (kernel, is_back)
    assert ["`grub2-set-default 0`" in warning for warning in installer.ledger.warnings] == [True] * (not is_back)


@pytest.mark.parametrize("typed", ["5.14.0-503.15.1", "5.14.0-503.15.1.x86_64", NEW])
def test_a_release_as_people_type_it(installer, typed):
    assert choose_kernel(installer, typed) == NEW


def test_latest_is_not_guessed_where_dnf_excludes_the_kernels(installer):
    installer.manager.versions = lambda _: []
    with pytest.raises(Refusal, match="excludes no kernel"):
        choose_kernel(installer, "latest")


def test_an_entry_that_an_interrupted_install_left_out_is_added(tmp_path, grub, installer):
    unpack(tmp_path, NEW)
    grub.kernel_install = lambda _add, kernel, _image: grub.add_kernel(kernel)
    assert boot_loader(installer).entry(NEW).endswith(NEW)


def test_a_default_that_is_not_the_saved_one_is_refused(tmp_path, installer):
    (tmp_path / "etc/default/grub").write_text("GRUB_DEFAULT=0\n")
    with pytest.raises(Refusal, match="Set GRUB_DEFAULT=saved"):
        boot_loader(installer).require_boot_once()
