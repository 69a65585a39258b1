"""The links of the chain that concern the kernel module, from its file to its answer."""

from __future__ import annotations

from collections.abc import Iterator

from .._catalog.gpus import generation_of
from .._probe.damage.package_files import DRIVER
from .._probe.kernel.driver import IN_TREE_DRIVERS, mixed_packages
from .._probe.kernel.module_rules import COMMAND_LINE
from .._probe.survey_model import GpuFacts, Survey, own_gpus, unstarted_gpus
from .._text import some
from .._version import major
from . import advice
from .libraries import is_mismatch_of_a_stray_file
from .model import ERROR, PERSON, WARNING, Problem, bus_ids, describe, run_provision
from .next_boot import UNSIGNED, by_reboot, describe_signature

_SMI_FAILURES = {
    "timed_out": "did not answer in time",
    "crashed": "failed",
    "garbled": "gave no usable answer",
    "no_devices": "finds no GPU",
    "not_loaded": "cannot reach the driver",
    "no_library": "cannot find libnvidia-ml",
    "lost": "gives up at a lost GPU",
}


def _fails_to_load(survey: Survey) -> bool:
    return survey.driver.state == "not_loaded" and bool(own_gpus(survey.gpus) or survey.smi_failure)


def _not_loaded(survey: Survey) -> str:
    version = survey.driver.installed_version
    return f"{f'Driver {version}' if version else 'A driver'} is installed, but not loaded."


def driver_installed(survey: Survey) -> Iterator[Problem]:
    gpus = own_gpus(survey.gpus)
    if survey.driver.state != "absent" or not gpus:
        return
    fix = run_provision("")
    if elsewhere := advice.driver_is_elsewhere(survey):
        fix, __ = elsewhere
    elif advice.is_guest(survey):
        fix = advice.GUEST_DRIVER
    elif survey.system.driver_owner:
        fix = "Install the driver that comes with this system. gpufleet.nvidia leaves that to its vendor."
    elif not survey.system.row:
        fix = "Install the driver with this system's own tools. gpufleet.nvidia installs none here."
    yield Problem("driver_absent", ERROR, f"No NVIDIA driver is installed for {describe(gpus)}.", fix)
    yield from no_other_driver(survey)  # installing has to get that one out of the way


def driver_fits(survey: Survey) -> Iterator[Problem]:
    """Judges what is installed, since that is what runs after the next boot."""
    driver = survey.driver
    version = driver.installed_version or driver.loaded_version
    if version is None or survey.system.platform in ("wsl2", "jetson"):
        return
    flavour = survey.boot.kernel_modules or driver.kernel_modules
    running = version == driver.loaded_version and flavour == driver.kernel_modules
    misfits: dict[tuple[str, str, str], list[GpuFacts]] = {}
    for gpu in own_gpus(survey.gpus):
        row = generation_of(gpu.pci_device_id or "")
        # A GPU that this very driver runs overrules the catalog.
        if row is None or (running and gpu.state == "ready"):
            continue
        if row.last_branch and major(version) > row.last_branch:
            code, subject = "driver_too_new", f"Driver {version} no longer supports"
            choice = f"nvidia_driver_version: {row.last_branch}"
        elif major(version) < row.first_branch and not (running and gpu.kernel_driver == "nvidia"):
            code, subject = "driver_too_old", f"Driver {version} is too old for"
            choice = f"a branch from {row.first_branch} on"
        elif flavour and row.kernel_modules not in (None, flavour):
            code, subject = "kernel_modules_wrong", f"The {flavour} modules cannot drive"
            choice = f"nvidia_driver_kernel_modules: {row.kernel_modules}"
        else:
            continue
        misfits.setdefault((code, subject, choice), []).append(gpu)
    for (code, subject, choice), gpus in misfits.items():
        severity = WARNING if all(gpu.state == "ready" for gpu in gpus) else ERROR
        fix = advice.how_to_replace(survey, choice)
        yield Problem(code, severity, f"{subject} {describe(gpus)}.", fix, gpus=bus_ids(gpus))


