"""Bundles that are damaged, incomplete, built again or served in other ways. The scenario airgap has the whole way."""

import gzip
import hashlib
import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import Lab
from tests.lab.containers import PODMAN
from tests.lab.packaging import keys as lab_keys

from .bundles import BUNDLE, KERNELS, await_port, files, keys, manifest, packages_asked_for, rewrite, run
from .fleet import Fleet, loaded

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("bundle")]
both = pytest.mark.parametrize("system", ["ubuntu", "rocky"])
VARIABLES = {
    "cuda_toolkit_version": ["13.0", {"version": "12.4", "prefix": "/opt/cuda-12.4", "cudnn": "9.1"}],
    "cuda_toolkit_components": "compiler",
    "gpufleet_container_toolkit": True,
}


def build(fleet, *flags, hosts="ubuntu,rocky", **variables):
    """The nodes are their own builders."""
    fleet.mirror.heal()
    fleet.mirror.clear()
    return run(fleet, hosts, *flags, playbook=BUNDLE, **{**VARIABLES, **variables})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Lab(f"bundle-{os.getpid()}") as lab:
        fleet = Fleet(lab, tmp_path_factory.mktemp("site"))
        for system in ("ubuntu", "rocky"):
            fleet.start(system, os=system, gpus=["h100"])
        build(fleet).succeeded()
        yield fleet


@pytest.fixture
def bundle(site, tmp_path):
    """A copy to spoil. The mirror answers nothing, and must be asked nothing."""
    site.mirror.fail("")
    site.mirror.clear()
    return shutil.copytree(site.folder / "gpufleet-bundle", tmp_path / "包 bundle")


def options(fleet, bundle):
    return {"bundle": str(bundle), "repo_key_fingerprint": keys(fleet)["gpufleet_repo_key_fingerprint"]}


def find(bundle, system, pattern):
    return next(item["path"] for item in files(bundle) if re.search(f"^{system}.*{pattern}", item["path"]))


def with_one_byte_changed(path):
    data = bytearray(path.read_bytes())
    data[-20] ^= 1
    return bytes(data)


def test_the_manifest_lists_every_file_with_its_origin_and_checksum(site, bundle):
    listed = {item["path"]: item for item in files(bundle)}
    there = {str(path.relative_to(bundle)) for path in bundle.rglob("*") if path.is_file()}
    assert manifest(bundle)["format"] == 1 and there == {*listed, "manifest.json"}
    for path, item in listed.items():
        assert hashlib.sha256((bundle / path).read_bytes()).hexdigest() == item["sha256"]
        assert item["origin"].startswith(site.mirror.url)
    assert not [path for path in listed if re.search(r"linux-image|kernel-core|epel-release|libcublas", path)]


@both
def test_one_changed_byte_is_refused_whether_or_not_the_manifest_matches(site, bundle, system):
    host, path = site.lab.hosts[system], find(bundle, system, r"cuda-nvcc-13")
    changed = with_one_byte_changed(bundle / path)
    for bless in (False, True):
        rewrite(bundle, path, changed, bless)
        host.run("rm -rf /var/cache/gpufleet")
        site.refused(host, "cuda_toolkit", path, version="13.0", components=["compiler"], **options(site, bundle))
    assert site.mirror.requests() == []


def rewrite_rpm_index(bundle, primary, old, new):
    """With repomd.xml, so that all checksums agree."""
    before = (bundle / primary).read_bytes()
    plain = gzip.decompress(before)
    after = gzip.compress(plain.replace(old, new))
    repomd = f"{os.path.dirname(primary)}/repomd.xml"
    text = (bundle / repomd).read_text().replace(f"<size>{len(before)}<", f"<size>{len(after)}<")
    for was, now in ((before, after), (plain, plain.replace(old, new))):
        text = text.replace(f">{hashlib.sha256(was).hexdigest()}<", f">{hashlib.sha256(now).hexdigest()}<")
    rewrite(bundle, primary, after)
    rewrite(bundle, repomd, text.encode())


@pytest.mark.parametrize(
    ("system", "package", "index", "words"),
    [
        ("ubuntu", "cuda-nvcc-13", "/nvidia/.*Packages", "does not accept the bundle's index"),
        ("rocky", "cuda-nvcc-13", "/nvidia/.*primary", "signed with no key that this host trusts"),
        ("rocky", "libnvidia-container1", "/container/.*primary", "signature"),
    ],
)
def test_a_changed_byte_is_refused_while_planning_also_when_the_index_matches(
    site, bundle, system, package, index, words
):
    path, index = find(bundle, system, package), find(bundle, system, index)
    changed = with_one_byte_changed(bundle / path)
    old, new = (hashlib.sha256(data).hexdigest().encode() for data in ((bundle / path).read_bytes(), changed))
    rewrite(bundle, path, changed)
    if system == "rocky":
        rewrite_rpm_index(bundle, index, old, new)
    else:
        rewrite(bundle, index, (bundle / index).read_bytes().replace(old, new))
    settings = {"toolkit_components": ["compiler"], "container_toolkit": {"version": "auto"}}
    site.refused(site.lab.hosts[system], "nvidia_stack_info", words, **settings, **options(site, bundle))


