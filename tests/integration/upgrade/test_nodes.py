"""Two nodes with a toolkit and cuDNN: Kubernetes, the site's own tasks, libraries, and what is refused beforehand."""

import shutil
import time

import pytest
import yaml

from tests.integration.install.fleet import JOB
from tests.lab.schedulers import Kubernetes, wait_until

from .rollout import NEW, OLD, PACKAGE_CACHE, PATIENCE, Rollout, fault, journal, provisioned, state, wholly

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("upgrade-nodes")]

NODES = {"apt": {"os": "ubuntu", "gpus": ["h100"]}, "dnf": {"os": "rocky", "gpus": ["a100"]}}
VARIABLES = {"cuda_toolkit_version": "12.8", "cudnn_version": "9.10"}
BOTH = "apt,dnf"
FAILED = 2
# A module of someone else's that depends on the driver, as GDRCopy's does.
GDRDRV = (
    "cd /usr/lib/lab && python3 -Bc 'from guest import machine as m; "
    'm.save({**m.loaded(), "gdrdrv": {"depends": ["nvidia"]}})\''
)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with provisioned("nodes", tmp_path_factory.mktemp("nodes"), NODES, **VARIABLES) as fleet:
        yield fleet


@pytest.fixture
def hosts(fleet):
    yield fleet.lab.hosts
    fleet.mirror.heal()


@pytest.fixture
def site_tasks(fleet):
    """Task files that log their calls, named as relative paths."""
    log = fleet.folder / "calls"
    log.write_text("")
    for kind in ("drain", "resume"):
        task = {"shell": f"echo {kind} {{{{ inventory_hostname }}}} >>{log}", "delegate_to": "localhost"}
        (fleet.folder / f"{kind}.yml").write_text(yaml.safe_dump([task]))
    return {"gpufleet_upgrade_drain_tasks": "drain.yml", "gpufleet_upgrade_resume_tasks": "resume.yml"}, log


def both(outcome):
    return dict.fromkeys(NODES, outcome)


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba on PATH")
def test_kubernetes_waits_for_jobs_and_budgets_and_keeps_a_foreign_cordon(fleet, hosts, tmp_path):
    with Kubernetes(tmp_path, list(NODES)) as cluster:
        for pod, owner in {"web": "ReplicaSet", "train": "Job", "plugin": "DaemonSet"}.items():
            cluster.run_pod(pod, "apt", owner)
        cluster.protect("web")
        cluster.kubectl("cordon", "k8s-dnf")
        settings = {**cluster.variables, "nvidia_driver_version": 590, "gpufleet_upgrade_evict_daemonsets": True}

        cluster.set_status("node/k8s-apt", allocatable={"nvidia.com/gpu": "1"})
        cluster.run_pod("db", "apt", "StatefulSet", volumes=[{"name": "data", "emptyDir": {}}])
        assert "default/db" in Rollout(fleet, "apt", "--check", **settings).ends(FAILED, apt="refused").closing
        cluster.kubectl("delete", "pod", "db")

        run = Rollout(fleet, "apt", **settings, gpufleet_upgrade_drain_timeout=2).ends(FAILED, apt="unchanged")
        assert "pod default/train" in run.closing
        assert (cluster.pods(), cluster.cordoned()) == ({"web", "train", "plugin"}, {"dnf"})

        run = Rollout(fleet, BOTH, **settings).until("Check that the plan still holds")
        wait_until("the cordon", lambda: "apt" in cluster.cordoned(), pause=2)
        cluster.set_status("pod/train", phase="Succeeded")
        wait_until("the evictions", lambda: "train" not in cluster.pods(), pause=2)
        time.sleep(6)  # kubectl tries again every 5 s
        assert ("web" in cluster.pods(), journal(hosts["apt"])["phase"]) == (True, "draining")
        cluster.allow_disruption("web")
        run.until(lambda: journal(hosts["apt"])["phase"] == "switching")
        assert cluster.pods() == {"plugin"}
        assert {"key": "gpufleet.nvidia/upgrade", "effect": "NoExecute"} in cluster.node("apt")["spec"]["taints"]
        cluster.set_status("node/k8s-apt", allocatable={"nvidia.com/gpu": "0"})
        wait_until(
            "the end of the taint", lambda: "gpufleet" not in str(cluster.node("apt")["spec"]), PATIENCE, pause=2
        )
        time.sleep(5)
        assert "apt" in cluster.cordoned()
        cluster.set_status("node/k8s-apt", allocatable={"nvidia.com/gpu": "1"})
        run.ends(**both("upgraded"))
        assert "Someone else had taken it out of service" in run.closing
        assert cluster.cordoned() == {"dnf"}
        assert not [name for name in NODES if "gpufleet" in str(cluster.node(name))]
        assert {wholly(host) for host in hosts.values()} == {NEW}

        # Down again by version, and to the other modules on the way.
        settings.update(nvidia_driver_version=OLD, nvidia_driver_kernel_modules="proprietary")
        run = Rollout(fleet, BOTH, **settings).ends(**both("upgraded"))
        assert {row[1] for row in run.rows.values()} == {f"{OLD} proprietary"}
        assert {wholly(host) for host in hosts.values()} == {OLD}
        assert cluster.cordoned() == {"dnf"}
    again = fleet.provision(nvidia_driver_version=OLD, **VARIABLES).succeeded()
    assert again.changed == both(0)


