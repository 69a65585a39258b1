"""After provisioning. Asks the host's own tools, never the collection."""

import re

import pytest

DRIVER_PACKAGE = re.compile(r"nvidia|^libcuda|^cuda-drivers")
# Named after NVIDIA, but with versions of their own.
NOT_DRIVER = re.compile(r"libcudart|libcudadebugger|pinning|egl-|^dnf-plugin")


def upstream(version):
    return re.sub(r"^\d+:|-[^-]+$", "", version)


@pytest.fixture(scope="module")
def driver_packages(now):
    return {
        name: upstream(version)
        for name, version in now["packages"].items()
        if DRIVER_PACKAGE.search(name) and not NOT_DRIVER.search(name)
    }


@pytest.fixture(scope="module")
def driver_version(driver_packages):
    return next(version for name, version in driver_packages.items() if "dkms" in name)


@pytest.fixture(scope="module")
def kernel(lab, host, node):
    return node.kernel if lab.real else host.check_output("uname -r")


def in_login_shell(host, command):
    return host.check_output("su - ops -c %s", command)


def test_driver_packages_share_one_version_of_the_branch(driver_packages, driver_version, expected):
    assert set(driver_packages.values()) == {driver_version}, driver_packages
    assert driver_version.startswith(expected["branch"] + ".")


def test_driver_is_nvidias_build(host, driver_packages):
    query = "rpm -q --qf '%%{VENDOR}' %s" if host.exists("dnf") else "dpkg-query -W -f '${Maintainer}' %s"
    makers = {name: host.check_output(query, name) for name in driver_packages}
    assert {name: maker for name, maker in makers.items() if "nvidia" not in maker.lower()} == {}


def test_driver_packages_are_held(host, driver_packages):
    if host.exists("dnf"):
        held = re.findall(r"^(\S+)-\d+:", host.check_output("dnf -q versionlock list"), re.MULTILINE)
    else:
        held = host.check_output("apt-mark showhold").split()
    assert set(driver_packages) - set(held) == set()


def test_module_is_built(host, kernel, driver_version, expected):
    licence = {"open": "Dual MIT/GPL", "proprietary": "NVIDIA"}[expected["kernel_modules"]]
    assert host.check_output("modinfo -k %s -F version nvidia", kernel) == driver_version
    assert host.check_output("modinfo -k %s -F license nvidia", kernel) == licence
    assert "installed" in host.check_output("dkms status -k %s", kernel)


def test_no_kernel_was_added(fresh, now):
    def kernels(snapshot):
        return {n: v for n, v in snapshot["packages"].items() if n.startswith("linux-image") or n == "kernel-core"}

    assert kernels(now) == kernels(fresh) != {}


@pytest.mark.usefixtures("simulated_kernel")
def test_module_is_loaded(host, driver_version):
    assert driver_version in host.file("/proc/driver/nvidia/version").content_string
    assert set(host.check_output("nvidia-smi --query-gpu=driver_version --format=csv,noheader").split()) == {
        driver_version
    }


def test_nouveau_is_blacklisted(host, kernel):
    assert "blacklist nouveau" in host.check_output("modprobe -S %s -c | grep ^blacklist", kernel).splitlines()


def test_persistence_daemon_is_enabled(host):
    assert host.service("nvidia-persistenced").is_enabled


@pytest.mark.usefixtures("simulated_kernel")
def test_persistence_daemon_is_running(host):
    assert host.service("nvidia-persistenced").is_running


def test_nvcc_is_on_the_path_of_a_login_shell(host, expected):
    assert f"release {expected['cuda']}," in in_login_shell(host, "nvcc --version")


def test_no_global_library_path(host):
    assert "LD_LIBRARY_PATH" not in in_login_shell(host, "env")


def test_cudnn_runtime_fits_the_toolkit(host, now, expected):
    major = expected["cuda"].split(".")[0]
    assert now["packages"][f"libcudnn9-cuda-{major}"].startswith(expected["cudnn"] + ".")
    assert "libcudnn.so.9" in host.check_output("ldconfig -p")


def test_cudnn_headers_are_present(host, expected):
    header = host.check_output("find /usr/include -name 'cudnn_version*.h' -exec cat {} +")
    parts = [re.search(rf"#define CUDNN_{part} (\d+)", header)[1] for part in ("MAJOR", "MINOR", "PATCHLEVEL")]
    assert (".".join(parts) + ".").startswith(expected["cudnn"] + ".")


def test_no_static_cudnn(now):
    assert [name for name in now["packages"] if name.startswith("libcudnn9-static")] == []
