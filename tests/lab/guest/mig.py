"""nvidia-smi's MIG commands, with the words and the instance ids of real hosts.

/etc/lab/mig-no-reset makes the host a VM that may not reset its GPUs, so Ampere's mode waits for a reboot.
/etc/lab/mig-no-room lists the ids of profiles whose creation fails although they fit.
"""

from __future__ import annotations

import json
from pathlib import Path

from . import machine, mig_profiles

Gpu = dict[str, str]
Instance = dict
NO_RESET, NO_ROOM = Path("/etc/lab/mig-no-reset"), Path("/etc/lab/mig-no-room")
_LISTS_PROFILES_WHILE_OFF_FROM = 580  # as captured. Earlier drivers are taken to need the mode
_IN_USE = 19
COMPUTE_PROFILES = {0: 1, 1: 2, 2: 3, 3: 4, 4: 7}  # id -> slices
GPU_INSTANCES = """\
| GPU instances:                                          |
| GPU   Name               Profile  Instance   Placement  |
|                            ID       ID       Start:Size |"""
COMPUTE_INSTANCES = """\
| Compute instances:                                                 |
| GPU     GPU       Name             Profile   Instance   Placement  |
|       Instance                       ID        ID       Start:Size |
|         ID                                                         |"""
DEVICE_XML = (
    "<mig_device><index>{index}</index><gpu_instance_id>{instance}</gpu_instance_id>"
    "<compute_instance_id>{id}</compute_instance_id>"
    "<fb_memory_usage><total>{memory} MiB</total></fb_memory_usage></mig_device>"
)


class FailedError(Exception):
    """The exit status and the message."""


def forget() -> None:
    """What unloading the module does."""
    machine.MIG_MODE.unlink(missing_ok=True)
    machine.MIG_INSTANCES.unlink(missing_ok=True)


def forget_gpus(uuids: set[str]) -> None:
    """What a reset of these GPUs does."""
    kept = {uuid: instances for uuid, instances in machine.mig_layout().items() if uuid not in uuids}
    machine.put(machine.MIG_INSTANCES, json.dumps(kept))
    for uuid in uuids:
        machine.set_listed(machine.MIG_PENDING, uuid, False)
    if machine.MIG_MODE.exists():
        machine.put(machine.MIG_MODE, " ".join(sorted(set(machine.MIG_MODE.read_text().split()) - uuids)))


