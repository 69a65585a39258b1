"""nvidia-smi, answering from the loaded module and the installed library."""

from __future__ import annotations

import re
import time
from pathlib import Path

from . import health, links, machine, mig, reset, settings

NATIVE_CUDA = {"535": "12.2", "550": "12.4", "570": "12.8", "580": "13.0", "590": "13.1", "595": "13.2", "620": "13.5"}
NOT_LOADED = (
    "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. "
    "Make sure that the latest NVIDIA driver is installed and running.\n"
)
_GOES_ON_FROM = 570
_RESET = (["-r"], ["--gpu-reset"])
GPU_XML = """\
\t<gpu id="{bus}">
\t\t<product_name>{name}</product_name>
\t\t<product_architecture>{architecture}</product_architecture>
\t\t<persistence_mode>{persistence_mode}</persistence_mode>
\t\t<mig_mode>
\t\t\t<current_mig>{mig}</current_mig>
\t\t\t<pending_mig>{pending_mig}</pending_mig>
\t\t</mig_mode>
\t\t<mig_devices>
\t\t\t{mig_devices}
\t\t</mig_devices>
\t\t<uuid>{uuid}</uuid>
\t\t<minor_number>{minor}</minor_number>
\t\t<pci>
\t\t\t<pci_device_id>{pci_id}</pci_device_id>
\t\t\t<pci_bus_id>{bus}</pci_bus_id>
{link}\t\t</pci>
\t\t<fabric>
\t\t\t<state>{fabric_state}</state>
\t\t\t<status>{fabric_status}</status>
\t\t</fabric>
\t\t<fb_memory_usage>
\t\t\t<total>{memory} MiB</total>
\t\t\t<used>0 MiB</used>
\t\t\t<free>{memory} MiB</free>
\t\t</fb_memory_usage>
{health}{settings}\t\t<processes>
\t\t</processes>
\t</gpu>
"""
FIELDS = {
    "index": "{index}",
    "count": "{count}",
    "name": "{name}",
    "gpu_name": "{name}",
    "uuid": "{uuid}",
    "gpu_uuid": "{uuid}",
    "pci.bus_id": "{bus}",
    "gpu_bus_id": "{bus}",
    "pci.device_id": "0x{pci_id}",
    "driver_version": "{version}",
    "compute_cap": "{capability}",
    "persistence_mode": "{persistence_mode}",
    "mig.mode.current": "{mig}",
    "mig.mode.pending": "{pending_mig}",
    "memory.total": "{memory} MiB",
    "memory.free": "{memory} MiB",
    "memory.used": "0 MiB",
    **settings.FIELDS,
    **health.FIELDS,
}


def _library_version() -> str:
    for folder in ("/usr/lib/x86_64-linux-gnu", "/usr/lib64"):
        library = Path(folder, "libnvidia-ml.so.1")
        if library.exists():
            return library.resolve().name.split(".so.")[1]
    return ""


def _fabric(gpu: dict[str, str]) -> dict[str, str]:
    """From Hopper on, a GPU registers with Fabric Manager."""
    if not machine.has_nvswitch() or float(gpu["capability"]) < 9:
        return {"fabric_state": "N/A", "fabric_status": "N/A"}
    if machine.runs("fabric-manager"):
        return {"fabric_state": "Completed", "fabric_status": "Success"}
    return {"fabric_state": "In Progress", "fabric_status": "N/A"}


def _describe(gpus: list[dict[str, str]], version: str) -> list[dict[str, str]]:
    partitioned, modules = machine.mig_layout(), machine.loaded()
    coming = partitioned.keys() ^ machine.listed(machine.MIG_PENDING)
    return [
        {
            **gpu,
            **_fabric(gpu),
            "mig": "Enabled" if gpu["uuid"] in partitioned else gpu.get("mig", "N/A"),
            "pending_mig": "Enabled" if gpu["uuid"] in coming else gpu.get("mig", "N/A"),
            "minor": str(machine.minor_of(gpu, modules)),
            "mig_devices": "".join(mig.DEVICE_XML.format(**device) for device in mig.devices(gpu)) or "None",
            "index": str(index),
            "count": str(len(gpus)),
            "version": version,
            "bus": "0000" + gpu["address"].upper(),
            "pci_id": gpu["device"].upper() + "10DE",
            **settings.shown(gpu, version),
            **health.shown(gpu, version, has_mig_instances=bool(partitioned.get(gpu["uuid"]))),
        }
        for index, gpu in enumerate(gpus)
    ]


def _xml(gpus: list[dict[str, str]], version: str, cuda: str) -> str:
    dtd = "v13" if int(version.split(".")[0]) >= 580 else "v12"
    return (
        f'<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_{dtd}.dtd">\n<nvidia_smi_log>\n'
        f"\t<timestamp>{time.ctime()}</timestamp>\n\t<driver_version>{version}</driver_version>\n"
        f"\t<cuda_version>{cuda}</cuda_version>\n\t<attached_gpus>{len(gpus)}</attached_gpus>\n"
        + "".join(
            GPU_XML.format(**gpu, settings=settings.XML.format(**gpu), link=health.PCI_XML.format(**gpu))
            for gpu in gpus
        )
        + "</nvidia_smi_log>"
    )


