"""The steps of a kernel update on a scratch Ubuntu."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.kernel.grub import BY_SYSTEMD_BOOT
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.recorded import KERNEL_PIN

from tests.unit.facts.test_problems import SECURE_BOOT

from . import repository
from .conftest import DRIVER
from .kernel_node import RUN, UPGRADE_MODULE, new_node
from .manager import StandInManager
from .programs import Programs
from .repository import KERNEL, NEW, NEXT_KERNEL, OLD, Deb


@pytest.fixture
def node(with_driver, monkeypatch):
    return new_node(with_driver, monkeypatch)


@pytest.fixture
def publish():
    before = list(repository.DEBS)
    yield lambda *debs: repository.DEBS.extend(debs)
    repository.DEBS[:] = before


def test_the_new_kernel_is_ready_before_the_drain_and_not_yet_the_default(node):
    plan = node.step("prepare")
    assert (plan.drains, plan.reboots, plan.after["kernel"]) == (True, True, NEXT_KERNEL)
    assert node.host.module(NEXT_KERNEL).exists() and node.boot() == KERNEL


def test_a_dry_run_changes_nothing(node):
    before = node.host.files()
    assert node.step("prepare", dry=True).after["kernel"] == NEXT_KERNEL
    assert node.host.files() == before


def test_it_passes_and_the_site_has_its_policy_back(node):
    assert (node.upgrade().outcome, node.boots) == ("upgraded", [NEXT_KERNEL])
    assert not node.left_behind and node.boot() == NEXT_KERNEL
    assert node.step("prepare").work is None


@pytest.mark.parametrize("driver", [OLD, NEW])
def test_a_failed_check_leads_back(node, driver):
    node.bad_kernels.add(NEXT_KERNEL)
    last = node.upgrade(driver_version=driver)
    assert (last.outcome, node.boots, node.host.loaded) == ("rolled back", [NEXT_KERNEL, KERNEL], OLD)
    assert KERNEL_PIN in " ".join(last.notes) and node.boot() == KERNEL


@pytest.mark.parametrize("driver", [OLD, NEW])
def test_a_hang_ends_on_the_old_kernel(node, driver):
    assert [
        getattr(node.step(step, driver_version=driver), "next", None) for step in ("prepare", "begin", "advance")
    ] == [None, "drain", "reboot"]
    assert (node.boot(), node.boot()) == (NEXT_KERNEL, KERNEL)
    last = node.upgrade(driver_version=driver)
    assert (last.outcome, node.host.loaded, len(node.boots)) == ("rolled back", OLD, 2)
    assert f"Kernel {NEXT_KERNEL} did not boot" in last.error


@pytest.mark.parametrize("driver", [OLD, NEW])
def test_a_rollback_returns_to_the_old_kernel_and_removes_none(node, driver):
    assert (node.upgrade(driver_version=driver).outcome, node.host.loaded) == ("upgraded", driver)
    assert (node.upgrade(rollback=True).outcome, node.host.loaded) == ("rolled back", OLD)
    assert node.boots == [NEXT_KERNEL, KERNEL] and node.boot() == KERNEL
    assert node.host.path(f"/boot/vmlinuz-{NEXT_KERNEL}").exists()
    assert "/etc/dkms/no-autoinstall" not in node.left_behind


def test_a_failed_build_names_another_driver(node):
    node.host.failing_kernels.add(NEXT_KERNEL)
    with pytest.raises(
        Refusal, match=rf"(?s)implicit declaration.*Nothing was drained.*nvidia_driver_version to {NEW}"
    ):
        node.step("prepare")
    node.grub.update_grub()
    assert node.boot() == KERNEL


def test_a_new_driver_is_built_before_the_drain(node):
    node.failing_drivers.add(NEW)
    with pytest.raises(Refusal, match=f"driver {NEW} did not build for kernel {NEXT_KERNEL}"):
        node.step("prepare", driver_version=NEW)
    assert (node.host.loaded, node.boot()) == (OLD, KERNEL)


def test_only_the_variable_moves_to_a_kernel_that_someone_else_installed(node):
    node.add_kernel(NEXT_KERNEL)
    plan = node.step("prepare", upgrade_kernel=None)
    assert plan.work is None and "gpufleet_upgrade_kernel: installed" in " ".join(plan.notes)
    assert (node.upgrade(upgrade_kernel=" Installed").outcome, node.boots) == ("upgraded", [NEXT_KERNEL])


def test_latest_follows_a_held_meta_package_and_leaves_it_held(node, monkeypatch):
    meta, simulate = "linux-image-generic", StandInManager.simulate

    def with_a_newer_meta(manager, request):
        image = {f"linux-image-{NEXT_KERNEL}": None} if meta in request.install and request.moves_held else {}
        return simulate(manager, replace(request, install={**request.install, **image}))

    monkeypatch.setattr(StandInManager, "simulate", with_a_newer_meta)
    node.host.install_by_hand(meta)
    node.host.update("holds", {meta: "1"})
    assert node.upgrade(upgrade_kernel="latest").now["kernel"] == NEXT_KERNEL
    assert meta in node.host.read("holds")


@pytest.mark.parametrize("typed", ["6.8.0-60", f"linux-image-{NEXT_KERNEL}", f"'{NEXT_KERNEL}' "])
def test_a_release_as_people_type_it(node, typed):
    assert node.step("prepare", dry=True, upgrade_kernel=typed).after["kernel"] == NEXT_KERNEL


@pytest.mark.parametrize(
    ("storage", "options", "words"),
    [
        ("lvm", {}, "cannot write /boot/grub/grubenv on lvm"),
        ("diskfilter\nmdraid1x", {}, "on diskfilter and mdraid1x"),
        ("btrfs", {}, "on btrfs"),
        ("zfs", {}, "on zfs"),
        ("", {"allow_reboot": False}, "gpufleet_allow_reboot"),
        ("", {"upgrade_kernel": "6.9.0-1"}, "No enabled repository has kernel 6.9.0-1-generic"),
        ("", {"upgrade_kernel": "yes"}, "gpufleet_upgrade_kernel cannot be"),
    ],
)
def test_it_is_refused_before_any_change(node, storage, options, words):
    node.host.write("/etc/lab/boot-storage", storage)
    before = node.host.files()
    with pytest.raises(Refusal, match=words):
        node.step("prepare", **options)
    assert node.host.files() == before


@pytest.mark.parametrize(
    ("path", "text", "words"),
    [
        (BY_SYSTEMD_BOOT, "ubuntu.conf", "does not boot with GRUB"),
        ("/proc/cmdline", "BOOTIF=01-aa", "from the network"),
    ],
)
def test_other_ways_to_boot_are_refused(node, path, text, words):
    node.host.write(path, text)
    with pytest.raises(Refusal, match=words):
        node.step("prepare", dry=True)


def test_a_full_boot_is_refused(node, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1 if path.endswith("/boot") else 1e12))
    with pytest.raises(Refusal, match="Make room in /boot"):
        node.step("prepare")
    assert not node.host.path(KERNEL_PIN).exists()


def test_latest_without_a_meta_package_of_its_flavour_stays_in_the_kernels_series(node, publish):
    publish(Deb("linux-image-nvidia", "1", origin="distro"))
    node.host.install_by_hand("linux-image-nvidia")
    publish(*repository.kernel_debs("6.14.0-1-generic"), *repository.kernel_debs("6.8.0-1020-nvidia"))
    assert node.step("prepare", dry=True, upgrade_kernel="latest").after["kernel"] == NEXT_KERNEL


def test_latest_is_not_guessed_where_no_repository_has_a_kernel(node):
    node.host.withdrawn |= {f"linux-image-{KERNEL}", f"linux-image-{NEXT_KERNEL}"}
    with pytest.raises(Refusal, match="excludes no kernel"):
        node.step("prepare", upgrade_kernel="latest")


def test_a_kernel_that_lacks_a_part_of_the_running_one_gets_it(node, publish):
    old, new = (Deb(f"linux-modules-extra-{kernel}", "1", origin="distro") for kernel in (KERNEL, NEXT_KERNEL))
    publish(old, new)
    node.host.install_by_hand(old.name)
    node.add_kernel(NEXT_KERNEL)
    node.step("prepare", upgrade_kernel="installed")
    assert new.name in node.host.read("packages")


def test_a_node_without_a_driver_gets_its_own_dkms_modules(host, monkeypatch):
    host.install_by_hand(f"linux-headers-{KERNEL}", "dkms")
    node, calls = new_node(host, monkeypatch), []
    monkeypatch.setattr(Programs, "dkms", lambda _, *words: calls.append(words))
    node.step("prepare")
    assert calls == [("autoinstall", "-k", NEXT_KERNEL)]


def test_a_module_that_secure_boot_would_reject_drains_nothing(node):
    node.host.write(f"/lib/modules/{KERNEL}/updates/dkms/nvidia.ko", f"version: {OLD}\nsigner: Site\n")
    node.host.write(SECURE_BOOT, b"\6\0\0\0\1")
    node.host.install_by_hand(f"linux-image-{NEXT_KERNEL}")
    node.host.write(f"/lib/modules/{NEXT_KERNEL}/modules.dep", "updates/dkms/nvidia.ko:\n")
    node.host.write(f"/lib/modules/{NEXT_KERNEL}/updates/dkms/nvidia.ko", f"version: {OLD}\n")
    node.host.build_modules = lambda: None
    with pytest.raises(
        Refusal, match=f"Secure Boot would reject the module of kernel {NEXT_KERNEL}.*Nothing was drained"
    ):
        node.step("prepare")
    assert node.grub.boot() == KERNEL


def test_a_kernel_without_its_initramfs_drains_nothing(node):
    node.add_kernel(NEXT_KERNEL)
    node.host.take([f"/boot/initrd.img-{NEXT_KERNEL}"])
    with pytest.raises(Refusal, match=r"has no initramfs.*Nothing was drained"):
        node.step("prepare")
    assert node.grub.boot() == KERNEL


def test_the_initramfs_of_the_way_back_is_left_alone(node):
    node.host.write(f"/boot/initrd.img-{KERNEL}", "has booted")
    node.step("prepare")
    assert node.host.path(f"/boot/initrd.img-{KERNEL}").read_text() == "has booted"


def test_a_pending_kernel_is_no_reason_for_provision_to_reboot(node):
    node.add_kernel(NEXT_KERNEL)
    assert not node.host.run(DRIVER).reboot_required


def test_naming_the_running_kernel_makes_it_the_default_again(node):
    node.add_kernel(NEXT_KERNEL)
    before = node.host.files()
    predicted = node.step("prepare", dry=True, upgrade_kernel=KERNEL).changes
    assert node.host.files() == before
    assert node.step("prepare", upgrade_kernel=KERNEL).changes == predicted == [f"make kernel {KERNEL} the default"]
    assert node.boot() == KERNEL and not node.step("prepare", upgrade_kernel=KERNEL).changes


@pytest.mark.parametrize("driver", [OLD, NEW])
@pytest.mark.parametrize("moment", range(2, 7))
def test_a_run_that_is_killed_leaves_the_old_kernel_and_the_next_finishes(node, driver, moment):
    options = {"upgrade_kernel": NEXT_KERNEL, "allow_reboot": True, "run": RUN, "driver_version": driver}
    assert node.host.is_killed(moment, UPGRADE_MODULE, step="prepare", **options)
    node.grub.update_grub()
    assert node.boot() == KERNEL
    assert not node.host.path("/run/gpufleet-no-autoinstall").exists()
    assert (node.upgrade(**options).outcome, node.host.loaded, node.left_behind) == ("upgraded", driver, [])
