"""Exact packages, fetched for a later step or for going back."""

import json

import pytest

MODULE = """
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.option import task_option
from ansible_collections.gpufleet.nvidia.plugins.module_utils._session.entry import run_module

def work(session):
    manager = session.installer.manager
    manager.index("nvidia")
    session.result["files"] = manager.fetch(session.params["versions"], "/var/tmp/kept")
    session.result["rows"] = [row.version for row in manager.versions(["cuda-toolkit-13-0", "cuda-toolkit-1.-0"])]

run_module({"versions": task_option("By name.", type="dict")}, work)
"""


@pytest.mark.slow
@pytest.mark.parametrize("system", ["ubuntu", "rocky"])
def test_installed_held_and_other_streams_packages_are_fetched_and_the_rest_left_out(fleet, system):
    host = fleet.start("node", os=system, gpus=["h100"])
    fleet.ensure(host, "nvidia_driver", version="580")
    before = host.snapshot()
    wanted = {name: version for name, version in before["packages"].items() if "nvidia" in name and "580." in version}
    if system == "rocky":
        listing = "dnf -q repoquery --disable-modular-filtering --disableplugin=versionlock --qf '%{evr}\n'"
        wanted["kmod-nvidia-latest-dkms"] = host.run(f"{listing} kmod-nvidia-latest-dkms").stdout.split()[0]
    (fleet.folder / "library").mkdir()
    (fleet.folder / "library/keep.py").write_text(MODULE)
    options = {"mirror": fleet.mirror.url, "repo_key_fingerprint": fleet.mirror.fingerprint}
    tasks = [
        {"keep": {**options, "versions": {**wanted, "dkms": "0.1-1", "no-such": "1"}}, "register": "kept"},
        {"ansible.builtin.copy": {"content": "{{ kept | to_json }}", "dest": "/root/kept.json"}},
    ]
    fleet.play({"tasks": tasks}).succeeded()

    kept = json.loads(host.run("cat /root/kept.json").stdout)
    assert len(wanted) > 3 and set(kept["files"]) == set(wanted)
    query = "rpm -qp --qf '%{NAME} %{EVR}'" if system == "rocky" else "dpkg-deb -W --showformat '${Package} ${Version}'"
    for name, path in kept["files"].items():
        assert host.run(f"{query} '{path}'").stdout == f"{name} {wanted[name]}"
    assert kept["rows"] and all(version.startswith("13.0.") for version in kept["rows"])
    assert host.snapshot() == before
