"""No sound host gets a problem, and the same host gets one as soon as its driver asks for a recovery."""

import re

import pytest

from .conftest import CAPTURES
from .hosts import LIB

SOUND = [
    str(path.relative_to(CAPTURES))
    for pattern in ("smi-xml/*.xml", "h100-580/*.xml")
    for path in sorted(CAPTURES.glob(pattern))
    if not path.name.startswith("MOCK")
]


def rebuild(host, text):
    """The bus, /proc and the installed driver that go with this output."""
    version = re.search(r"<driver_version>([0-9.]+)", text)[1]
    flavour = "open" if int(version.partition(".")[0]) >= 560 else "proprietary"
    for bus_id, device in re.findall(r'<gpu id="(\S+)">.*?<pci_device_id>(\w{4})', text, re.DOTALL):
        host.pci(bus_id[-12:].lower(), device.lower(), driver="nvidia")
    host.install(version, flavour)
    host.load(version, flavour)
    host.smi(text)


@pytest.mark.parametrize("name", SOUND or ["none"])
def test_a_sound_host_has_no_problem(host, captures, name):
    text = (captures / name).read_text()
    rebuild(host, text)
    facts = host.facts("all")
    assert [gpu["state"] for gpu in facts["gpus"]] == ["ready"] * text.count("<gpu id=")
    assert facts["problems"] == []


@pytest.mark.parametrize("name", ["query.xml", "query-busy.xml"])
def test_the_h100_with_its_packages_has_no_problem(host, captures, name):
    folder = captures / "h100-580"
    rebuild(host, (folder / name).read_text())
    [device] = host.path("/sys/bus/pci/devices").iterdir()
    (device / "resource").write_bytes((folder / "sysfs-resource.txt").read_bytes())
    status = (folder / "dpkg-status.txt").read_text()
    for package, version in re.findall(r"^Package: (\S+).*?^Version: (\S+)", status, re.MULTILINE | re.DOTALL):
        host.package(package, version)
    home = host.toolkit("13.0.2", default=True)
    host.library(f"{home}/compat", "libcuda", "580.95.05", 1)
    host.library(LIB, "libcudnn", "9.14.0", 9)
    facts = host.facts("all")
    assert ([row["version"] for row in facts["toolkits"]], len(facts["cudnn"])) == (["13.0.2"], 1)
    assert facts["problems"] == []


@pytest.mark.parametrize(
    ("action", "codes"),
    [
        ("Recover IMEX Domain", ["gpu_imex_recovery_required"]),
        ("Replace the Board", ["gpu_recovery_required"]),
        ("Unknown", ["gpu_recovery_required"]),
        ("Bus Reset", ["gpu_reset_required"]),
        ("System Reboot", ["gpu_reset_required"]),
        ("N/A", []),
        ("Insufficient Permissions", []),
    ],
)
def test_every_recovery_action_is_a_problem(host, action, codes):
    assert list(host.working(extra=f"<gpu_recovery_action>{action}</gpu_recovery_action>").problems()) == codes
