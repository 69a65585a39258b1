"""nvidia_gpu_settings, and the command that its unit runs."""

import itertools
import re

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._commands import archive
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.host import read_host
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.record_facts import read_record_facts
from ansible_collections.gpufleet.nvidia.plugins.module_utils._settings import command, kept
from ansible_collections.gpufleet.nvidia.plugins.module_utils._settings.drift import settings_drift

from tests.lab.guest import machine, mig
from tests.unit.installers.conftest import DRIVER, PLAN, UNINSTALL
from tests.unit.installers.programs import Programs
from tests.unit.installers.repository import NEW, OLD
from tests.unit.installers.scratch_host import ScratchMachine

from .node import SETTINGS

MIXED, HALVES = {"3g.40gb": 1, "1g.10gb": 4}, {"3g.40gb": 2}
AS_MIXED = [*((start, "1g.10gb") for start in range(4)), (4, "3g.40gb")]
AS_HALVES = [(0, "3g.40gb"), (4, "3g.40gb")]
ALL = {"mig": MIXED, "power_limit": 500, "compute_mode": "exclusive_process", "clocks": [1200, 1410]}


def state(node):
    return node.layouts(), node.query("power.limit,compute_mode,ecc.mode.pending,mig.mode.pending"), node.locked()


def refused(node, words, **options):
    node.host.write(command.LOCK)
    files, node.changes = node.host.files(), []
    for dry in (True, False):
        with pytest.raises(Refusal, match=words):
            node.set(dry=dry, **options)
    assert (node.changes, node.host.files()) == ([], files)


def test_settings_are_set_come_back_and_are_taken_back(node):
    files, bare = {path for path in node.host.files() if not path.startswith(("/state", "/run", "/proc"))}, state(node)
    node.converge(**ALL)
    expected = [AS_MIXED] * 2, ["500.00, Exclusive_Process, Enabled, Enabled"] * 2, ["1200,1410"] * 2
    assert state(node) == expected
    node.reload()
    assert (state(node), node.command(), state(node)) == (bare, (0, ""), expected)
    assert (node.reboot(), state(node), node.set(**ALL).changes) == ((0, ""), expected, [])

    node.smi("-i 1 -pl 450")
    node.converge(state="absent")
    assert state(node) == (bare[0], [bare[1][0], bare[1][1].replace("700", "450")], bare[2])
    assert {path for path in node.host.files() if not path.startswith(("/state", "/run", "/proc"))} == files


def test_a_setting_that_is_left_out_stays(node):
    node.converge(mig=MIXED)
    node.converge(power_limit=400)
    node.reboot()
    assert (node.layouts(), node.query("power.limit")) == ([AS_MIXED] * 2, ["400.00"] * 2)


def test_gpus_by_index_model_and_uuid(plug):
    node = plug("h100", "a100", "h100", "t4")
    entries = [{"gpus": "h100", "power_limit": 600}, {"gpus": [node.gpus[2]["uuid"]], "power_limit": 550}]
    entries += [{"gpus": "1", "clocks": {"memory": 1215}}, {"gpus": ["A10", "B200"], "power_limit": 111}]
    node.converge(compute_mode="prohibited", per_gpu=entries)
    assert node.query("power.limit") == ["600.00", "400.00", "550.00", "70.00"]
    assert (node.query("compute_mode"), node.locked("mem")) == (["Prohibited"] * 4, [None, "1215,1215", None, None])


@pytest.mark.parametrize("typed", ["H1OO", "h10o", "HI00", "Hl00 80GB"])
def test_a_letter_for_a_digit_is_not_taken_for_another_model(plug, typed):
    refused(plug("h100"), f"names the model {typed.lower()}", per_gpu=[{"gpus": typed, "power_limit": 500}])


