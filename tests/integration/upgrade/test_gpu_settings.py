"""What a site has set on its GPUs is there again after each way to reload the driver."""

import pytest

from tests.integration.install.fleet import loaded, runfile
from tests.lab import units

from .rollout import NEW, OLD, Rollout, fault, provisioned

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("upgrade-gpu-settings")]

FAILED = 2
OLDER = "580.95.05"
RUNFILES = ("570.211.01", OLDER)
SAVED = "/var/lib/gpufleet/gpu-settings.json"
NO_TOOLKIT = {"cuda_toolkit_version": "none", "cudnn_version": "none"}
SHOWN = "power.limit,compute_mode,accounting.mode,persistence_mode,mig.mode.current"
WATCHERS = "systemctl is-active nvidia-cdi-refresh.path nvidia-dcgm-exporter"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    hosts = {"node": {"os": "ubuntu", "gpus": ["h100", "h100"]}}
    with provisioned("settings", tmp_path_factory.mktemp("settings"), hosts, **NO_TOOLKIT) as fleet:
        node = fleet.lab.hosts["node"]
        node.run("nvidia-smi -i 1 -mig 1 && nvidia-smi mig -i 1 -cgi 9:4,19:1 -C")
        units.add_dcgm_exporter(node)
        units.add_cdi_refresh(node)
        yield fleet


@pytest.fixture
def node(fleet):
    node = fleet.lab.hosts["node"]
    node.run("for set in '-pl 400' '-c 3' '-am 1' '-pm 0'; do nvidia-smi -i 0 $set; done; nvidia-smi -i 1 -pl 550")
    return node


def settings(node, more=""):
    shown = node.run(f"nvidia-smi --query-gpu={SHOWN}{more} --format=csv,noheader; nvidia-smi -L; {WATCHERS}", False)
    return shown.stdout


def exporter_sees_the_instances(node):
    return node.run(f"cat {units.EXPORTER_SAW}").stdout.count("MIG ") == 2


def test_an_upgrade_and_its_rollback_keep_them(fleet, node):
    before = settings(node)
    assert "400.00 W, Exclusive_Process, Enabled, Disabled" in before
    dry_run = Rollout(fleet, "node", "--check", nvidia_driver_version=NEW).ends(node="would upgrade")

    Rollout(fleet, "node", nvidia_driver_version=NEW).ends(node="upgraded")
    assert settings(node) == before
    assert exporter_sees_the_instances(node)
    assert "power limit 400 W" in dry_run.closing and "locked clocks" in dry_run.closing

    # With no GPU to run a kernel on, as between the jobs of some sites.
    node.run("nvidia-smi -c 2")
    before = settings(node)
    reboots = {"gpufleet_allow_reboot": True, "gpufleet_upgrade_always_reboot": True}
    Rollout(fleet, "node", gpufleet_upgrade_rollback=True, **reboots).ends(node="rolled back")
    assert settings(node) == before
    assert exporter_sees_the_instances(node)
    node.run(f"nvidia-smi -c 0; test ! -e {SAVED}")


def test_a_node_is_out_of_service_until_they_are_back(fleet, node):
    node.run("nvidia-smi -i 0 -ac 2619,1410")  # the new driver has no application clocks
    before = settings(node, ",clocks.applications.graphics")
    # It has a GPU open just when the node has to go back.
    helper = (
        "[Service]\nExecStart=sh -c 'exec sleep 10 </dev/nvidia0'\n[Install]\nWantedBy=nvidia-dcgm-exporter.service"
    )
    node.write("/etc/systemd/system/helper.service", helper)
    node.run("systemctl enable helper")
    with fault(node, f"smi-ignores-{OLD}", "-pl"):
        run = Rollout(fleet, "node", nvidia_driver_version=NEW).ends(FAILED, node="failed")
        assert "application clocks 2619,1410" in run.closing and "power limit 400 W" in run.closing
        assert "gpu_settings_lost" in fleet.problems(node)
    node.run("systemctl disable --now helper")
    Rollout(fleet, "node", nvidia_driver_version=NEW).ends(FAILED, node="rolled back")
    assert settings(node, ",clocks.applications.graphics") == before
    assert fleet.problems(node) == []

    accepted = {"nvidia_driver_version": NEW, "gpufleet_upgrade_accept": "lost_settings"}
    assert "application clocks 2619,1410" in Rollout(fleet, "node", **accepted).ends(node="upgraded").closing
    assert "400.00 W" in settings(node)
    Rollout(fleet, "node", gpufleet_upgrade_rollback=True).ends(node="rolled back")


