"""The container toolkit, beside Debian's real Docker and containerd."""

import json

import pytest

from tests.lab.engines import DOCKER_SETTINGS, add_engines

from .fleet import JOB, driver_versions

pytestmark = pytest.mark.slow

MODULE = "nvidia_container_toolkit"
DAEMON_JSON = "/etc/docker/daemon.json"
THEIRS = {**DOCKER_SETTINGS, "labels": ["token=hunter2"], "runtimes": {"site": {"path": "/usr/sbin/runc"}}}
VARIABLES = {"gpufleet_container_toolkit": True, "cuda_toolkit_version": "none", "gpufleet_verify_checks": ["kernel"]}


def docker_host(fleet):
    host = fleet.start("node", gpus=["h100"])
    add_engines(host)
    host.write(DAEMON_JSON, json.dumps(THEIRS, indent=2) + "\n")
    host.run(f"chmod 640 {DAEMON_JSON}; systemctl start docker")
    return host


def docker(host):
    """Whether the running daemon has the runtime, and its default."""
    info = json.loads(host.run("docker info --format '{{json .}}'").stdout)
    assert "site" in info["Runtimes"] and info["Labels"] == THEIRS["labels"]
    return "nvidia" in info["Runtimes"], info["DefaultRuntime"]


def started(host):
    return host.run("systemctl show -p InvocationID docker containerd").stdout


def test_provision_sets_up_the_engines_and_restarts_only_if_allowed(fleet):
    host = docker_host(fleet)
    before, first_start = host.snapshot(), started(host)
    check = fleet.provision("--check", "--diff", **VARIABLES).succeeded()
    assert check.rows["node"][-1] == "would need a restart of containerd and docker"
    assert "+nvidia-container-toolkit 1.20.1-1" in check.output and "hunter2" not in check.output
    assert host.snapshot() == before

    for changes in (True, False):
        fleet.mirror.clear()
        run = fleet.provision(**VARIABLES).succeeded()
        assert run.rows["node"][-1] == "needs a restart of containerd and docker"
        assert (bool(run.changed["node"]), bool(fleet.mirror.requests())) == (changes, changes)
    assert "TASK [gpufleet.nvidia.nvidia_container_toolkit" not in run.output
    assert (started(host), docker(host)) == (first_start, (False, "runc"))
    assert host.run(f"stat -c %a {DAEMON_JSON}").stdout == "640\n"

    host.run("systemctl restart containerd")
    assert fleet.ensure(host, MODULE)["restart_required"] == ["docker"]
    engines = fleet.facts(host)["record"]["engines"]
    assert [(row["name"], row["has_runtime"], row["is_default"], row["restart_required"]) for row in engines] == [
        ("containerd", True, False, False),
        ("docker", True, False, True),
    ]
    assert fleet.ensure(host, MODULE, allow_restart=True)["changes"] == ["restart docker"]
    assert docker(host) == (True, "runc")
    assert not fleet.ensure(host, MODULE, allow_restart=True)["changed"]

    fleet.ensure(host, MODULE, allow_restart=True, set_as_default_runtime=True)
    assert docker(host) == (True, "nvidia")
    fleet.refused(host, MODULE, "default runtime", "allow_restart", state="absent")
    host.run("systemctl reset-failed")  # Docker's unit allows three starts a minute
    fleet.provision(
        **VARIABLES, nvidia_container_toolkit_state="absent", nvidia_container_toolkit_allow_restart=True
    ).succeeded()
    assert docker(host) == (False, "runc")
    after = host.snapshot()
    assert [
        name for name in (*after["packages"], *after["files"]) if "nvidia-container" in name or "-container." in name
    ] == []
    for path in (DAEMON_JSON, "/etc/containerd/config.toml"):
        assert after["files"][path] == before["files"][path]


