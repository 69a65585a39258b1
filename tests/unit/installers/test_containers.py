"""The container toolkit on a scratch host."""

import json

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal

from .conftest import CONTAINERS, DRIVER
from .repository import NEW, OLD

DAEMON, SPEC, THEIRS = "/etc/docker/daemon.json", "/run/cdi/nvidia.yaml", '{\n    "mtu": 1500\n}\n'


@pytest.fixture
def with_docker(with_driver):
    with_driver.install_by_hand("docker.io")
    with_driver.write(DAEMON, THEIRS)
    with_driver.update("units", {"docker.service": 1})
    return with_driver


def test_docker_restarts_only_if_allowed(with_docker):
    assert with_docker.converge(CONTAINERS).restart_required == ["docker"]
    assert set(json.loads(with_docker.files()[DAEMON])) == {"mtu", "runtimes"}
    assert with_docker.converge(CONTAINERS, allow_restart=True).changes == ["restart docker"]


def test_a_restart_by_someone_else_counts(with_docker):
    with_docker.run(CONTAINERS)
    with_docker.update("units", {"docker.service": 2})
    assert with_docker.run(CONTAINERS).restart_required == []


def test_a_docker_that_does_not_restart_gets_its_settings_back(with_docker):
    with_docker.broken_units = {"docker.service"}
    with pytest.raises(Refusal, match="docker failed to restart"):
        with_docker.run(CONTAINERS, allow_restart=True)
    assert with_docker.files()[DAEMON] == THEIRS


def test_removal_leaves_the_host_as_it_was(with_docker):
    before = with_docker.files()
    with_docker.converge(CONTAINERS, version="1.17", set_as_default_runtime=True)
    assert with_docker.read("holds")["nvidia-container-toolkit"] == "1.17.8-1"
    with_docker.update("units", {"docker.service": None})
    with_docker.converge(CONTAINERS, state="absent")
    with_docker.update("units", {"docker.service": 1})
    assert with_docker.files() == before


def test_the_cdi_specification_follows_the_driver(with_driver):
    with_driver.install_by_hand("podman")
    with_driver.converge(CONTAINERS)
    assert OLD in with_driver.files()[SPEC]
    for dry in (True, False):
        assert with_driver.run(DRIVER, dry, version=NEW, allow_replace=True).changes.count(f"generate {SPEC}") == 1
    assert NEW in with_driver.files()[SPEC]
