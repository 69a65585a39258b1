"""EL10's key, the vaults, CodeReady's names, and a repository with less than the catalog expects."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.catalog import Catalog
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.systems import find_system
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.vaults import release_of_kernel
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._formats.openpgp import armor, split_keys
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.requested_stack import read_requested_stack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.upstreams import nvidia_path, read_upstreams
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.dnf.vault import vault_repositories
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.dnf.view import _CODEREADY
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.keys import bundled_key, verified_key_file
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.staged import StagedRepositories
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.available import CatalogVersions
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.stack import resolve
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.model import Gpu, Host, System
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system.shell import Shell

KEYRING = max(Path("/usr/share/keyrings").glob("*-archive-keyring.gpg"), key=lambda path: path.stat().st_size)
(FINGERPRINT, KEY), (OTHER_FINGERPRINT, OTHER_KEY), *_ = split_keys(KEYRING.read_bytes()).items()
# With a header that our own armor lacks, so that only the file itself has this digest.
PINNED = armor(KEY).replace(b"-----\n", b"-----\nComment: vendor\n", 1)
SERVED = PINNED.replace(b"-----\n", b"-----\nVersion: GnuPG v2.0.22 (GNU/Linux)\n", 1)


@dataclass
class Keys:
    held: list

    def keys(self, role):
        return self.held


@pytest.fixture
def el10(tmp_path):
    def fetch(served, fingerprint=None):
        system = replace(find_system("almalinux", "10.1"), key_digest=hashlib.sha256(PINNED).hexdigest())
        path = tmp_path / nvidia_path(system, "x86_64") / "CDF6BA43.pub"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(served)
        upstreams = read_upstreams(f"file://{tmp_path}", fingerprint, True)
        staged = StagedRepositories(Machine(), Shell(None, 0, 0), system, "x86_64", upstreams, [], False)
        try:
            kept = verified_key_file(staged, upstreams.nvidia(system, "x86_64"))
            return list(split_keys(bundled_key(staged, Keys([kept]), "nvidia")))
        finally:
            staged.close()

    return fetch


def test_a_key_file_passes_by_its_digest_and_again_from_a_bundle(el10):
    assert el10(SERVED) == [FINGERPRINT]


@pytest.mark.parametrize("served", [armor(OTHER_KEY), SERVED + armor(OTHER_KEY), b"<html>Log in</html>"], ids=len)
def test_any_other_file_is_refused(el10, served):
    with pytest.raises(Refusal, match=r"not the key file with sha256.*gpufleet_repo_key_fingerprint"):
        el10(served)


def test_a_fingerprint_takes_the_place_of_the_digest(el10):
    assert el10(armor(OTHER_KEY), OTHER_FINGERPRINT) == [OTHER_FINGERPRINT]
    with pytest.raises(Refusal, match=OTHER_FINGERPRINT):
        el10(SERVED, OTHER_FINGERPRINT)


@pytest.mark.parametrize(
    ("kernel", "host_release", "expected"),
    [
        ("5.14.0-427.13.1.el9_4.x86_64", "9.6", "9.4"),
        ("5.14.0-362.24.1.el9_3.0.1.aarch64+64k", "9", "9.3"),
        ("6.12.0-55.12.1.el10_0.x86_64", "10.1", "10.0"),
        ("4.18.0-553.el8_10.x86_64", "8.10", "8.10"),
        ("4.18.0-425.3.1.el8.x86_64", "8.10", "8.7"),
        ("5.14.0-999.el9.x86_64", "9.9", "9.9"),
        ("5.14.0-999.el9.x86_64", "9", None),
    ],
)
def test_the_kernel_tells_its_minor_release(kernel, host_release, expected):
    assert release_of_kernel(kernel, host_release) == expected


def servers(distribution, kernel, mirror=None, architecture="x86_64"):
    found = vault_repositories(read_upstreams(mirror, None, True), System(distribution, "9", architecture), kernel)
    return [[location.url for location in locations] for locations in found]


def test_the_vendors_vaults():
    assert servers("rocky", "5.14.0-427.13.1.el9_4.aarch64", "china", "aarch64") == [
        [
            "https://dl.rockylinux.org/vault/rocky/9.4/AppStream/aarch64/os",
            "https://dl.rockylinux.org/vault/rocky/9.4/AppStream/aarch64/kickstart",
            "https://dl.rockylinux.org/pub/rocky/9.4/AppStream/aarch64/kickstart",
        ]
    ]
    ((first, *_),) = servers("almalinux", "4.18.0-477.10.1.el8_8.x86_64")
    assert first == "https://repo.almalinux.org/vault/8.8/BaseOS/x86_64/os"
    assert servers("rhel", "5.14.0-427.13.1.el9_4.x86_64") == []


def test_a_mirror_is_asked_first_and_a_mirror_of_the_vault_alone():
    kernel = "6.12.0-55.12.1.el10_0.x86_64"
    assert [urls[0] for urls in servers("rocky", kernel, "http://site")] == [
        "http://site/vault/rocky/10.0/AppStream/x86_64/os",
        "https://dl.rockylinux.org/vault/rocky/10.0/AppStream/x86_64/os",
    ]
    (urls,) = servers("rocky", kernel, {"nvidia": "http://site", "vault": "http://old/rocky-vault"})
    assert "http://old/rocky-vault/10.0/AppStream/x86_64/os" in urls


@pytest.mark.parametrize(
    ("name", "is_meant"),
    [
        ("codeready-builder-for-rhel-9-x86_64-rpms", True),
        ("codeready-builder-for-rhel-9-rhui-rpms", True),
        ("codeready-builder-for-rhel-9-x86_64-rhui-rpms", True),
        ("rhui-codeready-builder-for-rhel-8-rhui-rpms", True),
        ("rhui-codeready-builder-for-rhel-9-aarch64-rhui-rpms", True),
        ("rhui-codeready-builder-for-rhel-8-x86_64-rhui-source-rpms", False),
        ("rhui-codeready-builder-for-rhel-8-x86_64-rhui-debug-rpms", False),
        ("codeready-builder-for-rhel-9-x86_64-eus-rpms", False),
    ],
)
def test_codeready_by_its_names(name, is_meant):
    assert bool(_CODEREADY.fullmatch(name)) == is_meant


@pytest.mark.parametrize(("secure_boot", "expected"), [(False, ("13.3", "package")), (True, ("13.2", "archive"))])
def test_ubuntu_26_04_has_packages_of_cuda_13_3_alone(secure_boot, expected):
    """Under Secure Boot it gets Ubuntu's driver 595, which runs no more than CUDA 13.2 in full."""

    class OnlyOneSeries(CatalogVersions):
        def toolkit_versions(self):
            return ["13.3.1"]

    catalog = Catalog()
    host = Host(System("ubuntu", "26.04", "x86_64", "7.0.0-31-generic", "linux", secure_boot), (Gpu(None, "2330"),))
    offer = OnlyOneSeries(find_system("ubuntu", "26.04"), catalog, certain=True)
    stack = resolve(host, read_requested_stack(catalog), catalog, lambda: offer)
    assert stack.conflict is None
    assert [(toolkit.version[:4], toolkit.method) for toolkit, _ in stack.toolkits] == [expected]