def test_a_working_docker_keeps_working(fleet):
    host = docker_host(fleet)
    good = host.run(f"cat {DAEMON_JSON}").stdout
    host.write(DAEMON_JSON, good.replace("}\n}", "},\n}"))
    fleet.refused(host, MODULE, "daemon.json is broken", "line")

    host.write(DAEMON_JSON, json.dumps(DOCKER_SETTINGS))
    host.write("/etc/default/docker", "DOCKER_OPTS=--add-runtime=site=/usr/sbin/runc\n")
    host.run("systemctl restart docker")
    fleet.refused(host, MODULE, "--add-runtime")

    host.write(DAEMON_JSON, good)
    picky = f"[Service]\nRestart=no\nExecStartPre=/bin/sh -c '! grep -q nvidia {DAEMON_JSON}'\n"
    host.write("/etc/systemd/system/docker.service.d/picky.conf", picky)
    host.run("rm /etc/default/docker; systemctl daemon-reload; systemctl reset-failed; systemctl restart docker")
    result = fleet.module(host, MODULE, runtimes="docker", allow_restart=True)
    assert "docker failed to restart" in result["msg"] and "It runs again" in result["msg"]
    assert (host.run(f"cat {DAEMON_JSON}").stdout, docker(host)) == (good, (False, "runc"))


def test_versions_and_the_role_alone_on_dnf(fleet):
    host = fleet.start("node", os="rocky", gpus=["h100"])
    before = host.snapshot()
    fleet.refused(host, MODULE, "1.20.1, 1.17.8", version="1.9")
    fleet.refused(host, MODULE, "fingerprint", repo_key_fingerprint={"container": "0" * 40})

    role = {"role": "gpufleet.nvidia.nvidia_container_toolkit", "nvidia_container_toolkit_version": "1.17"}
    fleet.play({"roles": [role]}).succeeded()
    host.run("dnf -y upgrade '*nvidia*'", check=False)
    assert "1.17.8" in host.run("nvidia-ctk --version").stdout and driver_versions(host) == set()
    fleet.ensure(host, MODULE, version="1.20")
    assert "1.20.1" in host.run("nvidia-ctk --version").stdout
    fleet.ensure(host, MODULE, state="absent")
    after = host.snapshot()
    assert (after["packages"], after["holds"]) == (before["packages"], [])
    assert [path for path in after["files"] if "gpufleet" in path] == []


def spec_versions(host, path):
    return set(host.run(rf"grep -oP '\.so\.\K[0-9.]+' {path}").stdout.split())


def test_the_cdi_specification_follows_the_driver(fleet):
    host = fleet.start("node", gpus=["h100"])
    fleet.ensure(host, "nvidia_driver", version=570)
    fleet.ensure(host, MODULE, runtimes="podman")
    assert spec_versions(host, "/run/cdi/nvidia.yaml") == (old := driver_versions(host))

    host.run("nvidia-ctk cdi generate --output=/etc/cdi/site.json; cp /etc/cdi/site.json /root/old.json")
    host.run("sed 's,nvidia.com/gpu,management.nvidia.com/gpu,' /root/old.json >/etc/cdi/operator.json")
    replace = {"version": 580, "allow_replace": True}
    assert "generate /etc/cdi/site.json" in fleet.ensure(host, "nvidia_driver", "--check", **replace)["changes"]
    fleet.ensure(host, "nvidia_driver", **replace)
    assert (new := driver_versions(host)) != old
    assert spec_versions(host, "/run/cdi/nvidia.yaml") == spec_versions(host, "/etc/cdi/site.json") == new

    host.run("cp /root/old.json /etc/cdi/site.json")
    fleet.provision(cuda_toolkit_version="none").succeeded()
    assert spec_versions(host, "/etc/cdi/site.json") == new

    host.run("cp /root/old.json /etc/cdi/site.json")
    host.reboot()
    assert (spec_versions(host, "/etc/cdi/site.json"), spec_versions(host, "/etc/cdi/operator.json")) == (new, old)
    host.run("rm /etc/cdi/site.json")
    host.reboot()
    assert spec_versions(host, "/run/cdi/nvidia.yaml") == new
    assert not fleet.ensure(host, MODULE, runtimes="podman")["changed"]


def test_a_container_keeps_its_gpus(fleet):
    host = fleet.start("node", gpus=["h100"])
    fleet.ensure(host, "nvidia_driver")
    fleet.ensure(host, MODULE, version="1.17")
    host.run(JOB.replace("--unit=job", "--unit=docker-0123abcd"))  # as the cgroup of a container is named
    fleet.refused(host, MODULE, "sleep", "Drain", version="1.20")
    fleet.refused(host, MODULE, "sleep", "Drain", state="absent", allow_restart=True)
    assert fleet.ensure(host, MODULE)["changes"] == ["release 4 holds"]
