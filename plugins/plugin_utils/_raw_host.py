"""What a shell can tell of a host on which no module runs."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass
from typing import Any

from ..module_utils._catalog.gpus import generation_of, name_of
from ..module_utils._catalog.vgpus import is_vgpu
from ..module_utils._probe.model import Gpu, Host, System
from ..module_utils._probe.system import base_codename

# Those that EL8 has packages for come first.
PYTHONS = tuple(
    f"{folder}/python3.{minor}" for folder in ("/usr/bin", "/usr/local/bin") for minor in (12, 11, 9, 10, 13, 14)
)
# The same GPUs as _probe/gpu/pci.py counts: NVIDIA's display controllers, but no virtual functions.
SCRIPT = f"""
echo
cat /etc/os-release 2>/dev/null || cat /usr/lib/os-release
echo; echo "architecture=$(uname -m)"; echo "kernel=$(uname -r)"
echo "glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null)"
is_roots() {{
    for path in "$1" "$(readlink -f "$1")" "/usr/local/lib/${{1##*/}}"; do
        while [ -n "$path" ] && [ "$path" != /usr ]; do
            case $(stat -Lc %u:%a "$path" 2>/dev/null) in ""|0:*[0145]) path=${{path%/*}} ;; *) return 1 ;; esac
        done
    done
}}
for python in {" ".join(PYTHONS)}; do
    case $python in /usr/local/*) [ -x "$python" ] && {{ [ "$(id -u)" != 0 ] || is_roots "$python"; }} || continue; esac
    if "$python" -I -c 'import ctypes, pyexpat, ssl' 2>/dev/null; then echo "python=$python"; break; fi
done
for device in /sys/bus/pci/devices/*; do
    [ -r "$device/vendor" ] && read -r vendor <"$device/vendor" || continue
    [ "$vendor" = 0x10de ] && [ ! -e "$device/physfn" ] || continue
    case $(cat "$device/class") in 0x03*)
        driver=$(readlink "$device/driver")
        subsystem=$(cat "$device/subsystem_vendor" 2>/dev/null):$(cat "$device/subsystem_device" 2>/dev/null)
        echo "gpu=${{device##*/}} $(cat "$device/device") $subsystem ${{driver##*/}}"
    esac
done
[ -e /etc/nv_tegra_release ] && echo platform=jetson
[ -e /proc/driver/nvidia/version ] && echo driver=loaded
[ -d /var/lib/gpufleet ] && echo record=present
echo end=reached
"""
# The names in those facts that it gives as nvidia_gpu_facts would.
KNOWN_FACTS = frozenset(
    ("count", "gpus", "pci_bus_id", "pci_device_id", "architecture", "compute_capability", "kernel_driver", "name")
) | {"host", "distribution", "release", "kernel"}


@dataclass(frozen=True)
class RawHost:
    host: Host  # its system and GPUs, and nothing of what is installed
    python: str | None  # one of PYTHONS
    has_driver: bool
    has_record: bool  # this collection has changed it before

    @property
    def can_get_python(self) -> bool:
        system = self.host.system.row
        return system is not None and system.needs_newer_python

    @property
    def may_use_other_python(self) -> bool:
        """Where the system's own may be too old, as on EL8 and SLES 15."""
        return self.can_get_python or self.host.system.row is None

    @property
    def has_own_gpus(self) -> bool:
        """Any that are not meant for guests."""
        return any(gpu.kernel_driver != "vfio-pci" for gpu in self.host.gpus)

    @property
    def facts(self) -> dict[str, Any]:
        gpus = [asdict(gpu) for gpu in self.host.gpus]
        return {"count": len(gpus), "gpus": gpus, "host": asdict(self.host.system)}


def read_raw_host(output: str) -> RawHost | None:
    """None where the script did not run to its end."""
    pairs = [(key, value.strip().strip("\"'")) for key, value in re.findall(r"^(\w+)=(.*)$", output, re.MULTILINE)]
    said = dict(pairs)
    if "end" not in said:
        return None
    distribution, release, architecture, kernel = map(said.get, ("ID", "VERSION_ID", "architecture", "kernel"))
    glibc, platform = said.get("glibc", "").removeprefix("glibc ") or None, said.get("platform", "linux")
    system = System(
        distribution, release, architecture, kernel, platform, glibc=glibc, base_codename=base_codename(said)
    )
    gpus = tuple(_gpu(value) for key, value in pairs if key == "gpu")
    python = next((path for path in PYTHONS if path == said.get("python")), None)
    return RawHost(Host(system, gpus), python, "driver" in said, "record" in said)


def _gpu(line: str) -> Gpu:
    address, device, subsystem, driver = [*line.replace("0x", "").split(), "", "", "", ""][:4]
    board_maker, __, board = subsystem.partition(":")
    generation = generation_of(device)
    return Gpu(
        pci_bus_id=address,
        pci_device_id=device,
        name=name_of(device),
        architecture=generation.architecture if generation else None,
        compute_capability=generation.capability if generation else None,
        kernel_driver=driver or None,
        virtualization="vgpu" if board_maker in ("10de", "") and is_vgpu(device, board) else None,
    )
