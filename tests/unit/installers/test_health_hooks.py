"""The module behind the role nvidia_gpu_health."""

import subprocess
import zipfile

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._commands import archive
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._hooks.install import ARCHIVE, COMMAND, converge_hooks
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.health_hooks import HEALTH_HOOKS
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.recorded import recorded_homes

from .conftest import PLAN, UNINSTALL

HOOKS = HEALTH_HOOKS, converge_hooks
TIMER = "gpufleet-health.timer"


@pytest.mark.parametrize("removal", [(HOOKS, {"state": "absent"}), (UNINSTALL, {})], ids=["absent", "uninstall"])
def test_it_is_installed_once_and_removed_whole(host, removal):
    host.write("/etc/slurm/slurm.conf", f"Prolog={COMMAND}-prolog\n")
    before = host.files()
    host.converge(HOOKS, textfile_dir="/var/metrics/")
    assert list(host.read("units")) == [TIMER]
    assert {path.name: path.stat().st_mode & 0o777 for path in host.path("/usr/local/sbin").iterdir()} == {
        f"gpufleet-health{ending}": 0o755 for ending in ("", "-slurm", "-prolog")
    }
    host.write("/var/metrics/gpufleet-health.prom", "gpu_health_sick 0\n")

    module, options = removal
    assert "out of /etc/slurm/slurm.conf" in host.converge(module, **options).notes[0]
    assert host.files() == before


def test_the_roles_plan_needs_no_network_and_no_driver(host):
    host.mirror_is_down = True
    plan = host.run(PLAN, dry=True, manage=[])
    assert (plan.changes, any(plan.steps.values()), host.requests) == ([], False, 0)


def test_the_folder_of_the_metrics_is_not_taken_for_a_toolkit(host):
    host.run(HOOKS, textfile_dir="/metrics")
    assert recorded_homes(Machine(str(host.path("/")))) == ()


def test_no_old_metrics_stay_behind(host):
    host.run(HOOKS, textfile_dir="/first")
    host.write("/first/gpufleet-health.prom")
    moved = host.converge(HOOKS, textfile_dir="/second")
    assert moved.changes == [f"write {COMMAND}", "remove /first/gpufleet-health.prom"]

    host.write("/second/gpufleet-health.prom")
    host.converge(HOOKS)
    assert host.read("units") == {}
    assert [path for path in host.files() if path.endswith((".prom", ".timer", ".service"))] == []


def test_a_stopped_timer_is_started_and_a_masked_one_is_not(host):
    host.run(HOOKS, textfile_dir="/metrics")
    host.update("units", {TIMER: None})
    assert host.run(HOOKS, textfile_dir="/metrics").changes == [f"start {TIMER}"]

    host.update("units", {TIMER: None})
    host.path(f"/etc/systemd/system/{TIMER}").unlink()
    host.path(f"/etc/systemd/system/{TIMER}").symlink_to("/dev/null")
    masked = host.run(HOOKS, textfile_dir="/metrics")
    assert masked.changes == [] and "is masked" in masked.notes[0]


def test_damaged_or_older_code_is_replaced(host, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(archive, "sources_of", lambda start: {"old.py": ""})
        host.run(HOOKS)
    assert host.run(HOOKS).changes == [f"write {ARCHIVE}"]

    host.write(ARCHIVE, host.path(ARCHIVE).read_bytes().replace(b"nvidia-smi", b"nvidia-xxx"))
    assert f"write {ARCHIVE}" in host.run(HOOKS).changes
    with zipfile.ZipFile(host.path(ARCHIVE)) as code:
        assert code.testzip() is None


@pytest.mark.parametrize(("status", "of_the_prolog"), [(0, 0), (1, 1), (2, 0), (127, 0)])
def test_the_prolog_fails_only_on_a_sick_node(host, status, of_the_prolog):
    host.run(HOOKS)
    script = host.path(f"{COMMAND}-prolog").read_text().replace(f"{COMMAND} prolog", f"(exit {status})")
    assert subprocess.run(["/bin/sh", "-c", script], env={}).returncode == of_the_prolog


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"timeout": 0}, "nvidia_gpu_health_timeout"),
        ({"timeout": 60}, "nvidia_gpu_health_timeout"),
        ({"textfile_dir": "metrics"}, "nvidia_gpu_health_textfile_dir"),
        ({"kernel_log": "kern.log"}, "gpufleet_health_kernel_log"),
        ({"scontrol": []}, "nvidia_gpu_health_scontrol"),
        ({"checks": []}, "gpufleet_health_checks"),
        ({"expected_gpus": -1}, "gpufleet_expected_gpus"),
    ],
)
def test_bad_input_changes_nothing(host, options, named):
    before = host.files()
    with pytest.raises(Refusal, match=named):
        host.run(HOOKS, **options)
    assert host.files() == before
