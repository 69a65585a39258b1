"""A boot default that cannot be read is not taken for fine."""

import os

import pytest

from tests.unit.trust.users import MALLORY, needs_root, public  # noqa: F401 - a fixture

from .hosts import DRIVER

OLD_KERNEL = "6.8.0-1-generic"


@pytest.fixture
def tmp_path(public):  # noqa: F811
    return public


def outlook(host):
    return host.severities(), host.facts()["driver"]["next_boot_ok"]


@needs_root
@pytest.mark.parametrize("closed", ["boot/grub2", "boot/grub2/grubenv"])
def test_without_root(host, closed):
    host.working().kernel(OLD_KERNEL)
    host.write("/boot/grub2/grubenv", f"saved_entry=0123abcd-{OLD_KERNEL}\n")
    (host.root / closed).chmod(0o700)
    assert outlook(host) == ({"next_boot_no_module": "warning"}, False)
    os.seteuid(MALLORY)
    try:
        assert outlook(host) == ({"next_boot_unknown": "info"}, None)
    finally:
        os.seteuid(0)


def test_the_choice_of_systemd_boot_matters_only_where_a_kernel_has_no_module(host):
    host.working().write("/sys/firmware/efi/efivars/LoaderEntrySelected-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f", "x")
    host.kernel(OLD_KERNEL, DRIVER)
    assert outlook(host) == ({}, True)
    host.kernel("6.8.0-2-generic")
    assert outlook(host) == ({"next_boot_unknown": "info"}, None)
