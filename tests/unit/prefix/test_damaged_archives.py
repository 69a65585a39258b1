"""Whatever is wrong with an archive, each of its readers gives an answer, or a cause and a fix."""

import io
import random
import shutil
import subprocess
import sys
import tarfile
import zipfile
from contextlib import suppress

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.toolkit.runfile_payload import extract, peek_version
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.unpack import unpack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages import local_repository
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt import clashes as apt_clashes
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.sources import fingerprint, installer_release

from .conftest import snapshot, tar_bytes, write_tree
from .stand_ins import makeself

FILES = {"libcudnn.so.9": bytes(random.Random(1).choices(b"abcd", k=3000)), "cudnn.h": b"#define CUDNN_MAJOR 9\n"}
METHODS = {"stored": 0, "deflated": zipfile.ZIP_DEFLATED, "bzip2": zipfile.ZIP_BZIP2, "lzma": zipfile.ZIP_LZMA}


def zipped(method):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, content in FILES.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return out.getvalue()


def damaged_copies(data, path, rounds):
    rng = random.Random(7)
    for _ in range(rounds):
        at = rng.choice([rng.randrange(len(data)), rng.randrange(100), len(data) - 1 - rng.randrange(150)])
        patch = rng.choice([bytes([data[at] ^ 1 << rng.randrange(8)]), b"\xff" * 4, bytes(4), rng.randbytes(8)])
        cut, lost = data[:at], data[:at] + data[at + rng.randrange(1, 60) :]
        path.write_bytes(rng.choice([cut, lost, *[data[:at] + patch + data[at + len(patch) :]] * 4]))
        yield str(path)


def refusal_of(data, tmp_path):
    (tmp_path / "archive").write_bytes(data)
    with pytest.raises(Refusal) as refusal:
        unpack(str(tmp_path / "archive"), str(tmp_path / "out"), str)
    return refusal.value


@pytest.mark.parametrize("form", [*METHODS, "gz", "xz"])
def test_a_damaged_archive_is_refused_or_gives_the_right_content(tmp_path, form):
    data, refused = zipped(METHODS[form]) if form in METHODS else tar_bytes(FILES, form), 0
    for path in damaged_copies(data, tmp_path / "archive", 300):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        assert fingerprint(path)
        try:
            unpack(path, str(tmp_path / "out"), str)
        except Refusal as refusal:
            assert path in refusal.cause
            assert not refusal.cause.startswith("Could not"), "The disk is not to blame."
            refused += 1
        else:
            assert snapshot(tmp_path / "out") == FILES
    assert refused > 150


@pytest.mark.parametrize("size", [2**62, 2**80, -1024])
@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE, tarfile.GNUTYPE_SPARSE])
def test_a_tar_header_with_an_impossible_size(tmp_path, kind, size):
    entry = tarfile.TarInfo("libcudnn.so.9")
    entry.type, entry.size = kind, size
    refusal_of(entry.tobuf(tarfile.GNU_FORMAT) + bytes(2048), tmp_path)
    fingerprint(str(tmp_path / "archive"))


@pytest.mark.parametrize(("offset", "value", "words"), [(8, 1, "password"), (10, 9, "compression method 9")])
def test_a_zip_that_python_cannot_read(tmp_path, offset, value, words):
    data = bytearray(zipped(0))
    data[data.index(b"PK\1\2") + offset] = value
    refusal = refusal_of(data, tmp_path)
    assert words in refusal.cause and "unzip" in refusal.fix


@pytest.mark.parametrize(("start", "words"), [(b"BZh91AY&SY", "bzip2"), (b"\x28\xb5\x2f\xfd", "zstd")])
def test_another_compression_is_named(tmp_path, start, words):
    refusal = refusal_of(start + bytes(600), tmp_path)
    assert words in refusal.cause and "tar -xf" in refusal.fix


@pytest.mark.parametrize(("module", "form"), [("lzma", "xz"), ("lzma", "lzma"), ("bz2", "bzip2")])
def test_a_python_that_lacks_a_decompressor_does_not_blame_the_file(tmp_path, monkeypatch, module, form):
    data = zipped(METHODS[form]) if form in METHODS else tar_bytes(FILES, form)
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(zipfile, module, None)
    assert f"This Python has no {module} module" in refusal_of(data, tmp_path).cause


def test_a_damaged_runfile(tmp_path):
    data = makeself({"builds/version.json": b'{"cuda": {"version": "12.8.1"}}', **FILES})
    (tmp_path / "whole.run").write_bytes(data)
    assert peek_version(str(tmp_path / "whole.run")) == "12.8.1"
    told = {peek_version(path) for path in damaged_copies(data, tmp_path / "a.run", 300)}
    assert {None, "12.8.1"} <= told
    (tmp_path / "a.run").write_bytes(data[:-300])
    with pytest.raises(Refusal, match="failed to unpack"):
        extract(str(tmp_path / "a.run"), "a.run", str(tmp_path / "out"))


@pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="needs dpkg-deb")
@pytest.mark.parametrize("compression", ["none", "gzip", "xz"])
def test_a_damaged_deb(tmp_path, compression):
    control = b"Package: cuda-repo-x\nVersion: 12.8.1-1\nArchitecture: all\nMaintainer: a\nDescription: b\n"
    root = write_tree(tmp_path / "root", {"DEBIAN/control": control, **{f"var/r/{n}": c for n, c in FILES.items()}})
    (root / "DEBIAN").chmod(0o755)
    subprocess.run(["dpkg-deb", f"-Z{compression}", "--build", root, tmp_path / "whole.deb"], check=True)
    assert installer_release(str(tmp_path / "whole.deb")) == "12.8.1"
    refused = 0
    for path in damaged_copies((tmp_path / "whole.deb").read_bytes(), tmp_path / "a.deb", 40):
        installer_release(path)
        with suppress(Refusal):
            apt_clashes._list_files(path)
        try:
            local_repository._unpack(path, "deb", "var/r/", str(tmp_path / "out"))
        except Refusal:
            refused += 1
    assert refused > 5
