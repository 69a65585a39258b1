"""DCGM and its exporter on a scratch host. Names and versions are those of tests/lab/data/packages/dcgm.yml."""

import itertools
import re
import socket
import sys

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.catalog import Catalog
from ansible_collections.gpufleet.nvidia.plugins.module_utils._dcgm import address, packages
from ansible_collections.gpufleet.nvidia.plugins.module_utils._dcgm.component import DcgmComponent
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.dcgm import DCGM_CALL, DCGM_OPTIONS
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.hardware import find_targets
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.from_facts import host_from_facts
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine

from tests.unit.install.hosts import running

from .conftest import DRIVER, PLAN, UNINSTALL
from .programs import Programs
from .repository import DEBS, NEW, UNITS, Deb

DCGM = DCGM_CALL, DcgmComponent().provision
FOUR, EXPORTER = "datacenter-gpu-manager-4", "datacenter-gpu-manager-exporter"
ENGINE_UNIT, EXPORTER_UNIT = "nvidia-dcgm.service", "nvidia-dcgm-exporter.service"
DROP_INS = f"/etc/systemd/system/{EXPORTER_UNIT}.d"


def dcgm(version):
    parts = ("cuda12", "cuda13", "proprietary", "proprietary-cuda13")
    core = Deb(f"{FOUR}-core", f"1:{version}-1", "", {f"{UNITS}/{ENGINE_UNIT}": ""})
    return [core, *(Deb(f"{FOUR}-{part}", core.version, core.name) for part in parts)]


OFFERED = [
    *dcgm("4.7.0"),
    *dcgm("4.5.3"),
    Deb(EXPORTER, "4.8.4.3955-1", f"{FOUR}-core", {f"{UNITS}/{EXPORTER_UNIT}": ""}),
    Deb("datacenter-gpu-manager", "1:3.3.9-1"),
]


def listen(host, ip, port):
    number = int.from_bytes(socket.inet_aton(ip), sys.byteorder)
    host.write("/proc/net/tcp", f"   0: {number:08X}:{int(port):04X} 00000000:0000 0A 00000000:00000000\n")


@pytest.fixture(autouse=True)
def offered(monkeypatch):
    usual = Programs.systemctl

    def systemctl(self, action, *arguments):
        """The exporter takes the last address of its drop-ins, and without one every address."""
        answer = usual(self, action, *arguments)
        if arguments[-1:] == (EXPORTER_UNIT,) and action == "restart" and not answer:
            text = "".join(path.read_text() for path in sorted(self.host.path(DROP_INS).glob("*")))
            listen(self.host, *["0.0.0.0:9400", *re.findall(r"(?:LISTEN=|-a )(\S+)", text)][-1].split(":"))
        elif arguments[-1:] == (EXPORTER_UNIT,) and action == "stop":
            self.host.take(["/proc/net/tcp"])
        return answer

    monkeypatch.setattr(Programs, "systemctl", systemctl)
    DEBS.extend(OFFERED)
    yield
    del DEBS[-len(OFFERED) :]


def parts(host, table="packages"):
    return {name.removeprefix(f"{FOUR}-"): build for name, build in host.read(table).items() if name.startswith(FOUR)}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (None, "127.0.0.1:9400"),
        (" LocalHost\r\n", "127.0.0.1:9400"),
        (9500, "127.0.0.1:9500"),
        ("10.0.0.5", "10.0.0.5:9400"),
        ("10.0.0.5:80", "10.0.0.5:80"),
        (":9400", "0.0.0.0:9400"),
        ("[::]:9400", "0.0.0.0:9400"),
        ("::1", "[::1]:9400"),
        ("[FD00::0:5]:9500", "[fd00::5]:9500"),
    ],
)
def test_an_address_is_read_as_people_write_it(written, meant):
    assert str(address.read_address(written)) == meant


@pytest.mark.parametrize(
    "written", ["gpu01:9400", "10.0.0.256", "10.0.0.5:0", 70000, "1.2.3.4\nUser=x", True, ":", [1]]
)
def test_what_is_no_address_is_refused(written):
    with pytest.raises(Refusal, match="nvidia_dcgm_exporter_address cannot be"):
        address.read_address(written)


def test_a_real_socket_is_seen():
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert address.listening(Machine(), server.getsockname()[1]) == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("driver", "gpu", "majors"),
    [("470.256.02", "V100", [11]), ("570", "V100", [12]), ("580", "H100", [13]), ("580.95.05", "V100", [12, 13])],
)
def test_the_build_is_that_for_the_drivers_cuda(driver, gpu, majors):
    targets = find_targets(host_from_facts(running("580.95.05", gpu)), (), Catalog(), [])
    assert packages.cuda_majors(driver, targets) == majors


def test_it_is_installed_started_moved_and_removed(with_driver):
    host, before = with_driver, with_driver.files()
    host.converge(DCGM, version="4.5")
    assert parts(host, "holds") == dict.fromkeys(("core", "cuda13", "proprietary", "proprietary-cuda13"), "1:4.5.3-1")
    assert f"/etc/systemd/system/multi-user.target.wants/{ENGINE_UNIT}" in host.files()
    host.converge(DCGM)
    assert (parts(host)["core"], parts(host, "holds")) == ("1:4.5.3-1", {})
    host.converge(DCGM, version="4.7")
    assert (set(parts(host).values()), host.read("units")[ENGINE_UNIT]) == ({"1:4.7.0-1"}, 2)
    host.converge(DCGM, state="absent")
    assert host.files() == before


