"""The lab's nvidia-smi prints what real drivers have printed, failures included."""

import pytest

from tests.lab.guest import machine, mig


@pytest.fixture
def real(captures):
    return lambda name: (captures / ("" if "/" in name else "operations/mig") / f"{name}.txt").read_text().strip()


def test_an_h100_with_mig_off(plug, real):
    node = plug("h100")
    for flag, name in {"-lgip": "lgip", "-lgipp": "lgipp", "-lgi": "lgi-none"}.items():
        assert node.smi(f"mig {flag}")[1] == real(f"h100-580/mig-{name}")


def test_an_a100(plug, real):
    node = plug("a100")
    node.smi("-mig 1")
    assert node.smi("mig -lgipp") == (0, real("a100-40gb-lgipp"))
    assert node.smi("mig -cgi 19,19,14,9") == (255, real("a100-40gb-cgi-partial").replace("GPU 0", "GPU  0"))
    assert node.smi("mig -lgi")[1].count("MIG") == 3
    node.smi("mig -dgi")
    node.smi("mig -cgi 5,14,19")
    rows = [
        [line.split() for line in text.splitlines() if "MIG" in line]
        for text in (node.smi("mig -lgi")[1], real("a100-40gb-lgi"))
    ]
    assert rows[0] == rows[1]


def test_an_a100_that_may_not_be_reset(plug, real):
    node = plug("a100")
    machine.put(mig.NO_RESET, "")
    assert node.smi("-mig 1") == (0, real("a100-enable-pending-vm").replace("00:03.0", "1A:00.0"))
    assert node.query("mig.mode.current,mig.mode.pending") == ["Disabled, Enabled"]


def test_an_rtx_pro_6000(plug, real, monkeypatch):
    node = plug("rtx-pro-6000")
    monkeypatch.setattr(machine, "runs", lambda daemon: False)
    assert node.smi("-mig 1")[1] == real("rtx-pro-6000-enable").replace("01:00.0", "1A:00.0")
    assert [node.smi(f"mig -{flag}")[1] for flag in ("lgip", "lgipp")] == [
        real("rtx-pro-6000-lgip"),
        real("rtx-pro-6000-lgipp"),
    ]
    node.smi("mig -cgi 14,14,14,14 -C")
    for flag, name in (("lgi", "lgi"), ("lci", "lci"), ("dgi", "dgi-in-use"), ("dci", "dci"), ("dgi", "dgi")):
        assert node.smi(f"mig -{flag}")[1] == real(f"rtx-pro-6000-{name}")
    assert node.smi("mig -cgi 5,14,14 -C")[1] == real("rtx-pro-6000-cgi-mixed")
    assert node.smi("mig -lgi")[1] == real("rtx-pro-6000-lgi-mixed")
