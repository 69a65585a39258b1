"""The traits of a system stand apart from each other, and from its name."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.systems import (
    APT,
    DNF,
    PackageManager,
    similar_system,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.dnf.manager import Dnf
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.installer import manager_for
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.transaction import Request

from tests.unit.install.systems import SYSTEM


def test_another_package_manager_is_not_taken_for_apt_or_dnf():
    system = replace(SYSTEM["el"], package_manager=PackageManager("other", "rpm", "other", "other reinstall"))
    with pytest.raises(KeyError):
        manager_for(SimpleNamespace(system=system, bundle=None))


@pytest.mark.parametrize("has_epel", [True, False])
def test_dnf_enables_epel_for_dkms_only_where_the_system_has_it(has_epel):
    system = SYSTEM["el"] if has_epel else replace(SYSTEM["el"], epel_fingerprint=None)
    lacks_dkms = SimpleNamespace(run=lambda *_: SimpleNamespace(status=1))
    upstreams, enabled = SimpleNamespace(add_repository=True), []
    dnf = Dnf(SimpleNamespace(system=system, machine=None, shell=lacks_dkms, upstreams=upstreams))
    dnf.index = dnf._refresh = lambda *_: []
    dnf._view = SimpleNamespace(
        enable_codeready=lambda: enabled.append("crb"), enable_epel=lambda: not enabled.append("epel")
    )
    dnf.with_dkms(Request())
    assert enabled == (["crb", "epel"] if has_epel else [])


@pytest.mark.parametrize(
    ("distribution", "has_dpkg", "manager", "certificate"),
    [
        ("ubuntu", True, APT, "/var/lib/shim-signed/mok/MOK.der"),
        ("rocky", True, DNF, "/var/lib/dkms/mok.pub"),
        ("pop", True, APT, "/var/lib/dkms/mok.pub"),
        (None, False, DNF, "/var/lib/dkms/mok.pub"),
    ],
)
def test_any_host_is_read_like_a_similar_system(distribution, has_dpkg, manager, certificate):
    system = similar_system(distribution, has_dpkg)
    assert (system.package_manager, system.dkms_key_pair[1]) == (manager, certificate)
