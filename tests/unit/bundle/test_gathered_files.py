"""What a builder fetches."""

import hashlib
import os
from pathlib import Path
from types import SimpleNamespace

from ansible_collections.gpufleet.nvidia.plugins.module_utils._bundle.gathered_files import GatheredFiles, PackageCopy
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.context import Download, RunContext
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.upstreams import Location


def test_a_package_that_its_index_lists_by_sha512_is_fetched_once(tmp_path):
    offered, fetched = (
        PackageCopy("a", "1-1", "s/container", "a.rpm", "https://me:x@h/a.rpm", 3, "", "a", "sha512:0f"),
        [],
    )

    def fetch(versions, directory):
        fetched.append(versions)
        os.makedirs(directory)
        Path(directory, "a.rpm").write_bytes(b"rpm")
        return {"a": f"{directory}/a.rpm"}

    def build(cache, earlier):
        context = RunContext(True, Location("https://origin.invalid"), "x86_64", cache=str(tmp_path / cache))
        have, listed = {item.sha256: item.size for item in earlier}, {item.listed_as: item.sha256 for item in earlier}
        files = GatheredFiles(context, "s", have, listed, looks_only=False)
        files.add_packages(SimpleNamespace(fetch=fetch), [offered])
        return list(files.items.values())

    (item,) = build("first", [])
    assert (item.sha256, item.origin) == (hashlib.sha256(b"rpm").hexdigest(), "https://h/a.rpm")
    assert build("second", [item]) == [item] and fetched == [{"a": "1-1"}]


def test_a_damaged_file_in_the_builders_cache_is_fetched_again(tmp_path):
    (tmp_path / "a.run").write_bytes(b"runfile")
    download = Download(Location((tmp_path / "a.run").as_uri()), hashlib.sha256(b"runfile").hexdigest())
    context = RunContext(True, Location("https://origin.invalid"), "x86_64", cache=str(tmp_path / "cache"))
    outbox = tmp_path / "cache/bundle-for-s"
    for left in (outbox / download.sha256, outbox / "partial" / download.sha256 / "a.run"):
        left.parent.mkdir(parents=True)
        left.write_bytes(bytes(7))
    GatheredFiles(context, "s", {}, {}, looks_only=False).announce_downloads([download])
    assert (outbox / download.sha256).read_bytes() == b"runfile"
