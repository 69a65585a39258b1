"""What a bundle is for, as people write it, and the site's proxy and CA."""

import importlib
import json
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._bundle.request import read_bundle_request
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog import systems
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.catalog import Catalog
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.network import (
    proxy_environment,
    trusted_certificates,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.component import DriverComponent
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.stack import BUNDLED
from ansible_collections.gpufleet.nvidia.plugins.module_utils._stack.components import COMPONENTS
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._bundle.builders import choose_builders
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._bundle.nodes import (
    read_nodes,
    read_stacks,
    requests_by_system,
    stack_variables,
)
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._bundle_push import BundleAction
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._variables import Variables

ROOT = Path(__file__).resolve().parents[3]
ENTRY = {"os": "ubuntu 24.04", "kernel": "6.8.0-51-generic", "gpus": "H100"}


def reported(name, distribution="ubuntu", release="24.04", **more):
    system = {"distribution": distribution, "release": release, "architecture": "x86_64", "kernel": "6.8.0-51-generic"}
    gpus = [{"pci_device_id": "2330", "uuid": f"GPU-{name}-{number}"} for number in range(8)]
    return {"name": name, "facts": {"host": {**system, "next_boot_kernel": "6.8.0-52-generic"}, "gpus": gpus, **more}}


def requests(nodes, stacks=None, **options):
    by_system = requests_by_system(read_nodes(nodes, []), options, read_stacks(stacks))
    return [
        read_bundle_request(Catalog(), json.loads(json.dumps(request)))
        for rows in by_system.values()
        for request in rows
    ]


@pytest.mark.parametrize(
    ("given", "system"),
    [
        ({"os": "Ubuntu 24.04.1 LTS"}, "ubuntu-24.04-x86_64"),
        ({"os": "ubuntu2204", "architecture": "ARM64"}, "ubuntu-22.04-aarch64"),
        ({"os": "Rocky Linux 9.5", "architecture": "amd64"}, "rocky-9-x86_64"),
        ({"os": "rhel10"}, "rhel-10-x86_64"),
        ({"os": "AlmaLinux 8.10"}, "almalinux-8-x86_64"),
        ({"os": "debian-12"}, "debian-12-x86_64"),
    ],
)
def test_a_system_as_people_write_it(given, system):
    assert [node.system for node in read_nodes([{**ENTRY, **given}], [])] == [system]


def test_a_release_may_be_a_year(monkeypatch):
    monkeypatch.setattr(systems, "SYSTEMS", (replace(systems.SYSTEMS[-1], distributions=("new",), release="2023"),))
    assert [node.system for node in read_nodes([{**ENTRY, "os": "New Linux 2023"}], [])] == ["new-2023-x86_64"]


def test_every_system_with_dnf_names_the_platform_that_its_bundle_needs():
    assert [row.repository for row in systems.SYSTEMS if row.uses_rpm and not row.module_platform] == []


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([{**ENTRY, "os": "ubuntu"}], "not a supported system"),
        ([{**ENTRY, "os": "centos 7"}], "not a supported system"),
        ([{**ENTRY, "kernel": ""}], "no usable kernel"),
        ([{**ENTRY, "kernel": "6.8 --purge"}], "no usable kernel"),
        ([{**ENTRY, "architecture": "ppc64le"}], "architecture"),
        ([{**ENTRY, "gpu": "H100"}], "the key 'gpu'"),
        ([{"name": "a", "facts": {"gpus": 3}}], "facts of a"),
        (["node1"], "describes no hosts"),
        ({"format": 2, "hosts": []}, "format"),
        ("/no/such/report.json", "cannot be read"),
        ("[" * 5000, "8 levels"),
    ],
)
def test_bad_nodes_are_refused(given, words):
    with pytest.raises(Refusal, match=words):
        read_nodes(given, [])


def test_a_report_a_file_and_text_give_the_same_nodes(tmp_path):
    hosts, warnings = [reported("a"), {"name": "down", "facts": None}, reported("old", release="20.04")], []
    (tmp_path / "report.json").write_text("\ufeff" + json.dumps({"format": 1, "hosts": hosts}))
    assert [node.name for node in read_nodes(str(tmp_path), warnings)] == ["a"]
    assert "down, old" in warnings[0]
    (tmp_path / "nodes.yml").write_text(yaml.safe_dump([ENTRY]))
    assert read_nodes(str(tmp_path / "nodes.yml"), []) == read_nodes(str([ENTRY]), []) == read_nodes(ENTRY, [])


def test_like_hosts_make_one_request_for_each_stack():
    hosts = [*(reported(f"n{number}") for number in range(500)), {**reported("x"), "wishes": {"cudnn_version": "9.1"}}]
    made = requests(hosts, "[{nvidia_driver_version: 570}, {}]", nvidia_driver_version=580)
    assert [(request.requested.driver, request.requested.cudnn) for request in made] == [
        ("570", "auto"),
        ("580", "auto"),
        ("570", "9.1"),
        ("580", "9.1"),
    ]
    assert made[0].kernels == ("6.8.0-51-generic", "6.8.0-52-generic")


