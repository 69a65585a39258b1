"""Local-repository installers, exact releases and components, on apt and dnf hosts."""

import pytest

from .fleet import driver_versions, upgrade_everything

pytestmark = pytest.mark.slow
both = pytest.mark.parametrize("system", ["ubuntu", "rocky"])

CUDA = {
    "ubuntu": "compute/cuda/12.8.1/local_installers/cuda-repo-ubuntu2404-12-8-local_12.8.1-570.124.06-1_amd64.deb",
    "rocky": "compute/cuda/12.8.1/local_installers/cuda-repo-rhel9-12-8-local-12.8.1_570.124.06-1.x86_64.rpm",
}
CUDNN = {
    "ubuntu": "compute/cudnn/9.3.0/local_installers/cudnn-local-repo-ubuntu2404-9.3.0_1.0-1_amd64.deb",
    "rocky": "compute/cudnn/9.3.0/local_installers/cudnn-local-repo-rhel9-9.3.0-1.0-1.x86_64.rpm",
}


def fetch(fleet, host, path, target):
    program = f"import urllib.request as r; r.urlretrieve('{fleet.mirror.url}/{path}', '{target}')"
    host.run(f'python3 -c "{program}"')
    return target


def releases(host, *names):
    packages = host.snapshot()["packages"]
    return [packages.get(name, "").partition("-")[0] for name in names]


def network_requests(fleet):
    return [request for request in fleet.mirror.requests() if "/compute/cuda/repos/" in request]


@both
def test_local_installers_leave_no_repository_key_or_driver(fleet, system):
    host = fleet.start("node", os=system, gpus=["h100"])
    fresh = host.snapshot()
    cuda = {"version": "12.8", "src": fetch(fleet, host, CUDA[system], f"/root/安 装.{CUDA[system][-3:]}")}
    cudnn = {"version": "9.3.0", **fleet.download(CUDNN[system])}
    assert fleet.ensure(host, "cuda_toolkit", "--check", **cuda)["changed"]
    assert host.snapshot() == fresh

    fleet.ensure(host, "cuda_toolkit", **cuda)
    fleet.ensure(host, "cudnn_install", **cudnn)
    assert releases(host, "cuda-toolkit-12-8", "libcudnn9-cuda-12") == ["12.8.1", "9.3.0.75"]
    assert network_requests(fleet) == []
    assert driver_versions(host) == set()
    now = host.snapshot()
    assert now["packages"].get("gpg-pubkey") == fresh["packages"].get("gpg-pubkey")
    added = now["files"].keys() - fresh["files"].keys()
    assert not [path for path in added if path.startswith(("/etc/apt", "/etc/yum", "/etc/pki", "/usr/share/keyrings"))]
    litter = "ls -d /var/tmp/gpufleet-* /var/cache/dnf/gpufleet-* /var/lib/apt/lists/*gpufleet*"
    assert host.run(litter, check=False).stdout == ""

    fleet.mirror.clear()
    assert not fleet.ensure(host, "cuda_toolkit", **cuda)["changed"]
    assert not fleet.ensure(host, "cudnn_install", **cudnn)["changed"]
    assert fleet.mirror.requests() == []
    fleet.ensure(host, "cudnn_install", state="absent")
    fleet.ensure(host, "cuda_toolkit", state="absent")
    assert host.snapshot() == fresh


@both
def test_an_installer_stands_in_for_a_repository_that_the_host_has(fleet, system):
    host = fleet.start("node", os=system, gpus=["h100"])
    fleet.ensure(host, "nvidia_driver", version="580")
    driver = driver_versions(host)
    fleet.mirror.clear()
    fleet.ensure(host, "cuda_toolkit", version="12.8", **fleet.download(CUDA[system]))
    assert network_requests(fleet) == []
    assert driver_versions(host) == driver


@both
def test_a_file_that_is_no_installer_for_the_host_is_refused(fleet, system):
    host = fleet.start("node", os=system)
    kind = CUDA[system][-3:]
    other = CUDA["rocky" if system == "ubuntu" else "ubuntu"]
    plain = {
        "deb": "compute/cuda/repos/ubuntu2404/x86_64/cuda-toolkit-12-8_12.8.1-1_amd64.deb",
        "rpm": "compute/cuda/repos/rhel9/x86_64/cuda-toolkit-12-8-12.8.1-1.x86_64.rpm",
    }[kind]
    host.write(f"/root/page.{kind}", "<html>Log in</html>")
    host.run(f"truncate -s -20000 {fetch(fleet, host, CUDA[system], f'/root/short.{kind}')}")
    for path, cause in (
        (fetch(fleet, host, other, f"/root/other.{other[-3:]}"), "another distribution"),
        (fetch(fleet, host, plain, f"/root/plain.{kind}"), "not a local-repository installer"),
        (f"/root/page.{kind}", "page"),
        (f"/root/short.{kind}", "cut short"),
    ):
        fleet.refused(host, "cuda_toolkit", cause, version="12.8", src=path)


