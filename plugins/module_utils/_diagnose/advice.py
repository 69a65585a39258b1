"""Fixes that depend on the host's system, and on how its driver was installed. Each comes with its cure."""

from __future__ import annotations

import re

from .._catalog.kernel_names import extra_modules_for_a_person, headers_for_a_person
from .._catalog.packages import firmware_package, is_dkms_package, is_prebuilt_module
from .._probe.kernel.driver import mixed_packages
from .._probe.kernel.module_rules import COMMAND_LINE, Block
from .._probe.survey_model import Survey
from .._version import upstream
from .model import PERSON, REINSTALL, can_provision, may_manage_driver, provision_or, run_provision

Advice = tuple[str, str]  # the fix and the cure

GUEST_DRIVER = (
    "This is a vGPU, which only the vGPU guest driver runs. Install the one that your cloud or hypervisor provides."
)
LOCKED = "The setting kernel.modules_disabled keeps any further module from loading."
LOAD_BEFORE_LOCK = "List nvidia and nvidia-uvm in /etc/modules-load.d, which is read before it is set. Then reboot."
_MODULE_PACKAGE = re.compile(r"a?kmod-nvidia|nvidia.*-(kmod|kmp)|linux-modules-nvidia")
# Cloud images leave these out. Error -22 is another matter: the symbol is there, in another version.
_OF_OPTIONAL_MODULES = r"Unknown symbol _*(drm|i2c|ipmi|backlight|acpi_video|ecc)_\w+ \(err (0|-2)\)"


def by_provision(survey: Survey, effect: str, by_hand: str, cure: str = REINSTALL) -> Advice:
    return provision_or(survey, effect, by_hand), cure if can_provision(survey) else PERSON


def is_guest(survey: Survey) -> bool:
    return any(gpu.virtualization == "vgpu" for gpu in survey.gpus)


def driver_is_elsewhere(survey: Survey) -> Advice | None:
    """Where nothing that is done to this host's packages or modules can help."""
    system = survey.system
    if is_guest(survey) and survey.driver.source in ("nvidia", "distro"):
        return f"{GUEST_DRIVER} Remove any ordinary driver first, with the playbook gpufleet.nvidia.uninstall.", PERSON
    if system.platform == "wsl2":
        return "Install NVIDIA's newest driver in Windows and none inside WSL, then run `wsl --shutdown`.", PERSON
    if system.platform == "container":
        return "Repair the driver on the machine that runs this container, then start the container again.", PERSON
    if system.driver_owner == "gpu_operator" and not survey.driver.source:
        return "The GPU Operator runs this driver: read the log of this node's nvidia-driver-daemonset pod.", PERSON
    return None


def initramfs_command(survey: Survey) -> str:
    kernel, command = survey.system.next_boot_kernel or survey.system.kernel, survey.traits.initramfs_command
    return f"`{command.format(kernel=kernel)}`" if command else "the system's command that rebuilds the initramfs"


def stray_packages(survey: Survey) -> list[str]:
    """The packages whose libraries hide those of a runfile driver."""
    driver = survey.driver
    hidden = driver.source == "runfile" and driver.library_version not in (None, driver.installed_version)
    return mixed_packages(driver, survey.driver_packages) if hidden else []


def how_to_unmix(survey: Survey) -> str:
    take_over = "run gpufleet.nvidia.provision with nvidia_driver_take_over: true"
    stray = stray_packages(survey)
    by_hand = f"Run `{survey.traits.package_manager.command} remove {' '.join(stray)}` and `ldconfig`."
    if not survey.system.row or survey.traits.driver_owner:
        return by_hand if stray else "Drain the host, remove both drivers, and install one of them again."
    if stray:
        moves = f"which moves driver {survey.driver.installed_version} to packages"
        return f"{by_hand} Or drain the host and {take_over}, {moves}."
    return f"Drain the host, then {take_over}."


def how_to_replace(survey: Survey, choice: str) -> str:
    if not may_manage_driver(survey):
        return f"Replace the driver in the way that it was installed, with one that fits ({choice})."
    allow = "nvidia_driver_take_over" if survey.driver.source == "runfile" else "nvidia_driver_allow_replace"
    return f"Replace the driver. {run_provision(f' on the drained host, with {choice} and {allow}: true')}"


