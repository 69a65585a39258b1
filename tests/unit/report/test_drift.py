"""Each kind of drift: the installers set up a scratch host, someone changes it, and the report reads its facts."""

import json
import re
import shlex
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from ansible import template
from ansible.parsing.dataloader import DataLoader
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.holds import held_packages
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.model import Host, System
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.recorded import KERNEL_PIN, PARAMETERS, RECORD_PATH
from ansible_collections.gpufleet.nvidia.plugins.modules.nvidia_gpu_facts import gather
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._fleet import Fleet
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reading import from_facts
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.data import render_csv, render_json
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.drift import DriftFinder
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.findings import summarise
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.hosts import describe_host
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.page import render_html
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.text import render_text

from tests.unit.installers.conftest import CONTAINERS, CUDNN, DRIVER, PLAN, TOOLKIT, host, with_driver  # noqa: F401
from tests.unit.installers.repository import NEW, OLD
from tests.unit.installers.scratch_host import ScratchMachine
from tests.unit.released.test_formats import stored

from .sample import NOW, facts, no_gpu

BLACKLIST = "/etc/modprobe.d/gpufleet-nouveau.conf"
PROFILING = {"NVreg_RestrictProfilingToAdminUsers": 0}


@pytest.fixture
def node(with_driver):  # noqa: F811
    with_driver.run(TOOLKIT, version="13.0")
    return with_driver


def as_in_an_inventory(text):
    return getattr(template, "trust_as_template", str)(text)  # from ansible-core 2.19


def compared(hosts):
    """`hosts` maps a name to its facts and its variables."""
    action = MagicMock(_loader=DataLoader())
    action._task.get_play().vars = {}
    groups = {"all": list(hosts), "cluster": list(hosts)}
    shared = {"groups": groups, "group_names": ["cluster"]}
    known = {name: {**shared, **given, "ansible_facts": {"nvidia_gpu": it}} for name, (it, given) in hosts.items()}
    play = {"ansible_play_hosts": list(hosts), "ansible_play_hosts_all": list(hosts), "inventory_hostname": ""}
    fleet = Fleet(action, {**play, "groups": groups, "hostvars": SimpleNamespace(raw_get=known.get)})
    fleet.hosts = list(hosts)  # the real one asks the run's folder
    finder = DriftFinder(fleet)
    return [finder.with_drift(describe_host(name, ["cluster"], from_facts(it, ""))) for name, (it, _) in hosts.items()]


def drift(read, **variables):
    read = read if isinstance(read, dict) else gather(ScratchMachine(read))
    return compared({"node": (read, variables)})[0].drift


def only(kind, read, **variables):
    (found,) = drift(read, **variables)
    assert found.kind == kind, found
    return found


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"nvidia_driver_version": 590, "cuda_toolkit_version": 13.0, "cudnn_version": "9"},
        {"nvidia_driver_version": OLD, "nvidia_driver_source": "nvidia", "cuda_toolkit_version": ["13.0.2"]},
        {"gpufleet_framework": "torch==2.11", "nvidia_driver_module_parameters": "none"},
    ],
)
def test_a_host_that_is_as_asked_has_none(node, variables):
    node.run(CUDNN)
    assert drift(node, **variables) == ()


def test_a_host_of_which_nothing_is_asked_has_none(host):  # noqa: F811
    assert drift(host) == ()


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"nvidia_driver_version": 595}, f"Driver {OLD} .* 595 is asked for.*upgrade"),
        ({"nvidia_driver_branch": "595", "nvidia_driver_allow_replace": True}, "595 is asked for"),
        ({"nvidia_driver_kernel_modules": "proprietary"}, "proprietary is asked for"),
        ({"cuda_toolkit_version": "13.0.0"}, r"CUDA 13\.0\.0 .* has: 13\.0\.2.*provision"),
        ({"cuda_toolkit_version": "13.0,13.1"}, r"CUDA 13\.1 "),
        ({"cudnn_version": "9.14"}, r"cuDNN 9\.14.* has: none"),
    ],
)
def test_another_version_than_the_inventorys(node, variables, words):
    assert re.search(words, " ".join(only("version", node, **variables)))


