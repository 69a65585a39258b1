"""A bundle's manifest, its directory on the controller, and a host's view of it."""

import hashlib
import json
import os
import random
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.bundle import (
    Bundle,
    NotPushed,
    inbox_name,
    read_address,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.context import Download, RunContext
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.download import fetch, fetch_json
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._formats.bundle_manifest import (
    Archive,
    Item,
    Section,
    dump_manifest,
    read_manifest,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.upstreams import Location
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._bundle.directory import Directory

CONTENTS = {"a/pool/g++_1%3a2~b.deb": b"compiler", "a/InRelease": b"signed", "files/x/redistrib_1.json": b'{"a": 1}'}
DEB = next(iter(CONTENTS))


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def section(contents):
    items = tuple(
        Item(path, "file", sha256(data), len(data), "https://origin.invalid", os.path.basename(path))
        for path, data in contents.items()
    )
    return Section(("CUDA 13.0",), ("6.8",), (Archive("a", "distro", "noble", ("main",)),), items)


def update(directory, system, contents, pulled=None):
    def pull(digest, path):
        data = next(data for data in contents.values() if sha256(data) == digest)
        Path(path).write_bytes(data)
        (pulled if pulled is not None else []).append(data)

    return directory.update(system, section(contents), directory.intact(), pull)


def tree(path):
    return {str(file.relative_to(path)): file.read_bytes() for file in Path(path).rglob("*") if file.is_file()}


@pytest.fixture
def directory(tmp_path):
    directory = Directory(str(tmp_path / "包 bundle"))
    update(directory, "a", CONTENTS)
    return directory


def opened(address, tmp_path, looks_only=False, system="a"):
    context = RunContext(False, Location("https://origin.invalid"), "x86_64", cache=str(tmp_path / "cache"), retries=0)
    context.supply = Bundle(read_address(address), context, system, looks_only)
    return context, context.supply


def test_a_manifest_reads_back():
    assert read_manifest(dump_manifest({"a": section(CONTENTS)}), "m") == {"a": section(CONTENTS)}


@pytest.mark.parametrize("text", ["../x", "/etc/x", "a/../../x", "a//b", "a b", "a\nTrusted: yes", ".x", "$basearch"])
@pytest.mark.parametrize("field", ["a/InRelease", "noble", "main", "InRelease"])
def test_nothing_in_a_manifest_leads_outside_or_reads_as_syntax(field, text):
    if (field, text) == ("noble", "/etc/x"):
        text = "/../x"  # a flat repository's suite may start with a slash
    data = dump_manifest({"a": section(CONTENTS)}).replace(f'"{field}"'.encode(), json.dumps(text).encode())
    with pytest.raises(Refusal, match="is damaged"):
        read_manifest(data, "m")


def test_a_newer_a_huge_or_a_garbled_manifest_is_refused():
    for data, words in [
        (b'{"format": 2}', "newer release"),
        (b" " * 16_000_001, "over 16 MB"),
        (b"[" * 100_000, "is damaged"),
        (b"<html>", "is damaged"),
    ]:
        with pytest.raises(Refusal, match=words):
            read_manifest(data, "m")
    whole, chance, refused = dump_manifest({"a": section(CONTENTS)}), random.Random(8), 0
    for _ in range(500):
        at = chance.randrange(len(whole))
        try:
            read_manifest(whole[:at] + chance.choice([b"", b"0", b'"', b"[]", b"null"]) + whole[at + 3 :], "m")
        except Refusal:
            refused += 1
    assert refused > 200


def test_an_update_pulls_only_what_is_new_or_damaged_and_spares_other_systems_and_files(directory):
    shared = {"files/x/redistrib_1.json": b'{"a": 1}'}
    update(directory, "b", {**shared, "b/one": b"one"})
    assert not update(directory, "a", CONTENTS)
    Path(directory.path, DEB).write_bytes(b"rot")
    Path(directory.path, "notes").write_bytes(b"ours")
    pulled, now = [], {DEB: b"compiler", "a/new": b"new", "a/moved": b"signed"}
    assert update(directory, "a", now, pulled)
    assert pulled == [b"compiler", b"new"]
    files = tree(directory.path)
    assert files.pop("manifest.json") and files == {**now, **shared, "b/one": b"one", "notes": b"ours"}


def test_an_interrupted_update_leaves_the_bundle_whole_and_is_resumed(directory):
    before, now, pulled = tree(directory.path), {"a/InRelease": b"newer", "a/big": b"big"}, []

    def pull(digest, path):
        Path(path).write_bytes(b"newer" if digest == sha256(b"newer") else b"b")

    with pytest.raises(Refusal, match="a/big was damaged"):
        directory.update("a", section(now), directory.intact(), pull)
    assert {path: data for path, data in tree(directory.path).items() if ".incoming" not in path} == before
    update(Directory(directory.path), "a", now, pulled)
    assert pulled == [b"big"] and sorted(os.listdir(directory.path)) == ["a", "manifest.json"]


def test_a_directory_with_other_files_is_not_taken(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(Refusal, match="holds other files"):
        Directory(str(tmp_path))


def test_the_tar_file_holds_the_bundle_and_is_written_only_when_it_differs(directory, tmp_path):
    path = str(tmp_path / "out/site.tar")
    assert directory.pack(path, dry=True) and not os.path.exists(path)
    assert directory.pack(path, dry=False) and not directory.pack(path, dry=False)
    with tarfile.open(path) as archive:
        packed = {member.name.removeprefix("包 bundle/"): archive.extractfile(member).read() for member in archive}
    assert packed == tree(directory.path)
    os.truncate(path, 2000)
    assert directory.pack(path, dry=False)
    update(directory, "a", {**CONTENTS, DEB: b"another!"})
    Path(directory.path, DEB).write_bytes(b"rot")
    with pytest.raises(Refusal, match="missing or damaged"):
        directory.pack(path, dry=False)
    for wrong in (f"{directory.path}/in.tar", str(tmp_path / "site.zip")):
        with pytest.raises(Refusal, match="cannot be used as the tar file"):
            directory.check_tar_path(wrong)


@pytest.mark.parametrize("content", CONTENTS.values())
def test_a_damaged_member_of_the_tar_file_is_repaired(directory, tmp_path, content):
    path = tmp_path / "site.tar"
    directory.pack(str(path), dry=False)
    sound = path.read_bytes()
    path.write_bytes(sound.replace(content + b"\0", bytes(len(content) + 1)))
    assert directory.pack(str(path), dry=True) and path.read_bytes() != sound
    assert directory.pack(str(path), dry=False) and path.read_bytes() == sound


def test_damage_in_a_system_that_was_not_built_again_is_no_success(directory):
    update(directory, "b", {"b/x.rpm": b"rpm"})
    directory.require_intact()
    Path(directory.path, "b/x.rpm").write_bytes(b"rot")
    assert not update(directory, "a", CONTENTS)
    with pytest.raises(Refusal, match=r"b/x\.rpm is missing or damaged.*for b too"):
        directory.require_intact()
    assert update(directory, "b", {"b/x.rpm": b"rpm"})
    directory.require_intact()


@pytest.mark.parametrize("value", [None, "", " ", "none", "None", False])
def test_no_bundle(value):
    assert read_address(value) is None


@pytest.mark.parametrize("value", ["relative/path", "ftp://x/y", "/srv/site.tar", "http://me:se cret@x/y", ["/a"]])
def test_an_unusable_address_is_refused_and_not_quoted(value):
    with pytest.raises(Refusal, match="gpufleet_bundle") as refusal:
        read_address(value)
    assert "cret" not in str(refusal.value)


def test_a_bundle_takes_the_place_of_the_network(directory, tmp_path):
    context, _ = opened(directory.path, tmp_path)
    wanted = Download(Location("https://origin.invalid/any"), sha256(b"compiler"))
    assert Path(fetch(context, [wanted])[0]).read_bytes() == b"compiler"
    assert fetch_json(context, context.nvidia.below("redistrib_1.json")) == {"a": 1}
    assert fetch_json(context, context.nvidia.below("redistrib_2.json")) is None
    with pytest.raises(Refusal, match=r"bundle lacks https://origin\.invalid/any"):
        fetch(context, [replace(wanted, sha256=sha256(b"other"))])


def test_no_bundle_there_or_none_for_this_system(directory, tmp_path):
    for address, system, words in [(tmp_path, "a", "no bundle at"), (directory.path, "b", "nothing for b, only for a")]:
        with pytest.raises(Refusal, match=words):
            opened(str(address), tmp_path, system=system)[1].keys("nvidia")


@pytest.mark.parametrize("looks_only", [True, False])
@pytest.mark.parametrize("data", [None, b"short"])
def test_a_dry_run_names_a_bad_file(directory, tmp_path, looks_only, data):
    Path(directory.path, DEB).unlink()
    if data:
        Path(directory.path, DEB).write_bytes(data)
    _, bundle = opened(directory.path, tmp_path, looks_only)
    with pytest.raises(Refusal) as refusal:
        bundle.prepare(bundle.section.files)
    bundle.close()
    assert f"file {DEB} is missing or damaged" in refusal.value.cause
    assert not looks_only or not (tmp_path / "cache").exists()


def test_a_host_asks_the_controller_for_only_what_it_lacks(directory, tmp_path):
    data, inbox = Path(directory.path, "manifest.json").read_bytes(), tmp_path / "inbox"
    address = {"path": str(tmp_path / "not here"), "inbox": str(inbox), "manifest": sha256(data)}
    inbox.mkdir()
    for path, wanted in (("manifest.json", data), (DEB, b"compiler")):
        _, bundle = opened(address, tmp_path)
        with pytest.raises(NotPushed):
            bundle.obtain(bundle.section.files[:1])
        assert bundle.wanted == {path}
        (inbox / inbox_name(path, sha256(wanted))).write_bytes(wanted)
    _, bundle = opened(address, tmp_path)
    assert list(bundle.prepare(bundle.section.files[:2])) == [bundle.section.files[0]]
    assert bundle.wanted == {"a/InRelease"}
    assert read_address({**address, "path": directory.path}).pushed is None  # a shared file system


def test_the_cache_keeps_nothing_of_an_earlier_bundle(directory, tmp_path):
    _, bundle = opened(directory.path, tmp_path)
    bundle.obtain(bundle.section.files)
    update(directory, "a", {DEB: b"compiler"})
    assert opened(directory.path, tmp_path)[1].section
    assert list(tree(tmp_path / "cache").values()) == [b"compiler"]