def module_on_disk(survey: Survey) -> Iterator[Problem]:
    boot, kernel = survey.boot, survey.system.kernel or ""
    if _fails_to_load(survey) and boot.running_kernel_has_module is False:
        way = by_reboot(survey, "Reboot.") if boot.has_module else advice.how_to_build(survey, kernel)
        message = f"{_not_loaded(survey)} Kernel {kernel} has no module."
        yield Problem("driver_not_loaded", ERROR, message, *(advice.driver_is_elsewhere(survey) or way))


def module_allowed(survey: Survey) -> Iterator[Problem]:
    if not _fails_to_load(survey):
        return
    if block := next((row for row in survey.boot.blocks if row.module == "nvidia" and row.applies_now), None):
        fix = advice.how_to_unblock(survey, block)
        then = "" if block.path == COMMAND_LINE else " Then run `modprobe nvidia`."
        yield Problem("driver_blocked", ERROR, f"{block}.", fix + then)
    elif survey.boot.signature in UNSIGNED:
        yield Problem("secure_boot_rejects_module", ERROR, describe_signature(survey), *advice.how_to_sign(survey))
    elif survey.causes.modules_are_locked:
        yield Problem("driver_blocked", ERROR, f"{_not_loaded(survey)} {advice.LOCKED}", advice.LOAD_BEFORE_LOCK)


def no_other_driver(survey: Survey) -> Iterator[Problem]:
    if survey.system.platform in ("wsl2", "jetson"):
        return
    held = [gpu for gpu in own_gpus(survey.gpus) if gpu.kernel_driver not in (None, "nvidia") and gpu.state != "ready"]
    for name in sorted({str(gpu.kernel_driver) for gpu in held}):
        gpus = [gpu for gpu in held if gpu.kernel_driver == name]
        message = f"The driver {name} holds {describe(gpus)}, so NVIDIA's cannot."
        rebuild = f"run {advice.initramfs_command(survey)} and reboot."
        if name not in IN_TREE_DRIVERS:
            fix = f"Blacklist {name} in /etc/modprobe.d, {rebuild}"
            yield Problem("other_driver_bound", ERROR, message, fix, gpus=bus_ids(gpus))
            continue
        by_hand = f"Blacklist nouveau and nova_core in /etc/modprobe.d, {rebuild}"
        if listed := next((row for row in survey.boot.blocks if row.module == name and row.applies_now), None):
            by_hand = f"It came from the initramfs in spite of `{listed.rule}`, so {rebuild}"
        way = advice.by_provision(survey, "unloads it or says that a reboot is needed", by_hand)
        yield Problem("nouveau_bound", ERROR, message, *way, gpus=bus_ids(gpus))


def firmware_on_disk(survey: Survey) -> Iterator[Problem]:
    missing, version, gpus = survey.boot.missing_firmware, survey.driver.loaded_version, unstarted_gpus(survey)
    if missing and version and gpus:
        message = f"The GSP firmware /lib/firmware/{missing} is missing, so the driver cannot start {describe(gpus)}."
        way = advice.driver_is_elsewhere(survey) or advice.how_to_get_firmware(survey, version)
        yield Problem("firmware_missing", ERROR, message, *way, gpus=bus_ids(gpus))


def gpus_allowed(survey: Survey) -> Iterator[Problem]:
    if gpus := [gpu for gpu in unstarted_gpus(survey) if gpu.uuid in survey.causes.excluded_gpus]:
        message = f"The module's parameter NVreg_ExcludedGpus keeps the driver from starting {describe(gpus)}."
        fix = "If that is no longer wanted, take it out of /etc/modprobe.d or the kernel's command line, and reboot."
        yield Problem("driver_blocked", ERROR, message, fix, gpus=bus_ids(gpus))