def test_another_driver_hides_no_other_drift(node):
    found = drift(node, nvidia_driver_version=595, cuda_toolkit_version="13.1")
    assert [row.kind for row in found] == ["version", "version", "leftover"]


def test_a_driver_that_is_asked_for_and_not_there():
    assert "none is installed" in only("version", facts(version=None), nvidia_driver_version=590).message


def test_a_driver_that_was_changed_by_hand_until_the_inventory_names_it(node):
    read = gather(ScratchMachine(node))
    read["driver"].update(installed_version=NEW, loaded_version=NEW)
    assert only("version", read).message == f"The driver is {NEW}, and gpufleet.nvidia installed {OLD}."
    assert drift(read, nvidia_driver_version=NEW) == ()


def test_a_held_toolkit_that_was_changed_by_hand(with_driver):  # noqa: F811
    with_driver.run(TOOLKIT, version="13.0.0")
    with_driver.unpack("cuda-toolkit-13-0", "13.0.2-1")
    assert only("version", with_driver).message == "cuda-toolkit-13-0 is 13.0.2, and gpufleet.nvidia installed 13.0.0."


LOCKFILE = """format: 1
stacks:
- kind: ubuntu-24.04-x86_64, hopper 9.0
  driver: {version: DRIVER, method: nvidia, kernel_modules: open}
  toolkits:
  - cuda: {version: 13.0.2, method: package}
"""


def test_another_version_than_the_lockfiles(node, tmp_path):
    lock = tmp_path / "gpufleet.lock"
    locked = {"gpufleet_lockfile": str(lock)}
    assert "cannot be read" in only("not_checked", node, **locked).message
    lock.write_text(LOCKFILE.replace("DRIVER", NEW))
    assert f"{NEW} is asked for. The versions come from {lock}" in only("version", node, **locked).message
    lock.write_text(LOCKFILE.replace("DRIVER", OLD))
    assert drift(node, **locked) == ()
    assert "contradict" in only("not_checked", node, **locked, nvidia_driver_version=595).message
    node.run(TOOLKIT, version="13.1")
    assert '"gpufleet_lockfile": ""' in only("leftover", node, **locked).fix


def test_another_version_than_the_groups_one_stack():
    asked = {"gpufleet_same_stack": "cluster", "gpufleet_framework": "torch==2.11", "cudnn_version": "none"}
    login = {cuda: {**no_gpu(), "toolkits": facts(cuda=(cuda,))["toolkits"]} for cuda in ("13.0.2", "12.6.3")}
    hosts = {"gpu1": facts("a100"), "gpu2": facts("a100"), "alike": login["13.0.2"], "other": login["12.6.3"]}
    found = {row.name: row.drift for row in compared({name: (it, asked) for name, it in hosts.items()}) if row.drift}
    assert list(found) == ["other"] and found["other"][0].message.startswith("CUDA 13.0")


def test_another_container_toolkit():
    read = {**facts(), "container_toolkit": {"version": "1.17.8"}}
    assert "has: 1.17.8" in only("version", read, nvidia_container_toolkit_version="1.19").message
    assert drift(read, nvidia_container_toolkit_version="1.17") == ()


def test_a_container_toolkit_that_is_asked_for_and_not_there():
    assert only("version", facts(), gpufleet_container_toolkit=True).message.startswith("The container toolkit is")
    assert drift(no_gpu(), gpufleet_container_toolkit=True) == ()


def test_a_container_toolkit_that_is_no_longer_wanted(node):
    node.run(CONTAINERS)
    assert "--tags nvidia_container_toolkit" in only("leftover", node, nvidia_container_toolkit_state="absent").fix


