"""The simulated hardware and loaded modules, and how they show in /sys, /proc and /dev."""

from __future__ import annotations

import json
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

HARDWARE = Path("/var/lib/lab/hardware.json")
STATE = Path("/run/lab")
DEVICES = Path("/sys/bus/pci/devices")
PROC = Path("/proc/driver/nvidia")
KEPT_MIG_MODE = Path("/var/lib/lab/mig-mode")  # Ampere keeps the mode in the GPU
MIG_MODE, MIG_INSTANCES = STATE / "mig-mode", STATE / "mig-instances.json"
MIG_PENDING = STATE / "mig-pending"  # the GPUs whose kept mode is not in force yet
CAPS = Path("/dev/nvidia-caps")
FAULTS = Path("/var/lib/lab/faults.json")
MAJORS = {"nvidia": 195, "nvidia_uvm": 510}
UVM_NODES = {"nvidia-uvm", "nvidia-uvm-tools"}
# Some lines of /proc/driver/nvidia/params, with their defaults. Those without one hold text.
PARAMETERS = {
    "ModifyDeviceFiles": "1",
    "DeviceFileUID": "0",
    "DeviceFileGID": "0",
    "DeviceFileMode": "438",
    "EnableMSI": "1",
    "EnablePCIeGen3": "0",
    "EnableStreamMemOPs": "0",
    "RmProfilingAdminOnly": "1",
    "PreserveVideoMemoryAllocations": "0",
    "NvLinkDisable": "0",
    "EnableGpuFirmware": "18",
    "CreateImexChannel0": "0",
    "RegistryDwords": "",
    "TemporaryFilePath": "",
}
SHOWN_AS = {"NVreg_RestrictProfilingToAdminUsers": "RmProfilingAdminOnly"}

Modules = dict[str, dict]  # name -> version, flavour, depends, options


def hardware() -> dict:
    return json.loads(HARDWARE.read_text())


def loaded() -> Modules:
    modules: Modules = json.loads((STATE / "modules.json").read_text())
    return modules


def faults() -> dict[str, dict[str, bool]]:
    """For each sick GPU's address, the names of its faults and whether each is lasting. faults.py writes them."""
    return json.loads(FAULTS.read_text()) if FAULTS.exists() else {}


def save_faults(sick: dict[str, dict[str, bool]]) -> None:
    if any(sick.values()):
        put(FAULTS, json.dumps(sick))
    else:
        FAULTS.unlink(missing_ok=True)


def faults_of(gpu: dict[str, str]) -> set[str]:
    return set(faults().get(gpu["address"], ()))


def is_lost(gpu: dict[str, str]) -> bool:
    return "off-the-bus" in faults_of(gpu)


def local_cpus(device: dict[str, str]) -> str:
    """The board has two sockets with 16 CPUs each."""
    return {"0": "0-15", "1": "16-31"}.get(str(device.get("numa_node", 0)), "0-31")


