import os
import random
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download import unpack as module
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.unpack import require_architecture, unpack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal

from .conftest import LOGIN_PAGE, elf, snapshot, tar_bytes, write_tree, zip_bytes

BIG = random.Random(0).randbytes(600_000)
FILES = {"top/lib/库 a.so.1": BIG, "top/lib/a.so": "库 a.so.1", "top/skip": b"no", "top/empty": b""}
PACKERS = {
    "tar": lambda files: tar_bytes(files, ""),
    "gz": tar_bytes,
    "xz": lambda files: tar_bytes(files, "xz"),
    "zip": zip_bytes,
}


@pytest.fixture
def run(tmp_path, home):
    def run(data, rename=lambda name: name):
        (tmp_path / "archive").write_bytes(data)
        unpack(str(tmp_path / "archive"), str(home), rename)
        return snapshot(home)

    return run


def without_top(name):
    return None if name.endswith("skip") else name.partition("/")[2]


@pytest.mark.parametrize("form", [*PACKERS, "folder"])
def test_every_form_is_told_by_content(run, tmp_path, home, strict_umask, form):
    if form == "folder":
        unpack(str(write_tree(tmp_path / "from", FILES)), str(home), without_top)
    else:
        run(PACKERS[form](FILES), without_top)
    assert snapshot(home) == {"lib": None, "lib/库 a.so.1": BIG, "lib/a.so": "库 a.so.1", "empty": b""}
    assert [(home / name).stat().st_mode & 0o7777 for name in ("", "lib", "lib/a.so")] == [0o755, 0o755, 0o644]


def test_hard_links_and_no_setuid(run, home):
    run(tar_bytes({"./a": {"mode": 0o6700}, "b": {"type": tarfile.LNKTYPE, "linkname": "./a"}}))
    assert (home / "b").samefile(home / "a")
    assert (home / "a").stat().st_mode & 0o7777 == 0o755


def test_a_sparse_member(tmp_path, home):
    with open(tmp_path / "holes", "wb") as file:
        file.seek(1 << 20)
        file.write(b"end")
    subprocess.run(["tar", "-cSzf", "a.tgz", "holes"], cwd=tmp_path, check=True)
    unpack(str(tmp_path / "a.tgz"), str(home), str)
    assert snapshot(home) == {"holes": bytes(1 << 20) + b"end"}


@pytest.mark.parametrize("form", PACKERS)
def test_cut_short(run, form):
    data = PACKERS[form](FILES)
    # A plain tar cut between two members looks whole to tarfile.
    for end in (len(data) // 2, data.index(b"top/skip") if form == "tar" else len(data) - 3):
        with pytest.raises(Refusal, match="cut short or damaged"):
            run(data[:end])


@pytest.mark.parametrize("form", ["gz", "xz", "zip"])
def test_a_flipped_bit(run, form):
    data = bytearray(PACKERS[form](FILES))
    data[300_000] ^= 1
    with pytest.raises(Refusal, match="cut short or damaged"):
        run(data)


@pytest.mark.parametrize(("data", "message"), [(LOGIN_PAGE, "HTML page"), (b"", "is empty"), (b"text", "is not a tar")])
def test_no_archive(run, data, message):
    with pytest.raises(Refusal, match=message):
        run(data)


@pytest.mark.parametrize("form", ["gz", "zip"])
@pytest.mark.parametrize(
    "files",
    [{"../out": b""}, {"a/../../out": b""}, {"a": ".."}, {"a/b": "../../out"}, {"here": ".", "here/up": ".."}],
    ids=str,
)
def test_nothing_lands_outside(run, home, form, files):
    with pytest.raises(Refusal, match="outside the prefix"):
        run(PACKERS[form](files))
    assert os.listdir(home.parent) == [home.name]


def test_absolute_paths_and_odd_members(run, tmp_path):
    outside = str(tmp_path / "out")
    for files in ({outside: b""}, {"a": outside}, {"a": {"type": tarfile.LNKTYPE, "linkname": "../out"}}):
        with pytest.raises(Refusal, match="outside the prefix"):
            run(tar_bytes(files))
    with pytest.raises(Refusal, match="device or a pipe"):
        run(tar_bytes({"a": {"type": tarfile.FIFOTYPE}}))
    assert not os.path.lexists(outside)


def test_a_chain_of_links_stays_inside(run, home):
    run(tar_bytes({"here": ".", "up": "here/.."}))
    assert (home / "up").resolve() == home


@pytest.mark.parametrize("limit", ["MAX_MEMBERS", "MAX_UNPACKED_BYTES"])
def test_limits(run, monkeypatch, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(Refusal, match="over the limit"):
        run(tar_bytes(FILES))


def test_threads_share_a_destination(tmp_path, home):
    archives = {f"{n}.tgz": tar_bytes({"LICENSE": b"same", "lib64": "lib", f"lib/x/{n}": b"x"}) for n in range(12)}
    write_tree(tmp_path, archives)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: unpack(str(tmp_path / name), str(home), str), archives))
    assert (len(os.listdir(home / "lib64/x")), (home / "LICENSE").read_bytes()) == (12, b"same")


def test_architecture(tmp_path):
    write_tree(tmp_path, {"arm": elf(183), "text": b"hello"})
    require_architecture(str(tmp_path / "arm"), "aarch64")
    for name, message in {"arm": "built for aarch64, and this host is x86_64", "text": "not a Linux program"}.items():
        with pytest.raises(Refusal, match=message):
            require_architecture(str(tmp_path / name), "x86_64")
