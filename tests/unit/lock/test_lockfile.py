"""A host is locked, the file is written and read, and another host is provisioned from it."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.action import nvidia_stack_info, nvidia_upgrade
from ansible_collections.gpufleet.nvidia.plugins.module_utils._bundle.request import read_bundle_request
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.catalog import Catalog
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.runfiles import find_runfile
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._bundle.nodes import (
    read_nodes,
    requests_by_system,
    stack_variables,
)
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._lock.file import read_lockfile, write_lockfile
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._lock.option import lockfile_option
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._summary import lock
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._variables import Variables

from tests.unit.actions import run_action, sent
from tests.unit.installers.conftest import PLAN, host  # noqa: F401
from tests.unit.installers.repository import NEW, OLD
from tests.unit.installers.scratch_host import ScratchHost
from tests.unit.installers.test_stack import MODULES

from .fleet import FakeFleet

KIND = "ubuntu-24.04-x86_64, hopper 9.0"
FILE = f"""\
# The exact GPU software for each kind of host. The playbook gpufleet.nvidia.lock writes this file.
format: 1
stacks:
- kind: {KIND}
  driver:
    version: {OLD}
    method: nvidia
    kernel_modules: open
  toolkits:
  - cuda:
      version: 13.0.0
      method: package
    cudnn:
      version: 9.14.0.64
      method: package