def test_other_roles_variables_count_where_ours_are_open():
    hosts, legacy_variables = [reported("u"), reported("r", "rocky", "9")], {"nvidia_driver_ubuntu_branch": 570}
    assert [request.requested.driver for request in requests(hosts, legacy_variables=legacy_variables)] == [
        "570",
        "auto",
    ]
    assert [
        request.requested.driver
        for request in requests(hosts, legacy_variables=legacy_variables, nvidia_driver_version=580)
    ] == ["580"] * 2


@pytest.mark.parametrize("stacks", ["580", [580], [{"driver": 580}], [{}] * 17, "{"])
def test_bad_stacks_are_refused(stacks):
    with pytest.raises(Refusal, match="gpufleet_bundle_stacks"):
        read_stacks(stacks)


def test_a_host_with_a_driver_gets_it_and_the_newest_of_its_branch():
    driver = {"installed_version": "580.95.05", "kernel_modules": "proprietary", "source": "nvidia"}
    toolkits = [{"version": "12.9.1", "method": "package"}, {"version": "11.8.0", "method": "runfile"}]
    (request,) = requests([reported("a", driver=driver, toolkits=toolkits)], nvidia_driver_version=580)
    (newest,) = DriverComponent().bundle_also(request, present=False)
    assert (newest.requested.driver, newest.requested.kernel_modules, newest.host.driver.state) == (
        "580",
        "proprietary",
        "absent",
    )
    titles = [other.title for component in COMPONENTS for other in component.bundle_also(request, present=True)]
    assert titles == ["", "driver 580.95.05", "CUDA 12.9.1"]


def test_a_host_with_libraries_and_dcgm_gets_those_for_the_way_back():
    host = reported("a", toolkits=[{"version": "13.0.2", "method": "archive"}])
    ours = {"name": "nccl", "version": "2.27.7", "cuda_major": 13, "method": "package", "managed": True}
    host["facts"]["libraries"] = [ours, {**ours, "name": "tensorrt", "managed": False}]
    host["facts"]["dcgm"] = {"version": "4.5.3", "managed": True, "exporter_version": None}
    (request,) = requests([host])
    titles = [other.title for component in COMPONENTS for other in component.bundle_also(request, present=True)]
    assert [title for title in titles if title] == ["NCCL 2.27.7", "DCGM 4.5.3"]


def test_each_system_gets_its_first_host_as_builder():
    hosts = [{"name": "down", "facts": {}}, reported("b"), reported("a"), reported("r", "rocky", "9.5")]
    assert sorted(choose_builders(hosts)) == ["b", "r"]
    assert choose_builders(hosts, [ENTRY]) == ["b"]
    with pytest.raises(Exception, match="can build for almalinux-9-x86_64"):
        choose_builders(hosts, [{**ENTRY, "os": "alma 9"}])


def test_a_hosts_wishes_have_every_variable_and_no_signing_key():
    given = {
        "nvidia_driver_signing_key": "secret",
        "nvidia_driver_signing_certificate": "/c",
        "nvidia_driver_branch": 570,
    }
    found = stack_variables(Variables({**given, "cudnn_version": 9}))
    assert set(found) == {*BUNDLED, "signs_modules", "legacy_variables", "locked"} and "secret" not in str(found)
    assert (found["cudnn_version"], found["cuda_toolkit_version"], found["signs_modules"]) == (9, "auto", True)
    assert found["legacy_variables"] == {"nvidia_driver_branch": 570}


def test_every_module_that_installs_can_be_sent_a_bundle():
    group = yaml.safe_load((ROOT / "meta/runtime.yml").read_text())["action_groups"]["install"]
    for name in set(group) - {"nvidia_bundle"}:
        action = importlib.import_module(f"ansible_collections.gpufleet.nvidia.plugins.action.{name}")
        assert issubclass(action.ActionModule, BundleAction), name


def test_proxies():
    assert proxy_environment("", None) == proxy_environment("none", []) == {}
    variables = proxy_environment(" me:p%40ss@proxy:3128/ ", "['*.corp', 'localhost'], 10.0.0.1")
    assert variables["https_proxy"] == variables["HTTP_PROXY"] == "http://me:p%40ss@proxy:3128"
    assert variables["no_proxy"] == ".corp,localhost,10.0.0.1"
    for wrong in ("socks5://me:secret@proxy", "http://me:secret x@proxy", "http://me:secret@proxy/path"):
        with pytest.raises(Refusal, match="gpufleet_proxy") as refusal:
            proxy_environment(wrong, None)
        assert "secret" not in str(refusal.value)


def test_a_private_ca_joins_the_hosts_own_without_its_key(tmp_path):
    certificate = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----"
    (tmp_path / "ca.pem").write_bytes(b"-----BEGIN PRIVATE KEY-----\nBBBB\n-----END PRIVATE KEY-----\n" + certificate)
    trusted = trusted_certificates(str(tmp_path / "ca.pem"))
    assert trusted.startswith(certificate) and b"PRIVATE" not in trusted and trusted.count(b"BEGIN") > 1
    (tmp_path / "ca.pem").write_text("<html>")
    for name, words in (("ca.pem", "holds no certificate"), ("absent", "not on this host")):
        with pytest.raises(Refusal, match=words):
            trusted_certificates(str(tmp_path / name))
