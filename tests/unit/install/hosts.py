"""Facts of made-up hosts, and a short form of a plan."""

from ansible_collections.gpufleet.nvidia.plugins.filter.resolve_stack import resolve_stack

IDS = {"K80": "102d", "P100": "15f8", "V100": "1db5", "T4": "1eb8", "A100": "20b2", "L4": "27b8", "H100": "2330"}
IDS |= {"GH200": "2342", "B200": "2901", "RTX5090": "2b85", "Future": "3500", "Ancient": "0422"}


def host(*gpus, system="ubuntu 24.04", bound=None, architecture="x86_64", platform="linux", secure_boot=False, **facts):
    distribution, release = system.split()
    return {
        "host": {
            "distribution": distribution,
            "release": release,
            "architecture": architecture,
            "platform": platform,
            "secure_boot": secure_boot,
        },
        "gpus": [{"name": name, "pci_device_id": IDS[name], "kernel_driver": bound} for name in gpus],
        **facts,
    }


def running(version, *gpus, flavour="proprietary", source="distro", **facts):
    driver = {"state": "ready", "loaded_version": version, "installed_version": version}
    return host(*gpus, bound="nvidia", driver={**driver, "kernel_modules": flavour, "source": source}, **facts)


def toolkit(version, default=False, method="package"):
    return {"version": version, "path": f"/usr/local/cuda-{version[:4]}", "method": method, "default": default}


def brief(facts, **options):
    stack = resolve_stack(facts, **options)
    assert stack["conflicts"] == []
    driver = stack["driver"]
    words = [f"{driver['branch']} {driver['kernel_modules']} {driver['source']}"] if driver else []
    return "; ".join(words + [f"{entry['cuda']} {entry['cudnn']}" for entry in stack["toolkits"]])
