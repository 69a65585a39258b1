"""Whatever a variable holds, its reader gives a value or a refusal."""

import json
import random
from urllib.parse import quote, urlsplit

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._bundle.request import read_bundle_request
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.bundle import read_address
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.download import as_download, file_name
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.network import proxy_environment
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options import parsing as typed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.inline import as_data
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.module_parameters import read_module_parameters
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.placement import read_driver_placement
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.requested_stack import (
    read_catalog,
    read_requested_stack,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.container_toolkit import (
    read_requested_containers,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.upstreams import read_location, read_upstreams
from ansible_collections.gpufleet.nvidia.plugins.module_utils._secrets import redact
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._bundle.nodes import (
    read_nodes,
    read_stacks,
    requests_by_system,
)
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._frameworks import read_frameworks
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._groups import groups_of
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._legacy_variables import translated
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._query import Query
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.options import read_options

from tests.unit.report.sample import facts

from . import damage

CATALOG, FACTS, DIGEST = read_catalog(None), facts(), "sha256:" + "ab" * 32
URLS = ["https://user:p%40ss@mirror.example:8443/nvidia/", "http://[fd00::1]:81/a", "file:///srv/mirror"]
RUNFILE = "https://u:p@[fd00::1]:81/a%20b/cuda_12.4.1_550.54.15_linux.run?token=1"
CUDNN = {"version": "9.10", "src": "/srv/cudnn-linux-x86_64-9.10.2.21_cuda12-archive.tar.xz", "replace": "yes"}
TOOLKIT = {"version": "12.4", "prefix": "/opt/c", "src": RUNFILE, "checksum": DIGEST, "components": ["runtime"]}
ADDED = {
    "drivers": [{"branch": 630, "supported": True, "long_term": False}],
    "toolkits": [{"version": "13.6", "driver": "630"}],
    "cudnn": [{"version": "9.31.0.1", "cuda_majors": [13], "min_capability": "7.5", "max_capability": "12.1"}],
}
NODE = {
    "os": "Rocky Linux 9.5",
    "kernel": "5.14.0-503.el9.x86_64",
    "gpus": "H100",
    "nvswitch": "yes",
    "cudnn_version": 9,
}
EXPRESSIONS = [
    "count >= `4` && gpus[?contains(name, 'H100')] || !nvswitch",
    "driver.loaded_version < '595.1' && length(toolkits[0:2:1]) == `1`",
    "max_by(gpus, &memory_total_mib).numa_node == `0` || ceil(sum(gpus[*].memory_total_mib)) > to_number('1')",
    "{a: host.*, b: [count, `[1]`]} | not_null(a, b)",
]


def requested(name):
    return lambda value: read_requested_stack(CATALOG, **{name: value})


def container(name):
    usual = {"version": "auto", "runtimes": "auto", "set_as_default_runtime": False, "allow_restart": False}
    return lambda value: read_requested_containers({**usual, name: value})


def report(name):
    usual = {"formats": None, "fail_on": "never", "groups": None, "dir": ".", "title": ""}
    return lambda value: read_options({**usual, name: value}, ["gpu"])


def requests(nodes, stacks=None):
    by_system = requests_by_system(read_nodes(nodes, []), {}, read_stacks(stacks))
    return [read_bundle_request(CATALOG, request) for listed in by_system.values() for request in listed]


def opened(location):
    """What the downloaders go on to ask of an address."""
    return location and (urlsplit(location.url).port, file_name(location))


READERS = {
    "driver version": (requested("driver"), "R580", "580.95.05", 580),
    "words": (requested("kernel_modules"), "Open"),
    "switches": (requested("compute_only"), "yes"),
    "GPU names": (requested("assume_gpus"), "H100, v100", ["a100"]),
    "toolkits": (requested("cuda"), "['12.4', cu128]", ["13.0", {**TOOLKIT, "cudnn": CUDNN}], str([TOOLKIT])),
    "cuDNN": (requested("cudnn"), "9.10.2.21", CUDNN, {"12": "9.10", "13": {"version": 9}}, '{"12": "9.10"}'),
    "driver src": (lambda value: read_driver_placement(value, DIGEST), "/a/NVIDIA-Linux-x86_64-580.95.05.run"),
    "checksums": (lambda value: read_driver_placement("/a.run", value), DIGEST),
    "module parameters": (read_module_parameters, {"nvidia-drm": {"modeset": 1}}, "{'NVreg_A': 1}", 'NVreg_A="b c"'),
    "catalog": (read_catalog, ADDED),
    "mirrors": (
        lambda value: [opened(location) for location in read_upstreams(value, None, True).mirrors.values()],
        *URLS,
        {"nvidia": "china", "epel": URLS[0]},
    ),
    "fingerprints": (lambda value: read_upstreams(None, value, True), "0x" + "AB12 " * 10, {"epel": "ab" * 20}),
    "src URLs": (lambda value: (found := as_download(str(value), DIGEST)) and opened(found.location), RUNFILE),
    "bundle addresses": (lambda value: (found := read_address(value)) and opened(found.location), *URLS, "/srv/b"),
    "proxies": (lambda value: proxy_environment(value, None), "http://u:p@proxy:3128", "proxy:3128"),
    "no_proxy": (lambda value: proxy_environment(None, value), "*.a.example, b", ["a", "b"]),
    "frameworks": (
        read_frameworks,
        "torch>=2.7,<2.9, jax[cuda12]",
        ["PyTorch 2.8", "tf~=2.18.0"],
        "torch===2.8.0+cu126",
    ),
    "container toolkit version": (container("version"), "v1.20.1-1"),
    "container runtimes": (container("runtimes"), "docker, !podman", ["auto"]),
    "a bundle's hosts": (
        requests,
        [NODE],
        str([NODE]),
        {
            "format": 1,
            "hosts": [{"name": "a", "facts": {**facts(count=1), "host": {**FACTS["host"], "architecture": "x86_64"}}}],
        },
    ),
    "a bundle's stacks": (
        lambda value: requests([NODE], value),
        [{"cudnn_version": "9.10"}],
        "[{cuda_toolkit_version: 12.4}]",
    ),
    "legacy variables": (
        lambda value: isinstance(value, dict) and translated({}, value),
        {
            "nvidia_driver_package_version": "3:580.95.05-1",
            "nvidia_driver_branch": 580,
            "nvidia_driver_skip_reboot": "no",
        },
    ),
    "report formats": (report("formats"), "[json, CSV]"),
    "report threshold": (report("fail_on"), "Warnings"),
    "JMESPath": (lambda value: Query(value, "gpufleet_where").matches(FACTS), *EXPRESSIONS),
    "own groups": (lambda value: groups_of(FACTS, value), {"big": EXPRESSIONS[0]}),
}


@pytest.mark.parametrize("name", READERS)
def test_a_value_or_a_refusal(name):
    parse, *samples = READERS[name]
    damage.require_value_or_refusal(parse, damage.value, *samples, rounds=600)


def test_a_version_reads_the_same_in_every_spelling():
    rng = random.Random(1)
    for _ in range(300):
        parts = [str(rng.randrange(400, 700)), str(rng.randrange(10, 200)), f"{rng.randrange(20):02}"][
            : rng.randint(1, 3)
        ]
        spelled = rng.choice(["", "R", "v", "nvidia-driver-", "Driver "]) + rng.choice("._-").join(parts)
        spelled = rng.choice(["{}", " {}\r", '"{}"', "\ufeff{}", "{}\u3000"]).format(spelled)
        wide = spelled.translate({digit: digit + 0xFEE0 for digit in range(48, 58)})
        assert {typed.read_driver_version("name", form) for form in (spelled, wide)} == {".".join(parts)}


def test_any_password_reads_back_and_is_never_shown():
    rng = random.Random(2)
    for _ in range(300):
        password = "secret" + "".join(rng.choices("@:/?#%[] '\"\\$\u00e4\u5bc6", k=4))
        url = f"https://user:{quote(password, safe='')}@mirror.example/nvidia"
        for location in (read_location(url), as_download(url, DIGEST).location):
            assert (location.url, location.password) == ("https://mirror.example/nvidia", password)
        assert "secret" not in redact(f"Could not fetch {url}: HTTP 503")


def test_a_list_or_a_mapping_reads_back_from_json_python_and_yaml():
    def data(depth):
        if depth > 3 or (depth and rng.random() < 0.5):
            return rng.choice(
                ["9.10", "a b", "https://u:p@m:81/a?b=c", "x, y", "[z]", "k: v", "it's", "\u8f6f", "", True, None]
            )
        items = [data(depth + 1) for _ in range(rng.randrange(4))]
        return items if rng.random() < 0.5 else {f"12.{number}": item for number, item in enumerate(items)}

    rng = random.Random(3)
    for _ in range(300):
        value = data(0)
        inline = yaml.safe_dump(value, default_flow_style=True, allow_unicode=True, width=10**6)
        for text in (json.dumps(value), json.dumps(value, separators=",:"), repr(value), inline):
            assert as_data("name", text) == value
    assert as_data("name", "{12: 9.10, 13: [a,b,]}") == {"12": "9.10", "13": ["a", "b"]}


@pytest.mark.parametrize("text", ["[12.4,", "{a}", "[a] b", "['a]", "[a,,b]", "{a: 1 b: 2}", "[" * 9 + "]" * 9])
def test_half_a_list_is_refused(text):
    with pytest.raises(Refusal, match="name starts as a list"):
        as_data("name", text)


def test_a_version_in_a_bundles_stacks_keeps_its_zero():
    assert read_stacks("[{cudnn_version: 9.10}]") == [{"cudnn_version": "9.10"}]
    assert read_nodes("[{os: debian 12, cudnn_version: 9.10}]", [])[0].variables == {"cudnn_version": "9.10"}