def _csv(gpus: list[dict[str, str]], fields: list[str], style: str) -> tuple[int, str]:
    for field in fields:
        if field not in FIELDS:
            return 2, f'Field "{field}" is not a valid field to query.\n'
    rows = [", ".join(FIELDS[field].format(**gpu) for field in fields).replace("N/A", "[N/A]") for gpu in gpus]
    if "nounits" in style:
        rows = [re.sub(r" (MiB|W|MHz)\b", "", row) for row in rows]
    if "noheader" not in style:
        rows.insert(0, ", ".join(f"{field} [MiB]" if field.startswith("memory") else field for field in fields))
    return 0, "\n".join(rows)


def _listing(gpu: dict[str, str]) -> str:
    parts = ("\n  MIG {name:<11} Device {index:>2}: (UUID: {uuid})".format(**device) for device in mig.devices(gpu))
    return "GPU {index}: {name} (UUID: {uuid})".format(**gpu) + "".join(parts)


def _answer(argv: list[str]) -> tuple[int, str]:
    library, modules = _library_version(), machine.loaded()
    if not library:
        return 12, "NVIDIA-SMI couldn't find libnvidia-ml.so library in your system."
    if "nvidia" not in modules:
        return 9, NOT_LOADED
    version = modules["nvidia"]["version"]
    if version != library:
        short = ".".join(library.split(".")[:2])
        return 18, f"Failed to initialize NVML: Driver/library version mismatch\nNVML library version: {short}"
    gpus = _describe(machine.driven_gpus(modules), version)
    while any("hang" in machine.faults_of(gpu) for gpu in gpus):
        time.sleep(3600)
    machine.create_nodes(machine.gpu_nodes(modules))
    if "-i" in argv[:-1]:
        at = argv.index("-i")
        named, argv = set(argv[at + 1].upper().split(",")), argv[:at] + argv[at + 2 :]
        gpus = [gpu for gpu in gpus if named & {gpu[key].upper() for key in ("index", "uuid", "bus", "address")}]
        if not gpus:
            return 6, "No devices were found"
    lost = [gpu for gpu in gpus if machine.is_lost(gpu)]
    if not lost:
        return _command(gpus, version, argv)
    # Older drivers stop at the lost GPU. Newer ones go on with the others.
    goes_on = int(version.split(".")[0]) >= _GOES_ON_FROM
    names = (f"{gpu['index']}: " * goes_on + gpu["address"].upper() for gpu in lost)
    lines = [f"Unable to determine the device handle for GPU{name}: Unknown Error" for name in names]
    if goes_on and len(lost) < len(gpus) and argv not in _RESET:
        lines.append(_command([gpu for gpu in gpus if gpu not in lost], version, argv)[1])
    return 15, "\n".join(lines)


def _command(gpus: list[dict[str, str]], version: str, argv: list[str]) -> tuple[int, str]:
    cuda = NATIVE_CUDA[version.split(".")[0]]
    if argv in _RESET:
        return 0, reset.command(gpus)
    if (said := links.command(gpus, argv)) is not None:
        return 0, said
    if argv[:1] == ["mig"]:
        return 0, mig.command(gpus, argv[1:])
    if argv in (["-mig", "0"], ["-mig", "1"]):
        return 0, "\n".join(
            [*(mig.set_mode(gpu, argv[1] == "1", bool(machine.jobs_on(gpu))) for gpu in gpus), "All done."]
        )
    if said := settings.command(gpus, argv):
        return 0, said
    options = dict(word.partition("=")[::2] for word in argv)
    if not argv:
        rows = ["{index:>3}  {name:<24} {bus}  0MiB / {memory}MiB".format(**gpu) for gpu in gpus]
        return 0, "\n".join([f"NVIDIA-SMI {version}    Driver Version: {version}    CUDA Version: {cuda}", *rows])
    if set(options) == {"-q", "-x"}:
        return 0, _xml(gpus, version, cuda)
    if argv in (["-L"], ["--list-gpus"]):
        return 0, "\n".join(map(_listing, gpus))
    if set(options) == {"--query-gpu", "--format"}:
        return _csv(gpus, options["--query-gpu"].split(","), options["--format"])
    if set(options) == {"--query-compute-apps", "--format"} and options["--query-compute-apps"] == "gpu_uuid,pid":
        return 0, "\n".join(f"{gpu['uuid']}, {pid}" for gpu in gpus for pid in machine.jobs_on(gpu))
    return 2, "Invalid combination of input arguments. Please run 'nvidia-smi -h' for help.\n"


def main(argv: list[str]) -> int:
    try:
        status, text = _answer(argv)
    except mig.FailedError as failure:
        status, text = failure.args
    print(text)  # Failures go to standard output too.
    return status
