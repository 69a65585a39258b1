"""GPU settings in the steps of an upgrade. The checks of the GPUs are the only part that is left out."""

import itertools

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.add_ons import UPGRADED_ADD_ONS
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.stack import STACK
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.upgrade import UPGRADE
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade import health
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.entry import take_step
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.schedulers import allocatable
from ansible_collections.gpufleet.nvidia.plugins.module_utils._verify.model import FAILED, PASSED, SKIPPED, Check
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.reports import reviewed

from tests.lab.guest import machine, mig
from tests.unit.installers.repository import NEW, OLD
from tests.unit.installers.test_kernel_update import RUN
from tests.unit.installers.test_kernel_update import node as upgradable  # noqa: F401

from .test_module import ALL, AS_HALVES, AS_MIXED, HALVES, MIXED, state

MODULE = {**STACK, **UPGRADED_ADD_ONS, **UPGRADE}, take_step
ADVANCE = {"step": UPGRADE["step"]._replace(required=False, default="advance")}


@pytest.fixture
def plug(upgradable, plug, monkeypatch):  # noqa: F811
    def with_checks(*models):
        node = plug(*models)
        node.bad_layout, unload = "none", node.host.unload

        def checks(options, **__):
            fails = node.bad_layout in node.layouts() or "Prohibited" in node.query("compute_mode")
            status = FAILED if fails else PASSED
            is_spared = "Exclusive_Process" in node.query("compute_mode") and not options.use_busy_gpus
            kinds = {"driver": status, "kernel": SKIPPED if is_spared else status}
            return [Check(kind, "GPU 0", found, "It is so.", "Look.", {}, None) for kind, found in kinds.items()]

        monkeypatch.setattr(health, "run_checks", checks)
        monkeypatch.setattr(node.host, "unload", lambda: (unload(), node.reload())[0])
        return node

    return with_checks


def step(node, name, settings=None, dry=False, **options):
    return node.host.run(MODULE, dry, step=name, run=RUN, gpu_settings=settings, **options)


def upgrade(node, settings=None, **options):
    """As the playbook does."""
    assert step(node, "prepare", settings, **options).work
    assert step(node, "begin", settings, **options).next == "drain"
    while (last := step(node, "advance", settings, **options)).next == "reboot":
        assert node.boots < 4
        node.reboot()
    assert last.next == "return", last
    step(node, "finish", settings, **options)
    return last


def after_a_boot(node):
    now = state(node)
    node.reboot()
    assert state(node) == now
    return now


@pytest.mark.parametrize("driver", [OLD, NEW])
def test_a_new_layout_and_its_rollback(plug, driver):
    node = plug("h100")
    node.converge(mig=HALVES)
    before = state(node)
    planned = step(node, "prepare", ALL, dry=True, driver_version=driver)
    assert planned.drains and "GPU 0: MIG {3g.40gb: 1, 1g.10gb: 4} is set after the drain." in planned.notes
    assert state(node) == before

    last = upgrade(node, ALL, driver_version=driver)
    assert (last.outcome, last.changes_mig, node.host.loaded) == ("upgraded", True, driver)
    assert reviewed({"drains": True}, vars(last), [])["changes_mig"]
    assert after_a_boot(node) == ([AS_MIXED], ["500.00, Exclusive_Process, Enabled, Enabled"], ["1200,1410"])
    assert step(node, "prepare", ALL, driver_version=driver).work is None
    assert node.set(**ALL).changes == []

    assert upgrade(node, ALL, rollback=True).outcome == "rolled back"
    assert (after_a_boot(node), node.host.loaded) == (before, OLD)


@pytest.mark.parametrize("driver", [OLD, NEW])
@pytest.mark.parametrize("before", [None, HALVES])
@pytest.mark.parametrize("failure", ["check", "creation"])
def test_a_layout_that_fails_goes_back(plug, driver, before, failure):
    node = plug("h100")
    node.converge(mig=before)
    earlier, node.bad_layout = state(node), AS_MIXED
    machine.put(mig.NO_ROOM, "19" if failure == "creation" else "")
    last = upgrade(node, ALL, driver_version=driver)
    assert ("Insufficient Resources" in last.error) == (failure == "creation")
    assert not reviewed({"drains": True}, vars(last), [])["changes_mig"]  # Kubernetes has to offer what it did before
    assert (last.outcome, after_a_boot(node), node.host.loaded) == ("rolled back", earlier, OLD)


def test_a_new_driver_keeps_what_was_set_by_hand(plug):
    node = plug("h100")
    node.converge(**ALL)
    for arguments in ("-pl 450", "mig -dci", "mig -dgi", "-mig 0"):
        node.smi(arguments)
    before = state(node)
    assert (upgrade(node, driver_version=NEW).outcome, state(node)) == ("upgraded", before)


