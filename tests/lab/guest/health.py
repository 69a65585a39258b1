"""What nvidia-smi shows of a GPU's memory, PCIe link and clock events. The tags are those of real output."""

from __future__ import annotations

from . import faults, machine

Gpu = dict[str, str]
_EVENTS_FROM, _RECOVERY_ACTION_FROM = 535, 570
_GENERATIONS = {"Ampere": 4, "Ada Lovelace": 4, "Hopper": 5, "Blackwell": 5}
PCI_XML = """\
\t\t\t<pci_gpu_link_info>
\t\t\t\t<pcie_gen><max_link_gen>{pcie}</max_link_gen><current_link_gen>{pcie}</current_link_gen></pcie_gen>
\t\t\t\t<link_widths><max_link_width>16x</max_link_width><current_link_width>16x</current_link_width></link_widths>
\t\t\t</pci_gpu_link_info>
\t\t\t<replay_counter>0</replay_counter>
"""
_XML = """\
\t\t{recovery}
\t\t<clocks_{event}_reasons>
\t\t\t<clocks_{event}_reason_hw_slowdown>{slowdown}</clocks_{event}_reason_hw_slowdown>
\t\t\t<clocks_{event}_reason_hw_thermal_slowdown>{slowdown}</clocks_{event}_reason_hw_thermal_slowdown>
\t\t\t<clocks_{event}_reason_hw_power_brake_slowdown>Not Active</clocks_{event}_reason_hw_power_brake_slowdown>
\t\t</clocks_{event}_reasons>
\t\t<ecc_errors><volatile><dram_uncorrectable>0</dram_uncorrectable></volatile></ecc_errors>
\t\t<retired_pages><pending_retirement>{retirement}</pending_retirement></retired_pages>
\t\t<remapped_rows>{rows}</remapped_rows>
"""
_ROWS = "<remapped_row_pending>{pending}</remapped_row_pending><remapped_row_failure>{failed}</remapped_row_failure>"
FIELDS = {
    "gpu_recovery_action": "{recovery_action}",
    "remapped_rows.pending": "{pending}",
    "remapped_rows.failure": "{failed}",
    "pcie.link.gen.max": "{pcie}",
}


def shown(gpu: Gpu, version: str, has_mig_instances: bool) -> dict[str, str]:
    branch, wrong, remaps = int(version.split(".")[0]), machine.faults_of(gpu), float(gpu["capability"]) >= 8
    shows_rows, action = remaps and not has_mig_instances, faults.recovery_action(gpu)
    flags = {
        field: ("Yes" if f"remap-{field}" in wrong else "No") if shows_rows else "N/A"
        for field in ("pending", "failed")
    }
    if branch >= _RECOVERY_ACTION_FROM:
        recovery = f"<gpu_recovery_action>{action}</gpu_recovery_action>"
    else:
        required = "Yes" if action == "Reset" else "No"
        recovery = f"<gpu_reset_status><reset_required>{required}</reset_required></gpu_reset_status>"
    xml = _XML.format(
        recovery=recovery,
        event="event" if branch >= _EVENTS_FROM else "throttle",
        slowdown="Active" if "slowdown" in wrong else "Not Active",
        retirement="N/A" if remaps else "No",
        rows=_ROWS.format(**flags) if shows_rows else "N/A",
    )
    return {**flags, "recovery_action": action, "pcie": str(_GENERATIONS.get(gpu["architecture"], 3)), "health": xml}