def test_mig_for_all_passes_over_a_gpu_without_it(plug):
    node = plug("t4", "h100")
    refused(node, r"GPU 0 \(Tesla T4\) has no MIG", per_gpu=[{"gpus": 0, "mig": HALVES}])
    node.converge(mig=HALVES)
    assert node.layouts() == [None, AS_HALVES]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mig": {"3g.40gb": 2, "1g.10gb": 1}}, r"does not fit on GPU 0.*such as \{3g.40gb: 2\}"),
        ({"mig": {"1g.5gb": 7}}, "no MIG profile 1g.5gb.*Use 1g.10gb, "),
        ({"mig": {"4c.3g.40gb": 1}}, "no MIG profile"),
        ({"mig": MIXED, "power_limit": 701}, "Give 200 to 700"),
        ({"clocks": 2000}, "at most 1980 MHz"),
        ({"clocks": 141}, "at least 345 MHz"),
        ({"per_gpu": [{"gpus": "GPU-5c3d", "ecc": False}]}, "which is not here"),
        ({"clocks": {"memory": 1593}}, "cannot lock its memory clock"),
        ({"per_gpu": [{"gpus": [2], "ecc": False}]}, "names GPU 2, which is not here"),
    ],
)
def test_what_cannot_be_is_refused_before_any_change(node, options, words):
    refused(node, words, **options)


def test_a_busy_gpu_is_never_changed(plug):
    node = plug("h100", "h100", minors=[1, 0])
    node.converge(per_gpu=[{"gpus": 0, **ALL}])
    node.start("train", gpu=0)
    for options in ({"power_limit": 400}, {"mig": HALVES}, {"state": "absent"}):
        refused(node, r"GPU 0 .* is in use by train .*upgrade", **options)
    node.converge(**ALL)
    assert node.layouts() == [AS_MIXED] * 2
    assert not [call for call in node.changes if node.gpus[0]["uuid"] in call]


def test_a_matching_layout_keeps_its_places_also_after_a_boot(node):
    node.smi("-mig 1")
    node.smi("mig -cgi 19:6,9:0 -C")
    node.converge(mig={"3g.40gb": 1, "1g.10gb": 1})
    assert node.changes == []
    node.reboot()
    assert node.layouts() == [[(0, "3g.40gb"), (6, "1g.10gb")]] * 2


@pytest.mark.parametrize(("daemon", "scheduler"), [("slurmd", "slurm"), ("kubelet", "kubernetes")])
def test_under_a_scheduler_only_a_first_layout_is_made(node, daemon, scheduler):
    node.start(daemon)
    node.converge(per_gpu=[{"gpus": 0, "mig": {"1g.10gb": 2}}])
    for layout in (HALVES, False, {"1g.10gb": 3}):
        refused(node, f"{daemon} runs on this node.*gpufleet_upgrade_scheduler: {scheduler}", mig=layout)
    node.converge(power_limit=300)
    node.start("train", gpu=0)
    refused(node, "in use by train", per_gpu=[{"gpus": 1, "mig": HALVES}])


@pytest.mark.parametrize("before", [None, HALVES])
def test_a_failure_half_way_leaves_the_earlier_settings(node, before):
    node.converge(mig=before, power_limit=600)
    earlier = state(node)
    machine.put(mig.NO_ROOM, "19")
    with pytest.raises(Refusal, match=r"(?s)did not take effect.*Insufficient Resources.*earlier settings again"):
        node.set(**ALL)
    assert state(node) == earlier
    assert (node.reboot(), state(node)) == ((0, ""), earlier)


@pytest.mark.parametrize(("flag", "options"), [("-pl", {"power_limit": 300}), ("-lgc", {"clocks": 1410})])
def test_a_warning_with_status_0_is_a_failure(node, monkeypatch, flag, options):
    smi, warning = Programs.nvidia_smi, "It is not supported for GPU 0.\nTreating as warning and moving on.\nAll done."
    monkeypatch.setattr(Programs, "nvidia_smi", staticmethod(lambda *words: warning if flag in words else smi(*words)))
    with pytest.raises(Refusal, match=r"(?s)did not take effect.*not supported"):
        node.set(**options)
    assert not node.host.path(kept.PATH).exists()


def test_the_next_run_finishes_after_a_kill_at_any_step(plug):
    node = plug("h100")
    for step in itertools.count():
        node.set(mig=HALVES, power_limit=600)
        was_killed = node.host.is_killed(step, SETTINGS, mig=MIXED, power_limit=500)
        node.set(mig=MIXED, power_limit=500)
        assert (node.layouts(), node.query("power.limit")) == ([AS_MIXED], ["500.00"])
        if not was_killed:
            break
    assert step > 10


