"""The hosts that a bundle is for, from a report, from live facts or from a short list, as requests for builders."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import yaml

from ...module_utils._catalog.systems import OTHER_NAMES, REPOSITORY_ARCHITECTURES, SUPPORTED, find_system
from ...module_utils._errors import Refusal
from ...module_utils._formats.bundle_manifest import system_name
from ...module_utils._options.inline import as_data
from ...module_utils._options.parsing import MAX_ENTRIES, read_list, read_switch
from ...module_utils._options.tables.driver import DRIVER_OPTIONS
from ...module_utils._options.tables.environments import ENVIRONMENT_OPTIONS
from ...module_utils._options.tables.stack import BUNDLED, STACK
from ...module_utils._probe.from_facts import host_from_facts
from ...module_utils._secrets import quoted, redact
from .._frameworks import frameworks_for_host
from .._legacy_variables import TRANSLATED, translated
from .._lock.option import locked_option
from .._plain import plain
from .._report.data import FORMAT as REPORT_FORMAT
from .._summary.table import name_some
from .._variables import Variables, with_environments

MAX_FILE_BYTES = 200 * 10**6
_ENTRY_KEYS = ("name", "os", "architecture", "kernel", "gpus", "nvswitch", "secure_boot")
_ARCHITECTURES = {"amd64": "x86_64", "x64": "x86_64", "arm64": "aarch64", "sbsa": "aarch64"}
_GPU_FACTS = ("pci_device_id", "name", "compute_capability", "kernel_driver")
_FORMS = "Give the path of a report.json, or a list such as [{os: ubuntu 24.04, kernel: 6.8.0-51-generic, gpus: H100}]."


@dataclass(frozen=True)
class Node:
    name: str
    system: str
    facts: dict[str, Any]
    variables: dict[str, Any]


def stack_variables(variables: Variables) -> dict[str, Any]:
    """All that decides which files a host needs, by the names that a bundle's stacks use."""
    return {
        **variables.with_defaults(BUNDLED),
        "legacy_variables": variables.given(TRANSLATED),
        "locked": locked_option(variables),
        "signs_modules": bool(variables.read({"certificate": DRIVER_OPTIONS["signing_certificate"]})),
    }


def read_nodes(given: object, warnings: list[str]) -> list[Node]:
    value = _load(given) if isinstance(given, str) else plain(given)
    if isinstance(value, Mapping) and "hosts" in value:
        if not isinstance(value.get("format"), int) or value["format"] > REPORT_FORMAT:
            raise Refusal("The report has a format that this release does not know.", "Upgrade the collection.")
        value = value["hosts"]
    entries = [value] if isinstance(value, Mapping) else value
    if not isinstance(entries, list) or not all(isinstance(entry, Mapping) for entry in entries):
        raise Refusal("gpufleet_bundle_for describes no hosts.", _FORMS)
    nodes, left_out = [], []
    for number, entry in enumerate(entries, 1):
        name = str(entry.get("name") or f"entry {number}")
        node = _from_facts(name, entry) if "facts" in entry else _from_entry(name, entry)
        if node:
            nodes.append(node)
        else:
            left_out.append(name)
    if left_out:
        warnings.append(
            f"The bundle has nothing for {name_some(left_out)}: not read, or not a system that gets packages."
        )
    return nodes


def _load(text: str) -> Any:
    path = os.path.expanduser(text.strip())
    path = f"{path}/report.json" if os.path.isdir(path) else path
    try:
        if text.lstrip().startswith(("[", "{")):  # as -e and INI inventories leave a list
            return as_data("gpufleet_bundle_for", text)
        if os.path.getsize(path) > MAX_FILE_BYTES:
            raise Refusal(f"{path} is over {MAX_FILE_BYTES // 10**6} MB.", "Narrow the report with gpufleet_where.")
        with open(path, encoding="utf-8-sig") as file:
            return json.load(file) if path.endswith(".json") else plain(yaml.safe_load(file))
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise Refusal(f"gpufleet_bundle_for cannot be read: {redact(str(error), [path])[:300]}.", _FORMS) from None


def _from_facts(name: str, entry: Mapping[str, Any]) -> Node | None:
    """Keeps only what decides a stack, so that like hosts come to one request."""
    if not entry["facts"]:
        return None
    try:
        host, facts = host_from_facts(entry["facts"]), entry["facts"]
        gpus = {json.dumps({key: gpu.get(key) for key in _GPU_FACTS}) for gpu in facts["gpus"]}
        kept = {
            "host": {**asdict(host.system), "next_boot_kernel": facts["host"].get("next_boot_kernel")},
            "gpus": [json.loads(gpu) for gpu in sorted(gpus)],
            "nvswitch": host.nvswitch,
            "driver": asdict(host.driver),
            "toolkits": [asdict(toolkit) for toolkit in host.toolkits],
            "cudnn": [asdict(copy) for copy in host.cudnn],
            **{part: facts[part] for part in ("libraries", "dcgm") if part in facts},
        }
        known = host.system.row
    except (KeyError, TypeError, AttributeError):
        raise Refusal(f"The facts of {name} are not those of nvidia_gpu_facts.", "Make the report again.") from None
    if not known or host.system.architecture not in REPOSITORY_ARCHITECTURES:
        return None
    return Node(name, system_name(host.system), kept, dict(entry.get("wishes") or {}))


