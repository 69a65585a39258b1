"""The settings that nvidia-smi makes and an unload loses. Flags and tags are those of driver 580's help and XML.

/etc/lab/smi-ignores and smi-ignores-VERSION list flags that are answered with a warning and status 0, as a setting that
the GPU does not support is.
"""

from __future__ import annotations

import json
import os
from pathlib import Path

from . import machine
from .mig import FailedError

Gpu = dict[str, str]
_STATE = machine.STATE / "settings.json"
ECC_OFF = Path("/var/lib/lab/ecc-off")  # the GPU keeps it
ECC_PENDING = machine.STATE / "ecc-pending"  # the GPUs for which that takes the next boot
_DEPRECATED = "Requested functionality has been deprecated"
_NO_APPLICATION_CLOCKS_FROM = 590
# The least and the default power limit in W, and the default memory and graphics clocks in MHz.
_BOARDS = {"Hopper": (200, 700, 2619, 1980), "Blackwell": (200, 1000, 3996, 1965), "Ampere": (100, 400, 1215, 1095)}
_OTHER_BOARD = (60, 70, 5001, 585)
_LONG_FLAGS = {
    "--power-limit": "-pl",
    "--compute-mode": "-c",
    "--persistence-mode": "-pm",
    "--accounting-mode": "-am",
    "--applications-clocks": "-ac",
    "--reset-applications-clocks": "-rac",
    "--lock-gpu-clocks": "-lgc",
    "--reset-gpu-clocks": "-rgc",
    "--lock-memory-clocks": "-lmc",
    "--reset-memory-clocks": "-rmc",
    "--ecc-config": "-e",
}
_LOCKS = {"-lgc": "locked_gpu", "-rgc": "locked_gpu", "-lmc": "locked_mem", "-rmc": "locked_mem"}
_TOP_GRAPHICS_CLOCKS = {"Ampere": 1410}
_SWITCH = {"0": "Disabled", "1": "Enabled"}
_MODES = {
    "-c": ("compute_mode", {"0": "Default", "2": "Prohibited", "3": "Exclusive_Process"}),
    "-pm": ("persistence_mode", _SWITCH),
    "-am": ("accounting_mode", _SWITCH),
}
XML = """\
\t\t<accounting_mode>{accounting_mode}</accounting_mode>
\t\t<compute_mode>{compute_mode}</compute_mode>
\t\t<gpu_power_readings>
\t\t\t<current_power_limit>{power} W</current_power_limit>
\t\t\t<requested_power_limit>{power} W</requested_power_limit>
\t\t\t<default_power_limit>{default_power} W</default_power_limit>
\t\t\t<min_power_limit>{min_power} W</min_power_limit>
\t\t\t<max_power_limit>{default_power} W</max_power_limit>
\t\t</gpu_power_readings>
\t\t<ecc_mode><current_ecc>{ecc}</current_ecc><pending_ecc>{pending_ecc}</pending_ecc></ecc_mode>
\t\t<max_clocks><graphics_clock>{max_graphics}</graphics_clock><mem_clock>{max_mem}</mem_clock></max_clocks>
\t\t<supported_clocks><supported_mem_clock><value>{max_mem}</value>
\t\t\t<supported_graphics_clock>{max_graphics}</supported_graphics_clock>
\t\t\t<supported_graphics_clock>345 MHz</supported_graphics_clock>
\t\t</supported_mem_clock></supported_clocks>
\t\t<applications_clocks>
\t\t\t<graphics_clock>{graphics}</graphics_clock>
\t\t\t<mem_clock>{mem}</mem_clock>
\t\t</applications_clocks>
\t\t<default_applications_clocks>
\t\t\t<graphics_clock>{default_graphics}</graphics_clock>
\t\t\t<mem_clock>{default_mem}</mem_clock>
\t\t</default_applications_clocks>
"""
FIELDS = {
    "compute_mode": "{compute_mode}",
    "accounting.mode": "{accounting_mode}",
    "ecc.mode.current": "{ecc}",
    "ecc.mode.pending": "{pending_ecc}",
    "power.limit": "{power} W",
    "enforced.power.limit": "{power} W",
    "power.default_limit": "{default_power} W",
    "power.min_limit": "{min_power} W",
    "power.max_limit": "{default_power} W",
    "clocks.applications.graphics": "{graphics}",
    "clocks.applications.memory": "{mem}",
    "clocks.default_applications.graphics": "{default_graphics}",
    "clocks.default_applications.memory": "{default_mem}",
}