def test_libraries_need_a_drain_only_where_a_replaced_file_is_in_use(fleet, hosts, site_tasks):
    tasks, calls = site_tasks
    hosts["apt"].run(JOB)
    loads = "import ctypes, time; ctypes.CDLL('libcudnn.so.9'); time.sleep(9999)"
    hosts["dnf"].run(f'systemd-run --unit=serving python3 -c "{loads}"; sleep 2')
    before = {name: state(host) for name, host in hosts.items()}
    settings = {**tasks, "cuda_toolkit_version": "12.9", "cudnn_version": "9.14", "gpufleet_upgrade_drain_timeout": 2}

    run = Rollout(fleet, BOTH, **settings).ends(FAILED, apt="upgraded", dnf="unchanged")
    assert run.rows["apt"] == ["CUDA 12.8; cuDNN 9.10.2", "CUDA 12.8, 12.9; cuDNN 9.14.0", "upgraded", "-"]
    assert "serving.service" in run.closing
    assert calls.read_text() == "drain dnf\nresume dnf\n"
    assert hosts["apt"].run("systemctl is-active job; readlink -f /usr/local/cuda").stdout.split() == [
        "active",
        "/usr/local/cuda-12.9",
    ]
    assert state(hosts["dnf"]) == before["dnf"]

    Rollout(fleet, BOTH, **settings, gpufleet_upgrade_kill=True).ends(apt="up to date", dnf="upgraded")
    assert hosts["dnf"].run("systemctl is-active serving", check=False).returncode
    assert fleet.provision(cuda_toolkit_version="12.9", cudnn_version="9.14").succeeded().changed == both(0)

    Rollout(fleet, BOTH, **tasks, gpufleet_upgrade_rollback=True).ends(**both("rolled back"))
    for name, host in hosts.items():
        assert state(host) == before[name]
    hosts["apt"].run("systemctl stop job")


def test_a_module_that_will_not_unload_takes_a_reboot_each_way_that_it_must(fleet, hosts, site_tasks):
    (tasks, calls), node = site_tasks, hosts["apt"]
    node.run(GDRDRV)
    run = Rollout(fleet, "apt", **tasks, nvidia_driver_version=590).ends(FAILED, apt="refused")
    assert "the kernel module gdrdrv uses the driver" in run.closing
    assert calls.read_text() == ""

    node.write("/etc/systemd/system/model.service", "[Service]\nExecStart=sh -c 'exec sleep 9999 </dev/nvidia0'\n")
    node.run("systemctl start model")
    with fault(node, f"cuda-fault-{NEW}", "cuInit 999"):
        before = state(node)
        allowed = {"gpufleet_allow_reboot": "yes", "gpufleet_upgrade_services": "model, absent.service"}
        run = Rollout(fleet, "apt", **tasks, **allowed, nvidia_driver_version=590).ends(FAILED, apt="rolled back")
        assert state(node) == before
    assert "Verify after the reboot" in run.output
    assert calls.read_text() == "drain apt\nresume apt\n"
    node.run("systemctl is-active model && systemctl stop model")