@pytest.mark.parametrize(
    ("module", "name"),
    [(CONTAINERS, "nvidia-container-toolkit"), (TOOLKIT, "cuda-toolkit-13-0"), (CUDNN, "libcudnn9-dev-cuda-13")],
)
def test_a_package_that_was_removed_by_hand(node, module, name):
    node.run(module)
    node.update("packages", {name: None})
    assert only("version", node).message.endswith(f"removed since: {name}.")
    node.run(module)
    assert drift(node) == ()


def test_dockers_settings(node):
    asked, daemon = {"gpufleet_container_toolkit": True}, "/etc/docker/daemon.json"
    node.run(CONTAINERS)
    node.install_by_hand("docker.io")
    node.update("units", {"docker.service": 1})
    assert "docker has no nvidia runtime" in only("setting", node, **asked).message
    assert drift(node) == drift(node, **asked, nvidia_container_toolkit_runtimes="!docker") == ()
    assert drift(node, **asked, nvidia_container_toolkit_configure_docker=False) == ()  # another role's variable
    node.run(CONTAINERS)
    assert "systemctl restart docker" in only("setting", node).fix
    node.update("units", {"docker.service": 2})
    assert drift(node, **asked) == ()
    as_default = {**asked, "nvidia_container_toolkit_set_as_default_runtime": "yes"}
    assert "default runtime of docker" in only("setting", node, **as_default).message
    node.run(CONTAINERS, set_as_default_runtime=True, allow_restart=True)
    assert drift(node, **as_default) == ()
    node.write(daemon, '{"mtu": 1500}')  # as another role writes it
    assert daemon in only("setting", node).message
    node.write(daemon, "{")
    assert daemon in only("not_checked", node).message


CRI = '[plugins."io.containerd.grpc.v1.cri".containerd'
WITH_RUNTIME = f'{CRI}]\ndefault_runtime_name = "nvidia"\n{CRI}.runtimes.nvidia]\n'


@pytest.mark.parametrize(
    ("config", "found"),
    [
        (WITH_RUNTIME, ""),
        ('imports = [\n  "conf.d/*.toml",\n]\n', ""),
        ('disabled_plugins = ["cri"]\n', ""),
        ('# disabled_plugins = ["cri"]\n', "no nvidia runtime"),
        (WITH_RUNTIME.replace("[plugins", "# [plugins"), "no nvidia runtime"),
        (WITH_RUNTIME.replace('"nvidia"', '"runc"'), "default runtime"),
    ],
)
def test_containerds_settings(node, config, found):
    node.run(CONTAINERS)
    node.write("/usr/bin/containerd")
    node.write("/etc/containerd/config.toml", config)
    node.write("/etc/containerd/conf.d/99-nvidia.toml", WITH_RUNTIME)
    rows = drift(node, gpufleet_container_toolkit=True, nvidia_container_toolkit_set_as_default_runtime=True)
    assert [found in row.message for row in rows] == [True] * bool(found)


def test_a_file_that_the_login_user_may_not_read_is_not_taken_for_fine(node, monkeypatch):
    monkeypatch.setattr(ScratchMachine, "is_closed", lambda __, path: path == BLACKLIST)
    assert only("not_checked", node).message == f"The login user may not read {BLACKLIST}."


def test_a_released_hold(node):
    node.update("holds", {"nvidia-open": None})
    assert only("hold", node).message.endswith(": nvidia-open.")
    node.run(DRIVER)
    assert drift(node) == ()


def test_dnfs_holds_are_read_from_its_list(host):  # noqa: F811
    host.write("/etc/dnf/plugins/versionlock.list", "# nvidia-open-3:1-1.*\nnvidia-driver-3:590.48.01-1.el9.*\n")
    assert held_packages(ScratchMachine(host), Host(System("rocky", "9"))) == {"nvidia-driver"}


