"""After provisioning with every state absent. Headers, DKMS and compilers may stay."""

import re

OURS = re.compile(r"nvidia|cuda|cudnn|cublas|nvvm|nouveau|gpufleet")


def test_packages_are_gone(fresh, now):
    assert {name for name in now["packages"] if OURS.search(name)} - set(fresh["packages"]) == set()


def test_what_was_there_before_is_still_there(fresh, now):
    assert set(fresh["packages"]) - set(now["packages"]) == set()
    assert set(fresh["files"]) - set(now["files"]) == set()


def test_holds_are_gone(fresh, now):
    assert now["holds"] == fresh["holds"]


def test_repository_is_gone(host):
    found = host.run("grep -rls compute/cuda/repos /etc/apt /etc/yum.repos.d")
    assert found.stdout == ""


def test_files_are_gone(fresh, now):
    added = set(now["files"]) - set(fresh["files"])
    # dnf remembers a module that was reset, with no stream enabled.
    assert {path for path in added if OURS.search(path)} - {"/etc/dnf/modules.d/nvidia-driver.module"} == set()


def test_no_module_stream_is_left_enabled(host):
    assert host.run("grep -rs state=enabled /etc/dnf/modules.d/nvidia-driver.module").stdout == ""


def test_module_is_gone_from_disk(host):
    assert host.check_output("find /lib/modules/ -path '*/kernel/drivers' -prune -o -name 'nvidia*.ko*' -print") == ""