def test_an_installer_for_another_release_of_the_family_is_refused(fleet):
    host = fleet.start("node", os="debian")
    fleet.refused(host, "cuda_toolkit", "ubuntu2404", "debian12", version="12.8", **fleet.download(CUDA["ubuntu"]))


@both
def test_an_exact_release_has_its_own_components_and_keeps_them(fleet, system):
    host = fleet.start("login", os=system)
    fresh = host.snapshot()
    parts = ("cuda-toolkit-13-0", "cuda-nvcc-13-0", "cuda-cudart-13-0", "cuda-cccl-13-0", "libcublas-13-0")
    first = ["13.0.0", "13.0.48", "13.0.48", "13.0.48", "13.0.0.19"]
    fleet.ensure(host, "cuda_toolkit", version="13.0")
    assert releases(host, *parts) == ["13.0.2", "13.0.88", "13.0.96", "13.0.85", "13.1.0.3"]
    assert host.snapshot()["holds"] == []

    fleet.ensure(host, "cuda_toolkit", version="13.0.0")
    assert releases(host, *parts) == first
    assert not [hold for hold in host.snapshot()["holds"] if "config-common" in hold]
    upgrade_everything(host)
    assert releases(host, *parts) == first
    fleet.mirror.clear()
    assert not fleet.ensure(host, "cuda_toolkit", version="13.0.0")["changed"]
    assert fleet.mirror.requests() == []

    fleet.ensure(host, "cuda_toolkit", version="13.0.2")
    assert releases(host, "cuda-nvcc-13-0") == ["13.0.88"]
    fleet.ensure(host, "cuda_toolkit", state="absent")
    left = host.snapshot()
    assert left["holds"] == []
    assert left["packages"].keys() == fresh["packages"].keys() | {name for name in left["packages"] if "linux-" in name}


@both
def test_components_add_up_within_one_release(fleet, system):
    host = fleet.start("login", os=system)
    fresh = host.snapshot()
    parts = ("cuda-cudart-13-0", "libcublas-13-0", "cuda-nvcc-13-0", "cuda-toolkit-13-0")
    fleet.ensure(host, "cuda_toolkit", version="13.0.0", components=["runtime"])
    assert releases(host, *parts) == ["13.0.48", "13.0.0.19", "", ""]
    assert not fleet.ensure(host, "cuda_toolkit", version="13.0.0", components=["runtime"])["changed"]
    fleet.ensure(host, "cuda_toolkit", version="13.0", components=["compiler", "development"])
    assert releases(host, *parts) == ["13.0.48", "13.0.0.19", "13.0.48", ""]
    assert not fleet.ensure(host, "cuda_toolkit", version="13.0.0", components=["compiler"])["changed"]
    assert driver_versions(host) == set()
    fleet.ensure(host, "cuda_toolkit", state="absent")
    assert host.snapshot() == fresh


def test_a_repacked_installer_needs_its_own_key_and_this_architecture(fleet):
    host = fleet.start("node", os="ubuntu")
    host.run(f"dpkg-deb --raw-extract {fetch(fleet, host, CUDA['ubuntu'], '/root/cuda.deb')} /root/tree")
    for edit, cause in (
        ("rm var/*/*.pub; cp /usr/share/keyrings/ubuntu-archive-keyring.gpg var/*/*-keyring.gpg", "does not accept"),
        ("sed -i 's/^Installed-Size.*/Installed-Size: 999999999999/' DEBIAN/control", "MiB free"),
        ("sed -i s/amd64/arm64/ DEBIAN/control", "another architecture"),
    ):
        host.run(f"cd /root/tree; {edit}; dpkg-deb --build . /root/cuda.deb")
        fleet.refused(host, "cuda_toolkit", cause, version="12.8", src="/root/cuda.deb")


@both
def test_an_installer_needs_no_other_repository(fleet, system):
    host = fleet.start("node", os=system)
    fleet.mirror.fail("^/(ubuntu|pub)/", status=404)
    fleet.ensure(host, "cuda_toolkit", version="12.8", components=["runtime"], **fleet.download(CUDA[system]))
    assert releases(host, "cuda-cudart-12-8") == ["12.8.90"]
