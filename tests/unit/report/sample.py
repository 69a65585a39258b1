"""Made-up facts and fleets, for the tests, the benchmark and the screenshot."""

from datetime import datetime, timezone

from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._reading import Reading, from_facts
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.findings import summarise
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.hosts import describe_host

NOW = datetime(2026, 12, 1, 6, 0, tzinfo=timezone.utc)
DOWN = Reading("unreachable", message="Failed to connect to the host via ssh: No route to host")
MODELS = {
    "h100": ("NVIDIA H100 80GB HBM3", "2330", "hopper", "9.0", 81559),
    "a100": ("NVIDIA A100-SXM4-80GB", "20b2", "ampere", "8.0", 81920),
    "b200": ("NVIDIA B200", "2901", "blackwell", "10.0", 183359),
    "l40s": ("NVIDIA L40S", "26b9", "ada", "8.9", 46068),
    "v100": ("Tesla V100-SXM2-32GB", "1db5", "volta", "7.0", 32768),
}


def gpu(model, index=0):
    return {
        **dict(zip(("name", "pci_device_id", "architecture", "compute_capability", "memory_total_mib"), MODELS[model])),
        "pci_bus_id": f"0000:{0x18 + 0x10 * index:02x}:00.0",
        "uuid": f"GPU-0000000{index}-0000-4000-8000-000000000000",
        "serial": f"165000000000{index}",
        "vbios_version": "96.00.74.00.01",
        "kernel_driver": "nvidia",
        "minor_number": index,
        "device_file": f"/dev/nvidia{index}",
        "numa_node": index // 4,
        "local_cpus": ("0-55", "56-111")[index >= 4],
        "nearest_nics": [],
        "state": "ready",
        "persistence_mode": "enabled",
        "virtualization": "none",
        "ecc_mode": "enabled",
        "power_limit_w": 700.0,
        "pcie_max_generation": 5,
        "pcie_width": 16,
        "pcie_max_width": 16,
        "nvlink_active": 18,
        "nvlink_inactive": 0,
        "nvlink_peers": None,
        "fabric_state": "completed",
        "fabric_status": "success",
        "mig_mode": "disabled",
        "mig_devices": [],
        "usage": None,
    }


def problem(severity="error", code="driver_mismatch", message="The versions differ.", fix="Reboot."):
    return {"code": code, "severity": severity, "message": message, "fix": fix}


def facts(model="h100", count=8, version="580.95.05", cuda=("13.0.2",), problems=(), platform="linux", **driver):
    return {
        "count": count,
        "nvswitch": count == 8 and model != "v100",
        "host": {
            "distribution": "ubuntu",
            "release": "24.04",
            "architecture": "x86_64",
            "kernel": "6.8.0-51-generic",
            "platform": platform,
        },
        "gpus": [gpu(model, index) for index in range(count)],
        "other_gpus": [],
        "driver": {
            "state": "ready" if version else "absent",
            "loaded_version": version,
            "installed_version": version,
            "kernel_modules": version and ("proprietary" if model == "v100" else "open"),
            "reboot_required": False,
            "next_boot_ok": True if version else None,
            **driver,
        },
        "container_toolkit": {"version": None},
        "toolkits": [
            {"version": release, "path": f"/usr/local/cuda-{release[:4]}", "method": "package", "default": index == 0}
            for index, release in enumerate(cuda)
        ],
        "cudnn": [{"version": "9.10.2" if model == "v100" else "9.14.0", "path": "/usr/lib"}] if cuda else [],
        "record": {
            "driver_version": driver.get("installed_version", version),
            "driver_source": version and "nvidia",
            "toolkits": [
                {"version": release, "path": f"/usr/local/cuda-{release[:4]}", "modulefile": None} for release in cuda
            ],
            "cudnn_packages": [],
            "container_toolkit_version": None,
            "engines": [],
            "peermem": False,
            "module_parameters": [],
            "loaded_parameters": None,
            "slurm_gres": None,
            "gpu_settings": [],
            "differences": [],
        },
        "problems": list(problems),
    }


def no_gpu():
    return facts(count=0, version=None, cuda=())


def fleet_of(hosts, now=NOW, title="GPU fleet", **options):
    """`hosts` maps a name to its facts or Reading. A host is in the groups that its name begins with: a.b-1."""
    described = (
        describe_host(name, name.partition("-")[0].split("."), it if isinstance(it, Reading) else from_facts(it, ""))
        for name, it in hosts.items()
    )
    return summarise(described, now, title, **options)


def sample_hosts():
    hosts = {
        **{f"train-{n:02}": facts() for n in range(1, 25)},
        **{f"batch-{n:02}": facts("a100", cuda=("12.8.1",)) for n in range(1, 13)},
        **{f"serve-{n:02}": facts("l40s", 4, "595.112.07", ("13.0.2",)) for n in range(1, 11)},
        **{f"next-{n:02}": facts("b200", 8, "595.112.07", ("13.2.0",)) for n in range(1, 4)},
        **{f"lab-{n:02}": facts("v100", 4, "535.309.01", ("12.2.2",)) for n in range(1, 5)},
    }
    mismatch = problem(
        message="The loaded module is 580.95.05, but the libraries are 580.196.07.", fix="Drain the host and reboot it."
    )
    for name in ("train-07", "train-19"):
        hosts[name] = facts(problems=[mismatch], state="mismatch", installed_version="580.196.07", reboot_required=True)
    no_module = problem(
        "warning",
        "next_boot_no_module",
        "Kernel 6.8.0-52-generic, which the next boot starts, has no NVIDIA module.",
        "Install linux-headers-6.8.0-52-generic and run dkms autoinstall before you reboot.",
    )
    hosts["batch-03"] = facts("a100", cuda=("12.8.1",), problems=[no_module], next_boot_ok=False)
    hosts["batch-09"] = facts("a100", version="550.163.01", cuda=("12.4.1",))
    hosts["serve-04"] = DOWN
    return hosts
