"""The check library, on packages that are laid out as NVIDIA's."""

import json

import pytest

from tests.lab.packaging.payload import release

from ..facts.hosts import LIB
from .hosts import reasons, statuses
from .test_history import is_due

# The package, its version, the file that programs load, and the stand-in's source.
PACKAGES = {
    "nccl": ("libnccl2", "2.28.3-1+cuda13.0", "libnccl.so.2", "libnccl.c"),
    "cutensor": ("libcutensor2-cuda-13", "2.8.1.0-1", "libcutensor/13/libcutensor.so.2", "versions.c"),
    "cusparselt": ("libcusparselt0-cuda-13", "0.9.1.1-1", "libcusparseLt/13/libcusparseLt.so.0", "versions.c"),
    "nvshmem": ("libnvshmem3-cuda-13", "3.7.2-1", "nvshmem/13/libnvshmem_host.so.3", "versions.c"),
    "tensorrt": ("libnvinfer10", "10.16.1.11-1+cuda13.2", "libnvinfer.so.10", "versions.c"),
}


def stand_in(name, version=None):
    _, build, file, source = PACKAGES[name]
    return release(source, file.rpartition("/")[2], version or build.partition("-")[0])


@pytest.fixture(scope="module", autouse=True)
def compiled():
    """While gcc is still on PATH. `release` keeps them."""
    return [*map(stand_in, PACKAGES), stand_in("nccl", "2.27.7")]


def install(host, name, really=None, ours=True):
    package, build, file, _ = PACKAGES[name]
    host.package(package, build)
    host.write(f"{LIB}/{file}", stand_in(name, really))
    record = {"format": 1, "components": {f"library-{name}": {"packages": [package] * ours}}}
    host.write("/var/lib/gpufleet/installed.json", json.dumps(record))
    return host.path(f"{LIB}/{file}")


@pytest.mark.parametrize("name", PACKAGES)
def test_each_is_in_the_facts_and_tells_its_version(host, name):
    install(host, name)
    (copy,) = host.facts()["libraries"]
    assert (copy["name"], copy["cuda_major"], copy["managed"]) == (name, 13, True)
    (check,) = host.verify("library")["checks"]
    assert check["status"] == "passed" and PACKAGES[name][1].startswith(check["figures"]["version"])


def test_another_version_than_its_package_fails(host):
    install(host, "nccl", really="2.27.7")
    result = host.verify("library")
    assert statuses(result, "library") == ["failed"] and "says that it is 2.27.7" in reasons(result)


@pytest.mark.parametrize(("ours", "severity"), [(True, "error"), (False, "warning")])
def test_a_damaged_one_fails_the_host_only_if_it_is_ours(host, ours, severity):
    install(host, "cutensor", ours=ours).write_bytes(b"")
    assert ("cuda_library_damaged" in host.problems()) == ours
    assert set(statuses(host.verify("library", record=True), "library")) == {"failed"}
    assert host.severities()["check_failed"] == severity


def test_provision_verifies_a_host_until_ours_has_passed(host):
    install(host, "nccl")
    assert is_due(host)
    host.verify(record=True)
    assert not is_due(host)