def forget() -> None:
    """What unloading the module does."""
    _STATE.unlink(missing_ok=True)


def forget_gpus(uuids: set[str]) -> None:
    """What a reset of these GPUs does."""
    machine.put(_STATE, json.dumps({uuid: values for uuid, values in _stored().items() if uuid not in uuids}))


def _stored() -> dict[str, dict[str, str]]:
    return json.loads(_STATE.read_text()) if _STATE.exists() else {}


def shown(gpu: Gpu, version: str) -> dict[str, str]:
    least, most, mem, graphics = _BOARDS.get(gpu["architecture"], _OTHER_BOARD)
    clocks = {"mem": f"{mem} MHz", "graphics": f"{graphics} MHz"}
    if int(version.split(".")[0]) >= _NO_APPLICATION_CLOCKS_FROM:
        clocks = dict.fromkeys(clocks, _DEPRECATED)
    will_be_off = gpu["uuid"] in machine.listed(ECC_OFF)
    is_off = will_be_off != (gpu["uuid"] in machine.listed(ECC_PENDING))
    return {
        "ecc": "Disabled" if is_off else "Enabled",
        "pending_ecc": "Disabled" if will_be_off else "Enabled",
        "max_graphics": f"{_TOP_GRAPHICS_CLOCKS.get(gpu['architecture'], graphics)} MHz",
        "max_mem": f"{mem} MHz",
        "persistence_mode": "Enabled" if machine.runs("persistence-mode") else "Disabled",
        "compute_mode": "Default",
        "accounting_mode": "Disabled",
        "power": f"{most:.2f}",
        "default_power": f"{most:.2f}",
        "min_power": f"{least:.2f}",
        **clocks,
        **{f"default_{name}": value for name, value in clocks.items()},
        **_stored().get(gpu["uuid"], {}),
    }


def _values(gpu: Gpu, flag: str, value: str) -> dict[str, str]:
    if flag in _MODES:
        name, modes = _MODES[flag]
        return {name: {**modes, **{mode.upper(): mode for mode in modes.values()}}[value.upper()]}
    if flag == "-pl":
        if not float(gpu["min_power"]) <= float(value) <= float(gpu["default_power"]):
            span = f"between {gpu['min_power']} W and {gpu['default_power']} W"
            raise FailedError(2, f"Provided power limit {value} W is not a valid power limit which should be {span}")
        return {"power": f"{float(value):.2f}"}
    if flag == "-ac":
        mem, graphics = map(int, value.split(","))
        return {"mem": f"{mem} MHz", "graphics": f"{graphics} MHz"}
    if flag == "-e":
        mode = {**_SWITCH, "DISABLED": "Disabled", "ENABLED": "Enabled"}[value.upper()]
        machine.set_listed(ECC_OFF, gpu["uuid"], mode == "Disabled")
        machine.set_listed(ECC_PENDING, gpu["uuid"], mode != gpu["ecc"])
        return {}
    if flag in _LOCKS:  # no query shows them. Tests read /run/lab/settings.json
        return {_LOCKS[flag]: value}
    return {"mem": gpu["default_mem"], "graphics": gpu["default_graphics"]}


def command(gpus: list[Gpu], argv: list[str]) -> str | None:
    """None for what is no setting."""
    flag, *rest = [*argv[0].split("=", 1), *argv[1:]] if argv else [""]
    flag = _LONG_FLAGS.get(flag, flag)
    if flag not in _LONG_FLAGS.values() or len(rest) != (flag not in ("-rac", "-rgc", "-rmc")):
        return None
    if os.geteuid():
        raise FailedError(4, "Insufficient Permissions\nTerminating early due to previous errors.")
    stored, lines = _stored(), []
    for gpu in gpus:
        lists = (Path(f"/etc/lab/smi-ignores{suffix}") for suffix in ("", f"-{gpu['version']}"))
        ignored = [word for file in lists if file.exists() for word in file.read_text().split()]
        ignored += ["-lmc", "-rmc"] if gpu["architecture"] in ("Kepler", "Volta", "Turing", "Hopper") else []
        if flag in ignored or (flag in ("-ac", "-rac") and gpu["mem"] == _DEPRECATED):
            lines.append(f"This setting is not supported for GPU {gpu['bus']}.\nTreating as warning and moving on.")
            continue
        try:
            stored.setdefault(gpu["uuid"], {}).update(_values(gpu, flag, "".join(rest)))
        except (KeyError, ValueError):
            return None
    machine.put(_STATE, json.dumps(stored))
    return "\n".join([*lines, "All done."])
