"""What Windows and NVIDIA's driver say of a GPU."""

from __future__ import annotations

from typing import NamedTuple

DISPLAY_CLASS = "{4d36e968-e325-11ce-bfc1-08002be10318}"


class Card(NamedTuple):
    device_id: str
    name: str
    capability: str
    memory_mib: int

    def hardware_ids(self) -> list[str]:
        device = rf"PCI\VEN_10DE&DEV_{self.device_id.upper()}"
        return [f"{device}&SUBSYS_00000000&REV_A1", f"{device}&CC_030000", f"{device}&CC_0300"]


CARDS = {
    "RTX 4090": Card("2684", "NVIDIA GeForce RTX 4090", "8.9", 24564),
    "RTX 3080": Card("2206", "NVIDIA GeForce RTX 3080", "8.6", 10240),
    "GTX 1080": Card("1b80", "NVIDIA GeForce GTX 1080", "6.1", 8192),
}


def file_version(driver: str) -> str:
    """560.94 is 32.0.15.6094, and 520.06 is 32.0.15.2006."""
    digits = driver.replace(".", "")
    return f"32.0.1{digits[0]}.{int(digits[1:])}"


def smi_xml(cards: list[Card], driver: str, percent: int = 0) -> str:
    gpus = "".join(
        f'<gpu id="00000000:{bus:02X}:00.0"><product_name>{card.name}</product_name><uuid>GPU-{bus}</uuid>'
        f"<pci><pci_device_id>{card.device_id.upper()}10DE</pci_device_id>"
        f"<pci_bus_id>00000000:{bus:02X}:00.0</pci_bus_id></pci>"
        f"<fb_memory_usage><total>{card.memory_mib} MiB</total><used>700 MiB</used></fb_memory_usage>"
        f"<utilization><gpu_util>{percent} %</gpu_util></utilization>"
        "<temperature><gpu_temp>40 C</gpu_temp></temperature></gpu>\r\n"
        for bus, card in enumerate(cards, 1)
    )
    head = f"<driver_version>{driver}</driver_version>\r\n<attached_gpus>{len(cards)}</attached_gpus>"
    return f'<?xml version="1.0" ?>\r\n<nvidia_smi_log>\r\n{head}\r\n{gpus}</nvidia_smi_log>\r\n'


def cuda_state(cards: list[Card], driver: str) -> str:
    """For packaging/libcuda.c."""
    gpus = (f"gpu GPU-{bus} {card.capability} {card.memory_mib} {card.name}\n" for bus, card in enumerate(cards, 1))
    return f"module {driver}\n{''.join(gpus)}"
