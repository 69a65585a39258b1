"""Files that a user names or that a run has stored, where another user can change them."""

import hashlib
import os
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.toolkit import runfile
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download import private_files
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.bundle import require_in_bundle
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.network import trusted_certificates
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.private_files import require_source
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver import module_signing
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.install import INSTALL
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._session import session

from ..prefix.conftest import write_tree
from ..prefix.stand_ins import make_runfile
from . import test_prefixes
from .test_prefixes import conda, from_runfile, owners
from .users import MALLORY, folder, give, needs_root

pytestmark = needs_root
bench, tool = test_prefixes.bench, test_prefixes.tool
PEM = b"-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----"
VENDOR, SUBORDINATE = 25503, 165540
READERS = [
    trusted_certificates,
    lambda path: module_signing._read(Machine(), "nvidia_driver_signing_key", path, "/nonexistent"),
]


@pytest.fixture(autouse=True)
def no_login(monkeypatch):
    monkeypatch.delenv("SUDO_UID", raising=False)


@pytest.mark.parametrize("read", READERS)
def test_a_ca_or_a_signing_key_that_a_user_can_swap_is_refused(public, monkeypatch, read):
    path = str(write_tree(public / "keys", {"site.pem": PEM}) / "site.pem")
    assert PEM in read(path)
    folder(public / "keys", MALLORY)
    with pytest.raises(Refusal, match=f"the user {MALLORY} can change .*/keys. Fix: Copy"):
        read(path)
    monkeypatch.setenv("SUDO_UID", str(MALLORY))
    assert PEM in read(path)


def unpacked(public, uid):
    return give(write_tree(public / "cudnn", {"lib/libcudnn.so.9": b"", "include/cudnn.h": b""}), uid)


@pytest.mark.parametrize(
    "as_left",
    [
        lambda top: None,
        lambda top: folder(top),  # by --strip-components
        lambda top: (top / "lib").chmod(0o775),
    ],
)
def test_a_folder_that_root_has_unpacked_with_the_archives_ids_is_a_src(public, as_left):
    as_left(top := unpacked(public, VENDOR))
    require_source(str(top), "")
    (top / "include").chmod(0o777)
    with pytest.raises(Refusal, match="every user can change"):
        require_source(str(top), "")


def test_an_id_that_a_user_may_take_in_a_container_is_not_the_archives(public, monkeypatch):
    (public / "subuid").write_text("# ranges\nalice:100000:65536\nmallory:165536:65536\n")
    monkeypatch.setattr(private_files, "_SUBORDINATE_IDS", (str(public / "subuid"),))
    with pytest.raises(Refusal, match=f"the user {SUBORDINATE} can change"):
        require_source(str(unpacked(public, SUBORDINATE)), "")


@pytest.mark.parametrize("dry", [True, False])
def test_the_catalog_vouches_for_nvidias_runfile_in_a_users_folder(bench, public, monkeypatch, dry):
    made = make_runfile(public / "theirs", "12.4.1", "x86_64")
    src = made.rename(made.with_name("cuda_12.4.1_550.54.15_linux.run"))
    give(public / "theirs", MALLORY)
    bench.home = public / "cuda"
    with pytest.raises(Refusal, match=f"the user {MALLORY} can change"):
        from_runfile(bench, src, dry=dry)
    known = replace(runfile.find_runfile("12.4.1", "x86_64"), sha256=hashlib.sha256(src.read_bytes()).hexdigest())
    monkeypatch.setattr(runfile, "find_runfile", lambda *_: known)
    from_runfile(bench, src, dry=dry)
    assert owners(bench.home) == (set() if dry else {0})


def test_a_bundles_link_stays_in_the_bundle(public):
    write_tree(public / "bundle", {"pool/a": b"", "inside": "pool/a", "outside": "../other", "up": ".."})
    os.symlink("bundle", public / "current")
    require_in_bundle(str(public / "current"), "inside")
    for name in ("outside", "up/other"):
        with pytest.raises(Refusal, match="leads out of the bundle"):
            require_in_bundle(str(public / "current"), name)


@pytest.mark.parametrize("theirs", ["", "installed.json"])
def test_an_install_record_that_a_user_can_change_is_not_followed(public, monkeypatch, theirs):
    write_tree(public / "state", {"installed.json": b"{}"})
    os.chown(public / "state" / theirs, MALLORY, MALLORY)
    monkeypatch.setattr(session, "RECORD_PATH", f"{public}/state/installed.json")
    options = {name: option.default for name, option in INSTALL.items()}
    with pytest.raises(Refusal, match=f"Root does not use .*installed.json, because the user {MALLORY} can change"):
        session.Session(SimpleNamespace(params=options, check_mode=True), Machine(), None, dry=True)


@pytest.mark.parametrize("name", ["repodata.json.zst", "current_repodata.json"])
def test_every_index_of_a_conda_channel_counts(bench, public, tool, name):
    write_tree(public / "channel/noarch", {"repodata.json": b"{}", name: b"{}"})
    give(public / "channel/noarch" / name, MALLORY)
    with pytest.raises(Refusal, match="does not trust the checksums"):
        conda(bench, tool, public / "roots", dry=True, channel=str(public / "channel"))


def test_an_id_without_an_account_above_the_src_is_not_the_archives(public):
    folder(public / "shared", 0, 0o775, gid=MALLORY)
    with pytest.raises(Refusal, match=f"the group {MALLORY} can change"):
        require_source(str(unpacked(public / "shared", VENDOR)), "")
