"""A vGPU is told from a whole GPU before any driver is installed."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.filter.resolve_stack import resolve_stack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.catalog import Catalog
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.requested_stack import read_requested_stack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.stack import resolve
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.host import read_host

from .hosts import bus


def card(host, device="2236", subsystem="14bb", vendor="10de"):
    host.pci(bus(0), device)
    host.write(f"/sys/bus/pci/devices/{bus(0)}/subsystem_device", f"0x{subsystem}\n")
    host.write(f"/sys/bus/pci/devices/{bus(0)}/subsystem_vendor", f"0x{vendor}\n")
    return host


@pytest.mark.parametrize(
    ("device", "subsystem"), [("2236", "14bb"), ("1eb8", "130e"), ("2330", "1888"), ("1db4", "1393")]
)
def test_a_guest_gets_no_ordinary_driver(host, device, subsystem):
    facts = card(host, device, subsystem).facts()
    assert (facts["host"]["driver_owner"], facts["gpus"][0]["virtualization"]) == ("vgpu", "vgpu")
    assert ["vGPU guest driver" in problem["fix"] for problem in facts["problems"]] == [True]
    stack = resolve_stack(facts)
    assert (stack["driver"], stack["alternatives"]) == (None, [{"driver": "none"}])
    assert "vGPU guest driver" in stack["conflicts"][0]
    assert (
        str(resolve(read_host(host.machine()), read_requested_stack(Catalog()), Catalog()).conflict)
        == stack["conflicts"][0]
    )


@pytest.mark.parametrize(
    "ids",
    [
        ("2236", "1482"),
        ("1eb8", "12a2"),
        ("2330", "16c1"),
        ("2237", "152f"),
        ("2236", "0000"),
        ("2230", "14fa", "1028"),
    ],
)
def test_a_whole_gpu_is_no_guests_even_with_another_vendors_subsystem_id(host, ids):
    facts = card(host, *ids).facts()
    assert (facts["host"]["driver_owner"], facts["gpus"][0]["virtualization"]) == (None, None)
    assert resolve_stack(facts)["driver"]["branch"] == "580"


def test_a_guests_driver_is_left_alone(host):
    card(host).install("570.172.08")
    stack = resolve_stack(host.facts(), allow_replace=True)
    assert (stack["conflicts"], stack["driver"], stack["toolkits"][0]["cuda"]) == ([], None, "12.8")


def test_a_guest_may_bring_its_runfile(host):
    requested = replace(read_requested_stack(Catalog(), driver="570.172.08"), source="runfile", driver_src=True)
    assert resolve(read_host(card(host).machine()), requested, Catalog()).driver.source == "runfile"
