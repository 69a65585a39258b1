"""Root on a host with other users: their junk steers nothing, and their trees are worked in as them."""

import json

import pytest

from .test_prefix_sources import cudnn_archive

pytestmark = pytest.mark.slow
UNINSTALL = "gpufleet.nvidia.uninstall"
HOME = "/public/software/cuda-12.4"


def test_a_users_junk_neither_steers_nor_blocks_root(fleet):
    host = fleet.start("node", gpus=["a100"])
    lists = {"leaving": ["link/planted"], "arriving": [], "directories": [], "stale": []}
    host.run(f"""
        set -e; useradd mallory; mkdir -m 700 /srv/closed
        mkdir -p /usr/local/cuda-junk/.gpufleet/work; cd /usr/local/cuda-junk
        ln -s /srv/closed link; echo planted >.gpufleet/work/0; echo '{{}}' >.gpufleet/work/record.json
        echo '{json.dumps({"format": 1, **lists})}' >.gpufleet/work/journal.json
        mkdir -p /usr/local/cuda-99.9/bin /usr/local/cuda-99.9/.gpufleet; cd /usr/local/cuda-99.9
        printf '#!/bin/sh\\nid -un >>/tmp/ran; exit 1\\n' >bin/nvcc; chmod 755 bin/nvcc
        echo 'CUDA Version 99.9.0' >version.txt
        installed='{{"version": "99.9.0", "method": "archive", "components": []}}'
        echo '{{"format": 2, "installed": '$installed', "files": {{"gone": 1}}, "directories": [], "levels": 0}}' \\
            >.gpufleet/toolkit.json
        echo junk >.gpufleet/cudnn.json
        chown -hR mallory: /usr/local/cuda-*
    """)
    junk = "find /usr/local/cuda-junk /usr/local/cuda-99.9 /srv/closed -printf '%p %u %s\\n' | sort"
    before = host.run(junk).stdout
    fleet.provision().succeeded()
    assert host.run("readlink -f /usr/local/cuda").stdout.strip() not in ("/usr/local/cuda-99.9", "/usr/local/cuda")
    assert set(host.run("cat /tmp/ran").stdout.split()) == {"mallory"}
    fleet.provision("-e", "gpufleet_hosts=all", playbook=UNINSTALL).succeeded()
    assert host.run(junk).stdout == before


@pytest.mark.parametrize("system", ["ubuntu", "rocky"])
def test_packages_are_not_changed_in_a_folder_that_was_given_to_a_user(fleet, system):
    host = fleet.start("node", os=system, gpus=["a100"])
    toolkit = {"version": "12.9", "components": ["compiler"]}
    fleet.ensure(host, "cuda_toolkit", **toolkit)
    host.run("""
        set -e; useradd mallory; mkdir -m 700 /srv/closed; echo "root's" >/srv/closed/nvcc
        cd /usr/local/cuda-12.9; install -d -o mallory samples; mv bin bin.old; ln -s /srv/closed bin
        chown -h mallory . bin
    """)
    for flags in (["--check"], []):
        result = fleet.module(host, "cuda_toolkit", *flags, state="absent", version="12.9")
        assert host.run("cat /srv/closed/nvcc", check=False).stdout == "root's\n"
        assert result["failed"] and "the user mallory can change /usr/local/cuda-12.9." in result["msg"]
    host.run("rm /srv/closed/nvcc")
    fleet.refused(host, "cuda_toolkit", "is missing or damaged", "the user mallory can change", **toolkit)
    host.run("cd /usr/local/cuda-12.9; chown root .; rm bin; mv bin.old bin")
    assert fleet.ensure(host, "cuda_toolkit", state="absent", version="12.9")["changed"]
    assert host.run("ls /usr/local/cuda-12.9").stdout.split() == ["samples"]


@pytest.mark.parametrize("system", ["ubuntu", "rocky"])
def test_an_apps_tree_is_worked_in_as_its_owner(fleet, system):
    host = fleet.start("node", os=system, gpus=["a100"])
    host.run("useradd --system apps; install -d -o apps -g apps -m 2775 /public/software")
    variables = {
        "cuda_toolkit_version": [
            {"version": "12.4", "prefix": HOME, "cudnn": {"src": str(cudnn_archive("9.1")), "remote_src": False}}
        ],
        "cuda_toolkit_modulefiles": "/public/software/modulefiles",
        "gpufleet_cache_dir": "/root/cache",
    }
    fleet.provision(**variables).succeeded()
    assert host.run("find /public/software ! -user apps").stdout == ""
    assert host.run(f"ls {HOME}/lib64/libcudnn.so.9 /public/software/modulefiles/cuda/12.4").stdout
    assert "changed=0" in fleet.provision(**variables).succeeded().output
    checks = fleet._call(host, "cuda_verify", {"checks": ["toolkit", "cudnn", "cudnn_handle"]}, ())["checks"]
    assert [(check["status"], check["figures"]["user"]) for check in checks] == [("passed", "apps")] * 3
    assert "/usr/local/cuda/bin" not in host.run("bash -lc 'echo $PATH'").stdout
    assert "/usr/local/cuda/bin" in host.run("runuser -u ops -- bash -lc 'echo $PATH'").stdout
    fleet.refused(host, "cuda_toolkit", "root would load libraries", version="12.9")

    host.run(f"chown -hR root: {HOME} /public/software/modulefiles/cuda; rm {HOME}/bin/nvcc")  # as root once did
    fleet.ensure(host, "cuda_toolkit", state="repaired", prefix=HOME, cache_dir="/public/software/cache")
    assert host.run(f"stat -c %U {HOME}/bin/nvcc /public/software/cache").stdout.split() == ["apps"] * 2
    removal = {"gpufleet_cache_dir": "/public/software/cache"}
    fleet.provision("-e", "gpufleet_hosts=all", playbook=UNINSTALL, **removal).succeeded()
    assert host.run("find /public/software ! -type d").stdout == ""
