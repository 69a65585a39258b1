"""The driver on a machine that its user sits at: a local connection, and a desktop whose GPU is never free."""

import itertools

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal

from tests.unit.facts.hosts import H100, bus

from .conftest import DRIVER, PLAN
from .repository import KERNEL, NEW, NEXT_KERNEL, OLD
from .test_driver import REPLACE, pending, refused, with_runfile  # noqa: F401

AT_BOOT = {**REPLACE, "activate": "next_boot"}
AGAIN = "reboot, and run this same command again."


@pytest.fixture
def desktop(with_driver):
    with_driver.start_job("Xorg")
    return with_driver


def bind_nouveau(host, users):
    host.pci(bus(0), H100, driver="nouveau")
    host.write("/sys/module/nouveau/refcnt", str(users))


@pytest.mark.parametrize(("local", "advice"), [(True, AGAIN), (False, "or set gpufleet_allow_reboot: true.")])
def test_only_another_machine_is_advised_to_allow_a_reboot(host, local, advice):
    bind_nouveau(host, users=2)
    next_step = host.run(DRIVER, version=OLD, local_connection=local).next_step
    assert next_step.startswith("nouveau is in use") and next_step.endswith(advice)


def test_a_local_reboot_names_the_programs_that_it_ends(desktop):
    result = desktop.run(DRIVER, module_parameters="NVreg_EnableGpuFirmware=0", local_connection=True)
    assert "in use by Xorg" in result.next_step and result.next_step.endswith(AGAIN) and not result.reboot_safe


def test_a_desktop_is_told_of_next_boot(desktop):
    refused(desktop, "in use by Xorg.*nvidia_driver_activate: next_boot", **REPLACE)


def test_next_boot_is_no_permission_to_replace(desktop):
    refused(desktop, "nvidia_driver_allow_replace", version=NEW, activate="next_boot")


def test_the_driver_changes_under_a_desktop_and_runs_after_the_reboot(desktop):
    desktop.update("gpu", {"limit": "400"})
    before, units = desktop.files(), desktop.read("units")
    predicted = desktop.run(DRIVER, dry=True, **AT_BOOT)
    assert desktop.files() == before

    result = desktop.run(DRIVER, **AT_BOOT)
    assert (desktop.loaded, desktop.read("units"), desktop.read("gpu")) == (OLD, units, {"limit": "400"})
    assert NEW in desktop.module(KERNEL).read_text() and desktop.read("holds")["nvidia-open"].startswith(NEW)
    assert (result.reboot_required, result.reboot_safe, pending(desktop)) == (True, False, {})
    assert all(words in result.next_step for words in ("do not start", "nvidia-smi", "CUDA", "OpenGL", AGAIN))
    first = ["save the GPU settings", "release 4 holds", "install 4 packages", "hold 4 packages"]
    assert predicted.changes[:4] == result.changes[:4] == first and predicted.next_step == result.next_step
    assert not [line for line in predicted.changes if line.startswith(("stop", "start", "load", "unload"))]

    again = desktop.converge(DRIVER, **AT_BOOT)
    assert (again.changes, again.notes, again.next_step) == ([], [], result.next_step)

    desktop.reboot()
    desktop.start_job("Xorg")
    assert not desktop.run(DRIVER, **AT_BOOT).reboot_required
    assert desktop.converge(DRIVER, **AT_BOOT).changes == []
    assert (desktop.loaded, desktop.read("gpu")) == (NEW, {"limit": "400"})


def test_someone_elses_driver_leaves_nothing_to_do_after_the_reboot(host):
    for name in ("nvidia-open", "nvidia-dkms-open", "libnvidia-compute", "nvidia-persistenced"):
        host.unpack(name, f"{OLD}-0ubuntu1")
    host.install_by_hand("nvidia-open", f"linux-headers-{KERNEL}")
    host.build_modules()
    host.load()
    host.start_job("Xorg")
    assert "cannot read" not in " ".join(host.run(DRIVER, **AT_BOOT).notes)
    host.reboot()
    host.start_job("Xorg")
    result = host.converge(DRIVER, **AT_BOOT)
    assert (host.loaded, result.changes, result.notes, pending(host)) == (NEW, [], [], {})


