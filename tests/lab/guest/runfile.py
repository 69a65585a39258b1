"""The driver's runfile and its nvidia-installer. Options and decisions follow NVIDIA/nvidia-installer 590.48.01.

Only the options listed here are taken: all are real, but the real program has more.
"""

from __future__ import annotations

import argparse
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NoReturn

from . import machine

LOG = Path("/var/log/nvidia-installer.log")
RECORD = Path("/var/lib/nvidia/log")
SWITCHES = """
    -a/--accept-license -q/--no-questions -s/--silent -z/--no-nouveau-check -b/--no-backup -N/--no-network --uninstall
    --no-x-check --no-opengl-files --no-drm --no-peermem --no-cc-version-check --no-distro-scripts --no-wine-files
    --skip-module-load --skip-module-unload --no-check-for-alternate-installs
"""
NEGATABLE = """
    --dkms --disable-nouveau --allow-installation-with-running-driver --rebuild-initramfs --install-compat32-libs
    --install-libglvnd --systemd
"""
VALUES = """
    -k/--kernel-name --tmpdir --ui --log-file-name -j/--concurrency-level -m/--kernel-module-build-directory
    --module-signing-secret-key --module-signing-public-key
"""
BLACKLISTS = [Path(top, "modprobe.d/nvidia-installer-disable-nouveau.conf") for top in ("/etc", "/usr/lib")]
MODULES = ("nvidia_drm", "nvidia_modeset", "nvidia_peermem", "nvidia_uvm", "nvidia")


def _fail(message: str, details: str = "") -> NoReturn:
    machine.put(LOG, f"{details}\nERROR: {message}\n")
    sys.exit(f"ERROR: {message}\n\nERROR: Installation has failed.  Please see the file '{LOG}' for details.")


def _run(*argv: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)


def _options(version: str, argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="nvidia-installer", allow_abbrev=False)
    for names in SWITCHES.split():
        parser.add_argument(*names.split("/"), action="store_true")
    for name in NEGATABLE.split():
        parser.add_argument(name, action=argparse.BooleanOptionalAction, default=True)
    for names in VALUES.split():
        parser.add_argument(*names.split("/"))
    if int(version.split(".")[0]) >= 555:
        parser.add_argument("-M", "--kernel-module-type", choices=("open", "proprietary"))
    options = parser.parse_args(argv)
    if not (options.silent or (options.no_questions and options.ui == "none")):
        _fail("The installer has questions, and no terminal to ask them on.")
    return options


def _flavour(version: str, options: argparse.Namespace) -> str:
    if options.kernel_module_build_directory:
        return {"kernel": "proprietary", "kernel-open": "open"}[options.kernel_module_build_directory]
    fits = all("open" in gpu["flavours"] for gpu in machine.hardware()["gpus"])
    default = "open" if fits and int(version.split(".")[0]) >= 560 else "proprietary"
    return vars(options).get("kernel_module_type") or default


def _unload() -> bool:
    for name in MODULES:
        if name in machine.loaded():
            _run("rmmod", name)
    return "nvidia" not in machine.loaded()


def _uninstall() -> None:
    record = json.loads(RECORD.read_text())
    if shutil.which("dkms"):
        _run("dkms", "remove", f"nvidia/{record['version']}", "--all")
    for path in record["files"]:
        Path(path).unlink(missing_ok=True)
    shutil.rmtree(f"/usr/src/nvidia-{record['version']}", ignore_errors=True)
    shutil.rmtree(RECORD.parent)
    _run("depmod", "-a", record["kernel"])
    _run("ldconfig")


def _may_load(options: argparse.Namespace) -> bool:
    """The checks before the build. A driver that holds the GPUs means no trial load."""
    if Path("/usr/lib/nvidia/alternate-install-present").exists() and not options.no_check_for_alternate_installs:
        _fail("The installation was canceled due to the presence of an alternate driver installation.")
    nouveau = "nouveau" in machine.loaded() and not options.no_nouveau_check
    for path in BLACKLISTS if nouveau and options.disable_nouveau else ():
        machine.put(path, "blacklist nouveau\noptions nouveau modeset=0\n")
    if nouveau and not (options.disable_nouveau and options.allow_installation_with_running_driver):
        _fail("The Nouveau kernel driver is currently in use by your system.")
    unloaded = _unload()
    if not unloaded and not options.allow_installation_with_running_driver:
        _fail("An NVIDIA kernel module 'nvidia' appears to be already loaded in your kernel.")
    here = machine.hardware()["gpus"] and options.kernel_name in (None, os.uname().release)
    return bool(here and unloaded and not nouveau and not options.skip_module_load)


def _build(source: Path, build: Path, kernel: str, options: argparse.Namespace) -> list[Path]:
    headers = Path("/lib/modules", kernel, "build")
    for tool in ("gcc", "make"):
        if not shutil.which(tool):
            _fail(f"Unable to find the development tool `{tool}` in your path.")
    if not Path("/usr/include/stdio.h").exists():
        _fail("You do not appear to have libc header files installed on your system.")
    if not (headers / "Makefile").exists():
        _fail("Unable to find the kernel source tree for the currently running kernel.")
    shutil.copytree(source, build)
    made = _run("make", "-C", build, "modules", f"KERNEL_UNAME={kernel}")
    if made.returncode:
        _fail('An error occurred while performing the step: "Building kernel modules".', made.stdout)
    modules = sorted(build.glob("*.ko"))
    pair = (options.module_signing_secret_key, options.module_signing_public_key)
    if all(pair) and any(_run(headers / "scripts/sign-file", "sha512", *pair, file).returncode for file in modules):
        _fail("Failed to sign kernel module.")
    return modules