"""
OLDER = {"driver_version": OLD, "toolkit_version": "13.0.0", "cudnn_version": "9.14.0.64"}


@pytest.fixture(name="node")
def _node(host):  # noqa: F811
    return host


@pytest.fixture
def path(tmp_path):
    (tmp_path / "gpufleet.lock").write_text(FILE)
    return tmp_path / "gpufleet.lock"


def option(path, **variables):
    return lockfile_option(Variables({"gpufleet_lockfile": str(path), **variables}))


def provision(node, **options):
    steps = node.run(PLAN, dry=True, **options).steps
    for name, module in MODULES.items():
        for step in steps[name]:
            node.run(module, **{key: value for key, value in step.items() if key in module[0] and value is not None})
    return [name for name in MODULES if steps[name]]


def described(node, **options):
    result = node.run(PLAN, dry=True, describe="entry", **options)
    return {"entry": result.entry, "installed": result.installed}


def run_lock(path, results, check_mode=False, **variables):
    hosts = {name: {"gpufleet_lockfile": str(path), **variables.get(name, {})} for name in {*results, *variables}}
    for name, result in results.items():
        hosts[name]["__lock_entry"] = result
    return lock.summary(FakeFleet(hosts, limit=list(results), check_mode=check_mode))


def test_a_later_node_gets_the_packages_of_the_locked_one(node, tmp_path):
    path, containers = tmp_path / "new/gpufleet.lock", {"container_toolkit": {"state": "present"}}
    provision(node, **OLDER, container_toolkit={"state": "present", "version": "1.17.8"})
    run_lock(path, {"old": described(node, **containers)})
    assert path.read_text() == FILE + "  container_toolkit:\n    version: 1.17.8\n"

    later = ScratchHost(tmp_path / "later")
    provision(later, locked=option(path), **containers)
    assert later.read("packages") == node.read("packages")
    requests = later.requests
    assert (provision(later, locked=option(path), **containers), later.requests) == ([], requests)


def test_a_fresh_host_is_locked_at_what_it_would_get(node):
    before = node.files()
    entry = described(node, driver_version="595")["entry"]
    assert (entry["driver"]["version"], entry["toolkits"][0]["cuda"]["version"]) == (NEW, "13.1.1")
    assert node.files() == before


def test_a_lockfile_can_be_ahead_of_a_busy_host_and_provision_does_not_move_it(node, path):
    provision(node, **OLDER)
    node.start_job()
    run_lock(path, {"node": described(node, driver_version=NEW)}, node={"nvidia_driver_version": NEW})
    with pytest.raises(Refusal, match=f"{OLD}.*{NEW} is asked for.*gpufleet.lock.*Fix: Run the playbook .*upgrade"):
        provision(node, locked=option(path))


def test_a_host_lists_the_releases_that_it_can_get(node):
    def offers(**options):
        return node.run(PLAN, dry=True, describe="offers", manage=["driver"], **options).offers

    fresh = offers()
    assert fresh["drivers"] == [NEW, OLD] and "13.0.0" in fresh["cuda"] and "9.14.0.64" in fresh["cudnn-13"]
    provision(node, **OLDER)
    assert (offers(), offers(driver_version=590)) == ({"drivers": []}, {"drivers": [OLD]})


@pytest.mark.parametrize(("there", "gone"), [(OLD, "590.44.01"), ("13.0.0", "13.0.1"), ("9.14.0.64", "9.13.1.26")])
def test_a_version_that_has_left_the_repository_is_refused_by_name(node, path, there, gone):
    path.write_text(FILE.replace(there, gone))
    before = node.files()
    with pytest.raises(Refusal, match=f"no (driver|CUDA|cuDNN) {gone}.*gpufleet.lock.*back on the mirror"):
        provision(node, locked=option(path))
    assert node.files() == before


def test_a_runfile_is_locked_with_its_checksum_and_another_is_refused(node, path):
    runfile = find_runfile("12.8", "x86_64")
    toolkit = {"toolkit_version": {"version": "12.8", "method": "runfile"}, "cudnn_version": "none"}
    run_lock(path, {"node": described(node, **toolkit)})
    locked = {"version": runfile.release, "method": "runfile", "sha256": runfile.sha256}
    assert read_lockfile(str(path))[0]["toolkits"] == [{"cuda": locked}]
    path.write_text(path.read_text().replace(runfile.sha256, "a" * 64))
    with pytest.raises(Refusal, match=f"locked with the checksum {'a' * 64}, and its source now has {runfile.sha256}"):
        provision(node, locked=option(path))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"driver_version": "595"}, f"nvidia_driver_version asks for 595, and the locked stack has {OLD}"),
        ({"kernel_modules": "proprietary"}, "nvidia_driver_kernel_modules asks for proprietary"),
        ({"toolkit_version": "13.1"}, "cuda_toolkit_version asks for 13.1"),
        ({"toolkit_version": {"version": "13.0", "method": "archive"}}, "The method in cuda_toolkit_version"),
        ({"cudnn_version": "9.28"}, "cudnn_version asks for 9.28"),
        ({"container_toolkit": {"state": "present"}}, "gpufleet_container_toolkit asks"),
        ({"framework": [{"text": "torch", "name": "torch", "releases": ["2.9.0"]}]}, "gpufleet_framework asks"),
    ],
)
def test_a_variable_that_contradicts_it_is_refused(node, path, options, words):
    with pytest.raises(Refusal, match=words):
        provision(node, locked=option(path), **options)


def test_a_wider_version_and_none_do_not_contradict_it(node, path):
    plan = node.run(PLAN, dry=True, locked=option(path), driver_version=590, toolkit_version="13", cudnn_version="none")
    assert [step["version"] for steps in plan.steps.values() for step in steps] == [OLD, "13.0.0"]


def test_a_kind_of_host_that_it_lacks_is_refused(node, path):
    path.write_text(FILE.replace("hopper 9.0", "ampere 8.0"))
    with pytest.raises(Refusal, match=f"no entry for this kind of host: {KIND}"):
        provision(node, locked=option(path))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (FILE.replace("stacks:\n", "stacks:\n<<<<<<< HEAD\n"), "merge conflict at line 4"),
        ("format: 2\nanything: else\n", "format 2, from a newer release"),
        ("format: [", "not YAML at line 1"),
        ("", "not a lockfile"),
        (FILE.replace(OLD, "newest"), "'newest' is not a version"),
        (FILE.replace("driver:", "drivr:"), "drivr"),
        (FILE.replace("method: nvidia", "method: nvida"), "method cannot be 'nvida'"),
        (FILE.replace("    method: nvidia", f"    version: {NEW}"), "line 7 repeats the key version"),
        ("format: 1\nstacks: [&a {}, *a]\n", "line 2 has an alias"),
    ],
)
def test_a_bad_file_is_refused_and_never_overwritten(path, text, words):
    path.write_text(text)
    assert words in run_action(nvidia_stack_info, {"from_variables": True}, {"gpufleet_lockfile": str(path)})["msg"]
    with pytest.raises(Refusal, match=words):
        run_lock(path, {"node": {"entry": {"kind": KIND}, "installed": 0}})
    assert path.read_text() == text


def test_a_version_without_quotes_keeps_its_zero(path):
    path.write_bytes(FILE.replace("9.14.0.64", "9.10").replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_lockfile(str(path))[0]["toolkits"][0]["cudnn"]["version"] == "9.10"


def test_words_are_read_in_any_case(path):
    clean = read_lockfile(str(path))
    path.write_text(FILE.replace("method: nvidia", "method: NVIDIA").replace("open", "Open"))
    assert read_lockfile(str(path)) == clean


def test_upgrade_follows_it_and_a_rollback_does_not(path):
    variables = {"gpufleet_lockfile": str(path)}
    assert sent(nvidia_upgrade, {"from_variables": True}, **variables)["locked"] == option(path)
    assert "locked" not in sent(nvidia_upgrade, {"from_variables": True}, gpufleet_upgrade_rollback=True, **variables)


def bundled(**variables):
    nodes = read_nodes([{"os": "ubuntu 24.04", "kernel": "6.8.0-51-generic", "gpus": "H100"}], [])
    (requests,) = requests_by_system(nodes, stack_variables(Variables(variables)), [{}]).values()
    return read_bundle_request(Catalog(), requests[0])


def test_a_bundle_holds_the_locked_versions(path):
    requested = bundled(gpufleet_lockfile=str(path)).requested
    (toolkit,) = requested.toolkits
    assert (requested.driver, toolkit.version, toolkit.cudnn.version) == (OLD, "13.0.0", "9.14.0.64")


def test_two_groups_of_one_kind_keep_their_own_entries_under_a_limit(node, tmp_path):
    path, variables = tmp_path / "lock", {"a": {"cuda_toolkit_version": "13.0"}, "b": {}}
    run_lock(path, {"a": described(node, toolkit_version="13.0")}, **variables)
    run_lock(path, {"b": described(node)}, **variables)
    for name, expected in (("a", "13.0.2"), ("b", "13.1.1")):
        asked = variables[name].get("cuda_toolkit_version", "auto")
        plan = node.run(PLAN, dry=True, locked=option(path, **variables[name]), toolkit_version=asked)
        assert plan.steps["toolkit"][0]["version"] == expected


def result(version, installed):
    return {"entry": {"kind": KIND, "driver": {"version": version}}, "installed": installed}


def test_of_siblings_that_differ_the_most_installed_stack_is_locked(path):
    results = {"a": result(OLD, 1), "b": result(OLD, 1), "c": result(NEW, 1), "fresh": result(NEW, 0)}
    lines = run_lock(path, results).lines
    assert read_lockfile(str(path)) == [results["a"]["entry"]]
    assert any("not the one of c." in line for line in lines)
    assert run_lock(path, results).lines[-1] == f"{path} is up to date."


@pytest.mark.parametrize(("installed", "locked"), [(0, OLD), (1, NEW)])
def test_a_run_for_a_fresh_node_alone_keeps_the_entry_of_its_siblings(path, installed, locked):
    lines = run_lock(path, {"new": result(NEW, installed)}, sibling={}).lines
    assert read_lockfile(str(path))[0]["driver"]["version"] == locked
    assert any("for hosts outside this run too" in line for line in lines) == bool(installed)


def test_a_run_for_a_part_of_a_group_cannot_lock_it_at_two_stacks(path):
    def with_cuda(kind, version):
        return {"entry": {"kind": kind, "toolkits": [{"cuda": {"version": version}}]}, "installed": 1}

    group = {name: {"gpufleet_same_stack": "cluster"} for name in "ab"}
    run_lock(path, {"a": with_cuda("hopper", "13.0.2")}, **group)
    before = path.read_text()
    with pytest.raises(Refusal, match=r"cluster now gets another stack than .* has for hopper"):
        run_lock(path, {"b": with_cuda("volta", "12.9.1")}, **group)
    assert path.read_text() == before
    assert run_lock(path, {"b": with_cuda("ampere", "13.0.2")}, **group).lines[-1] == f"Wrote {path}"


def test_the_locked_checksum_is_the_one_for_a_file_that_the_variables_give_none(node, path):
    locked = FILE.replace("method: nvidia", f"method: runfile\n    sha256: {'a' * 64}")
    path.write_text(locked.replace("method: package", f"method: runfile\n      sha256: {'b' * 64}", 1))
    variables = {"gpufleet_lockfile": str(path), "cuda_toolkit_version": {"src": "/sw/cuda_13.0.0_580.65.06_linux.run"}}
    request = bundled(**variables)
    assert request.driver_placement.checksum == "a" * 64
    assert request.requested.toolkits[0].placement.checksum == "b" * 64
    with pytest.raises(Refusal, match=f"nvidia_driver_checksum asks for {'c' * 64}"):
        bundled(**variables, nvidia_driver_source="runfile", nvidia_driver_checksum="c" * 64)
    driver = described(node, locked=option(path), manage=["driver"])["entry"]["driver"]
    assert (driver["method"], driver["sha256"]) == ("runfile", "a" * 64)


def test_nothing_is_written_in_check_mode_or_after_an_error(path):
    run_lock(path, {"a": result(NEW, 1)}, check_mode=True)
    assert run_lock(path, {"a": result(NEW, 1), "b": {"failed": True, "msg": "No."}}).errors == {"b": "No."}
    assert path.read_text() == FILE


def test_the_file_is_sorted_and_holds_no_credential(path):
    source = {"version": "13.0.0", "src": "https://ops:hunter2@example.org/cuda.run"}
    variables = option(path, cuda_toolkit_version=[source])["variables"]
    write_lockfile(str(path), [{"kind": "b"}, {"kind": "a", "variables": variables}])
    assert read_lockfile(str(path)) == [
        {"kind": "a", "variables": {"cuda_toolkit_version": "{version: 13.0.0}"}},
        {"kind": "b"},
    ]
