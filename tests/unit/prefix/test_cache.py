"""The cache may be a folder with other things in it."""

import os
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.context import Download
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.download import fetch
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.upstreams import Location
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system import ledger as ledger_module
from ansible_collections.gpufleet.nvidia.plugins.module_utils._uninstall import cache_removal as downloads
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.package_cache import PackageCache

from tests.unit.system.shell import installer_on
from tests.unit.trust.users import APPS, give, needs_root, public  # noqa: F401

from .conftest import sha256, snapshot, write_tree


@pytest.fixture
def download(context, tmp_path):
    def download(data):
        (tmp_path / "a.tar.xz").write_bytes(data)
        return Path(fetch(context, [Download(Location((tmp_path / "a.tar.xz").as_uri()), sha256(data))])[0])

    return download


@pytest.fixture
def empty(context, tmp_path, monkeypatch):
    def empty(usual=tmp_path / "usual", upgrade_files=None):
        monkeypatch.setattr(ledger_module, "RECORD_PATH", str(tmp_path / "installed.json"))
        monkeypatch.setattr(downloads, "default_cache", lambda: str(usual))
        ledger = installer_on().ledger
        downloads.remove_downloads(ledger, context.cache, upgrade_files or {})
        return ledger.warnings

    return empty


def test_emptying_takes_only_what_we_put_there(context, download, empty, tmp_path):
    outside = write_tree(tmp_path / "outside", {".partial": b"x"})
    theirs = {
        f"{sha256(b'weights')}/model.bin": b"weights",
        f"{sha256(b'ours')}/README": b"from the admin",
        sha256(b"linked"): str(outside),
        "upgrade/plan.txt": b"plan",
        "upgrade/site.deb": b"deb",
        f"bundle/{os.uname().nodename}/notes": b"notes",
        "bundle-for-me/list": b"list",
    }
    before = snapshot(write_tree(context.cache, theirs))
    download(b"ours")
    download(b"touched").touch()
    killed = (f"{sha256(b'cut')}/.partial", "upgrade/.fetch-abcd1234/a.deb", f"bundle-for-x/{sha256(b'left')}")
    write_tree(context.cache, dict.fromkeys(killed, b"left"))
    edited = download(b"edited")
    edited.write_bytes(b"patched by hand")
    write_tree(context.cache, {"upgrade/old.deb": b"old"})
    assert str(edited) in empty(upgrade_files={f"{context.cache}/upgrade/old.deb": sha256(b"old")})[0]
    assert edited.read_bytes() == b"patched by hand"
    edited.unlink(), edited.parent.rmdir()
    assert (snapshot(context.cache), snapshot(outside)) == (before, {".partial": b"x"})


def test_downloads_of_earlier_releases_go_from_our_own_folder(context, empty):
    write_tree(context.cache, {f"{sha256(b'old')}/a.run": b"old", f"{sha256(b'other')}/a.run": b"edited"})
    empty(usual=context.cache)
    assert os.listdir(context.cache) == [sha256(b"other")]


@needs_root
def test_a_cache_in_a_users_tree_is_emptied_too(context, download, empty, public):  # noqa: F811
    context.cache = str(write_tree(public / "apps", {"notes": b"mine"}))
    download(b"ours")
    give(public / "apps", APPS)
    assert (empty(), snapshot(context.cache)) == ([], {"notes": b"mine"})


@pytest.mark.parametrize("name", ["README", "a.tar.xz"])
def test_a_download_deletes_nobodys_file(context, download, name):
    write_tree(context.cache, {f"{sha256(b'ours')}/{name}": b"theirs"})
    path = download(b"ours")
    assert (path.read_bytes(), download(b"ours")) == (b"ours", path)
    assert b"theirs" in snapshot(path.parent).values()


class Manager:
    def fetch(self, versions, directory):
        write_tree(directory, {f"{name}.deb": name.encode() for name in versions})
        return {name: f"{directory}/{name}.deb" for name in versions}


def test_an_upgrade_overwrites_nobodys_package(context, empty):
    before = snapshot(write_tree(context.cache, {"upgrade/driver.deb": b"rebuilt by the site"}))
    for _ in range(2):
        kept = PackageCache(context.cache, {})
        kept.fill(Manager(), {"driver": "1"}, dry=False)
    assert Path(kept.files["driver 1"][0]).read_bytes() == b"driver"
    assert len(list(Path(context.cache).glob("upgrade/[!.]*.deb"))) == 2
    empty()
    assert snapshot(context.cache) == before


def test_an_upgrade_prunes_only_its_own_packages(context):
    folder = write_tree(Path(context.cache, "upgrade"), {"site.deb": b"site", "plans/a": b"a", "old.deb": b"old"})
    PackageCache(context.cache, {}).fill(Manager(), {"of-a-killed-run": "1"}, dry=False)
    packages = PackageCache(context.cache, {"old 1": [str(folder / "old.deb"), sha256(b"old")]})
    packages.fill(Manager(), {"needed": "1"}, dry=False)
    packages.prune(packages.files)
    assert sorted(path.name for path in folder.glob("[!.]*")) == ["needed.deb", "plans", "site.deb"]
