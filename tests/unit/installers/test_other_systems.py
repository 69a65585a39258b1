"""What the installers do on systems that differ from their base, or that have no row."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.systems import find_system
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.libraries.install import chosen
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.stack import STACK
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.upgrade import UPGRADE
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.dnf.view import DnfView
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.libraries import Served
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.model import Host, System
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.boot_loader import boot_loader
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.entry import take_step
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._raw_host import read_raw_host

from .conftest import CONTAINERS, DRIVER, UNINSTALL
from .scratch_host import ScratchMachine
from .test_dcgm import DCGM
from .test_kernel_update import RUN

NVIDIAS = "[cuda]\nbaseurl=https://mirror.invalid/compute/cuda/repos/amzn2023/$basearch\n"
AMAZONS = "[amazonlinux-nvidia]\nmirrorlist=https://mirror.invalid/mirror.list\n"
OFF = "enabled=0\n"


def view_of(host, tmp_path, system, entries):
    host.write("/etc/yum.repos.d/site.repo", entries)
    staged = SimpleNamespace(
        machine=ScratchMachine(host),
        system=find_system(*system.split()),
        architecture="x86_64",
        scratch=str(tmp_path / "scratch"),
        local=None,
        staged_ca=lambda: None,
    )
    return DnfView(staged)


@pytest.mark.parametrize(
    ("entries", "is_used"),
    [(AMAZONS, True), (AMAZONS + NVIDIAS + OFF, True), (AMAZONS + OFF, False), (AMAZONS + NVIDIAS, False), ("", False)],
)
def test_amazons_copy_serves_where_it_alone_is_enabled(host, tmp_path, entries, is_used):
    assert view_of(host, tmp_path, "amzn 2023", entries).has_nvidia_copy() is is_used


def test_oracles_own_epel_and_codeready_are_enabled(host, tmp_path):
    names = ("ol10_u0_developer_EPEL", "ol10_u1_developer_EPEL", "ol10_codeready_builder", "ol10_addons")
    view = view_of(host, tmp_path, "ol 10.1", "".join(f"[{name}]\n{OFF}" for name in names))
    view.enable_codeready()
    assert view.enable_epel()
    assert view.options == [("ol10_codeready_builder", "enabled", "1"), ("ol10_u1_developer_EPEL", "enabled", "1")]


@pytest.mark.parametrize("name", ["proxmox-boot-uuids", "proxmox-boot-pin", "next-boot-pin"])
def test_no_kernel_is_booted_once_behind_the_back_of_proxmox_boot_tool(host, name):
    host.put({"/boot/grub/grubenv": "", f"/etc/kernel/{name}": "something\n"})
    installer = SimpleNamespace(
        machine=ScratchMachine(host),
        shell=None,
        ledger=SimpleNamespace(warnings=[]),
        system=find_system("debian", "13"),
    )
    with pytest.raises(Refusal, match="proxmox-boot-tool"):
        boot_loader(installer).require_boot_once()


def test_our_driver_stays_whole_on_a_host_that_has_moved_to_a_release_without_a_row(with_driver):
    with_driver.write("/etc/os-release", 'ID=ubuntu\nVERSION_ID="25.04"\n')
    before = with_driver.files()
    assert with_driver.run(DRIVER).changes == with_driver.run(DRIVER, state="absent").changes == []
    assert with_driver.run(UNINSTALL).notes == ["This system is not supported, so nothing is removed."]
    with pytest.raises(Refusal, match="not supported for the container toolkit"):
        with_driver.run(CONTAINERS)
    assert with_driver.files() == before


@pytest.mark.parametrize("options", [{}, {"driver_version": "590"}, {"upgrade_kernel": "latest"}])
def test_an_upgrade_is_refused_there(with_driver, options):
    with_driver.write("/etc/os-release", 'ID=ubuntu\nVERSION_ID="25.04"\n')
    before = with_driver.files()
    with pytest.raises(Refusal, match=r"ubuntu 25\.04 is not supported for (upgrade|kernel updates)"):
        with_driver.run(({**STACK, **UPGRADE}, take_step), step="prepare", run=RUN, allow_reboot=True, **options)
    assert with_driver.files() == before


def test_dcgm_is_refused_there(with_driver):
    with_driver.write("/etc/os-release", 'ID=ubuntu\nVERSION_ID="25.04"\n')
    with pytest.raises(Refusal, match="not supported for DCGM"):
        with_driver.run(DCGM)


def test_libraries_come_from_archives_there_even_for_a_packaged_toolkit():
    host = Host(System("sles", "15.7", glibc="2.38"))
    session = SimpleNamespace(host=host, privileged=True, ledger=SimpleNamespace(warnings=[]))
    toolkits = [Served("13.0", "/usr/local/cuda-13.0", "package")]
    assert [row.home for row in chosen(session, ["cutensor"], toolkits, None)] == ["/usr/local/cuda-13.0"]
    with pytest.raises(Refusal, match=r"sles is not supported for packages.*as its src"):
        chosen(session, [{"name": "cutensor", "method": "package"}], toolkits, None)


def test_pops_driver_is_not_removed_with_the_packages_of_others(host):
    host.run(DRIVER)
    host.take(["/var/lib/gpufleet/installed.json"])
    host.write("/etc/os-release", 'ID=pop\nVERSION_ID="24.04"\nUBUNTU_CODENAME=noble\n')
    with pytest.raises(Refusal, match="part of this host's system"):
        host.run(UNINSTALL, others=True)


def test_sles_uses_a_newer_python_that_it_has_and_gets_none_installed():
    raw = read_raw_host('ID="sles"\nVERSION_ID="15.7"\nglibc=glibc 2.38\npython=/usr/bin/python3.11\nend=reached\n')
    assert (raw.may_use_other_python, raw.can_get_python, raw.host.system.glibc) == (True, False, "2.38")
