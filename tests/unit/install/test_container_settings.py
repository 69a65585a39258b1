"""The request for containers, and merges into the engines' settings."""

import json
import random

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.nvidia_packages import is_nvidia_package
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._formats import containerd_config, docker_config
from ansible_collections.gpufleet.nvidia.plugins.module_utils._formats.install_record import Wanted
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.container_toolkit import (
    CONTAINER_OPTIONS,
    RUNTIMES,
    read_requested_containers,
)


def requested(**given):
    return read_requested_containers({**{name: row.default for name, row in CONTAINER_OPTIONS.items()}, **given})


@pytest.mark.parametrize(
    ("typed", "named", "if_installed"),
    [
        ("auto", (), RUNTIMES),
        ("Podman, docker", ("docker", "podman"), ()),
        ("['containerd']", ("containerd",), ()),
        (["!docker"], (), ("containerd", "podman")),
        ("none", (), ()),
        ([], (), ()),
    ],
)
def test_runtimes(typed, named, if_installed):
    assert (requested(runtimes=typed).runtimes, requested(runtimes=typed).if_installed) == (named, if_installed)


@pytest.mark.parametrize(
    ("typed", "version"), [(" v1.20 ", "1.20"), (1.17, "1.17"), ("1.17.8-1", "1.17.8"), ("", "auto")]
)
def test_versions(typed, version):
    assert requested(version=typed).version == version


@pytest.mark.parametrize(
    "given", [{"version": 1.2}, {"version": "1.17; ls"}, {"runtimes": "crio"}, {"runtimes": "none,docker"}]
)
def test_bad_requests(given):
    with pytest.raises(Refusal, match=f"nvidia_container_toolkit_{next(iter(given))}"):
        requested(**given)


@pytest.mark.parametrize(
    "data",
    [b'{"a": 1,}', b"[]", b'{"runtimes": ["x"]}', b'{"a": 1, "a": 2}', b'{"a": NaN}', b"\xff", b"[" * 100000],
    ids=len,
)
def test_a_broken_daemon_json(data):
    with pytest.raises(Refusal, match="here is broken"):
        docker_config.parse(data, "here")


def test_docker_gets_back_what_it_had_after_any_requests():
    rng = random.Random(6)
    choices = {
        "runtimes": [{}, {"kata": {"path": "kata"}}, {"nvidia": {"path": "/opt/theirs"}}],
        "default-runtime": ["runc", "kata"],
        "log-opts": [{"max-size": "1g"}],
    }
    for _ in range(300):
        theirs = {key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.6}
        config, ours = theirs, Wanted()
        for _ in range(rng.randint(1, 4)):
            as_default = rng.random() < 0.5
            config, ours = docker_config.merge(config, ours, True, as_default)
            assert docker_config.merge(config, ours, True, as_default) == (config, ours)
            assert config.get("default-runtime") == ("nvidia" if as_default else theirs.get("default-runtime"))
            assert "nvidia" in config["runtimes"] and theirs.get("runtimes", {}).items() <= config["runtimes"].items()
        config, ours = docker_config.merge(config, ours, False, False)
        assert (json.dumps(config), ours) == (json.dumps(theirs), Wanted())


def test_a_runtime_that_someone_made_the_default_stays():
    config, ours = docker_config.merge({}, Wanted(), True, False)
    config["default-runtime"] = "nvidia"
    assert docker_config.merge(config, ours, False, False)[0] == config


def test_containerd_2_has_another_plugin_and_other_quotes():
    """Debian 12's containerd 1.6, which the integration tests run, has neither."""
    section = "plugins.'io.containerd.cri.v1.runtime'.containerd"
    text = f"""version = 3
[{section}]
  default_runtime_name = 'runc'
[{section}.runtimes.runc]
  runtime_type = 'io.containerd.runc.v2'
[{section}.runtimes.runc.options]
  BinaryName = ''
  SystemdCgroup = true
"""
    merged = containerd_config.with_ours(text, containerd_config.Dump.parse(text), as_default=True)
    cri = pytest.importorskip("tomllib").loads(merged)["plugins"]["io.containerd.cri.v1.runtime"]["containerd"]
    assert cri["default_runtime_name"] == "nvidia"
    assert cri["runtimes"]["nvidia"] == {
        "runtime_type": "io.containerd.runc.v2",
        "options": {"BinaryName": "/usr/bin/nvidia-container-runtime", "SystemdCgroup": True},
    }
    assert containerd_config.without_ours(merged) == text


@pytest.mark.parametrize(
    ("expected", "packages"),
    [
        (
            True,
            "cuda=12.4.1 cuda-keyring=1.1 libcublas-dev-12-4=12.4 libcudnn8=8.9 libcublaslt11=11.8 libnppicc11=11.8",
        ),
        (True, "nvidia-utils-535=535.161.07 libnvidia-container1=1.17.8 nvidia-cuda-toolkit=11.8 nvidia-docker2=2.1"),
        (False, "linux-image-6.8.0-1021-nvidia=6.8.0 linux-nvidia=6.8.0 nvidia-gpu-firmware=20240905 libcurl4=8.5"),
        (False, "firmware-nvidia-graphics=20250410 nvidia-mlnx-config=24.04 libnccl2=2.21 barracuda=1 libcups2=2.4"),
    ],
)
def test_which_packages_of_others_may_be_uninstalled(expected, packages):
    for package in packages.split():
        assert is_nvidia_package(*package.split("=")) == expected, package