def test_a_first_layout_that_was_interrupted_is_finished_under_a_scheduler(node):
    node.start("slurmd")
    assert node.host.is_killed(5, SETTINGS, mig=MIXED) and node.layouts()[0] not in (None, AS_MIXED)
    node.set(mig=MIXED)
    assert node.layouts() == [AS_MIXED] * 2


def test_amperes_pending_mode_and_ecc_wait_for_a_reboot(plug):
    node, options = plug("a100"), {"mig": {"3g.20gb": 2}, "ecc": False}
    machine.put(mig.NO_RESET, "")
    assert node.set(dry=True, **options).reboot_required
    for result in (node.converge(**options), node.set(**options)):
        assert result.reboot_required
        assert "MIG mode of GPU 0 needs a reset of the GPU or a reboot. The new ECC mode" in result.notes[0]
    node.reboot()
    assert (node.layouts(), node.query("ecc.mode.current")) == ([[(0, "3g.20gb"), (4, "3g.20gb")]], ["Disabled"])
    assert not node.converge(**options).reboot_required


def test_a_driver_that_lists_profiles_only_with_mig_on(plug):
    node = plug("h100", version="550.127.05")
    with pytest.raises(Refusal, match=r"(?s)does not fit.*earlier settings again"):
        node.set(mig={"7g.80gb": 2})
    assert node.layouts() == [None]
    node.set(mig=MIXED)
    assert (node.reboot(), node.layouts()) == ((0, ""), [AS_MIXED])


def test_the_command_destroys_nothing_and_follows_a_replaced_gpu(node):
    node.converge(mig=MIXED, power_limit=500)
    for arguments in ("mig -i 0 -dci", "mig -i 0 -dgi", "mig -i 0 -cgi 9,9 -C"):
        node.smi(arguments)
    assert "another MIG layout, which stays" in node.command()[1]
    assert node.layouts() == [AS_HALVES, AS_MIXED]

    node.plug_in(["h100", "a100"], serial="replaced")
    assert (node.reboot()[0], node.layouts(), node.query("power.limit")) == (0, [AS_MIXED, None], ["500.00", "400.00"])


def test_the_command_fails_for_a_busy_gpu_and_a_damaged_file(node):
    node.converge(power_limit=500)
    node.reload()
    node.start("train", gpu=1)
    assert (node.command()[0], node.query("power.limit")) == (1, ["500.00", "700.00"])
    node.host.write(kept.PATH, node.host.path(kept.PATH).read_text().replace('"500"', '"500 -r"'))
    assert "damaged" in node.command()[1]


def test_the_command_needs_nothing_of_ansible():
    sources = archive.sources_of(command).values()
    assert not [text for text in sources if re.search(r"^\s*(from|import) (ansible|yaml)", text, re.MULTILINE)]


def test_locked_clocks_come_back_when_the_driver_is_replaced(plug, monkeypatch):
    node = plug("h100")
    node.converge(**ALL)
    before, unload = state(node), node.host.unload
    monkeypatch.setattr(node.host, "unload", lambda: (unload(), node.reload())[0])
    node.host.run(DRIVER, version=NEW, allow_replace=True)
    assert (node.host.loaded, state(node)) == (NEW, before)


def test_cdi_and_the_exporter_follow_the_layout(node, monkeypatch):
    def generate(_programs, _cdi, _generate, output):
        machine.put(node.host.root / output.removeprefix("--output="), f"kind: nvidia.com/gpu\n# {node.layouts()}\n")

    monkeypatch.setattr(Programs, "nvidia_ctk", generate)
    exporter, spec = "nvidia-dcgm-exporter.service", node.host.path("/etc/cdi/nvidia.yaml")
    node.host.put({"/usr/bin/nvidia-ctk": "", f"/etc/systemd/system/{exporter}": ""})
    node.host.update("units", {exporter: 1})
    generate(None, "", "", str(spec))
    result = node.converge(mig=HALVES)
    assert result.changes[-5:] == [
        f"stop {exporter}",
        *(f"set MIG {{3g.40gb: 2}} on GPU {index}" for index in (0, 1)),
        "generate /etc/cdi/nvidia.yaml",
        f"start {exporter}",
    ]
    assert str([AS_HALVES] * 2) in spec.read_text() and result.notes == []

    with monkeypatch.context() as broken, pytest.raises(Refusal, match="could not generate"):
        broken.setattr(Programs, "nvidia_ctk", lambda *_: (1, "no"))
        node.set(mig=MIXED)
    node.converge(mig=MIXED)
    assert str([AS_MIXED] * 2) in spec.read_text() and exporter in node.host.read("units")


