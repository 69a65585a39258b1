"""examples/infra-repo, with the built collection installed into it, and the roles in a play of the user's."""

import os
import shutil

import pytest

from tests.lab import Lab

from .fleet import ROOT, Fleet, Run, loaded, tool

NODES = ("gpu01", "gpu02")


def install_example(folder):
    """Returns a function that runs its site.yml."""
    repo = shutil.copytree(ROOT / "examples/infra-repo", folder / "repo")
    in_repo = {"cwd": repo, "ANSIBLE_COLLECTIONS_PATH": str(repo / "collections")}
    Run(tool("ansible-galaxy", "collection", "build", ROOT, "--output-path", folder)).succeeded()
    (archive,) = folder.glob("gpufleet-nvidia-*.tar.gz")
    Run(tool("ansible-galaxy", "collection", "install", "--offline", archive, **in_repo)).succeeded()
    return lambda *flags: Run(tool("ansible-playbook", "site.yml", *flags, **in_repo)).succeeded()


def start_example(fleet):
    hosts = [*(fleet.start(name, gpus=["h100"]) for name in NODES), fleet.start("login01")]
    site = install_example(fleet.folder)
    shutil.copy(fleet.lab.inventory, fleet.folder / "repo/inventory/lab.yml")
    return site, hosts


def programs(host):
    return [path.name for path in host.root.glob("usr/local/bin/count-gpus-*")]


def test_the_example_runs_in_parts_and_whole(fleet):
    site, (first, second, login) = start_example(fleet)

    assert site("--limit", "login").changed == {"login01": 3}
    assert "hpc-team" in login.run("cat /etc/motd").stdout
    assert login.run("cat /etc/monitoring-token /etc/monitoring-token.changed").stdout == "example-token\n"
    assert site("--tags", "base").changed == {"gpu01": 2, "gpu02": 2, "login01": 0}
    assert fleet.mirror.requests() == []

    run = site("--tags", "nvidia_driver", "--limit", "gpu01")
    assert (list(run.rows), run.rows["gpu01"][2:]) == (["gpu01"], ["-", "-", "changed"])
    assert loaded(first) and not loaded(second) and not programs(first)

    run = site("--diff")
    assert {host: row[2] for host, row in run.rows.items()} == dict.fromkeys(NODES, "13.0")
    for host in (first, second):
        assert programs(host) == [f"count-gpus-{fleet.facts(host)['toolkits'][0]['version']}"]

    first.run("rm /usr/local/bin/count-gpus-*")
    fleet.mirror.clear()
    assert site("--tags", "gpu").changed == {"gpu01": 1, "gpu02": 0}
    assert programs(first) == programs(second)
    assert (set(site().changed.values()), fleet.mirror.requests()) == ({0}, [])


@pytest.mark.slow
def test_the_example_compiles_with_the_real_nvcc(tmp_path):
    with Lab(f"example-{os.getpid()}", real_cuda=True) as lab:
        site, (host, *__) = start_example(Fleet(lab, tmp_path))
        site("--limit", "gpu01")
        (program,) = programs(host)
        assert (host.root / "usr/local/bin" / program).read_bytes().startswith(b"\x7fELF")


def test_the_toolkit_is_planned_for_the_driver_that_is_there(fleet):
    host = fleet.start("node", gpus=["h100"])
    fleet.provision("--tags", "nvidia_driver", nvidia_driver_version=570).succeeded()

    run = fleet.provision("--skip-tags", "nvidia_driver", nvidia_driver_version=580, nvidia_driver_allow_replace=True)

    assert run.succeeded().rows["node"][2] == "12.8" and loaded(host)[0].startswith("570.")
    assert "passed" in fleet.provision("--tags", "verify").succeeded().checks["node"]


def test_check_mode_predicts_gpufleet_result_and_notify_works(fleet):
    fleet.start("node", gpus=["h100"])
    roles = [f"gpufleet.nvidia.{name}" for name in ("nvidia_driver", "cuda_toolkit", "cudnn")]
    imports = [{"import_role": {"name": role}, "notify": "Heard"} for role in roles]
    play = {
        "tasks": [*imports, {"debug": {"var": "gpufleet_result"}}],
        "handlers": [{"name": "Heard", "debug": {}}],
    }

    def result(*flags):
        run = fleet.play(play, *flags, cuda_toolkit_version=["12.9", "12.8"]).succeeded()
        found = run.results["node"]
        assert ("RUNNING HANDLER [Heard]" in run.output) == found["changed"], run.output
        return found

    predicted, real, again = result("--check"), result(), result()
    assert predicted == real and real["changed"] and again == {**real, "changed": False}
    assert [row["cuda_home"] for row in real["toolkits"]] == ["/usr/local/cuda-12.9", "/usr/local/cuda-12.8"]
    assert real["cuda_home"] == "/usr/local/cuda-12.9" and real["cudnn_version"].startswith("9.")