def put(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _delete(folder: Path) -> None:
    for entry in folder.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            _delete(entry)
        else:
            entry.unlink()
    folder.rmdir()


def drives(module: dict, gpu: dict[str, str]) -> bool:
    branch = int(module["version"].split(".")[0])
    return module["flavour"] in gpu["flavours"] and int(gpu["first"]) <= branch <= int(gpu.get("last", branch))


def driven_gpus(modules: Modules) -> list[dict[str, str]]:
    free = [gpu for gpu in hardware()["gpus"] if not gpu["vfio"]]
    return [gpu for gpu in free if "nvidia" in modules and drives(modules["nvidia"], gpu)]


def has_nvswitch() -> bool:
    return bool(hardware()["switches"] or hardware()["bridges"])


def runs(daemon: str) -> bool:
    pid = STATE / daemon
    return pid.exists() and Path("/proc", pid.read_text()).exists()


def listed(file: Path) -> set[str]:
    return set(file.read_text().split() if file.exists() else ())


def set_listed(file: Path, word: str, is_listed: bool) -> None:
    put(file, " ".join(sorted(listed(file) | {word} if is_listed else listed(file) - {word})))


def minor_of(gpu: dict[str, str], modules: Modules) -> int:
    """The N of /dev/nvidiaN. It follows the PCI order unless the host was given `minors`."""
    return int(gpu.get("minor", [other["uuid"] for other in driven_gpus(modules)].index(gpu["uuid"])))


def cap_minor(minor: int, instance: int, compute: int = -1) -> int:
    """The N of nvidia-capN. Each GPU has room for 15 GPU instances, with 8 compute instances each."""
    return 3 + (minor * 15 + instance) * 9 + compute + 1


def mig_layout() -> dict[str, list[dict]]:
    """The UUIDs of the GPUs in MIG mode, each with its GPU instances. mig.py writes them."""
    modes = sorted((listed(KEPT_MIG_MODE) ^ listed(MIG_PENDING)) | listed(MIG_MODE))
    instances = json.loads(MIG_INSTANCES.read_text()) if MIG_INSTANCES.exists() else {}
    return {uuid: instances.get(uuid, []) for uuid in modes}


def users(name: str, modules: Modules) -> list[str]:
    return [other for other, module in modules.items() if name in module["depends"]]


def open_handles(name: str) -> int:
    """How often processes have this module's devices open."""
    count = 0
    for process in Path("/proc").glob("[0-9]*"):
        try:
            targets = [os.path.realpath(handle) for handle in (process / "fd").iterdir()]
        except OSError:  # The process has ended.
            continue
        owners = [
            "nvidia_uvm" if "uvm" in target else "nvidia" for target in targets if target.startswith("/dev/nvidia")
        ]
        count += owners.count(name)
    return count


def jobs_on(gpu: dict[str, str]) -> list[str]:
    """A process that has the GPU's device open counts as a job."""
    pids, minor = [], minor_of(gpu, loaded())
    caps = range(cap_minor(minor, 0), cap_minor(minor + 1, 0))
    nodes = {f"/dev/nvidia{minor}", *(f"{CAPS}/nvidia-cap{number}" for number in caps)}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has ended, or is another user's.
            if any(os.readlink(handle) in nodes for handle in (process / "fd").iterdir()):
                pids.append(process.name)
    return pids


def save(modules: Modules) -> None:
    put(STATE / "modules.json", json.dumps(modules))
    gpus = driven_gpus(modules)
    _show_modules(modules)
    _show_bindings(modules, gpus)
    _show_driver(modules, gpus)
    _show_device_nodes(modules)
    _show_mig(modules, gpus)
    _tell_libcuda(modules, [gpu for gpu in gpus if not is_lost(gpu)])


def _tell_libcuda(modules: Modules, gpus: list[dict[str, str]]) -> None:
    lines = [f"module {modules['nvidia']['version']}"] if "nvidia" in modules else []
    lines += ["nvswitch"] if has_nvswitch() else []
    layout = mig_layout()
    for gpu in gpus:
        parts = [part["uuid"] for instance in layout.get(gpu["uuid"], []) for part in instance["compute"]]
        for uuid in parts if gpu["uuid"] in layout else [gpu["uuid"]]:
            lines.append("gpu {} {capability} {memory} {name}".format(uuid, **gpu))
    put(STATE / "cuda", "".join(f"{line}\n" for line in lines))


def _show_modules(modules: Modules) -> None:
    for folder in Path("/sys/module").iterdir():
        _delete(folder)
    table = ""
    for name, module in reversed(modules.items()):
        holders = users(name, modules)
        count = len(holders) + (name == "nouveau" and hardware()["nouveau"] == "busy")
        put(Path("/sys/module", name, "refcnt"), f"{count}\n")
        put(Path("/sys/module", name, "initstate"), "live\n")
        if "version" in module:
            put(Path("/sys/module", name, "version"), module["version"] + "\n")
        table += f"{name} 1048576 {count} {''.join(h + ',' for h in holders) or '-'} Live 0x0000000000000000\n"
    put(STATE / "modules", table)


def _show_bindings(modules: Modules, driven: list[dict[str, str]]) -> None:
    for gpu in hardware()["gpus"]:
        # A device that is off the bus stays in sysfs, and each read of its configuration gives all ones.
        ids = b"".join(int(gpu[name], 16).to_bytes(2, "little") for name in ("vendor", "device"))
        (DEVICES / gpu["address"] / "config").write_bytes(b"\xff" * 64 if is_lost(gpu) else ids.ljust(64, b"\0"))
        link = DEVICES / gpu["address"] / "driver"
        link.unlink(missing_ok=True)
        driver = "nvidia" if gpu in driven else "nouveau" if "nouveau" in modules else None
        driver = "vfio-pci" if gpu["vfio"] else driver
        if driver:
            (DEVICES.parent / "drivers" / driver).mkdir(parents=True, exist_ok=True)
            link.symlink_to(f"../../../../bus/pci/drivers/{driver}")


def banner(module: dict) -> str:
    if module["flavour"] == "open":
        name = f"Open Kernel Module for x86_64  {module['version']}  Release Build  (builder@lab)"
    else:
        name = f"x86_64 Kernel Module  {module['version']}"
    return f"NVIDIA UNIX {name}  Mon Jun  1 12:00:00 UTC 2026"


def _show_driver(modules: Modules, gpus: list[dict[str, str]]) -> None:
    for folder in PROC.parent.iterdir():
        _delete(folder)
    if "nvidia" not in modules:
        return
    compiler = "GCC version:  gcc version 12.2.0 (GCC) "
    put(PROC / "version", f"NVRM version: {banner(modules['nvidia'])}\n{compiler}\n")
    put(PROC / "params", _parameters(modules["nvidia"]["options"]))
    for gpu in gpus:
        minor = minor_of(gpu, modules)
        put(
            PROC / "gpus" / gpu["address"] / "information",
            f"Model: \t\t {gpu['name']}\nIRQ:   \t\t {100 + minor}\nGPU UUID: \t {gpu['uuid']}\nBus Type: \t PCIe\n"
            f"Bus Location: \t {gpu['address']}\nDevice Minor: \t {minor}\nGPU Excluded:\t No\n",
        )
    for switch in hardware()["switches"]:
        (PROC.parent / "nvidia-nvswitch/devices" / switch["address"]).mkdir(parents=True)


def _show_mig(modules: Modules, gpus: list[dict[str, str]]) -> None:
    """The device file of an instance stays when that is destroyed."""
    minors = sorted(minor_of(gpu, modules) for gpu in gpus if "mig" in gpu)
    if not minors:
        if CAPS.exists():
            _delete(CAPS)
        return
    table = ["config 1", "monitor 2"]
    for minor, instance in ((minor, instance) for minor in range(minors[-1] + 1) for instance in range(15)):
        table.append(f"gpu{minor}/gi{instance}/access {cap_minor(minor, instance)}")
        table += [f"gpu{minor}/gi{instance}/ci{part}/access {cap_minor(minor, instance, part)}" for part in range(8)]
    put(PROC.parent / "nvidia-caps/mig-minors", "\n".join(table) + "\n")
    layout = mig_layout()
    for gpu in gpus:
        minor = minor_of(gpu, modules)
        for one in layout.get(gpu["uuid"], []):
            parts = {"": -1, **{f"ci{part['id']}": part["id"] for part in one["compute"]}}
            for name, part in parts.items():
                number = cap_minor(minor, one["id"], part)
                access = PROC / f"capabilities/gpu{minor}/mig/gi{one['id']}" / name / "access"
                put(access, f"DeviceFileMinor: {number}\nDeviceFileMode: 292\nDeviceFileModify: 1\n")
                CAPS.mkdir(exist_ok=True)
                create_nodes({f"{CAPS.name}/nvidia-cap{number}"})


def _parameters(options: dict[str, str]) -> str:
    """The module ignores a parameter that it does not know."""
    given = {SHOWN_AS.get(name, name.removeprefix("NVreg_")): value for name, value in options.items()}
    values = {name: given.get(name, default) for name, default in PARAMETERS.items()}
    return "".join(
        f"{name}: {int(value, 0)}\n" if PARAMETERS[name] else f'{name}: "{value}"\n' for name, value in values.items()
    )


def gpu_nodes(modules: Modules) -> set[str]:
    gpus = driven_gpus(modules)
    return {f"nvidia{minor_of(gpu, modules)}" for gpu in gpus} | ({"nvidiactl"} if gpus else set())


def create_nodes(names: set[str]) -> None:
    for node in (Path("/dev", name) for name in names):
        if not node.exists() and not os.geteuid():
            # The numbers of /dev/null: it can be opened, and never reaches a GPU of the machine underneath.
            os.mknod(node, stat.S_IFCHR, os.makedev(1, 3))
            node.chmod(0o666)


def _show_device_nodes(modules: Modules) -> None:
    others = re.sub(r".* nvidia.*\n", "", (STATE / "devices").read_text())
    ours = "".join(f"{major} {name.replace('_', '-')}\n" for name, major in MAJORS.items() if name in modules)
    put(STATE / "devices", others.replace("\nBlock devices", f"{ours}\nBlock devices"))  # boot.py mounts it
    wanted = gpu_nodes(modules) | (UVM_NODES if "nvidia_uvm" in modules else set())
    for name in {node.name for node in Path("/dev").glob("nvidia*")} - wanted - {CAPS.name}:
        Path("/dev", name).unlink()
    if not hardware()["lazy_nodes"]:
        create_nodes(wanted)