def test_no_first_layout_under_a_slurm_job_that_has_not_opened_its_gpu(node):
    node.start("slurmd")
    node.host.put({"/proc/77/comm": "slurmstepd", "/proc/77/cmdline": "slurmstepd: [12.batch]"})
    node.host.write("/proc/77/status", "Uid:\t0\t0\t0\t0\n")
    refused(node, "Slurm runs a job", mig=HALVES)


def test_the_plan_of_a_bare_host_and_of_a_finished_one(host, request):
    options = {"driver_version": OLD, "manage": ["driver"], "gpu_settings": {"mig": MIXED}}
    assert host.run(PLAN, dry=True, **options).steps["settings"][0]["mig"] == MIXED
    with pytest.raises(Refusal, match="need a driver that runs"):
        host.run(SETTINGS, mig=MIXED)
    request.getfixturevalue("plug")("h100").set(mig=MIXED)
    assert host.run(PLAN, dry=True, **options).steps["settings"] == []


def test_uninstall_takes_back_what_the_gpu_itself_keeps(plug):
    node = plug("a100")
    node.converge(mig={"7g.40gb": 1}, ecc=False)
    node.host.run(UNINSTALL)
    assert node.query("mig.mode.pending,ecc.mode.pending") == ["Disabled, Enabled"]
    assert not [path for path in node.host.files() if "gpu-settings" in path and not path.startswith("/run")]


def test_drift(node):
    gpu = {
        "kernel_driver": "nvidia",
        "uuid": "GPU-1",
        "name": "NVIDIA H100",
        "pci_device_id": "2330",
        "memory_total_mib": 81559,
        "mig_mode": "enabled",
        "mig_devices": [{"profile": "3g.40gb"}] * 2,
        "power_limit_w": 500.0,
        "ecc_mode": "enabled",
        "compute_mode": "exclusive_process",
    }

    def messages(**options):
        record = read_record_facts(ScratchMachine(node.host), read_host(ScratchMachine(node.host)))
        gpus = [{**gpu, "pci_bus_id": row["address"]} for row in node.gpus]
        return [row.message for row in settings_drift(options, {"gpus": gpus, "record": record})]

    asked, lost = {**ALL, "mig": HALVES, "ecc": True}, ["A boot would not give GPU 0, 1 what the variables ask for."]
    assert (messages(**asked), messages(state="absent")) == (lost, [])
    for stale in ({"mig": MIXED}, {"power_limit": 400}, {"clocks": 1500}):
        node.set(**{**asked, **stale})
        assert messages(**asked) == lost
    node.set(**asked)
    assert messages(**asked) == []
    assert "each boot still sets the GPUs" in messages(state="absent")[0]
    node.host.path("/etc/systemd/system/gpufleet-gpu-settings.service").unlink()
    record = read_record_facts(ScratchMachine(node.host), read_host(ScratchMachine(node.host)))
    assert "gpufleet-gpu-settings.service" in str(record["differences"])
    assert messages(mig=False, per_gpu=[{"gpus": 1, "power_limit": 400, "ecc": False, "compute_mode": 0}]) == [
        "GPU 0, 1 has MIG {3g.40gb: 2}, and the variables ask for MIG off.",
        "GPU 1 has power limit 500 W, and the variables ask for power limit 400 W.",
        "GPU 1 has ECC enabled, and the variables ask for ECC disabled.",
        "GPU 1 has compute mode exclusive process, and the variables ask for compute mode default.",
    ]
    assert not list(settings_drift({"ecc": True}, {"gpus": [{"kernel_driver": "vfio-pci"}], "record": {}}))
    gpu["memory_total_mib"] = None
    assert messages(ecc=True) == ["The GPU settings cannot be read."]
