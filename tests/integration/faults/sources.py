"""Files that some rows install from, put on the lab's mirror."""

import hashlib
import json
import shutil

import pytest

from tests.lab import downloads
from tests.unit.prefix.stand_ins import make_runfile, tar

MICROMAMBA = "/usr/bin/micromamba"


def _source(bench, file, path):
    return {"src": f"{bench.mirror.url}/{path}", "checksum": f"sha256:{hashlib.sha256(file.read_bytes()).hexdigest()}"}


def published(bench, path):
    return _source(bench, downloads.folder() / path, path)


def toolkit_runfile(bench, release):
    made = list(bench.mirror.own_files.glob(f"cuda_{release}_*"))
    file = made[0] if made else make_runfile(bench.mirror.own_files, release)
    return _source(bench, file, file.name)


def _conda_package(folder, name, version, files, depends):
    index = {
        "name": name,
        "version": version,
        "build": "0",
        "build_number": 0,
        "depends": depends,
        "subdir": folder.name,
    }
    paths = [
        {
            "_path": path,
            "path_type": "hardlink",
            "size_in_bytes": len(text),
            "sha256": hashlib.sha256(text.encode()).hexdigest(),
        }
        for path, text in files.items()
    ]
    info = {"index.json": index, "paths.json": {"paths_version": 1, "paths": paths}}
    data = tar({**files, **{f"info/{name}": json.dumps(content) for name, content in info.items()}}, "bz2")
    file = folder / f"{name}-{version}-0.tar.bz2"
    file.write_bytes(data)
    return file.name, {**index, "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}


def conda(bench):
    """The real micromamba, and a channel of tiny packages under conda-forge's names."""
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba on PATH")
    channel = bench.mirror.own_files / "channel"
    if not channel.exists():
        shutil.copy(shutil.which("micromamba"), bench.path(MICROMAMBA))
        rows = []
        for release in ("12.6.3", "12.8.1", "12.9.1"):
            series = release.rpartition(".")[0]
            nvcc = {"bin/nvcc": f"#!/bin/sh\necho 'release {series}'\n", "bin/ptxas": "#!/bin/sh\n"}
            rows += [
                ("cuda-version", series, {}, []),
                ("cuda-nvcc", f"{series}.86", nvcc, [f"cuda-version {series}.*"]),
                ("cuda-compiler", release, {}, [f"cuda-nvcc {series}.*"]),
            ]
        for release in ("9.3.0.75", "9.10.2.21", "9.14.0.64"):
            files = {"include/cudnn.h": f"release {release}\n", "lib/libcudnn.so.9": release}
            rows.append(("cudnn", release, files, ["cuda-version >=12,<13"]))
        for subdir, listed in (("linux-64", rows), ("noarch", [])):
            (channel / subdir).mkdir(parents=True)
            packages = dict(_conda_package(channel / subdir, *row) for row in listed)
            (channel / subdir / "repodata.json").write_text(json.dumps({"packages": packages}))
    return {"method": "conda", "conda_channel": f"{bench.mirror.url}/channel", "conda_executable": MICROMAMBA}
