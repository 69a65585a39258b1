"""The XML of `nvidia-smi -q -x`. Tags come and go within one DTD, and any value may be an error text instead."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from ..health import Reading
from ..survey_model import GpuFacts, GpuFault, Usage
from .smi_processes import split_gpus
from .smi_text import bus_id, leading_version

_SKIPPED = ("supported_clocks", "accounted_processes")  # most of the bytes
_NO_VALUE = re.compile(
    r"\[?(N/A|Not (Supported|Found|Available)|Unknown Error|Insufficient Permissions|GPU is lost|GPU requires reset"
    r"|Requested functionality|Function Not Found|Uninitialized|Invalid Argument)",
    re.IGNORECASE,
)
_VIRTUALIZATION = {"none": "none", "pass_through": "passthrough", "vgpu": "vgpu", "host_vgpu": "vgpu_host"}
_CONTROL_CHARACTERS = dict.fromkeys(code for code in range(32) if chr(code) not in "\t\n\r")
_POWER = ("gpu_power_readings", "power_readings")
_LINK = "pci/pci_gpu_link_info"
_ERROR_COUNTERS = (
    "dram_uncorrectable",
    "sram_uncorrectable",
    "sram_uncorrectable_parity",
    "sram_uncorrectable_secded",
    "double_bit/total",
)
_VITAL_SIGNS = ("fb_memory_usage/total", "temperature/gpu_temp")
_RETIREMENTS = ("multiple_single_bit_retirement", "double_bit_retirement")
_MOST_RETIRED_PAGES = 63  # as in DCGM
SLOWDOWNS = ("hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown")
_SLOWDOWN_PATHS = [
    f"clocks_{word}_reasons/clocks_{word}_reason_{name}" for word in ("event", "throttle") for name in SLOWDOWNS
]
_REPAIRS_PENDING = (
    "remapped_rows/remapped_row_pending",
    "retired_pages/pending_retirement",
    "retired_pages/pending_blacklist",
)
# A kind of fault, the value that shows it, and where.
_FLAGS = (
    ("memory_failed", "yes", ("remapped_rows/remapped_row_failure", "ecc_errors/aggregate/sram_threshold_exceeded")),
    ("memory_failed", "yes", ("ecc_errors/unrepairable_memory",)),
    (
        "repair_pending",
        "yes",
        (*_REPAIRS_PENDING, "ecc_errors/channel_repair_pending", "ecc_errors/tpc_repair_pending"),
    ),
    ("reset_required", "yes", ("gpu_reset_status/reset_required",)),
    ("fabric_unhealthy", "unhealthy", ("fabric/health/summary",)),
    ("fabric_unhealthy", "true", ("fabric/health/route_unhealthy",)),
    ("slowdown", "active", _SLOWDOWN_PATHS),
)


@dataclass(frozen=True)
class Log:
    driver_version: str | None = None
    cuda_version: str | None = None
    gpus: tuple[GpuFacts, ...] = ()
    faults: tuple[GpuFault, ...] = ()
    readings: tuple[tuple[str | None, Reading], ...] = ()  # with each GPU's bus id
    complete: bool = False


def parse_log(text: str) -> Log:
    """For text without the processes. Each GPU is parsed apart, so that damage costs only the rest of that one."""
    head, *sections = split_gpus(_without_skipped(text))
    parsed = [_parse_section(section) for section in sections]
    pairs = [(element, _gpu(element)) for element, __ in parsed if element is not None]
    pairs = [(element, gpu) for element, gpu in pairs if gpu.pci_bus_id or gpu.uuid or gpu.name]
    return Log(
        driver_version=_version(head, "kmd_version", "driver_version"),
        cuda_version=_version(head, "cuda_umd_version", "cuda_version"),
        gpus=tuple(gpu for __, gpu in pairs),
        faults=tuple(GpuFault(kind, gpu.pci_bus_id, text) for element, gpu in pairs for kind, text in _faults(element)),
        readings=tuple((gpu.pci_bus_id, _reading(element)) for element, gpu in pairs),
        complete="</nvidia_smi_log>" in text and all(whole for __, whole in parsed),
    )


def gpu_elements(text: str) -> list[Element]:
    """The <gpu> elements that are whole, from text without the processes."""
    parsed = map(_parse_section, split_gpus(_without_skipped(text))[1:])
    return [element for element, whole in parsed if whole and element is not None]


def _without_skipped(text: str) -> str:
    for tag in _SKIPPED:
        kept, *rest = text.split(f"<{tag}>")
        text = kept + "".join(part.rpartition(f"</{tag}>")[2] for part in rest if f"</{tag}>" in part)
    return text


def _parse_section(section: str) -> tuple[Element | None, bool]:
    """As much of one <gpu> as is well-formed, and whether that was all of it."""
    builder = TreeBuilder()
    root = builder.start("root", {})
    body, end, __ = section.partition("</gpu>")
    # A value that was cut short must not pass for a smaller one.
    body = body + end if end else body[: body.rfind(">") + 1]
    body = re.sub(r"&(?!#?\w+;)", "&amp;", body.translate(_CONTROL_CHARACTERS))
    try:
        XMLParser(target=builder).feed(body)
    except ParseError:
        return root.find("gpu"), False
    return root.find("gpu"), bool(end)


def _version(head: str, *tags: str) -> str | None:
    versions = (leading_version(text) for tag in tags for text in re.findall(f"<{tag}>([^<]*)<", head))
    return next(filter(None, versions), None)


def value_of(element: Element, *paths: str) -> str | None:
    for path in paths:
        found: Element | None = element
        for tag in path.split("/"):  # tag by tag stays in C, where a path would not
            found = None if found is None else found.find(tag)
        value = "" if found is None else (found.text or "").strip()
        if value and not _NO_VALUE.match(value):
            return value
    return None


def _word(element: Element, *paths: str) -> str | None:
    return re.sub(r"\W+", "_", (value_of(element, *paths) or "").lower()) or None


def _switch(element: Element, path: str) -> str | None:
    word = _word(element, path)
    return word if word in ("enabled", "disabled") else None


def _number(element: Element, *paths: str) -> float | None:
    found = re.match(r"-?[0-9]{1,15}(\.[0-9]+)?", value_of(element, *paths) or "")
    return float(found.group()) if found else None


def _integer(element: Element, *paths: str) -> int | None:
    number = _number(element, *paths)
    return None if number is None else int(number)


def _power(element: Element, *tags: str) -> float | None:
    return _number(element, *(f"{block}/{tag}" for block in _POWER for tag in tags))


def _gpu(gpu: Element) -> GpuFacts:
    device = re.fullmatch(r"(?:0x)?([0-9a-f]{4})10de", _word(gpu, "pci/pci_device_id") or "")
    architecture = (_word(gpu, "product_architecture") or "").partition("_")[0]  # Ada Lovelace
    fabric_state = _word(gpu, "fabric/state")
    return GpuFacts(
        pci_bus_id=bus_id(value_of(gpu, "pci/pci_bus_id")) or bus_id(gpu.get("id")),
        pci_device_id=device.group(1) if device else None,
        name=value_of(gpu, "product_name"),
        uuid=value_of(gpu, "uuid"),
        serial=value_of(gpu, "serial"),
        vbios_version=value_of(gpu, "vbios_version"),
        architecture=None if architecture in ("", "unknown") else architecture,
        memory_total_mib=_integer(gpu, "fb_memory_usage/total", "memory_usage/total"),
        minor_number=_integer(gpu, "minor_number"),
        state="lost" if _says(gpu, "GPU is lost") else "ready",
        persistence_mode=_switch(gpu, "persistence_mode"),
        virtualization=_VIRTUALIZATION.get(_word(gpu, "gpu_virtualization_mode/virtualization_mode") or ""),
        ecc_mode=_switch(gpu, "ecc_mode/current_ecc"),
        compute_mode=_word(gpu, "compute_mode"),
        power_limit_w=_power(gpu, "current_power_limit", "enforced_power_limit", "power_limit"),
        pcie_max_generation=_integer(gpu, f"{_LINK}/pcie_gen/max_link_gen"),
        pcie_width=_integer(gpu, f"{_LINK}/link_widths/current_link_width"),
        pcie_max_width=_integer(gpu, f"{_LINK}/link_widths/max_link_width"),
        fabric_state=fabric_state,
        fabric_status=_word(gpu, "fabric/status") if fabric_state else None,
        mig_mode=_switch(gpu, "mig_mode/current_mig"),
        mig_devices=tuple(_mig_device(device) for device in gpu.findall("mig_devices/mig_device")),
        usage=Usage(
            gpu_percent=_integer(gpu, "utilization/gpu_util"),
            memory_percent=_integer(gpu, "utilization/memory_util"),
            memory_used_mib=_integer(gpu, "fb_memory_usage/used", "memory_usage/used"),
            temperature_c=_integer(gpu, "temperature/gpu_temp"),
            power_draw_w=_power(gpu, "power_draw", "average_power_draw", "instant_power_draw"),
            pcie_generation=_integer(gpu, f"{_LINK}/pcie_gen/current_link_gen"),
        ),
    )


def _mig_device(device: Element) -> dict[str, object]:
    return {
        "index": _integer(device, "index"),
        "profile": None,  # only `nvidia-smi -L` has these two
        "uuid": None,
        "gpu_instance_id": _integer(device, "gpu_instance_id"),
        "compute_instance_id": _integer(device, "compute_instance_id"),
        "memory_total_mib": _integer(device, "fb_memory_usage/total"),
    }


def _says(gpu: Element, words: str) -> bool:
    return words in "".join(gpu.itertext())


def _faults(gpu: Element) -> Iterator[tuple[str, str]]:
    """The kind of each fault, and the reading that shows it."""
    for kind, word, paths in _FLAGS:
        yield from ((kind, _quoted(gpu, path)) for path in paths if _word(gpu, path) == word)
    for path in (f"ecc_errors/volatile/{counter}" for counter in _ERROR_COUNTERS):
        if _integer(gpu, path):
            yield "uncorrected_errors", _quoted(gpu, path)
    retired = sum(_integer(gpu, f"retired_pages/{cause}/retired_count") or 0 for cause in _RETIREMENTS)
    if retired >= _MOST_RETIRED_PAGES:
        yield "memory_failed", f"retired_pages: {retired}"
    # Single readings fail on sound GPUs too, a fan's for one.
    if all("Unknown Error" in (gpu.findtext(path) or "") for path in _VITAL_SIGNS):
        yield "unreadable", f"{' and '.join(_VITAL_SIGNS)}: Unknown Error"
    if _says(gpu, "GPU requires reset"):
        yield "reset_required", "nvidia-smi says: GPU requires reset"


def _quoted(gpu: Element, path: str) -> str:
    return f"{path}: {value_of(gpu, path)}"


def _reading(gpu: Element) -> Reading:
    # A GPU without ECC has no memory state. One with MIG instances does not show its remapped rows.
    has_memory_state = value_of(gpu, *_REPAIRS_PENDING) or _switch(gpu, "ecc_mode/current_ecc") != "enabled"
    has_clock_events = value_of(gpu, *_SLOWDOWN_PATHS) or not any(gpu.findtext(path) for path in _SLOWDOWN_PATHS)
    ever, since_reset = (
        [_integer(gpu, f"ecc_errors/{period}/{name}") for name in _ERROR_COUNTERS]
        for period in ("aggregate", "volatile")
    )
    licences = [(status.text or "").strip() for status in gpu.iter("license_status")]
    return Reading(
        is_prohibited=value_of(gpu, "compute_mode") == "Prohibited",
        is_unlicensed=bool(licences) and all(status.startswith("Unlicensed") for status in licences),
        errors_were_cleared=any(ever) and 0 in since_reset and not any(since_reset),
        recovery_action=value_of(gpu, "gpu_recovery_action"),
        pcie_replays=_integer(gpu, "pci/replay_counter"),
        unread=tuple(
            check for check, known in (("memory", has_memory_state), ("clocks", has_clock_events)) if not known
        ),
    )
