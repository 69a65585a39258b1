"""The container toolkit's programs. Of nvidia-ctk only `cdi generate`, in the shape of its source's test cases."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from . import machine


def _yaml(value: Any, indent: str = "") -> list[str]:
    lines = []
    for key, item in value.items():
        if isinstance(item, dict):
            lines += [f"{indent}{key}:", *_yaml(item, indent + "    ")]
        elif isinstance(item, list):
            lines.append(f"{indent}{key}:")
            for entry in item:
                first, *rest = _yaml(entry, indent + "      ")
                lines += [f"{indent}    - {first.lstrip()}", *rest]
        else:
            lines.append(f"{indent}{key}: {json.dumps(item) if item.isdigit() else item}")
    return lines


def _devices(modules: machine.Modules) -> dict[str, list[dict[str, str]]]:
    """A GPU in MIG mode is listed only by its instances."""
    devices, layout = {}, machine.mig_layout()
    for index, gpu in enumerate(machine.driven_gpus(modules)):
        minor = machine.minor_of(gpu, modules)
        node = {"path": f"/dev/nvidia{minor}"}
        if gpu["uuid"] not in layout:
            devices[str(index)] = [node]
        parts = [(one["id"], part["id"]) for one in layout.get(gpu["uuid"], []) for part in one["compute"]]
        for number, (instance, part) in enumerate(parts):
            caps = (machine.cap_minor(minor, instance), machine.cap_minor(minor, instance, part))
            devices[f"{index}:{number}"] = [node, *({"path": f"{machine.CAPS}/nvidia-cap{cap}"} for cap in caps)]
    return devices


def _generate(output: Path) -> str | None:
    modules = machine.loaded()
    if "nvidia" not in modules:
        return "failed to initialize NVML: Driver Not Loaded"
    libraries = sorted(Path("/usr").glob(f"lib*/**/lib*.so.{modules['nvidia']['version']}"))
    if not libraries:
        return "failed to initialize NVML: Driver/library version mismatch"
    devices = _devices(modules)
    devices["all"] = list({node["path"]: node for nodes in devices.values() for node in nodes}.values())
    spec = {
        "cdiVersion": "0.5.0",
        "kind": "nvidia.com/gpu",
        "devices": [{"name": name, "containerEdits": {"deviceNodes": found}} for name, found in devices.items()],
        "containerEdits": {
            "deviceNodes": [{"path": "/dev/nvidiactl"}],
            "mounts": [{"hostPath": str(path), "containerPath": str(path)} for path in libraries],
        },
    }
    machine.put(output, json.dumps(spec) if output.suffix == ".json" else "\n".join(["---", *_yaml(spec), ""]))
    return None


def main(argv: list[str]) -> int:
    program, version, *arguments = argv
    if arguments == ["--version"]:
        print(f"{'NVIDIA Container Toolkit CLI' if program == 'nvidia-ctk' else program} version {version}")
        return 0
    if [program, *arguments[:2]] != ["nvidia-ctk", "cdi", "generate"]:
        print(f"The lab's {program} cannot do that.", file=sys.stderr)
        return 3
    parser = argparse.ArgumentParser(program)
    parser.add_argument("--output", type=Path, required=True)
    if problem := _generate(parser.parse_args(arguments[2:]).output):
        print(f'level=error msg="failed to generate CDI spec: {problem}"', file=sys.stderr)
    return int(bool(problem))
