"""Reading the index with real apt."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt.manager import Apt
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.transaction import Available
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system.shell import Shell


@pytest.mark.skipif(not shutil.which("apt-cache"), reason="needs apt")
def test_the_lists_of_source_packages_are_not_searched(tmp_path):
    (tmp_path / "lists/partial").mkdir(parents=True)
    (tmp_path / "parts").mkdir()
    (tmp_path / "status").touch()
    (tmp_path / "Packages").write_text("Package: dkms\nVersion: 3.0\nArchitecture: all\nFilename: dkms.deb\nSize: 1\n")
    (tmp_path / "Sources").write_text("Package: dkms\nBinary: dkms\nVersion: 3.0\n")
    (tmp_path / "list").write_text("".join(f"{kind} [trusted=yes] file:{tmp_path} ./\n" for kind in ("deb", "deb-src")))
    places = {
        "Etc::sourcelist": "list",
        "Etc::sourceparts": "parts",
        "State::lists": "lists",
        "State::status": "status",
    }
    text = "".join(f'Dir::{option} "{tmp_path}/{name}";\n' for option, name in {**places, "Cache": "parts"}.items())
    config = tmp_path / "apt.conf"
    config.write_text(text + "#clear APT::Update;\n")
    outputs = []

    def run_command(command, **__):
        outputs.append(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
        return 0, outputs[-1], ""

    run_command(["apt-get", "-c", config, "update"])
    assert "Sources" in run_command(["apt-cache", "-c", config, "madison", "dkms"])[1]

    apt = Apt(SimpleNamespace(shell=Shell(SimpleNamespace(run_command=run_command), 0, 0)))
    apt._view = SimpleNamespace(config=str(config), origins=dict)
    assert apt.versions(["dkms"]) == [Available("dkms", "3.0", "other")]
    assert "Sources" not in outputs[-1]