def test_a_bundle_brings_no_trust_of_its_own(site, bundle):
    host, stored = site.lab.hosts["ubuntu"], (bundle / "manifest.json").read_text()
    rewrite(bundle, find(bundle, "ubuntu", "keys/nvidia"), (lab_keys.folder() / "epel.asc").read_bytes())
    site.refused(host, "nvidia_driver", site.mirror.fingerprint, **options(site, bundle))

    # Called the distribution's, a repository needs a key that the host has.
    shutil.copytree(site.folder / "gpufleet-bundle", bundle, dirs_exist_ok=True)
    (bundle / "manifest.json").write_text(stored.replace('"role": "nvidia"', '"role": "distro"'))
    site.refused(host, "nvidia_driver", "does not accept", **options(site, bundle))


def test_a_bundle_outlives_its_index(site, bundle, tmp_path):
    path = find(bundle, "ubuntu", "noble/InRelease")
    signed = (bundle / path).read_text().partition("\n\n")[2].partition("-----BEGIN PGP SIGNATURE")[0]
    dates = "Date: Mon, 01 Jan 2024 00:00:00 GMT\nValid-Until: Mon, 08 Jan 2024 00:00:00 GMT"
    (tmp_path / "Release").write_text(re.sub(r"Date: .*", dates, signed))
    with lab_keys.signers() as signers:
        signers["distro"].sign(tmp_path / "Release", tmp_path / "InRelease", "--clearsign")
    rewrite(bundle, path, (tmp_path / "InRelease").read_bytes())
    assert site.ensure(site.lab.hosts["ubuntu"], "nvidia_driver", "--check", **options(site, bundle))["changed"]


def test_no_host_changes_while_the_bundle_fails_one(site, bundle):
    late = site.start("late", gpus=["h100"])
    site.mirror.heal()
    late.run("apt-get update && apt-get install -y linux-image-6.8.0-52-generic")
    late.reboot()
    site.mirror.clear()
    damaged = find(bundle, "rocky", "libcudnn9-cuda-13")
    rewrite(bundle, damaged, with_one_byte_changed(bundle / damaged), bless=False)
    stored = manifest(bundle)
    section = stored["systems"]["ubuntu-24.04-x86_64"]
    # The meta package has brought the headers of that kernel along.
    section["files"] = [item for item in section["files"] if "linux-headers-6.8.0-52" not in item["path"]]
    (bundle / "manifest.json").write_text(json.dumps(stored))
    site.lab.hosts["rocky"].run("rm -rf /var/cache/gpufleet")
    before = {name: host.snapshot() for name, host in site.lab.hosts.items()}

    result = run(site, "all", gpufleet_bundle=str(bundle), **VARIABLES)

    assert result.status == 2
    assert "headers of kernel 6.8.0-52-generic" in result.remarks("late")
    assert damaged in result.remarks("rocky")
    assert "Not changed" in result.remarks("ubuntu")
    assert {name: host.snapshot() for name, host in site.lab.hosts.items()} == before
    assert site.mirror.requests() == []
    late.stop()


def test_plan_copies_no_package_and_names_one_that_is_missing(site, bundle):
    host, gone = site.lab.hosts["ubuntu"], find(bundle, "ubuntu", "libcudnn9-cuda-13")
    host.run("rm -rf /var/cache/gpufleet")
    plan = {"playbook": "gpufleet.nvidia.plan", "gpufleet_bundle": str(bundle), **VARIABLES}
    run(site, "ubuntu", **plan).succeeded()
    (bundle / gone).unlink()
    result = run(site, "ubuntu", **plan)
    assert result.status == 2 and f"{gone} is missing" in result.output
    assert host.run("ls -d /var/cache/gpufleet /var/tmp/gpufleet*", check=False).stdout == ""


