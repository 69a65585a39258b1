"""Stand-ins for the units of NVIDIA's that use the GPUs beside the driver's own."""

from __future__ import annotations

from .host import Host

EXPORTER_SAW = "/run/exporter-saw"
_BOOTS = "[Install]\nWantedBy=multi-user.target\n"


def _add(host: Host, units: dict[str, str], started: str) -> None:
    for name, text in units.items():
        host.write(f"/usr/lib/systemd/system/{name}", text)
    host.run(f"systemctl daemon-reload && systemctl enable --now {started}")


def add_dcgm_exporter(host: Host) -> None:
    """Like the real one, it looks for the MIG instances once, at its start, and then keeps a GPU open."""
    service = (
        f"[Service]\nExecStartPre=sh -c 'nvidia-smi -L >{EXPORTER_SAW}'\n"
        "ExecStart=sh -c 'exec sleep infinity </dev/nvidia0'\n"
    )
    _add(host, {"nvidia-dcgm-exporter.service": service + _BOOTS}, "nvidia-dcgm-exporter.service")


def add_cdi_refresh(host: Host) -> None:
    """As from toolkit 1.18: each depmod starts a oneshot that opens the GPUs. This one is slow, so it loses no race."""
    units = {
        "nvidia-cdi-refresh.path": f"[Path]\nPathChanged=/lib/modules/{host.kernel}/modules.dep\n{_BOOTS}",
        "nvidia-cdi-refresh.service": "[Service]\nType=oneshot\n"
        "ExecStart=sh -c 'until [ -e /dev/nvidia0 ]; do sleep 0.2; done; exec sleep 600 </dev/nvidia0'\n",
    }
    _add(host, units, "nvidia-cdi-refresh.path")
