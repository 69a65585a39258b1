"""A component that is added to the list is seen by every workflow, with no other change."""

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._bundle.build import add_request
from ansible_collections.gpufleet.nvidia.plugins.module_utils._bundle.request import read_bundle_request
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.option import Option, argument_spec
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.requested_stack import RequestedStack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.add_ons import ADD_ONS
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.install import INSTALL
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.stack import PLAN
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.from_facts import host_from_facts
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.model import Driver, Package
from ansible_collections.gpufleet.nvidia.plugins.module_utils._session import session as sessions
from ansible_collections.gpufleet.nvidia.plugins.module_utils._session.bundling import BundleContents
from ansible_collections.gpufleet.nvidia.plugins.module_utils._session.component import Component, step_if_pending
from ansible_collections.gpufleet.nvidia.plugins.module_utils._stack.components import COMPONENTS
from ansible_collections.gpufleet.nvidia.plugins.module_utils._stack.dry_run import dry_run
from ansible_collections.gpufleet.nvidia.plugins.module_utils._stack.request import requested_stack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._uninstall import uninstall
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade import digests, switch, target

from .hosts import running

FACTS = running("580.95.05", "A100")
NOTHING_ELSE = {"driver_version": "none", "toolkit_version": "none", "cudnn_version": "none"}


class Monitor(Component):
    """A made-up component. It changes the host wherever it is not as requested."""

    def __init__(self, name):
        self.name, self.state, self.is_installed = name, "present", False

    def provision(self, session):
        if self.is_installed != (self.state == "present"):
            session.ledger.changes.append(f"make {self.name} {self.state}")

    def requested_state(self, params):
        return self.state

    def plan(self, session, plan):
        return step_if_pending(session, lambda: self.provision(session), state="present")

    def plan_removal(self, session, plan):
        return step_if_pending(session, lambda: self.provision(session), state="absent")

    def bundle(self, contents, request, stack):
        contents.stacks.add(f"{self.name} for {request.title or request.name}")

    def bundle_also(self, request, present):
        return [request.only("what is installed")] if present else []

    def plan_upgrade(self, session, requested, stack, moved):
        return {self.name: None if self.is_installed else "2.0"}

    def finish_upgrade(self, session, choices):
        session.ledger.changes.append(f"start {self.name} {choices[self.name]}")

    def prepare_uninstall(self, session, theirs):
        session.ledger.changes.append(f"stop {self.name}")

    def uninstall(self, session, theirs):
        session.ledger.changes.append(f"remove {self.name}")


@pytest.fixture
def monitor():
    listed = list(COMPONENTS)
    COMPONENTS.append(Monitor("monitor"))
    yield COMPONENTS[-1]
    COMPONENTS[:] = listed


@pytest.fixture
def session(monkeypatch, tmp_path):
    """A dry run as root, on a host with a driver and an empty disk."""
    params = {name: row.get("default") for name, row in argument_spec({**PLAN, **INSTALL}).items()}
    params.update(NOTHING_ELSE, cache_dir=str(tmp_path / "cache"), others=False, allow_restart=False)
    host = replace(host_from_facts(FACTS), packages=(Package("bash", "5.2"),))
    monkeypatch.setattr(sessions, "read_host", lambda _: host)
    module = SimpleNamespace(params=params, check_mode=True)
    session = sessions.Session(module, Machine(str(tmp_path)), shell=None, dry=True, new_manager=lambda _: None)
    session.privileged = True
    yield session
    session.close()


@pytest.mark.parametrize(
    ("state", "is_installed", "steps"),
    [("present", False, 1), ("present", True, 0), ("absent", True, 1), ("absent", False, 0), (None, True, 0)],
)
def test_the_plan_has_its_steps_where_it_has_work_to_do(session, monitor, state, is_installed, steps):
    monitor.state, monitor.is_installed = state, is_installed
    dry_run(session)
    assert list(session.result["steps"]) == ["driver", "toolkit", "cudnn", *ADD_ONS, "monitor"]
    assert session.result["steps"]["monitor"] == [{"state": state, "index_read_at": None}] * steps
    assert session.ledger.changes == [f"make monitor {state}"] * steps


@pytest.mark.parametrize(("present", "also"), [(False, []), (True, ["monitor for what is installed"])])
def test_a_bundle_holds_it(session, monitor, present, also):
    variables = {"nvidia_driver_version": "none", "cuda_toolkit_version": "none", "cudnn_version": "none"}
    request = read_bundle_request(session.catalog, {"name": "node", "facts": FACTS, "wishes": variables})
    request = replace(request, host=replace(request.host, driver=Driver()))
    contents = BundleContents(session, collector=None)
    add_request(contents, request, present)
    assert sorted(contents.stacks) == ["monitor for node", *also]


def test_an_upgrade_keeps_its_choice_and_hands_it_back_after_the_switch(session, monitor, monkeypatch):
    monkeypatch.setattr(target, "predict", lambda installers, versions, choices: SimpleNamespace(choices=choices))
    after = target.find_target(session, requested_stack(session))
    assert after.choices["monitor"] == "2.0"

    monkeypatch.setattr(switch, "offline_installer", lambda _: session.installer)
    monkeypatch.setattr(switch, "capture", lambda *_, **__: None)
    before = SimpleNamespace(files={})
    switch.activate(session, SimpleNamespace(goal=after, goal_kernel=None, after=after, before=before, reloads=False))
    assert session.ledger.changes == ["start monitor 2.0"]


def test_an_upgrade_has_nothing_to_do_where_no_component_has(session, monitor):
    monitor.is_installed = True
    assert target.find_target(session, requested_stack(session)) is None


def test_add_ons_are_listed_in_one_order():
    tasks = (Path(__file__).parents[3] / "playbooks/tasks/add_ons.yml").read_text()
    called = re.findall(r"gpufleet\.nvidia\.(\w+)", tasks)
    assert [component.name for component in COMPONENTS] == ["driver", "toolkit", "cudnn", *ADD_ONS]
    assert len(called) == len(ADD_ONS)
    assert all(name in (add_on.module, add_on.role) for name, add_on in zip(called, ADD_ONS.values()))


def test_an_add_on_counts_in_the_digest_of_an_upgrade_only_while_it_is_on(monkeypatch):
    table = {"size": Option(None, "", default=1), "url": Option(None, "", secret=True)}
    monkeypatch.setitem(digests.UPGRADED_ADD_ONS, "monitor", Option(None, "", suboptions=table))

    def digest(monitor):
        return digests.request_digest(RequestedStack(), {"monitor": monitor})

    assert digest(None) == digests.request_digest(RequestedStack())
    assert digest({"size": 2, "url": "a"}) == digest({"size": 2, "url": "b"})
    assert len({digest(None), digest({"size": 2}), digest({"size": {0: 1, "all": 2}})}) == 3


def test_uninstall_prepares_all_and_then_removes_the_last_one_first(session, monitor, monkeypatch):
    COMPONENTS[:] = [monitor, Monitor("exporter")]
    monkeypatch.setattr(uninstall, "remove_downloads", lambda *_: None)
    uninstall.uninstall(session)
    assert session.ledger.changes == ["stop exporter", "stop monitor", "remove exporter", "remove monitor"]
