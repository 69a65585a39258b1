"""Edited files of packages, with the real dpkg in a root of its own."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.systems import find_system
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages import kept_edits, package_edits
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system import files, ledger

from tests.unit.prefix.test_changed_files import library
from tests.unit.system.attributes import as_root, attributes, restrict
from tests.unit.system.shell import SHELL, installer_on

pytestmark = [as_root, pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="needs dpkg")]


@pytest.fixture
def host(tmp_path, monkeypatch):
    """dpkg's database is a new one, and the packages' files lie in `top`."""
    database, top = tmp_path / "dpkg", tmp_path / "top"
    for name in ("info", "updates"):
        (database / name).mkdir(parents=True)
    (database / "status").touch()
    monkeypatch.setenv("DPKG_ADMINDIR", str(database))
    monkeypatch.setattr(package_edits, "_DPKG_INFO", str(database / "info"))
    monkeypatch.setattr(kept_edits, "WAITING", str(tmp_path / "state/edits"))
    monkeypatch.setattr(files, "SAVED", str(tmp_path / "state/saved"))

    def dpkg(*arguments):
        SHELL.require("dpkg", f"--admindir={database}", f"--log={tmp_path}/log", *arguments)

    def install(name):
        tree = tmp_path / name
        inside = tree / top.relative_to("/")
        for folder in (inside, tree / "DEBIAN"):
            folder.mkdir(parents=True)
        for file in ("site.conf", "header.h", "untouched.h", "lib.so"):
            (inside / file).write_text(f"of {name}\n")
        fields = f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: b\n"
        (tree / "DEBIAN/control").write_text(fields)
        (tree / "DEBIAN/conffiles").write_text(f"{top}/site.conf\n")
        subprocess.run(["dpkg-deb", "--build", tree], check=True, capture_output=True)
        dpkg("--install", f"{tree}.deb")

    install("old")
    monkeypatch.setattr(ledger, "RECORD_PATH", str(tmp_path / "state/installed.json"))
    system = find_system("debian", "13")
    return installer_on(top=top, dpkg=dpkg, install=install, system=system)


def test_a_setting_moves_to_the_successor_and_a_patch_is_kept_in_a_copy(host):
    for name in ("site.conf", "header.h"):
        (host.top / name).write_text("edited\n")
    before = restrict(host.top / "site.conf")
    with kept_edits.edits_kept(host, ["old"]):
        host.dpkg("--purge", "old")
        host.install("new")
    assert ((host.top / "site.conf").read_text(), attributes(host.top / "site.conf")) == ("edited\n", before)
    (warning,) = host.ledger.warnings
    assert "header.h" in warning and Path(warning.split()[-1][:-1]).read_text() == "edited\n"
    assert (host.top / "header.h").read_text() == "of new\n" and not os.path.exists(kept_edits.WAITING)


@pytest.mark.parametrize("is_whole", [True, False])
def test_removal_keeps_a_copy_of_a_library_that_was_copied_over_a_packages(host, is_whole):
    theirs = library("9.10.2", padding=70 << 20)[: None if is_whole else 9000]
    (host.top / "lib.so").write_bytes(theirs)
    with kept_edits.edits_kept(host, ["old"], only_removes=True):
        host.dpkg("--purge", "old")
    assert [Path(text.split()[-1][:-1]).read_bytes() == theirs for text in host.ledger.warnings] == [True] * is_whole


def test_the_next_version_keeps_a_copy_of_such_a_library_too(host):
    (host.top / "lib.so").write_bytes(theirs := library("9.10.2"))
    with kept_edits.edits_kept(host, ["old"]):
        host.dpkg("--purge", "old")
        host.install("new")
    (warning,) = host.ledger.warnings
    assert (Path(warning.split()[-1][:-1]).read_bytes(), (host.top / "lib.so").read_text()) == (theirs, "of new\n")


def test_a_purge_does_not_take_a_sites_link_or_its_target(host, tmp_path):
    (tmp_path / "shared.conf").write_text("for all nodes\n")
    (host.top / "site.conf").unlink()
    (host.top / "site.conf").symlink_to(tmp_path / "shared.conf")
    with kept_edits.edits_kept(host, ["old"], only_removes=True):
        host.dpkg("--purge", "old")
    assert (host.top / "site.conf").is_symlink() and (host.top / "site.conf").read_text() == "for all nodes\n"


def test_the_next_run_finishes_after_a_kill(host):
    (host.top / "site.conf").write_text("edited\n")
    if not (child := os.fork()):
        try:
            with kept_edits.edits_kept(host, ["old"]):
                host.dpkg("--purge", "old")
                host.install("new")
                os._exit(0)
        finally:
            os._exit(1)
    assert (os.waitpid(child, 0)[1], (host.top / "site.conf").read_text()) == (0, "of new\n")
    kept_edits.finish_edits(host)
    assert (host.top / "site.conf").read_text() == "edited\n"
