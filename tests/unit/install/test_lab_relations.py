"""The lab's packages have the relations of the real ones, as far as ../shared has those."""

import re
from pathlib import Path

import pytest

from tests.lab.packaging import spec

SHARED = Path(__file__).resolve().parents[3].parent / "shared"
CANONICAL = SHARED / "reference/data/packaging/ubuntu-noble"
INSTALLED = SHARED / "captures/h100-580/dpkg-status.txt"
FROZEN_SET = SHARED / "reference/data/packaging/ubuntu2204-cuda-drivers-610.57.04.tsv"

pytestmark = pytest.mark.skipif(not CANONICAL.is_dir(), reason="needs ../shared")


@pytest.fixture(scope="module")
def lab():
    repos = spec.repositories("")
    found = spec.packages({name: repos[name] for name in ("noble", "ubuntu2404")})
    return {repo: {(row.name, row.version): row for row in rows} for repo, rows in found.items()}


def records(path):
    rows = (dict(re.findall(r"^([\w-]+): (.*)$", text, re.MULTILINE)) for text in path.read_text().split("\n\n"))
    return {(row["Package"], row["Version"]): row for row in rows if row}


def relation(record, key):
    return {item.strip() for item in record.get(key.capitalize(), "").split(",")} - {""}


@pytest.mark.parametrize("release", ["580_580.126.09", "580-server_580.126.09", "580_580.142"])
def test_ubuntus_driver_has_canonicals_relations(lab, release):
    real = records(next(CANONICAL.glob(f"{release}-*.Packages")))
    assert len(real) > 20
    for key, record in real.items():
        for field in spec.RELATIONS:
            # Less one virtual name for each CUDA release.
            expected = {item for item in relation(record, field) if not re.fullmatch(r"libcuda-[0-9.]+-1", item)}
            assert set(lab["noble"][key].relations[field]) == expected, (key, field)


def test_each_part_of_the_toolkit_pulls_the_same_others_as_on_a_real_host(lab):
    real = {key: row for key, row in records(INSTALLED).items() if key in lab["ubuntu2404"] and "cudnn" not in key[0]}
    names = {name for name, __ in real} | {"build-essential"}
    assert {"cuda-crt-13-0", "cuda-nvtx-13-0", "cuda-nvml-dev-13-0", "cuda-nvdisasm-13-0"} <= names
    for key, record in real.items():
        ours, theirs = (
            {item.partition(" |")[0] for item in items if item.split()[0] in names}
            for items in (lab["ubuntu2404"][key].relations["depends"], relation(record, "depends"))
        )
        assert ours == theirs, key


def test_nvidias_driver_comes_with_its_own_dkms_and_egl_packages(lab):
    rows = [tuple(line.split("\t")) for line in FROZEN_SET.read_text().splitlines()]
    apart = {row for row in rows if not row[1].startswith("610.")}
    assert len(apart) == 5 and apart <= set(lab["ubuntu2404"])