def test_the_exporter_has_its_address_before_its_package_at_every_step(with_driver, tmp_path):
    for step in itertools.count():
        twin = with_driver.copy(tmp_path / str(step))
        is_killed = twin.is_killed(step, DCGM, exporter=True)
        assert (
            EXPORTER not in twin.read("packages") or "=127.0.0.1:9400" in twin.files()[f"{DROP_INS}/50-gpufleet.conf"]
        )
        twin.run(DCGM, exporter=True)
        assert {ENGINE_UNIT, EXPORTER_UNIT} <= set(twin.read("units"))
        assert address.listening(Machine(str(twin.root)), 9400) == {"127.0.0.1"}
        if not is_killed:
            break
    assert step > 5


def test_the_exporter_follows_its_address_and_goes_when_it_is_off(with_driver):
    with_driver.run(DCGM)
    before = with_driver.files()
    with_driver.converge(DCGM, exporter=True)
    changes = with_driver.converge(DCGM, exporter=True, exporter_address="0.0.0.0").changes
    assert changes[1:] == ["reload systemd", f"start {EXPORTER_UNIT}"]
    with_driver.converge(DCGM)
    assert with_driver.files() == before


def test_an_exporter_that_a_drop_in_opens_to_all_is_stopped(with_driver):
    with_driver.write(f"{DROP_INS}/override.conf", "ExecStart=/usr/bin/dcgm-exporter -a 0.0.0.0:9400\n")
    for _ in range(2):
        with pytest.raises(Refusal, match="but on every address, so it is stopped"):
            with_driver.run(DCGM, exporter=True)
        assert EXPORTER_UNIT not in with_driver.read("units")


@pytest.mark.parametrize(
    ("prepare", "options", "error"),
    [
        (lambda host: listen(host, "0.0.0.0", 9400), {"exporter": True}, "Another program listens on port 9400"),
        (lambda host: host.install_by_hand("datacenter-gpu-manager"), {"version": "4.7"}, "conflicts with DCGM 4"),
        (lambda host: host.install_by_hand("datacenter-gpu-manager"), {"exporter": True}, "needs DCGM 4"),
        (lambda host: None, {"version": "4.9"}, "one of 4.7.0, 4.5.3"),
        (lambda host: None, {"version": 3}, "installs DCGM 4"),
        (lambda host: (host.start_job(), host.write("/proc/5000000/cgroup", "0::/docker-1")), {}, "Drain the node"),
    ],
)
def test_a_refusal_changes_nothing(with_driver, prepare, options, error):
    prepare(with_driver)
    before = with_driver.files()
    with pytest.raises(Refusal, match=error):
        with_driver.run(DCGM, **options)
    assert with_driver.files() == before


def test_dcgm_3_stays_under_auto(with_driver):
    with_driver.install_by_hand("datacenter-gpu-manager")
    result = with_driver.run(DCGM)
    assert result.changes == [] and "DCGM 3 is installed, so it stays" in result.notes[0]
    with pytest.raises(Refusal, match="can name only DCGM 4"):
        with_driver.run(PLAN, dry=True, describe="entry", toolkit_version="none", dcgm={"state": "present"})


def test_both_run_again_after_a_new_driver_and_go_with_uninstall(host):
    before = host.files()
    (step,) = host.run(PLAN, dry=True, toolkit_version="none", dcgm={"exporter": True}).steps["dcgm"]
    assert step["summary"] == "4.7.0 for CUDA 13, and its exporter on 127.0.0.1:9400"
    host.run(DRIVER, version="590")
    host.run(DCGM, exporter=True)
    host.run(DRIVER, version=NEW, allow_replace=True)
    assert {ENGINE_UNIT, EXPORTER_UNIT} <= set(host.read("units"))
    host.run(UNINSTALL)
    assert host.files() == before


def test_a_lockfile_keeps_both_versions(with_driver):
    with_driver.run(DCGM, version="4.5")
    asked = {"toolkit_version": "none", "dcgm": {"exporter": True}}
    entry = with_driver.run(PLAN, dry=True, describe="entry", **asked).entry
    locked = {"file": "gpufleet.lock", "stacks": [entry], "variables": {}}
    (step,) = with_driver.run(PLAN, dry=True, locked=locked, **asked).steps["dcgm"]
    assert (step["version"], step["exporter_version"]) == ("4.5.3", "4.8.4.3955")
    with pytest.raises(Refusal, match=r"the locked stack has 4\.5\.3"):
        with_driver.run(PLAN, dry=True, locked=locked, toolkit_version="none", dcgm={"version": "4.7"})


@pytest.mark.parametrize(
    ("options", "has", "kinds"),
    [
        ({"exporter": True}, {}, []),
        ({"exporter": True, "version": "4.5"}, {}, ["version"]),
        ({"exporter": True}, {"cuda_majors": [12]}, ["version"]),
        ({"exporter": True}, {"exporter_version": None}, ["version"]),
        ({"exporter": True, "exporter_address": "0.0.0.0"}, {}, ["setting"]),
        ({"exporter": True}, {"stopped": [ENGINE_UNIT, EXPORTER_UNIT]}, ["setting"] * 2),
        ({}, {}, ["setting"]),
        ({}, {"exporter_address": None}, []),
        ({"state": "absent"}, {}, ["leftover"]),
    ],
)
def test_drift(options, has, kinds):
    found = {"version": "4.7.0", "cuda_majors": [13], "managed": True, "stopped": [], "exporter_version": "4.8.4.3955"}
    facts = {
        "dcgm": {**found, "exporter_address": "127.0.0.1:9400", **has},
        "gpus": [{}],
        "host": {"platform": "linux"},
    }
    facts["driver"] = {"installed_version": "580.95.05", "loaded_version": "580.95.05"}
    options = {**{name: row.default for name, row in DCGM_OPTIONS.items()}, **options}
    assert [row.kind for row in DcgmComponent().drift(options, facts, None)] == kinds
