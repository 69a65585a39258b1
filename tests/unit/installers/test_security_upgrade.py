"""Where gpufleet_upgrade_security leads, on a scratch host whose repository has OLD and NEW."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.add_ons import UPGRADED_ADD_ONS
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.stack import STACK
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.upgrade import UPGRADE
from ansible_collections.gpufleet.nvidia.plugins.module_utils._stack.request import requested_stack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade import target

from tests.unit.facts.hosts import FakeHost

from . import manager, repository
from .conftest import DRIVER
from .repository import NEW, OLD
from .test_dcgm import DCGM, OFFERED

FIXED, NEWEST = "595.91.07", "595.112.07"


@pytest.fixture(autouse=True)
def only_choices(monkeypatch):
    monkeypatch.setattr(target, "predict", lambda installers, versions, choices: choices)


@pytest.fixture
def publish(monkeypatch):
    def add(*versions):
        debs = [deb for version in versions for deb in repository._driver(version, f"{version}-1ubuntu1")]
        for module in (repository, manager):
            monkeypatch.setattr(module, "DEBS", [*debs, *module.DEBS])

    return add


def plan(host, security=True, **options):
    def work(session):
        session.params.update(allow_replace=True, security=security)
        after = target.find_target(session, requested_stack(session))
        session.result["moves"] = after and {name: choice for name, choice in after.items() if choice}

    return host.run(({**STACK, **UPGRADED_ADD_ONS, **UPGRADE}, work), dry=True, step="prepare", **options)


@pytest.mark.parametrize(
    ("installed", "options", "published", "goal"),
    [
        (NEW, {}, (NEWEST, FIXED), FIXED),
        (NEW, {"driver_version": "595", "toolkit_version": "13.0"}, (NEWEST, FIXED), FIXED),
        (NEW, {"driver_version": NEWEST}, (NEWEST, FIXED), NEWEST),
        (NEW, {}, (NEWEST,), NEWEST),
        (OLD, {}, (NEWEST, FIXED), FIXED),
    ],
)
def test_an_exposed_driver_takes_the_smallest_step(host, publish, installed, options, published, goal):
    host.run(DRIVER, version=installed)
    publish(*published)
    assert {name: choice["version"] for name, choice in plan(host, **options).moves.items()} == {"driver": goal}


def test_other_changes_that_the_variables_ask_for_wait(host, publish, monkeypatch):
    for module in (repository, manager):
        monkeypatch.setattr(module, "DEBS", [*OFFERED, *module.DEBS])
    host.run(DRIVER, version=NEW)
    host.run(DCGM, version="4.5.3")
    publish(FIXED)
    asked = {"dcgm": {"version": "4.7.0"}, "gpu_settings": {"clocks": 1410}, "driver_version": FIXED}
    assert set(plan(host, security=False, **asked).moves) == {"driver", "dcgm", "gpu_settings"}
    assert set(plan(host, **asked).moves) == {"driver"}


def test_a_fixed_driver_stays_and_no_repository_is_asked(host, publish):
    publish(NEWEST, FIXED)
    host.run(DRIVER, version=FIXED)
    host.unpack("libnvidia-container1", "1.17.8-1")
    requests = host.requests
    result = plan(host, driver_version="595")
    assert (result.moves, host.requests) == (None, requests)
    assert "nvidia_container_toolkit_version: 1.19.1" in result.notes[0]


@pytest.mark.parametrize(
    ("published", "named", "cause"),
    [
        ((), "auto", f"no release of branch 595 from {FIXED} on"),
        ((FIXED,), "590", "requested 590"),
        ((FIXED,), OLD, f"requested {OLD}"),
    ],
)
def test_a_fix_that_cannot_be_had_is_refused(with_driver, publish, published, named, cause):
    publish(*published)
    with pytest.raises(Refusal, match=cause):
        plan(with_driver, driver_version=named)


def test_it_says_so_where_no_release_fixes_a_node(host, publish):
    publish(FIXED)
    host.run(DRIVER, version=FIXED)
    result = plan(host, catalog={"bulletins": [{"id": "site-1", "date": "2027-01-20", "cvss": 9, "fixed_in": []}]})
    assert (result.moves, result.skipped_because) == (None, "Exposed, and no release fixes it.")
    assert "site-1" in result.notes[0]


def test_a_fix_that_is_installed_is_only_loaded(host, publish):
    publish(FIXED, NEWEST)
    host.run(DRIVER, version=NEWEST)
    host.unload()
    FakeHost.load(host, NEW)
    assert plan(host).moves["driver"]["version"] == NEWEST


def test_a_host_without_a_driver_gets_none(host):
    assert plan(host, toolkit_version="13.0").moves is None


def test_an_exposed_driver_of_someone_else_is_not_called_up_to_date(with_driver):
    result = plan(with_driver, driver_version="none")
    assert (result.moves, result.skipped_because) == (None, "Exposed, and its driver is not managed here.")


def test_a_driver_that_the_bulletins_do_not_cover_is_not_called_up_to_date(with_driver):
    with_driver.write("/etc/nv_tegra_release", "# R36 (release), REVISION: 4.0\n")
    result = plan(with_driver)
    assert (result.moves, result.skipped_because) == (None, "The bulletins do not cover its driver.")
