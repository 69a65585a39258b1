"""Real plays on PowerShell for Windows, in Wine, with NVIDIA's real nvcc and cuDNN."""

import json
import re

import pytest
import yaml

from tests.integration.manual.reader import examples
from tests.lab.windows import downloads, parts
from tests.lab.windows.simulated import VARIABLES
from tests.lab.windows.wine import RELEASE, wine_host

from .conftest import ROOT

TEXT, EXPANDABLE_TEXT = 1, 2  # the registry's types


@pytest.fixture
def host(tmp_path):
    with wine_host(tmp_path) as host:
        host.plug("RTX 4090", "581.57")
        yield host


def play(host, playbook, *flags, **variables):
    """Its output, and how many tasks changed the host."""
    done = host.play(playbook, *flags, **variables)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    return done.stdout, int(re.search(r"^desktop +: .*changed=(\d+)", done.stdout, re.MULTILINE)[1])


def test_nvidias_nvcc_and_cudnn_are_installed_verified_and_removed(host):
    fresh, home = host.snapshot(), rf"{ROOT}\v13.0"
    start, __ = examples("windows.md")
    stack = {**yaml.safe_load(start.text), "gpufleet_verify_timeout": 300, "gpufleet_facts_timeout": 120}

    text, changed = play(host, "gpufleet.nvidia.provision", **stack)
    assert changed == 2 and re.search(r"desktop .*RTX 4090 +581\.57 +13\.0 +9\.28\.1 +changed; checks: 4 passed", text)
    installed = host.snapshot()
    path = rf"{fresh[VARIABLES]['PATH'][0]};{home}\bin;{home}\bin\x64"
    added = {"PATH": [path, EXPANDABLE_TEXT], "CUDA_PATH": [home, TEXT], "CUDA_PATH_V13_0": [home, TEXT]}
    assert installed[VARIABLES] == {**fresh[VARIABLES], **added}

    host.mirror.requests.clear()
    text, changed = play(host, "gpufleet.nvidia.provision", "-v", **stack)
    assert f"nvcc -V says {parts.NVCC}." in text and "cudnnGetVersion says 9.28.1." in text
    assert f"CUDA {RELEASE} is installed" in text and "ok; checks: 4 passed" in text
    assert (changed, host.mirror.requests, host.snapshot()) == (0, [], installed)

    assert play(host, "gpufleet.nvidia.uninstall", "-e", "gpufleet_hosts=desktop")[1] == 1
    assert host.snapshot() == fresh


def test_the_role_sends_a_zip_into_a_folder_with_a_chinese_name(host):
    fresh, name = host.snapshot(), "cudnn-11.1-windows-x64-v8.0.5.39.zip"
    (host.folder / name).write_bytes(downloads.zipped(downloads.cudnn_files("8.0.5"), "cuda"))
    tasks = [{"import_role": {"name": "gpufleet.nvidia.cudnn"}}, {"debug": {"var": "gpufleet_result.cudnn_version"}}]
    (host.folder / "play.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
    cudnn = {"src": name, "remote_src": False, "prefix": r"C:\软件 目录\CUDA 11.1"}

    text, changed = play(host, "play.yml", cudnn_version=cudnn)
    assert changed == 1 and '"8.0.5"' in text
    assert (host.drive / "软件 目录/CUDA 11.1/bin/cudnn64_8.dll").read_text() == "MZ cudnn 8.0.5"

    play(host, "play.yml", cudnn_version=cudnn, cudnn_state="absent")
    assert host.snapshot() == fresh