def _from_entry(name: str, entry: Mapping[str, Any]) -> Node | None:
    _refuse_unknown(f"{name} of gpufleet_bundle_for", entry, _ENTRY_KEYS)
    typed = re.sub(r"(?<=[a-z])[ _!-]+(?=[a-z])", "", str(entry.get("os")).strip().lower(), count=1)  # Pop!_OS
    found = re.fullmatch(r"([a-z]+?)(?: ?linux)?[ _:-]*([0-9]{1,2})\.?([0-9]{2})?[0-9.]*( .*)?", typed)
    distribution = found and OTHER_NAMES.get(found.group(1), found.group(1))
    readings = [dot.join(filter(None, found.group(2, 3))) for dot in (".", "")] if found else []  # 24.04, or a year
    if not (release := next((text for text in readings if find_system(distribution, text)), None)):
        raise Refusal(f"The os of {name} is not a supported system.", f"Write it as `ubuntu 24.04`. Use {SUPPORTED}.")
    architecture = str(entry.get("architecture") or "x86_64").strip().lower()
    architecture = _ARCHITECTURES.get(architecture, architecture)
    if architecture not in REPOSITORY_ARCHITECTURES:
        raise Refusal(f"The architecture of {name} is not supported.", "Give x86_64 or aarch64.")
    kernel = str(entry.get("kernel") or "").strip()
    if entry.get("gpus") and not re.fullmatch(r"[0-9][\w.+~-]{0,127}", kernel):
        raise Refusal(f"{name} of gpufleet_bundle_for has no usable kernel.", "Write it as `uname -r` prints it.")
    system = {"distribution": distribution, "release": release, "architecture": architecture, "kernel": kernel}
    facts = {
        "host": {**system, "secure_boot": read_switch("secure_boot", entry.get("secure_boot"))},
        "gpus": [],
        "nvswitch": read_switch("nvswitch", entry.get("nvswitch")),
    }
    variables = {key: value for key, value in entry.items() if key in BUNDLED}
    gpus = {"gpufleet_assume_gpus": read_list("gpus", entry["gpus"])} if entry.get("gpus") else {}
    return _from_facts(name, {"facts": facts, "wishes": {**gpus, **variables}})


def _refuse_unknown(what: str, given: Mapping[str, Any], own: Iterable[str] = ()) -> None:
    keys = (*own, *BUNDLED)
    if unknown := [key for key in given if key not in keys]:
        raise Refusal(f"{what} has the key {quoted(str(unknown[0]))[:42]}.", f"Use the keys {', '.join(keys)}.")


def read_stacks(given: object) -> list[Mapping[str, Any]]:
    value = as_data("gpufleet_bundle_stacks", plain(given)) or {}
    stacks = [value] if isinstance(value, Mapping) else value
    if not isinstance(stacks, list) or len(stacks) > MAX_ENTRIES or not all(isinstance(row, Mapping) for row in stacks):
        raise Refusal(
            f"gpufleet_bundle_stacks is not a list of up to {MAX_ENTRIES} mappings.",
            "Write it as [{nvidia_driver_version: 570}, {nvidia_driver_version: 580}].",
        )
    for stack in stacks:
        _refuse_unknown("An entry of gpufleet_bundle_stacks", stack)
    return stacks


def _with_legacy_variables(node: Node, variables: dict[str, Any]) -> dict[str, Any]:
    """Other roles' variables, as provision would read them on this node."""
    system = host_from_facts(node.facts).system.row
    names = {option: str(row.variable) for option, row in STACK.items() if row.in_bundle}
    ours = {option: variables[name] for option, name in names.items() if name in variables}
    options = translated(ours, variables.pop("legacy_variables", {}))
    options.update(options.get("by_family", {}).get(system and system.family, {}))
    return {**variables, **{name: options[option] for option, name in names.items() if option in options}}


def requests_by_system(
    nodes: Iterable[Node], variables: Mapping[str, Any], stacks: Iterable[Mapping[str, Any]]
) -> dict[str, list[dict[str, Any]]]:
    alike: dict[str, tuple[Node, dict[str, Any], list[str]]] = {}
    for node in nodes:
        for stack in stacks:
            merged = {**_with_legacy_variables(node, {**variables, **node.variables}), **stack}
            alike.setdefault(repr((node.facts, merged)), (node, merged, []))[2].append(node.name)
    requests: dict[str, list[dict[str, Any]]] = {}
    for node, merged, names in alike.values():
        merged["gpufleet_framework"] = frameworks_for_host(
            with_environments(
                merged.get("gpufleet_framework"),
                {name: merged.get(str(row.variable)) for name, row in ENVIRONMENT_OPTIONS.items()},
            )
        )
        requests.setdefault(node.system, []).append({"name": name_some(names), "facts": node.facts, "wishes": merged})
    return requests
