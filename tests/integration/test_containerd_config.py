"""Merges into config.toml, read back by Debian's real containerd."""

import os
import subprocess
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containers import configs as container_configs
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system.shell import Result

from tests.lab import engines, system

tomllib = pytest.importorskip("tomllib")
pytestmark = pytest.mark.slow

CRI = 'plugins."io.containerd.grpc.v1.cri"'
KUBERNETES = f"""version = 2 # ours
[{CRI}.containerd]
  snapshotter = "native"
[{CRI}.containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
[{CRI}.containerd.runtimes.runc.options]
  SystemdCgroup = true
[{CRI}.registry.configs."registry.example".auth]
  password = "hunter2"
"""


def run(program, *arguments):
    if program != "containerd":  # there is no service to ask about its flags
        return Result(1, "", "")
    done = subprocess.run([program, *arguments], capture_output=True, text=True)
    return Result(done.returncode, done.stdout, done.stderr)


@pytest.fixture
def config(tmp_path, monkeypatch):
    system.install_tools()
    monkeypatch.setenv("PATH", f"{engines.folder()}/root/usr/bin:{os.environ['PATH']}")
    monkeypatch.setattr(container_configs, "CONTAINERD_CONFIG", str(tmp_path / "config.toml"))
    return tmp_path / "config.toml"


def edit(wanted=True, as_default=False, named=True):
    ledger = SimpleNamespace(machine=Machine(), shell=SimpleNamespace(run=run))
    return container_configs.containerd_edit(ledger, wanted, as_default, named)


def effective(config):
    dump = tomllib.loads(run("containerd", "--config", str(config), "config", "dump").stdout)
    return dump["plugins"]["io.containerd.grpc.v1.cri"]


@pytest.mark.parametrize("as_default", [False, True])
@pytest.mark.parametrize("kind", ["empty", "comments", "debian", "default", "kubernetes", "version 1", "crlf"])
def test_a_merge_adds_only_the_runtime_and_can_be_taken_back(config, kind, as_default):
    text = {
        "empty": "",
        "comments": "# nothing yet\n",
        "debian": (engines.folder() / "root/etc/containerd/config.toml").read_text(),
        "default": run("containerd", "config", "default").stdout.replace(
            "SystemdCgroup = false", "SystemdCgroup = true"
        ),
        "kubernetes": KUBERNETES,
        "version 1": '[plugins.cri]\n  sandbox_image = "pause:1"\n',
        "crlf": KUBERNETES.replace("\n", "\r\n"),
    }[kind].encode()
    config.write_bytes(text)
    before, first = effective(config), edit(as_default=as_default)
    config.write_bytes(first.new)

    after = effective(config)
    runtimes, earlier = after.pop("containerd"), before.pop("containerd")
    assert after == before and runtimes["snapshotter"] == earlier["snapshotter"]
    assert runtimes["default_runtime_name"] == ("nvidia" if as_default else "runc")
    assert runtimes["runtimes"]["runc"]["runtime_type"] == "io.containerd.runc.v2"
    options = runtimes["runtimes"]["nvidia"]["options"]
    assert options["BinaryName"] == "/usr/bin/nvidia-container-runtime"
    assert options.get("SystemdCgroup", False) == earlier["runtimes"]["runc"]["options"]["SystemdCgroup"]
    assert "hunter2" not in "".join(first.shown)
    assert edit(as_default=as_default).new is None
    assert edit(wanted=False).new == text


def test_a_runtime_from_a_relative_import_is_left_alone(config):
    config.with_name("nvidia.toml").write_text(KUBERNETES.replace("runtimes.runc", "runtimes.nvidia"))
    config.write_text('version = 2\nimports = ["nvidia.toml"]\n')
    assert edit().new is None


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("version = 2\n[plugins\n", "config.toml is broken"),
        ('version = 2\nimports = ["site.toml"]\n', "where an import wins"),
        ('disabled_plugins = ["cri"]\n', "disabled_plugins"),
    ],
)
def test_refusals(config, text, words):
    config.with_name("site.toml").write_text(KUBERNETES)
    config.write_text(text)
    with pytest.raises(Refusal, match=words):
        edit()


def test_dockers_own_containerd_is_passed_over(config):
    config.write_text('disabled_plugins = ["cri"]\n')
    assert edit(named=False).new is None


def test_a_default_set_by_hand_keeps_its_runtime_and_its_options(config):
    config.write_text(KUBERNETES)
    config.write_bytes(edit().new.replace(b"  snapshotter", b'  default_runtime_name = "nvidia"\n  snapshotter'))
    assert edit().new is None
    assert (edit(wanted=False).new, edit(wanted=False).stays_default) == (None, True)


@pytest.mark.parametrize("wanted", [True, False])
def test_settings_added_to_a_file_that_we_began_keep_working(config, wanted):
    config.write_bytes(edit().new + f'[{CRI}.registry]\n  config_path = "/site"\n'.encode())
    config.write_bytes(edit(wanted).new)
    assert effective(config)["registry"]["config_path"] == "/site"


def test_the_default_of_another_engine_refuses_removal(config, monkeypatch):
    monkeypatch.setattr(container_configs, "_OTHER_ENGINES", [str(config)])
    config.write_text('[crio.runtime]\n# default_runtime = "nvidia"\n')
    container_configs.refuse_other_engines(Machine())
    config.write_text('[crio.runtime]\ndefault_runtime = "nvidia"\n')
    with pytest.raises(Refusal, match="default runtime"):
        container_configs.refuse_other_engines(Machine())
