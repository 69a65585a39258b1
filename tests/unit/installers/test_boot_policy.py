"""What a kernel update does with a site's settings for Debian's GRUB."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.recorded import KERNEL_PIN

from .conftest import UNINSTALL
from .kernel_node import new_node
from .repository import KERNEL, NEXT_KERNEL

BY_TITLE = f"Advanced options for Ubuntu>Ubuntu, with Linux {KERNEL}"


@pytest.fixture
def node(with_driver, monkeypatch):
    return new_node(with_driver, monkeypatch)


@pytest.fixture
def rolled_back(node):
    node.bad_kernels.add(NEXT_KERNEL)
    assert node.upgrade().outcome == "rolled back"
    return node


def put_in_boot(node, kernel):
    node.host.write(f"/boot/vmlinuz-{kernel}", "code")
    node.run_hooks("postinst", kernel)


def remove(node, kernel):
    node.host.path(f"/boot/vmlinuz-{kernel}").unlink()
    node.run_hooks("postrm", kernel)


@pytest.mark.parametrize(
    ("settings", "saved"),
    [
        ("", BY_TITLE),  # which GRUB does not read then
        ('GRUB_DEFAULT="1>0"', ""),
        ("GRUB_DEFAULT=0\nGRUB_DISABLE_SUBMENU=y", ""),
        ("export GRUB_DEFAULT='saved' # the last one", BY_TITLE),
        ("GRUB_DEFAULT=saved", "gnulinux-simple-1a"),
        ("GRUB_DEFAULT=saved", ""),
    ],
)
def test_settings_that_follow_the_kernel_come_back(node, settings, saved):
    node.grub.grub_editenv("-", "set", f"saved_entry={saved}")
    node.set_default(settings)
    node.step("prepare")
    assert node.boot() == KERNEL
    assert node.upgrade().outcome == "upgraded"
    assert (node.left_behind, node.boot(), node.boot()) == ([], NEXT_KERNEL, NEXT_KERNEL)


@pytest.mark.parametrize("settings", [f'GRUB_DEFAULT="{BY_TITLE}"', 'GRUB_DEFAULT="1>1"', 'it="1>1"\nGRUB_DEFAULT=$it'])
def test_settings_that_would_start_the_old_kernel_are_named(node, settings):
    node.set_default(settings)
    assert "correct GRUB_DEFAULT in /etc/default/grub," in " ".join(node.upgrade().notes)
    assert (node.left_behind, node.boot()) == ([KERNEL_PIN], NEXT_KERNEL)


def test_a_setting_that_would_overrule_the_pin_is_refused_in_the_plan(node):
    node.host.write("/etc/default/grub.d/zzz-site.cfg", "GRUB_DEFAULT=0\n")
    with pytest.raises(Refusal, match=r"zzz-site\.cfg would overrule"):
        node.step("prepare", dry=True)


def test_a_menu_that_ignores_the_pin_gets_no_new_kernel(node):
    node.host.write("/etc/grub.d/40_custom", 'set default="0"\n')
    with pytest.raises(Refusal, match=r"/etc/grub\.d"):
        node.step("prepare")
    assert not node.left_behind and not node.host.path(f"/boot/vmlinuz-{NEXT_KERNEL}").exists()


def test_a_kernel_that_never_arrived_leaves_no_pin(node):
    node.host.mirror_is_down = True
    with pytest.raises(Refusal, match="Could not fetch"):
        node.step("prepare")
    assert not node.left_behind


def test_after_a_rollback_the_pin_ends_with_a_later_kernel(rolled_back):
    for kernel in ("6.8.0-9-generic", NEXT_KERNEL):
        put_in_boot(rolled_back, kernel)
        assert rolled_back.grub.boot() == KERNEL
    put_in_boot(rolled_back, "6.8.0-100-generic")
    assert (rolled_back.left_behind, rolled_back.grub.boot()) == ([], "6.8.0-100-generic")


def test_after_a_rollback_the_pin_ends_with_the_failed_kernel(rolled_back):
    put_in_boot(rolled_back, "6.8.0-9-generic")
    remove(rolled_back, "6.8.0-9-generic")
    assert rolled_back.grub.boot() == KERNEL
    remove(rolled_back, NEXT_KERNEL)
    assert (rolled_back.left_behind, rolled_back.grub.boot()) == ([], KERNEL)


def test_uninstall_does_not_lead_into_the_failed_kernel(rolled_back):
    assert f"would start {NEXT_KERNEL}. That ends by itself" in " ".join(rolled_back.host.run(UNINSTALL).notes)
    assert rolled_back.grub.boot() == KERNEL


def test_uninstall_removes_a_pin_that_is_not_needed(rolled_back):
    rolled_back.set_default(f'GRUB_DEFAULT="{BY_TITLE}"')
    assert f"remove {KERNEL_PIN}" in rolled_back.host.run(UNINSTALL, dry=True).changes and rolled_back.left_behind
    rolled_back.host.run(UNINSTALL)
    assert (rolled_back.left_behind, rolled_back.grub.boot()) == ([], KERNEL)