def _dkms_versions(survey: Survey) -> set[str]:
    """The driver versions that DKMS has the source of."""
    packaged = (upstream(row.version) for row in survey.driver_packages if is_dkms_package(row.name, row.version))
    return {*packaged, *survey.boot.dkms_sources}


def _has_akmods(survey: Survey) -> bool:
    return any(row.name.startswith("akmod-") for row in survey.driver_packages)


def _installer(survey: Survey) -> str:
    return f"the installer of driver {survey.driver.installed_version} (its .run file)"


def how_to_build(survey: Survey, kernel: str) -> Advice:
    """For a kernel that has no module."""
    if kernel in survey.boot.kernels_without_depmod:
        return f"Its file is there, but modules.dep does not list it. Run `depmod -a {kernel}`.", PERSON
    names, command = [row.name for row in survey.driver_packages], survey.traits.package_manager.command
    headers = headers_for_a_person(survey.traits, kernel)
    first = "Run"
    if kernel not in survey.boot.kernels_with_headers:
        has_meta = survey.traits.has_header_metas or survey.traits.has_matched_headers
        how = "and the headers' meta package, so that later kernels get theirs" if has_meta else "first"
        first = f"Install {headers} {how}. Then run"
    if _dkms_versions(survey):
        by_hand = f"{first} `dkms autoinstall -k {kernel}`, whose errors are in make.log under /var/lib/dkms."
        fix, cure = by_provision(survey, "builds the module", by_hand)
        return _how_to_pass_the_build(survey, kernel) + fix, cure
    if survey.driver.source == "runfile":
        return f"{first} {_installer(survey)} under kernel {kernel}. Its option --dkms serves later kernels.", PERSON
    if _has_akmods(survey):
        return f"{first} `akmods --force --kernels {kernel}`.", PERSON
    stems = (re.match(r"linux-modules-nvidia-[0-9]+(-server)?(-open)?", name) for name in names)
    if stem := next(filter(None, stems), None):
        return by_provision(survey, "installs its prebuilt module", f"Run `{command} install {stem.group()}-{kernel}`.")
    fix = f"Install the driver's module for kernel {kernel} from where the others came, or boot a kernel that has one."
    if can_provision(survey) and any(map(is_prebuilt_module, names)):
        fix += (
            " To build with DKMS, provision with nvidia_driver_prebuilt: false and nvidia_driver_allow_replace: true."
        )
    return fix, PERSON


def _how_to_pass_the_build(survey: Survey, kernel: str) -> str:
    """Empty where no build for this kernel is known to have failed."""
    error = dict(survey.boot.build_errors).get(kernel)
    if error is None:
        return ""
    if "No space left" in error:
        step = "make room in /var/lib/dkms and /tmp"
    elif "not found" in error or "unrecognized command" in error:
        step = "install the compiler that built this kernel"
    else:
        step = "install a newer release of the driver, or go back to a kernel that this one supports"
    return f'The last build failed with "{error}". First {step}. '


def how_to_rebuild(survey: Survey, kernel: str) -> str:
    """For a module that is there, and that this kernel does not take."""
    if _dkms_versions(survey):
        return (
            f"Build it again against this kernel's own headers: `dkms remove NAME/VERSION -k {kernel}`, with the name"
            f" and version from `dkms status`, then `dkms autoinstall -k {kernel}`."
        )
    if survey.driver.source == "runfile":
        return f"Run {_installer(survey)} again."
    if _has_akmods(survey):
        return f"Build it for this kernel with `akmods --force --kernels {kernel}`."
    return f"Install a module that was built for exactly kernel {kernel}, or boot the kernel that it was built for."


def how_to_be_accepted(survey: Survey, refusal: str) -> str:
    """For a module that the running kernel has refused with these words."""
    kernel = survey.system.kernel or ""
    if re.search(_OF_OPTIONAL_MODULES, refusal):
        extra = extra_modules_for_a_person(survey.traits, kernel)
        package = f" ({extra})" if extra else ""
        return f"That symbol is in one of the kernel's own modules. Install the rest of them{package}."
    fix = how_to_rebuild(survey, kernel)
    if re.search("Unknown symbol (?!nv)", refusal):
        fix += " If the symbol stays unknown, install a newer driver, or boot the last kernel that worked."
    return fix