def module_loaded(survey: Survey) -> Iterator[Problem]:
    driver = survey.driver
    if _fails_to_load(survey):
        way = advice.by_provision(survey, "loads it", "Run `modprobe nvidia`, and read `dmesg` if that fails.")
        if survey.system.platform == "jetson":
            way = "Run `modprobe nvgpu`, and read `dmesg` if that fails.", PERSON
        yield Problem("driver_not_loaded", ERROR, _not_loaded(survey), *(advice.driver_is_elsewhere(survey) or way))
    elif driver.state == "mismatch" and not is_mismatch_of_a_stray_file(survey):
        loaded = driver.loaded_version or "unknown"
        libraries = driver.library_version or driver.installed_version or "unknown"
        cause = f"The loaded module ({loaded}) and the libraries ({libraries}) differ in version."
        yield Problem("driver_mismatch", ERROR, f"{cause} Running jobs go on, new ones fail.", *_how_to_match(survey))


def _how_to_match(survey: Survey) -> advice.Advice:
    system, driver = survey.system, survey.driver
    if advice.stray_packages(survey):
        return advice.how_to_unmix(survey), PERSON
    if system.platform in ("container", "wsl2") or system.driver_owner == "gpu_operator":
        return (
            "The module is not this system's own. Remove the driver libraries that were installed here, and run"
            " `ldconfig`. If there are none, restart the container or WSL.",
            PERSON,
        )
    if survey.boot.booted_another_copy:
        return (
            "A reboot alone will not help: the last one loaded an old copy of the module, most likely from the"
            f" initramfs. Run {advice.initramfs_command(survey)}, then reboot.",
            PERSON,
        )
    hold = " The role gpufleet.nvidia.nvidia_driver holds the packages at one version." * (driver.source != "runfile")
    return by_reboot(survey, f"Drain the host and reboot it.{hold}")


def driver_answers(survey: Survey) -> Iterator[Problem]:
    """The symptom that is left where no earlier link is broken, and no file of the driver is damaged."""
    failure, is_damaged = survey.smi_failure, any(row.part == DRIVER for row in survey.files.packages)
    if survey.driver.state == "unresponsive" and failure and (failure == "timed_out" or not is_damaged):
        yield Problem("driver_unresponsive", ERROR, f"nvidia-smi {_SMI_FAILURES[failure]}.", *_how_to_revive(survey))


def _how_to_revive(survey: Survey) -> advice.Advice:
    failure = survey.smi_failure
    if elsewhere := advice.driver_is_elsewhere(survey):
        return elsewhere
    if failure == "no_library":
        return f"Run `ldconfig`. If that does not help, install libnvidia-ml {survey.driver.loaded_version}.", PERSON
    if not survey.gpus:
        return (
            "The PCI bus has no NVIDIA GPU. If it should, check the GPUs' seating and power, or the VM's devices.",
            PERSON,
        )
    fix = "Look for NVRM and Xid lines in `dmesg`, then drain the host and reboot it."
    if failure in ("crashed", "garbled"):
        return f"Run `nvidia-smi` to see its error. If the program itself is sound: {fix}", PERSON
    if failure == "timed_out":
        fix += " If it is only slow, start nvidia-persistenced or raise `timeout`."
    return by_reboot(survey, fix)


def installation_problems(survey: Survey) -> Iterator[Problem]:
    if survey.system.platform in ("wsl2", "jetson"):
        return  # the driver comes with Windows, or with the system image
    if names := mixed_packages(survey.driver, survey.driver_packages):
        sources = "a runfile and from packages" if survey.driver.source == "runfile" else "NVIDIA and the distribution"
        message = f"The driver was installed both from {sources} ({some(names)}), which overwrite each other's files."
        yield Problem("driver_mixed_install", WARNING, message, advice.how_to_unmix(survey))
    if unfinished := sorted({row.name for row in survey.driver_packages if not row.configured}):
        message = f"dpkg did not finish installing {some(unfinished)}."
        fix = "Run `dpkg --configure -a`. A failed module build is the usual cause."
        yield Problem("driver_half_installed", WARNING, message, fix)