def test_a_value_that_was_set_by_hand_is_kept_for_the_boot(plug):
    node = plug("h100")
    node.converge(power_limit=500)
    node.smi("-pl 450")
    upgrade(node, {"power_limit": 450})
    assert after_a_boot(node)[1][0].startswith("450.00")


def test_a_rollback_keeps_what_was_set_later(plug):
    node = plug("h100")
    upgrade(node, {"mig": HALVES, "power_limit": 500})
    node.converge(power_limit=450)
    upgrade(node, rollback=True)
    assert after_a_boot(node)[:2] == ([None], ["450.00, Default, Enabled, Disabled"])


def test_a_layout_that_cannot_fit_is_refused_before_the_drain(node):
    with pytest.raises(Refusal, match="does not fit"):
        step(node, "prepare", {"mig": {"7g.80gb": 2}})


def test_a_job_that_outlasts_the_drain_keeps_its_instance(node):
    node.converge(mig=HALVES)
    node.start("train", gpu=1)
    for name in ("prepare", "begin"):
        step(node, name, {"mig": MIXED})
    with pytest.raises(Refusal, match="still in use by train"):
        step(node, "advance", {"mig": MIXED}, drain_timeout=0)
    last = step(node, "cancel", {"mig": MIXED})
    assert (last.outcome, last.changes_mig, node.layouts()) == ("unchanged", False, [AS_HALVES] * 2)


def test_ecc_and_a_pending_mode_take_one_reboot(plug):
    node, settings = plug("a100"), {"ecc": False, "mig": {"7g.40gb": 1}}
    machine.put(mig.NO_RESET, "")
    with pytest.raises(Refusal, match=r"needs a reboot.*gpufleet_allow_reboot"):
        step(node, "prepare", settings)
    last = upgrade(node, {"mig": settings["mig"]})
    assert (last.outcome, node.query("mig.mode.pending")) == ("rolled back", ["Disabled"])
    assert "needs a reset of the GPU or a reboot" in last.error

    assert upgrade(node, settings, allow_reboot=True).outcome == "upgraded"
    assert (node.boots, node.layouts(), node.query("ecc.mode.current")) == (1, [[(0, "7g.40gb")]], ["Disabled"])


def test_a_gpu_that_is_to_prohibit_work_is_checked_first(node):
    last = upgrade(node, {"compute_mode": "prohibited"})
    assert (last.outcome, last.changes_mig, node.query("compute_mode")) == ("upgraded", False, ["Prohibited"] * 2)


def test_the_next_run_finishes_after_a_kill_at_any_step(plug):
    node, settings = plug("h100"), {"mig": {"7g.80gb": 1}}
    node.converge(mig=HALVES)
    for number in itertools.count():
        for name in ("prepare", "begin"):
            step(node, name, settings)
        if not node.host.is_killed(number, (MODULE[0] | ADVANCE, take_step), run=RUN, gpu_settings=settings):
            break
        assert (upgrade(node, settings).outcome, node.layouts()) == ("upgraded", [[(0, "7g.80gb")]])
        assert (upgrade(node, rollback=True).outcome, node.layouts()) == ("rolled back", [AS_HALVES])
    assert number > 3


def test_a_device_plugin_has_to_end_for_a_new_layout(node):
    uid, options = "0a1b2c3d-0000-1111-2222-333344445555", {"scheduler": "kubernetes", "drain_timeout": 0}
    node.host.put({"/proc/88/comm": "nvidia-device-p", "/proc/88/cgroup": f"0::/kubepods/besteffort/pod{uid}/a"})
    assert step(node, "prepare", {"power_limit": 500}, dry=True, **options).gpu_pods == []
    with pytest.raises(Refusal, match=r"device plugin has to start again.*evict_daemonsets"):
        step(node, "prepare", {"mig": HALVES}, **options)
    for name in ("prepare", "begin"):
        assert step(node, name, {"mig": HALVES}, evict_daemonsets=True, **options).gpu_pods == [uid]
    with pytest.raises(Refusal, match="still in use by nvidia-device-p"):
        step(node, "advance", {"mig": HALVES}, evict_daemonsets=True, **options)


def test_kubernetes_may_offer_other_gpus_after_a_new_layout():
    offered = {"nvidia.com/gpu": "0", "nvidia.com/mig-3g.40gb": "2"}
    node = {
        "metadata": {"annotations": {allocatable.NOTE: '{"nvidia.com/gpu": 1}'}},
        "status": {"allocatable": offered},
    }
    assert allocatable.missing(node) and not allocatable.missing(node, changes_mig=True)
    offered["nvidia.com/mig-3g.40gb"] = "0"
    assert allocatable.missing(node, changes_mig=True)