def how_to_get_uvm(survey: Survey, kernel: str) -> str:
    """For a kernel that has the module nvidia, and not nvidia-uvm."""
    if survey.driver.source == "runfile":
        return f"Run {_installer(survey)} again, without --no-unified-memory."
    if _dkms_versions(survey):
        return how_to_rebuild(survey, kernel)
    return f"Install the package of the modules for kernel {kernel} again."


def how_to_get_module(survey: Survey, kernel: str, libraries: str) -> Advice:
    """For a module on disk of another version than the libraries."""
    module = survey.boot.module_version
    if libraries in _dkms_versions(survey):
        fix = f"Remove module {module} (see `dkms status`), and build {libraries} with `dkms autoinstall -k {kernel}`."
        return by_provision(survey, "builds the module", fix)
    if survey.driver.source == "runfile":
        return f"Run {_installer(survey)} again.", PERSON
    rows = (row for row in survey.driver_packages if _MODULE_PACKAGE.match(row.name) or "dkms" in row.name)
    package = " and ".join(sorted({row.name for row in rows if upstream(row.version) == module}))
    package = package or "the package of the module"
    return f"Replace {package} with its build of {libraries}. If there is none, take the libraries to {module}.", PERSON


def how_to_sign(survey: Survey) -> Advice:
    system = survey.system
    if not system.secure_boot:
        return (
            "Take module.sig_enforce and lockdown out of the kernel's command line, or install signed modules.",
            PERSON,
        )
    if _dkms_versions(survey) and system.dkms_key_enrolled:
        kernel = system.next_boot_kernel or system.kernel or ""
        return by_provision(survey, "signs it with the enrolled key of DKMS", how_to_rebuild(survey, kernel))
    __, key = system.similar_row.dkms_key_pair
    enroll = "and confirm at the console during the next boot"
    if _dkms_versions(survey):
        fix = f"Have DKMS sign it, run `mokutil --import {key}` {enroll}."
    elif survey.driver.source == "runfile":
        fix = f"Run {_installer(survey)} again and let it sign. Enrol its key with `mokutil --import` {enroll}."
    else:
        fix = f"Enrol the key of the module's maker with `mokutil --import` {enroll}."
    if survey.traits.has_signed_modules:
        return f"{fix} Or install the distribution's signed modules.", PERSON
    return f"{fix} Or turn Secure Boot off.", PERSON


def how_to_unblock(survey: Survey, block: Block) -> str:
    if block.path == COMMAND_LINE:
        return f"Take {block.module} out of that parameter in the boot loader's settings, then reboot."
    if block.path.startswith("/boot/"):
        return f"Take {block.module} out of that parameter in {block.path}."
    if block.is_boot_parameter:
        command = survey.traits.boot_options_command
        apply = f"run `{command}`" if command else "write the boot loader's menu anew"
        return f"Take {block.module} out of that parameter in {block.path}, and {apply}."
    fix = f"Delete the lines for NVIDIA's modules from {block.path}, and run {initramfs_command(survey)}."
    if block.path.endswith("lib/modprobe.d/blacklist-nvidia.conf") and survey.boot.has_prime_select:
        return f"Run `prime-select on-demand`, which removes that file. Or by hand: {fix}"
    return fix


def how_to_get_firmware(survey: Survey, version: str) -> Advice:
    if survey.driver.source == "runfile":
        return f"Run {_installer(survey)} again, which installs the firmware.", PERSON
    manager = survey.traits.package_manager
    installed = [row.name for row in survey.driver_packages if upstream(row.version) == version]
    if holder := next((name for name in installed if "firmware" in name or name == "nvidia-kmod-common"), None):
        by_hand = f"Run `{manager.reinstall} {holder}`."
        is_damaged = any(row.package.name == holder for row in survey.files.packages)
        return by_provision(survey, f"installs {holder} again", by_hand) if is_damaged else (by_hand, PERSON)
    system = survey.system.row
    package = firmware_package(system, survey.driver.source, version, installed) if system else None
    return f"Install {package or 'the GSP firmware of the driver'} at version {version}.", PERSON
