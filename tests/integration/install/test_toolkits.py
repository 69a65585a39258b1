"""The cuda_toolkit and cudnn_install modules on apt and dnf hosts."""

import pytest

from .fleet import driver_versions, upgrade_everything

pytestmark = pytest.mark.slow
both = pytest.mark.parametrize("system", ["ubuntu", "rocky"])


def default(host):
    return host.run("readlink -f /usr/local/cuda").stdout.strip()


def cudnn(host):
    return {
        name: version.rpartition(":")[2] for name, version in host.snapshot()["packages"].items() if "cudnn" in name
    }


@both
def test_toolkits_coexist_and_the_default_moves_only_on_request(fleet, system):
    host = fleet.start("login", os=system)
    fresh = host.snapshot()
    assert not fleet.ensure(host, "cuda_toolkit")["changed"]
    fleet.ensure(host, "cuda_toolkit", version="cu128")
    fleet.ensure(host, "cuda_toolkit", version=13.0)
    assert default(host) == "/usr/local/cuda-12.8"
    assert fleet.ensure(host, "cuda_toolkit", version="13.0", default=True)["changed"]
    assert default(host) == "/usr/local/cuda-13.0"
    fleet.ensure(host, "cuda_toolkit", version="13.0", state="absent")
    assert "V12.8" in host.run("su - ops -c 'nvcc --version'").stdout
    assert driver_versions(host) == set()
    fleet.ensure(host, "cuda_toolkit", state="absent")
    assert host.snapshot() == fresh
    assert not fleet.ensure(host, "cuda_toolkit", state="absent")["changed"]


@both
def test_a_runfile_toolkit_keeps_its_link_and_its_files(fleet, system):
    host = fleet.start("node", os=system, gpus=["h100"])
    host.write("/usr/local/cuda-12.8/version.json", '{"cuda": {"version": "12.8.0"}}')
    host.run(
        "cd /usr/local; mkdir cuda-12.8/bin; install /bin/true cuda-12.8/bin/nvcc; touch cuda-12.8/bin/cuda-uninstaller"
    )
    host.run("ln -s /usr/local/cuda-12.8 /usr/local/cuda")
    before = host.snapshot()
    fleet.refused(host, "cuda_toolkit", "would overwrite", version="12.8.1")
    assert fleet.ensure(host, "cuda_toolkit")["changes"] == ["write /etc/profile.d/gpufleet-cuda.sh"]
    fleet.ensure(host, "cuda_toolkit", version="13.0")
    assert default(host) == "/usr/local/cuda-12.8"
    fleet.ensure(host, "cuda_toolkit", state="absent")
    assert host.snapshot() == before


def test_a_toolkit_leaves_the_distributions_driver_alone_now_and_at_the_next_upgrade(fleet):
    """F19."""
    host = fleet.start("node", os="debian", gpus=["a100"])
    host.run("sed -i '/^Components/s/$/ contrib non-free non-free-firmware/' /etc/apt/sources.list.d/*.sources")
    host.run(
        "apt-get update && apt-get install -y --no-install-recommends linux-headers-$(uname -r) nvidia-driver libcuda1"
    )
    versions = driver_versions(host)
    fleet.refused(host, "cuda_toolkit", "cannot run CUDA 13.0", version="13.0")
    result = fleet.ensure(host, "cuda_toolkit", version="12.8")
    assert "minor-version compatibility" in result["notes"][0]
    upgrade_everything(host)
    assert driver_versions(host) == versions


def foreign_package(host, name, relation):
    """A package of the site's own, which Depends on or Conflicts with something."""
    host.write(
        f"/tmp/{name}/DEBIAN/control",
        f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: site\nDescription: site\n{relation}\n",
    )
    host.run(f"dpkg-deb -b /tmp/{name} && dpkg -i /tmp/{name}.deb")


def test_foreign_packages_are_never_removed(fleet):
    host = fleet.start("node", gpus=["h100"])
    foreign_package(host, "rival", "Conflicts: cuda-nvcc-12-9")
    fleet.refused(host, "cuda_toolkit", "rival", version="12.9")
    fleet.ensure(host, "cuda_toolkit", version="13.0")
    foreign_package(host, "needs-toolkit", "Depends: cuda-toolkit-13-0")
    fleet.refused(host, "cuda_toolkit", "needs-toolkit", state="absent")
    host.run("dpkg -P needs-toolkit")
    foreign_package(host, "needs-compiler", "Depends: gcc")
    fleet.ensure(host, "cuda_toolkit", state="absent")
    packages = host.snapshot()["packages"]
    assert {"gcc", "needs-compiler", "rival"} <= set(packages) and not [name for name in packages if "cuda" in name]


@both
def test_cudnn_components_versions_and_holds(fleet, system):
    host = fleet.start("node", os=system, gpus=["v100"])
    fresh = host.snapshot()
    development = f"libcudnn9-{'devel' if system == 'rocky' else 'dev'}-cuda-12"
    fleet.refused(host, "cudnn_install", "does not run on the V100", '"9.10"', version="9.14")
    fleet.ensure(host, "cudnn_install")
    names = ["libcudnn9-cuda-12", development, "libcudnn9-headers-cuda-12"]
    assert cudnn(host) == dict.fromkeys(names, "9.10.2.21-1")
    fleet.ensure(host, "cudnn_install", components=["runtime", "headers", "static"])
    names.append("libcudnn9-static-cuda-12")
    assert cudnn(host) == dict.fromkeys(names, "9.10.2.21-1")
    fleet.ensure(host, "cudnn_install", version="9.3")
    assert cudnn(host) == {name: "9.3.0.75-1" for name in names if "headers" not in name}
    fleet.ensure(host, "cudnn_install", state="absent")
    assert host.snapshot() == fresh

    fleet.ensure(host, "cudnn_install")
    upgrade_everything(host)
    assert set(cudnn(host).values()) == {"9.10.2.21-1"}


def test_cudnn_8_lives_beside_9_and_a_second_build_of_9_is_refused(fleet):
    host = fleet.start("node", os="rocky", gpus=["a100"])
    fleet.ensure(host, "cudnn_install", cuda_version=13, components=["runtime"])
    fleet.refused(host, "cudnn_install", "one cuDNN 9", version=9, cuda_version=12)
    fleet.ensure(host, "cudnn_install", version=8, cuda_version=12, components=["runtime"])
    assert cudnn(host) == {"libcudnn9-cuda-13": "9.28.1.4-1", "libcudnn8": "8.9.7.29-1.cuda12.2"}
    assert not fleet.ensure(host, "cudnn_install", version=8, cuda_version=12, components=["runtime"])["changed"]