@pytest.mark.parametrize(
    "path",
    [
        BLACKLIST,
        "/etc/systemd/system/multi-user.target.wants/nvidia-persistenced.service",
        "/etc/profile.d/gpufleet-cuda.sh",
        "/usr/local/cuda-13.0/env.sh",
    ],
)
def test_a_missing_file(node, path):
    node.path(path).unlink()
    found = only("file", node)
    assert "missing" in found.message and path in found.message
    node.run(DRIVER), node.run(TOOLKIT, version="13.0")
    assert drift(node) == ()


def test_a_missing_file_of_a_package(node):
    node.path("/usr/bin/nvidia-persistenced").unlink()
    assert "/usr/bin/nvidia-persistenced" in only("file", node).message


@pytest.mark.parametrize("path", [BLACKLIST, "/usr/local/cuda-13.0/env.sh"])
def test_a_changed_file(node, path):
    node.write(path, node.path(path).read_text() + "# edited\n")
    assert only("file", node).message.endswith(f"changed since: {path}.")


def test_module_parameters_that_are_not_written_or_not_loaded(node):
    asked = {"nvidia_driver_module_parameters": PROFILING}
    assert only("setting", node, **asked).message.endswith("The host has: none.")
    node.run(DRIVER, module_parameters=PROFILING)
    node.write("/proc/driver/nvidia/params", "RmProfilingAdminOnly: 1\n")
    assert "another value than was set for NVreg_RestrictProfiling" in only("setting", node, **asked).message
    node.write("/proc/driver/nvidia/params", "RmProfilingAdminOnly: 0\n")
    assert drift(node, **asked) == () and node.path(PARAMETERS).exists()


def test_a_module_that_is_not_set_to_load_or_not_loaded(node):
    assert "not set to load" in only("setting", node, nvidia_driver_peermem=True).message
    node.run(DRIVER, peermem=True)
    assert only("setting", node, nvidia_driver_peermem=True).message.endswith("not loaded: nvidia-peermem.")
    node.write("/sys/module/nvidia_peermem/refcnt")
    assert drift(node, nvidia_driver_peermem=True) == ()


def test_persistence_mode_that_is_off(node):
    read = gather(ScratchMachine(node))
    read["gpus"][0]["persistence_mode"] = "disabled"
    assert "persistence mode is off" in only("setting", read).message
    assert drift(read, nvidia_driver_persistence="no") == ()


def test_another_default_toolkit_and_no_modulefile(node):
    assert "no modulefile in /opt/modules" in only("setting", node, cuda_toolkit_modulefiles="/opt/modules").message
    node.run(TOOLKIT, version="13.1")
    assert "13.1 is first in the list" in only("setting", node, cuda_toolkit_version=["13.1", "13.0"]).message


def follow(node, fix):
    """Does what provision does with the options in a fix."""
    *_, tag, _, given = shlex.split(fix.split("`")[1])
    part, module = {"cuda_toolkit": ("toolkit", TOOLKIT), "cudnn": ("cudnn", CUDNN)}[tag]
    options = {name.removeprefix("cuda_"): value for name, value in json.loads(given).items()}
    for step in node.run(PLAN, dry=True, manage=[part], **options).steps[part]:
        node.run(module, **{key: value for key, value in step.items() if key in module[0] and value is not None})


def test_a_toolkit_that_was_dropped_from_the_list_is_removed_by_its_fix(node):
    node.run(TOOLKIT, version="13.1")
    before = node.files()
    found = only("leftover", node, cuda_toolkit_version=["13.0"])
    assert "CUDA 13.1 in /usr/local/cuda-13.1" in found.message and node.files() == before
    assert drift(node) == ()  # auto keeps what is there

    follow(node, found.fix)

    assert drift(node, cuda_toolkit_version=["13.0"]) == ()
    assert {"cuda-toolkit-13-0", "cuda-toolkit-13-1"} & set(node.read("packages")) == {"cuda-toolkit-13-0"}