def test_building_again_fetches_only_what_is_missing_and_drops_what_is_not_wanted(site, bundle):
    there = {"gpufleet_bundle_dir": str(bundle)}
    assert set(build(site, **there).succeeded().changed.values()) == {0}
    assert [
        request for request in site.mirror.requests() if re.search(r"\.(deb|xz)$|(?<!el9.noarch)\.rpm$", request)
    ] == []

    gone, damaged = find(bundle, "ubuntu", "cuda-nvcc-13"), find(bundle, "ubuntu", "/dkms")
    (bundle / gone).unlink()
    rewrite(bundle, damaged, b"rot", bless=False)
    (bundle / "notes.txt").write_text("ours")
    assert build(site, "--check", hosts="ubuntu", **there).succeeded().changed["ubuntu"] == 1
    assert packages_asked_for(site) == [] and not (bundle / gone).exists()
    build(site, hosts="ubuntu", **there, gpufleet_container_toolkit=False).succeeded()
    assert sorted(map(os.path.basename, packages_asked_for(site))) == sorted(map(os.path.basename, (gone, damaged)))
    assert all((bundle / item["path"]).exists() for item in files(bundle)) and (bundle / "notes.txt").exists()
    assert [path.parent.name for path in bundle.glob("*/container")] == ["rocky-9-x86_64"]


def test_two_builds_at_once_on_one_builder_into_one_directory(site, tmp_path):
    site.mirror.heal()
    settings = {
        **VARIABLES,
        "gpufleet_bundle_dir": str(tmp_path / "both"),
        "gpufleet_bundle_tar": str(tmp_path / "b.tar"),
    }
    with ThreadPoolExecutor() as pool:
        for result in pool.map(lambda _: run(site, "ubuntu", playbook=BUNDLE, **settings), range(2)):
            result.succeeded()
    assert sorted(os.listdir(tmp_path / "both")) == ["files", "manifest.json", "ubuntu-24.04-x86_64"]
    assert site.lab.hosts["ubuntu"].run("ls -d /var/cache/gpufleet/bundle-for-*", check=False).stdout == ""


def test_a_build_that_cannot_be_whole_says_why_and_leaves_the_bundle(site, bundle):
    before, there = (bundle / "manifest.json").read_bytes(), {"gpufleet_bundle_dir": str(bundle)}
    for entry, words in [
        ({"os": "ubuntu 24.04", "kernel": "6.8.0-1-generic"}, "the headers of kernel 6.8.0-1-generic"),
        ({"os": "ubuntu 24.04", "kernel": KERNELS["ubuntu"], "architecture": "arm64"}, "ubuntu-24.04-aarch64"),
    ]:
        result = build(site, hosts="ubuntu", gpufleet_bundle_for=[{**entry, "gpus": "H100"}], **there)
        assert result.status and words in result.output and "Fix:" in result.output
    assert (bundle / "manifest.json").read_bytes() == before


def test_a_web_server_and_a_path_on_the_host_serve_every_method_and_the_result_can_be_bundled(site, bundle):
    """Last, since it changes the hosts."""
    rocky, ubuntu = site.lab.hosts["rocky"], site.lab.hosts["ubuntu"]
    subprocess.run([*PODMAN, "cp", bundle, f"{rocky.container}:/srv/包 bundle"], check=True)
    rocky.run("systemd-run --unit=www python3 -m http.server --bind 127.0.0.1 --directory /srv 8099")
    await_port(rocky, 8099)
    where = {"rocky": "/srv/包 bundle/", "ubuntu": "http://127.0.0.1:8099/%E5%8C%85%20bundle/manifest.json"}
    variables = {
        **keys(site),
        **VARIABLES,
        "host_vars": {name: {"gpufleet_bundle": url} for name, url in where.items()},
    }
    site.provision("-e", json.dumps(keys(site)), **variables).succeeded()
    for host in (rocky, ubuntu):
        assert loaded(host) and "nvidia-container-toolkit" in host.snapshot()["packages"]
        host.run("test -x /opt/cuda-12.4/bin/nvcc -a -e /opt/cuda-12.4/include/cudnn.h")
    assert site.mirror.requests() == []
    served = re.findall(r"GET (\S+)", rocky.run("journalctl -u www").stdout)
    packages = [path for path in served if path.endswith(".deb")]
    assert len(packages) == len(set(packages)) > 10 and not [path for path in served if "rocky" in path]

    present = {name: loaded(host)[0] for name, host in site.lab.hosts.items()}
    settings = {"nvidia_driver_branch": 595, "cuda_toolkit_version": "none", "cuda_toolkit_components": "compiler"}
    build(site, gpufleet_bundle_dir=str(bundle), **settings).succeeded()
    for name, system in manifest(bundle)["systems"].items():
        stacks = " ".join(system["stacks"])
        assert all(
            word in stacks for word in ("driver 595", present[name.partition("-")[0]], "CUDA 13.0.2", "cuDNN 9.28")
        )
    site.mirror.clear()
    run(
        site, "all", playbook="gpufleet.nvidia.upgrade", gpufleet_bundle=str(bundle), nvidia_driver_version=595
    ).succeeded()
    assert {loaded(host)[0] for host in (rocky, ubuntu)} == {"595.71.05"} and site.mirror.requests() == []