def test_replacing_the_driver_keeps_them(fleet, node):
    node.run("nvidia-smi -i 0 -ac 2619,1410")
    before = settings(node, ",clocks.applications.graphics")
    notes = fleet.ensure(node, "nvidia_driver", "--check", version=OLDER, allow_replace=True)["notes"]
    fleet.ensure(node, "nvidia_driver", version=OLDER, allow_replace=True)
    assert settings(node, ",clocks.applications.graphics") == before
    assert exporter_sees_the_instances(node)
    assert "MIG" in str(notes)
    fleet.settled(node, version=OLDER)


def test_a_reboot_by_hand_is_followed_by_a_run_that_restores_them(fleet, node):
    parameters = {"module_parameters": {"NVreg_EnableMSI": 0}}
    assert fleet.ensure(node, "nvidia_driver", **parameters)["reboot_required"]
    node.run("nvidia-smi -i 0 -pl 380")
    assert fleet.ensure(node, "nvidia_driver", **parameters)["reboot_required"]
    before = settings(node)
    node.reboot()
    assert fleet.problems(node) == ["gpu_settings_lost"]
    node.run("nvidia-smi -i 1 -pl 500")  # the later word of the site
    fleet.ensure(node, "nvidia_driver", **parameters)
    assert settings(node) == before.replace("550.00", "500.00")
    assert exporter_sees_the_instances(node)
    assert fleet.problems(node) == []
    fleet.settled(node, **parameters)


def test_provision_restores_them_after_its_own_reboot_and_after_the_site_s(fleet, node):
    def provision(value, **more):
        parameters = {"NVreg_EnableMSI": value}
        return fleet.provision("--limit=node", nvidia_driver_module_parameters=parameters, **NO_TOOLKIT, **more)

    before = settings(node)
    value = int("EnableMSI: 0" in node.run("cat /proc/driver/nvidia/params").stdout)
    provision(value, gpufleet_allow_reboot=True).succeeded()
    assert f"EnableMSI: {value}" in node.run("cat /proc/driver/nvidia/params").stdout
    assert settings(node) == before
    assert "restores the GPU settings" in provision(1 - value).output
    node.reboot()
    provision(1 - value).succeeded()
    assert settings(node) == before
    node.run(f"test ! -e {SAVED}")


def test_a_repair_keeps_them(fleet, node):
    before = settings(node)
    # An idle GPU may forget them when its persistence daemon stops, as the package's scripts make it.
    forgets = "/run/systemd/system/nvidia-persistenced.service.d/forgets.conf"
    node.run(f"mkdir -p {forgets.rpartition('/')[0]}")
    node.write(forgets, "[Service]\nExecStopPost=sh -c 'nvidia-smi -i 0 -pl 700 && touch /run/forgot'\n")
    node.run("systemctl daemon-reload; rm /usr/bin/nvidia-persistenced")
    assert fleet.ensure(node, "nvidia_driver")["changed"]
    node.run(f"rm /run/forgot {forgets} && systemctl daemon-reload && test ! -e {SAVED}")
    assert settings(node) == before


def test_a_layout_that_cannot_be_read_is_not_erased(fleet, node):
    before, version = settings(node), OLD if loaded(node)[0] == OLDER else OLDER
    node.write("/usr/local/sbin/nvidia-smi", '#!/bin/sh\n[ "$1" != mig ] && exec /usr/bin/nvidia-smi "$@"\n')
    node.run("chmod +x /usr/local/sbin/nvidia-smi")
    try:
        assert (
            "MIG layout" in fleet.module(node, "nvidia_driver", "--check", version=version, allow_replace=True)["msg"]
        )
        fleet.refused(node, "nvidia_driver", "MIG layout", version=version, allow_replace=True)
    finally:
        node.run("rm /usr/local/sbin/nvidia-smi")
    assert settings(node) == before


def test_a_runfile_s_replacement_and_its_take_over_keep_them(fleet):
    node = fleet.start("runfile", gpus=["h100"])
    fleet.ensure(node, "nvidia_driver", **fleet.download(runfile(RUNFILES[0])))
    node.run("nvidia-smi -pl 400 && nvidia-smi -mig 1 && nvidia-smi mig -cgi 9 -C")
    before = settings(node)
    fleet.ensure(node, "nvidia_driver", allow_replace=True, **fleet.download(runfile(RUNFILES[1])))
    assert settings(node) == before
    fleet.ensure(node, "nvidia_driver", source="nvidia", take_over=True)
    assert settings(node) == before