def _copy_files(unpacked: Path) -> list[str]:
    libraries = "usr/lib64" if Path("/etc/redhat-release").exists() else "usr/lib/x86_64-linux-gnu"
    copied = []
    for file in [file for top in ("lib", "usr") for file in (unpacked / top).rglob("*") if not file.is_dir()]:
        inside = file.relative_to(unpacked)
        target = Path("/", libraries, file.name) if inside.parts[0] == "lib" else Path("/", inside)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        shutil.copy(file, target, follow_symlinks=False)
        copied.append(str(target))
    _run("ldconfig")
    return copied


def _place_modules(modules: list[Path], version: str, kernel: str, dkms: bool) -> list[str]:
    """DKMS gets the modules as built and signed here, as it does from the real installer's tarball."""
    folder = Path("/lib/modules", kernel, "kernel/drivers/video")
    if dkms:
        _run("dkms", "add", f"nvidia/{version}")
        folder = Path("/var/lib/dkms/nvidia", version, kernel, "x86_64/module")
    folder.mkdir(parents=True, exist_ok=True)
    placed = [str(shutil.copy(module, folder)) for module in modules]
    if dkms:
        _run("dkms", "install", f"nvidia/{version}", "-k", kernel)
    _run("depmod", "-a", kernel)
    return placed


def _install(version: str, unpacked: Path, options: argparse.Namespace) -> None:
    kernel, flavour = options.kernel_name or os.uname().release, _flavour(version, options)
    may_load = _may_load(options)
    source = unpacked / f"usr/src/nvidia-{version}"
    (source / "Makefile").write_text((source / "Makefile").read_text().replace("=FLAVOUR", f"={flavour}"))
    with tempfile.TemporaryDirectory(dir=options.tmpdir) as folder:
        if os.statvfs(folder).f_flag & os.ST_NOEXEC:
            sys.exit(f"Temporary directory {folder} is not executable - use the --tmpdir option.")
        modules = _build(source, Path(folder, "build"), kernel, options)
        if may_load and machine.hardware()["secure_boot"] and not options.module_signing_secret_key:
            _fail("The kernel module failed to load, because it was not signed by a key that the kernel trusts.")
        if may_load and ("nouveau" in machine.loaded() or not machine.driven_gpus(_as_loaded(version, flavour))):
            _fail("Unable to load the kernel module 'nvidia.ko'.", "Kernel module load error: No such device")
        if RECORD.exists():
            _uninstall()
        files = _copy_files(unpacked)
        files += _place_modules(modules, version, kernel, options.dkms and bool(shutil.which("dkms")))
    machine.put(RECORD, json.dumps({"version": version, "kernel": kernel, "files": files}))
    machine.put(
        LOG, f"-> Installation of the NVIDIA Accelerated Graphics Driver (version: {version}) is now complete.\n"
    )
    if may_load:
        _run("modprobe", "nvidia")


def _as_loaded(version: str, flavour: str) -> machine.Modules:
    return {"nvidia": {"version": version, "flavour": flavour}}


def _installer(version: str, unpacked: Path, argv: list[str]) -> None:
    options = _options(version, argv)
    if os.geteuid():
        sys.exit("ERROR: nvidia-installer must be run as root")
    if not options.uninstall:
        _install(version, unpacked, options)
    elif RECORD.exists():
        _uninstall()
        if not options.skip_module_unload:
            _unload()


def _archive(version: str, file: Path, digest: str, argv: list[str]) -> None:
    name, archive = f"NVIDIA-Linux-x86_64-{version}", file.read_bytes().split(b"\n", 4)[4]
    if "--info" in argv:
        print(f"\n  Identification    : NVIDIA Accelerated Graphics Driver for Linux-x86_64 {version}")
        print(f"  Target directory  : {name}\n  Application run after extraction : ./nvidia-installer")
        return
    if hashlib.sha256(archive).hexdigest() != digest:
        sys.exit("Error in check sums")
    if "--check" in argv:
        print("check sums and md5 sums are ok")
        return
    with tarfile.open(fileobj=io.BytesIO(archive)) as contents, tempfile.TemporaryDirectory() as folder:
        if not {"-x", "--extract-only"} & set(argv):
            contents.extractall(folder)
            _installer(version, Path(folder), argv)
            return
        target = Path(argv[argv.index("--target") + 1] if "--target" in argv else name).resolve()
        if target.exists():
            sys.exit(f"The directory '{target}' already exists.")
        contents.extractall(target)
        script = (target / "usr/bin/nvidia-installer").read_text().replace("/nonexistent", f"'{target}'")
        machine.put(target / "nvidia-installer", script)
        (target / "nvidia-installer").chmod(0o755)


def main(argv: list[str]) -> int:
    os.umask(0o022)
    if argv[0] == "archive":
        _archive(argv[1], Path(argv[2]), argv[3], argv[4:])
    else:
        _installer(argv[1], Path(argv[2]), argv[3:])
    return 0