def test_a_node_with_no_way_back_is_refused_unless_that_is_accepted(fleet, hosts):
    node = hosts["apt"]
    build = "p=/tmp/p/DEBIAN; mkdir -p $p; dpkg-query -s nvidia-modprobe | grep -v '^Status' >$p/control"
    own = f"{build}; sed -i 's/^Version: .*/&site1/' $p/control; dpkg-deb -b /tmp/p /tmp/p.deb"
    node.run(f"set -e; {own}; dpkg -i /tmp/p.deb; apt-mark hold nvidia-modprobe")
    for flags in (["--check"], []):
        run = Rollout(fleet, "apt", *flags, nvidia_driver_version=590).ends(FAILED, apt="refused")
        assert f"There is no way back: no repository has nvidia-modprobe {OLD}-1ubuntu1site1" in run.closing
    Rollout(fleet, "apt", nvidia_driver_version=590, gpufleet_upgrade_accept="no_way_back").ends(apt="upgraded")
    assert "has no copy" in Rollout(fleet, "apt", gpufleet_upgrade_rollback=True).ends(FAILED, apt="refused").closing

    # A branch means its newest, and what an earlier upgrade kept is pruned.
    Rollout(fleet, "apt", nvidia_driver_version="580.95.05").ends(apt="upgraded")
    assert Rollout(fleet, "apt", nvidia_driver_version=580).ends(apt="upgraded").rows["apt"][1].startswith(OLD)
    assert NEW not in node.run(f"ls {PACKAGE_CACHE}").stdout


def test_an_upgrade_that_got_nowhere_leaves_the_way_back_of_the_one_before(fleet, hosts):
    node, before = hosts["dnf"], state(hosts["dnf"])
    image = next(node.disk.glob("boot/initramfs-*.img"))
    built = image.stat().st_mtime
    Rollout(fleet, "dnf", nvidia_driver_version=590).ends(dnf="upgraded")
    assert "stream=590" in (node.disk / "etc/dnf/modules.d/nvidia-driver.module").read_text()
    assert image.stat().st_mtime > built
    node.run(JOB)
    Rollout(fleet, "dnf", nvidia_driver_version=595, gpufleet_upgrade_drain_timeout=0).ends(FAILED, dnf="unchanged")
    node.run("systemctl stop job")
    run = Rollout(fleet, "dnf", gpufleet_upgrade_rollback=True).ends(dnf="skipped: No upgrade to roll back")
    assert f"also set nvidia_driver_version: {OLD}" in run.closing
    fleet.mirror.fail(".")
    Rollout(fleet, "dnf", gpufleet_upgrade_rollback=True, nvidia_driver_version=OLD).ends(dnf="rolled back")
    assert state(node) == before


def test_what_stands_in_the_way_is_found_before_any_drain(fleet, hosts, site_tasks):
    (tasks, calls), node = site_tasks, hosts["dnf"]
    before = state(node)

    def refusal(**variables):
        return Rollout(fleet, "dnf", nvidia_driver_version=590, **variables).ends(FAILED, dnf="refused").closing

    node.write("/tmp/smi", "#!/bin/sh\necho 'Failed to initialize NVML: Insufficient Permissions'; exit 4\n")
    node.run("chmod +x /tmp/smi && mount --bind /tmp/smi /usr/bin/nvidia-smi")
    assert "cuda_verify could not check a new driver here" in refusal(**tasks)
    node.run("umount /usr/bin/nvidia-smi; mkdir /tmp/small; mount -t tmpfs -o size=16k small /tmp/small")
    assert "of free space" in refusal(**tasks, gpufleet_cache_dir="/tmp/small")
    assert "gpufleet_upgrade_resume_tasks names no file" in refusal(gpufleet_upgrade_drain_tasks="drain.yml")
    node.run("cp /bin/sleep /tmp/slurmd && systemd-run --unit=pretender /tmp/slurmd 9999")
    assert "Set gpufleet_upgrade_scheduler: slurm" in refusal()
    node.run("systemctl stop pretender")
    assert (calls.read_text(), state(node)) == ("", before)

    assert "gpufleet_hosts" in Rollout(fleet, None).ends(4).output
    assert "gpufleet_serial cannot be 'few'" in Rollout(fleet, "dnf", "-e", "gpufleet_serial=few").ends(FAILED).output