def test_a_leftover_in_a_prefix_is_named_with_its_modulefile(node):
    read = gather(ScratchMachine(node))
    read["record"]["toolkits"].append({"version": "12.4.1", "path": "/sw/it's", "modulefile": "/sw/mod/cuda/12.4"})
    found = only("leftover", read, cuda_toolkit_version="13.0")
    assert "with its modulefile /sw/mod/cuda/12.4" in found.message
    assert json.loads(shlex.split(found.fix.split("`")[1])[-1])["cuda_toolkit_version"]["prefix"] == "/sw/it's"


def test_the_pin_of_an_unfinished_kernel_update(node):
    node.write(KERNEL_PIN, "GRUB_DEFAULT=saved\n")
    assert KERNEL_PIN in only("leftover", node).message


def test_someone_elses_toolkit_is_no_leftover(node):
    node.toolkit("12.4.1")
    assert drift(node, cuda_toolkit_version="13.0") == ()


def test_cudnn_that_no_toolkit_needs_is_removed_by_its_fix(node):
    node.run(CUDNN)
    toolkit, cudnn = drift(node, cuda_toolkit_version="none")
    assert (toolkit.kind, cudnn.kind) == ("leftover", "leftover")
    follow(node, cudnn.fix)
    assert drift(node, cuda_toolkit_version="none") == (toolkit,)


def test_what_cannot_be_compared_is_not_taken_for_fine(node):
    assert "nvidia_driver_version" in only("not_checked", node, nvidia_driver_version="newest!").message
    assert (
        "undefined" in only("not_checked", node, nvidia_driver_version=as_in_an_inventory("{{ site_driver }}")).message
    )
    assert "shape" in drift({**gather(ScratchMachine(node)), "record": {"differences": 7}})[0].message
    node.write(RECORD_PATH, "{")
    assert RECORD_PATH in only("not_checked", node).message


def test_the_facts_of_an_earlier_report_are_still_compared():
    (old,) = stored("report-1.json")["hosts"]
    found = drift(old["facts"], cuda_toolkit_version="12.8", nvidia_driver_peermem=True)
    assert [row.kind for row in found] == ["not_checked", "version"]


@pytest.mark.parametrize(
    "text", ["{{ branch }}", "{{\nbranch }}", "{{ site.driver }}", "{{ lookup('vars', 'bran' ~ 'ch') }}"]
)
def test_hosts_that_share_a_template_get_their_own_value(text):
    asked = {"nvidia_driver_version": as_in_an_inventory(text), "site": {"driver": as_in_an_inventory("{{ branch }}")}}
    hosts = compared({branch: (facts(), {**asked, "branch": branch}) for branch in ("580", "595")})
    assert [len(row.drift) for row in hosts] == [0, 1]


def test_every_format_shows_it_and_the_host_stays_ok():
    hosts = compared({f"n{branch}": (facts(), {"nvidia_driver_version": branch}) for branch in (580, 595)})
    findings = summarise(hosts, NOW, "Fleet")
    report = json.loads(render_json(findings))
    (row,) = report["drift"]
    assert (row["kind"], row["hosts"], report["totals"]["drifted"]) == ("version", ["n595"], 1)
    assert [entry["status"] for entry in report["hosts"]] == ["ok", "ok"]
    assert f"  n595: {row['message']}" in render_text(findings) and row["message"] in render_html(findings)
    assert [line.rpartition(",")[2] for line in render_csv(findings).splitlines()] == ["drift", "", "version"]


@pytest.mark.parametrize(("variable", "empty"), [("cuda_libraries", []), ("gpufleet_environments", {})])
def test_the_last_one_that_is_dropped_from_a_list_is_a_leftover_too(node, variable, empty):
    read = gather(ScratchMachine(node))
    read["libraries"] = [{"name": "nccl", "version": "2.28.3", "cuda_major": 13, "managed": True}]
    read["record"]["environments"] = [{"path": "/opt/torch", "builds": []}]
    assert drift(read) == ()  # another play may ask for them
    assert ("NCCL" if empty == [] else "/opt/torch") in only("leftover", read, **{variable: empty}).message