def devices(gpu: Gpu) -> list[dict]:
    pairs = [(one, part) for one in machine.mig_layout().get(gpu["uuid"], []) for part in one["compute"]]
    whole = mig_profiles.of(gpu)[0].size
    return [
        {**part, "index": index, "instance": one["id"], "memory": int(gpu["memory"]) * one["size"] // whole}
        for index, (one, part) in enumerate(pairs)
    ]


def set_mode(gpu: Gpu, enabled: bool, busy: bool) -> str:
    verb, layout, uuid = "enable" if enabled else "disable", machine.mig_layout(), gpu["uuid"]
    if gpu["mig"] == "N/A":
        raise FailedError(3, f"Unable to {verb} MIG Mode for GPU {gpu['bus']}: Not Supported")
    changes, resets = enabled != (uuid in layout), gpu["architecture"] == "Ampere"
    if changes and ((busy and not resets) or layout.get(uuid)):
        raise FailedError(255, f"Unable to {verb} MIG Mode for GPU {gpu['bus']}: In use by another client")
    waits = changes and resets and (busy or NO_RESET.exists())
    machine.set_listed(machine.KEPT_MIG_MODE if resets else machine.MIG_MODE, uuid, enabled)
    machine.set_listed(machine.MIG_PENDING, uuid, waits)
    machine.save(machine.loaded())
    if waits:
        cause = "In use by another client" if busy else "Not Supported"
        return (
            f"Warning: MIG mode is in pending {verb} state for GPU {gpu['bus']}:{cause}\n"
            f"Reboot the system or try nvidia-smi --gpu-reset to make MIG mode effective on GPU {gpu['bus']}"
        )
    said = f"{verb.capitalize()}d MIG Mode for GPU {gpu['bus']}"
    if gpu["persistence_mode"] == "Disabled":
        said += (
            f"\n\nWarning: persistence mode is disabled on device {gpu['bus']}. See the Known Issues section of the"
            " nvidia-smi(1) man page for more information. Run with [--help | -h] switch to get more information on"
            " how to enable persistence mode."
        )
    return said


def _choose(word: str, names: dict[int, str]) -> int:
    for profile, name in names.items():
        if word.removeprefix("MIG ") in (str(profile), name):
            return profile
    raise FailedError(2, f"Unable to use profile {word}: Invalid Argument")


def _create(gpu: Gpu, instances: list[Instance], asked: str) -> str:
    word, _, place = asked.partition(":")
    profiles = mig_profiles.of(gpu)
    number = _choose(word, {number: profile.name for number, profile in profiles.items()})
    profile = profiles[number]
    free = [start for start in mig_profiles.free_starts(gpu, instances, number) if place in ("", str(start))]
    if not free or str(number) in machine.listed(NO_ROOM):
        raise FailedError(
            255,
            f"Unable to create a GPU instance on GPU {gpu['index']:>2} using profile {asked}: Insufficient Resources\n"
            "Failed to create GPU instances: Insufficient Resources",
        )
    shape = {"profile": number, "name": profile.name, "slices": profile.slices, "start": free[0], "size": profile.size}
    instances.append({"id": profile.ids[free[0]], **shape, "compute": []})
    where = f"ID {instances[-1]['id']:>2} on GPU {gpu['index']:>2}"
    return f"Successfully created GPU instance {where} using profile MIG {profile.name} (ID {number:>2})"


def _create_compute(gpu: Gpu, one: Instance, word: str) -> str:
    names = {
        profile: one["name"] if slices == one["slices"] else f"{slices}c.{one['name']}"
        for profile, slices in COMPUTE_PROFILES.items()
    }
    profile = _choose(word or one["name"], names)
    start, size = sum(part["size"] for part in one["compute"]), COMPUTE_PROFILES[profile]
    where = f"on GPU {gpu['index']:>2} GPU instance ID {one['id']:>2}"
    if start + size > one["slices"]:
        raise FailedError(255, f"Unable to create a compute instance {where}: Insufficient Resources")
    number = min(set(range(8)) - {part["id"] for part in one["compute"]})
    import uuid

    identity = uuid.uuid5(uuid.NAMESPACE_DNS, f"{gpu['uuid']}.{one['start']}.{one['size']}.{number}")
    shape = {"profile": profile, "name": names[profile], "start": start, "size": size}
    one["compute"].append({"id": number, **shape, "uuid": f"MIG-{identity}"})
    used = f"profile MIG {names[profile]} (ID {profile:>2})"
    return f"Successfully created compute instance ID {number:>2} {where} using {used}"


def _in_use(what: str, kind: str) -> FailedError:
    cause = "In use by another client"
    return FailedError(_IN_USE, f"Unable to destroy {what}: {cause}\nFailed to destroy {kind} instances: {cause}")


def _apply(gpu: Gpu, instances: list[Instance], options, lines: list[str]) -> None:
    """What it has done before a failure stays done."""
    index = gpu["index"]
    for word in options.cgi.split(",") if options.cgi else ():
        lines.append(_create(gpu, instances, word))
        lines += [_create_compute(gpu, instances[-1], "")] if options.C else []
    chosen = [one for one in instances if not options.gi or str(one["id"]) in options.gi.split(",")]
    for one in sorted(chosen, key=lambda one: (one["size"], one["id"])):
        parts = [part for part in one["compute"] if not options.ci or str(part["id"]) in options.ci.split(",")]
        if options.cci is not None:
            lines += [_create_compute(gpu, one, word) for word in options.cci.split(",")]
        elif options.lgi:
            lines.append("| {:>3}  MIG {name:<16}{profile:>4}{id:>9}{start:>11}:{size:<6}|".format(index, **one))
        elif options.lci:
            row = "| {:>3}{:>7}       MIG {name:<14}{profile:>4}{id:>10}{start:>11}:{size:<6}|"
            lines += [row.format(index, one["id"], **part) for part in parts]
        elif options.dci:
            for part in parts:
                what = f"compute instance ID {part['id']:>2} from GPU {index:>2} GPU instance ID {one['id']:>2}"
                if machine.jobs_on(gpu):
                    raise _in_use(what, "compute")
                one["compute"].remove(part)
                lines.append(f"Successfully destroyed {what}")
        elif options.dgi:
            what = f"GPU instance ID {one['id']:>2} from GPU {index:>2}"
            if one["compute"]:
                raise _in_use(what, "GPU")
            instances.remove(one)
            lines.append(f"Successfully destroyed {what}")


def _table(heading: str, rows: list[str]) -> list[str]:
    width = heading.index("\n") - 2
    rule = f"+{'-' * width}+"
    return [rule, heading, f"|{'=' * width}|", *(f"{row}\n{rule}" for row in rows)]


def command(gpus: list[Gpu], argv: list[str]) -> str:
    import argparse

    parser = argparse.ArgumentParser(prog="nvidia-smi mig", allow_abbrev=False)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("-cgi")
    action.add_argument("-cci", nargs="?", const="")
    for flag in ("-lgi", "-lci", "-dgi", "-dci", "-lgip", "-lgipp"):
        action.add_argument(flag, action="store_true")
    parser.add_argument("-C", action="store_true")
    parser.add_argument("-gi")
    parser.add_argument("-ci")
    options, layout = parser.parse_args(argv), machine.mig_layout()
    lists_profiles = options.lgip or options.lgipp
    while_off = lists_profiles and int(gpus[0]["version"].split(".")[0]) >= _LISTS_PROFILES_WHILE_OFF_FROM
    enabled = [gpu for gpu in gpus if gpu["uuid"] in layout or (while_off and gpu["mig"] != "N/A")]
    if not enabled:
        raise FailedError(6, "No MIG-enabled devices found.")
    if options.lgipp:
        return "\n".join(line for gpu in enabled for line in mig_profiles.placements(gpu))
    if options.lgip:
        rows = [row for gpu in enabled for row in mig_profiles.rows(gpu, layout.get(gpu["uuid"], []))]
        return "\n".join(_table(mig_profiles.HEADING, rows))
    lines: list[str] = []
    try:
        for gpu in enabled:
            _apply(gpu, layout[gpu["uuid"]], options, lines)
    except FailedError as failure:
        raise FailedError(failure.args[0], "\n".join([*lines, failure.args[1]])) from None
    finally:
        if not (options.lgi or options.lci):
            machine.put(machine.MIG_INSTANCES, json.dumps(layout))
            machine.save(machine.loaded())
    if not lines:
        raise FailedError(6, f"No {'compute' if options.lci or options.dci else 'GPU'} instances found: Not Found")
    if options.lgi or options.lci:
        lines = _table(GPU_INSTANCES if options.lgi else COMPUTE_INSTANCES, lines)
    return "\n".join(lines)
