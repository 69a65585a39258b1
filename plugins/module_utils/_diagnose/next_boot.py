"""Problems that the next boot will bring, and whether a reboot can cure anything."""

from __future__ import annotations

from collections.abc import Iterator

from .._probe.survey_model import Survey
from . import advice
from .model import INFO, PERSON, REBOOT, REINSTALL, WARNING, Problem, run_provision

UNSIGNED = {"unsigned": "is not signed", "not_enrolled": "is signed with a key that is not enrolled"}


def next_boot_problems(survey: Survey) -> Iterator[Problem]:
    boot = survey.boot
    yield from _obstacles(survey)
    if boot.reload_reason and survey.driver.reboot_required:
        fix = "Drain the host and reboot it."
        if survey.system.next_boot_kernel not in (None, survey.system.kernel):
            fix = "Run the playbook gpufleet.nvidia.upgrade with gpufleet_upgrade_kernel: installed, or reboot."
        yield Problem("reboot_pending", WARNING, boot.reload_reason, fix, REBOOT)
    if boot.has_module is None and boot.running_kernel_has_module is not None and survey.system.next_boot_kernel:
        message = "The boot loader's default cannot be read, and not every installed kernel has an NVIDIA module."
        fix = "Read the facts as root. With systemd-boot, see the default with `bootctl list`."
        yield Problem("next_boot_unknown", INFO, message, fix)


def by_reboot(survey: Survey, fix: str) -> advice.Advice:
    """`fix` asks for a reboot. It holds only where the host would come back with a driver that works."""
    if survey.driver.next_boot_ok is not False:
        return fix, REBOOT
    cure = REINSTALL if {row.cure for row in _obstacles(survey)} == {REINSTALL} else PERSON
    return f"A reboot alone will not help. {before_reboot(survey)} Then reboot.", cure


def before_reboot(survey: Survey) -> str:
    """What to do on a host that would come back with no working driver."""
    steps = (f"First solve {row.code}: {row.message} {row.fix}" for row in _obstacles(survey))
    return " ".join(steps) or (run_provision(" first") if survey.system.row else "First give that kernel its module.")


def describe_signature(survey: Survey) -> str:
    cause = "Secure Boot is on" if survey.system.secure_boot else "The kernel takes only signed modules"
    return f"{cause}, and the NVIDIA module on disk {UNSIGNED[str(survey.boot.signature)]}."


def _obstacles(survey: Survey) -> Iterator[Problem]:
    boot, driver = survey.boot, survey.driver
    kernel = survey.system.next_boot_kernel or survey.system.kernel or ""
    libraries = driver.library_version or driver.installed_version
    if boot.kernel_fault:
        yield Problem("next_boot_kernel_broken", WARNING, boot.kernel_fault.cause, boot.kernel_fault.fix)
    if boot.has_module is False:
        message = f"The next boot starts kernel {kernel}, which has no NVIDIA module."
        yield Problem("next_boot_no_module", WARNING, message, *advice.how_to_build(survey, kernel))
    elif libraries and boot.module_version not in (None, libraries) and not advice.stray_packages(survey):
        message = f"The module on disk for kernel {kernel} is {boot.module_version}, but the libraries are {libraries}."
        yield Problem("next_boot_mismatch", WARNING, message, *advice.how_to_get_module(survey, kernel, libraries))
    if boot.block:
        message = f"{boot.block} at the next boot."
        yield Problem("driver_blocked", WARNING, message, advice.how_to_unblock(survey, boot.block))
    if boot.signature in UNSIGNED:
        yield Problem("secure_boot_rejects_module", WARNING, describe_signature(survey), *advice.how_to_sign(survey))
    is_told_as_damage = any("/firmware/" in path for row in survey.files.packages for path in row.files)
    if boot.missing_firmware and not is_told_as_damage:
        message = f"The GSP firmware /lib/firmware/{boot.missing_firmware} is missing. No GPU starts after a boot."
        yield Problem("firmware_missing", WARNING, message, *advice.how_to_get_firmware(survey, str(libraries)))