def test_the_plan_says_what_will_not_start_and_plans_cuda_for_the_new_driver(desktop):
    plan = desktop.run(PLAN, dry=True, driver_version=NEW, allow_replace=True, activate="next_boot")
    (step,) = plan.steps["driver"]
    assert plan.reboot_required and plan.steps["toolkit"] and plan.stack["driver"]["version"] == NEW
    step = {name: value for name, value in step.items() if name in DRIVER[0]}
    assert desktop.run(DRIVER, **step).next_step in plan.notes


def test_a_run_that_is_killed_at_any_step_is_finished_beside_the_desktop(desktop, tmp_path):
    desktop.update("gpu", {"limit": "400"})

    def outcome(host):
        result = host.run(DRIVER, **AT_BOOT)
        waiting = result.next_step, host.loaded, host.read("units"), host.read("packages"), host.read("holds")
        host.reboot()
        return waiting, host.run(DRIVER, **AT_BOOT).reboot_required, host.loaded, host.read("gpu"), pending(host)

    whole = outcome(desktop.copy(tmp_path / "whole"))
    assert whole[1:] == (False, NEW, {"limit": "400"}, {})
    for step in itertools.count():
        twin = desktop.copy(tmp_path / str(step))
        if not twin.is_killed(step, DRIVER, **AT_BOOT):
            break
        assert outcome(twin) == whole, step
    assert step > 5


def test_an_idle_driver_stays_loaded_until_the_boot_or_a_run_that_may_replace_it(with_driver):
    assert with_driver.run(DRIVER, **AT_BOOT).reboot_safe
    assert (with_driver.run(DRIVER).reboot_required, with_driver.loaded) == (True, OLD)
    assert (with_driver.run(DRIVER, **REPLACE).reboot_required, with_driver.loaded) == (False, NEW)


def test_other_kernel_modules_of_the_same_version_wait_without_a_change(desktop):
    desktop.write(
        "/proc/driver/nvidia/version", f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {OLD}  Release Build"
    )
    result = desktop.converge(DRIVER, kernel_modules="open", allow_replace=True, activate="next_boot")
    assert result.changes == [] and result.next_step.endswith(AGAIN) and "do not start" not in result.next_step


@pytest.mark.parametrize("has_nouveau", [True, False])
def test_a_first_install_loads_and_unloads_nothing(host, has_nouveau):
    if has_nouveau:
        bind_nouveau(host, users=0)
    for _ in range(2):
        result = host.run(DRIVER, activate="next_boot")
        assert host.loaded is None and "CUDA programs and nvidia-smi do not start" in result.next_step
        assert "unload nouveau" not in result.changes
    assert result.changes == []


def test_a_module_that_the_boot_did_not_load_is_loaded_in_place_of_another_reboot(host):
    host.run(DRIVER, version=OLD, activate="next_boot")
    host.reboot(loads=False)
    assert (host.run(DRIVER, activate="next_boot").reboot_required, host.loaded) == (False, OLD)


def test_a_boot_without_a_driver_is_not_advised(desktop):
    desktop.install_by_hand(f"linux-image-{NEXT_KERNEL}")
    desktop.withdrawn = {f"linux-headers-{NEXT_KERNEL}"}
    next_step = desktop.run(DRIVER, **AT_BOOT).next_step
    assert "would leave no driver" in next_step and "do not start" in next_step and AGAIN not in next_step


def test_fabric_manager_is_not_replaced_beside_a_job(desktop):
    desktop.pci("0000:05:00.0", "22a3", device_class="068000")  # an NVSwitch
    refused(desktop, r"in use by Xorg.*Drain the node first\.$", **AT_BOOT)


def test_a_loaded_runfile_driver_is_not_taken_over(with_runfile):  # noqa: F811
    refused(with_runfile, "a runfile's driver cannot be", source="nvidia", take_over=True, activate="next_boot")


@pytest.mark.parametrize("typed", ["next-boot", " Next Boot ", "NEXT_BOOT"])
def test_next_boot_as_people_type_it(desktop, typed):
    assert desktop.run(DRIVER, dry=True, **REPLACE, activate=typed).reboot_required


def test_another_word_is_refused(host):
    with pytest.raises(Refusal, match=r"nvidia_driver_activate cannot be .later.*now, next_boot"):
        host.run(DRIVER, activate="later")
