"""Kernel updates where the modules are prebuilt or have to be signed, and where the site holds its kernels."""

import os

import pytest

from tests.integration.install.fleet import Fleet, cuda_status, kernels, loaded
from tests.lab import Lab
from tests.lab.by_hand import download, make_signing_key
from tests.lab.guest.kobuild import kernel_module
from tests.lab.packaging import spec, tree
from tests.lab.schedulers import wait_until

from .rollout import NEW, OLD, PATIENCE, Rollout, fault, wholly
from .test_kernel import FAILED, LATEST, NEW_KERNEL, OLD_KERNEL

pytestmark = pytest.mark.slow

GA, NEXT_GA, HWE = "6.8.0-51-generic", "6.8.0-52-generic", "6.11.0-17-generic"
EARLIER, LATER = "580.126.09", "580.196.07"  # of Ubuntu's own drivers
ONLY_DRIVER = {"cuda_toolkit_version": "none"}


@pytest.fixture
def fleet(tmp_path):
    with Lab(f"kernel-modules-{os.getpid()}") as lab:
        yield Fleet(lab, tmp_path)


def ubuntu(fleet):
    node = fleet.start("node", gpus=["h100"], secure_boot=True)
    node.run("mkdir /boot/grub && sh /usr/lib/lab/guest/run.sh grub install")
    return node


def running(node):
    return node.run("uname -r").stdout.strip()


def signer(node):
    return node.run("modinfo -F signer nvidia").stdout.strip()


def test_ubuntus_signed_modules_follow_the_kernel_past_a_held_meta_package(fleet):
    node = ubuntu(fleet)
    fleet.provision(**ONLY_DRIVER).succeeded()
    before = node.snapshot()
    assert "linux-image-generic" in before["holds"]

    run = Rollout(fleet, "node", **{**LATEST, "gpufleet_upgrade_kernel": HWE}).ends(FAILED, node="refused")
    assert "prebuilt modules" in run.output and node.snapshot() == before

    Rollout(fleet, "node", **LATEST).ends(node="upgraded")
    after = node.snapshot()
    assert (running(node), cuda_status(node)) == (NEXT_GA, 0) and "Canonical" in signer(node)
    assert before["packages"].items() <= after["packages"].items() and {*before["holds"]} <= {*after["holds"]}
    assert fleet.provision(**ONLY_DRIVER).succeeded().changed == {"node": 0}


def with_the_driver_of_its_day(package):
    if package.name.startswith("linux-modules-nvidia-") and package.name.endswith(GA):
        package.relations["depends"] = [f"linux-image-{GA}", f"nvidia-kernel-common-580-server-{EARLIER}"]
        for path, file in package.files.items():
            package.files[path] = spec.File(file.read().replace(LATER.encode(), EARLIER.encode()))


def test_a_kernel_whose_signed_modules_are_of_a_newer_driver_moves_with_that_one(fleet):
    tree.build_repositories(fleet.mirror.own_files, "noble", with_the_driver_of_its_day)
    node = ubuntu(fleet)
    fleet.provision(**ONLY_DRIVER, nvidia_driver_version=EARLIER).succeeded()
    before, both = node.snapshot()["packages"], {**LATEST, "nvidia_driver_version": LATER}

    assert f"Ask for {LATER}" in Rollout(fleet, "node", **LATEST).ends(FAILED, node="refused").output
    assert kernels(node) == [GA]

    run = Rollout(fleet, "node", **both).ends(node="upgraded")
    assert (running(node), loaded(node)[0], cuda_status(node)) == (NEXT_GA, LATER, 0) and "no module" not in run.output
    assert fleet.problems(node) == [] and fleet.provision(**ONLY_DRIVER).succeeded().changed == {"node": 0}

    Rollout(fleet, "node", gpufleet_upgrade_rollback=True, gpufleet_allow_reboot=True).ends(node="rolled back")
    assert (running(node), loaded(node)[0], cuda_status(node)) == (GA, EARLIER, 0)
    assert before.items() <= node.snapshot()["packages"].items()

    with fault(node, "hang-kernel", NEXT_GA):
        Rollout(fleet, "node", **both, gpufleet_reboot_timeout=10).ends(FAILED, node="lost")
        wait_until("the hang", (node.disk / "etc/lab/has-hung").exists, PATIENCE)
        node.cut_power()
    Rollout(fleet, "node", **both).ends(FAILED, node="rolled back")
    assert (running(node), loaded(node)[0], cuda_status(node)) == (GA, EARLIER, 0)


def test_dkms_signs_for_the_new_kernel_and_a_failed_build_leaves_apt_whole(fleet):
    node = ubuntu(fleet)
    key, certificate = make_signing_key(node)
    node.enrol(certificate)
    signing = {"nvidia_driver_signing_key": key, "nvidia_driver_signing_certificate": certificate}
    request = {"nvidia_driver_source": "nvidia", **signing, **ONLY_DRIVER}
    fleet.provision(**request, nvidia_driver_version=OLD).succeeded()

    with fault(node, "fail-dkms-build", NEXT_GA):
        run = Rollout(fleet, "node", **LATEST, **request).ends(FAILED, node="refused")
    assert "Nothing was drained" in run.output and NEW in run.output
    assert node.run("dpkg --audit").stdout == ""
    node.reboot()
    assert running(node) == GA

    Rollout(fleet, "node", **LATEST, **request, nvidia_driver_version=NEW).ends(node="upgraded")
    assert (running(node), wholly(node), signer(node), cuda_status(node)) == (NEXT_GA, NEW, "Site module key", 0)

    Rollout(fleet, "node", gpufleet_upgrade_rollback=True, gpufleet_allow_reboot=True).ends(node="rolled back")
    assert (running(node), signer(node), cuda_status(node)) == (GA, "Site module key", 0)
    node.run(f"apt-get install -y linux-image-{HWE}")
    assert fleet.facts(node)["host"]["next_boot_kernel"] == HWE, "the site's own policy is back"


def for_the_new_kernel(package):
    if package.name.startswith(f"kmod-nvidia-{OLD}-"):
        package.name = package.name.replace("503.14.1", "503.15.1")
        package.scripts = {when: text.replace(OLD_KERNEL, NEW_KERNEL) for when, text in package.scripts.items()}
        package.files = {
            f"/lib/modules/{NEW_KERNEL}/extra/drivers/video/nvidia/{name}.ko": spec.File(
                kernel_module(name, OLD, "proprietary", NEW_KERNEL)
            )
            for name in ("nvidia", "nvidia-uvm")
        }


def test_nvidias_precompiled_modules_follow_the_kernel_once_they_are_published(fleet):
    node = fleet.start("node", os="rocky", gpus=["v100"])
    node.run(f"{download(fleet.lab, 'rhel9/x86_64/cuda-rhel9.repo')} && cp /tmp/download /etc/yum.repos.d/cuda.repo")
    node.run("dnf -y install grubby && dnf -y module install nvidia-driver:580 && modprobe nvidia")

    run = Rollout(fleet, "node", **LATEST).ends(FAILED, node="refused")
    assert "prebuilt modules" in run.output and "Name another kernel" in run.output and kernels(node) == [OLD_KERNEL]

    tree.build_repositories(fleet.mirror.own_files, "rhel9", for_the_new_kernel, keep=lambda row: OLD in row.version)
    Rollout(fleet, "node", **LATEST).ends(node="upgraded")
    assert (running(node), cuda_status(node)) == (NEW_KERNEL, 0)


def test_dnfs_locks_stay_and_its_limit_removes_no_kernel(fleet):
    node = fleet.start("node", os="rocky", gpus=["a100"])
    vault = f"vault,{fleet.mirror.url}/vault/rocky/9.4/BaseOS/x86_64/kickstart"
    node.run(f"dnf -y --nogpgcheck --repofrompath={vault} install kernel-5.14.0-427.13.1.el9_4")
    node.run("dnf -y install grubby && sed -i /^installonly_limit/d /etc/dnf/dnf.conf")
    node.run("echo installonly_limit=2 >>/etc/dnf/dnf.conf")
    fleet.provision(**ONLY_DRIVER, nvidia_driver_version=OLD).succeeded()
    node.run("dnf versionlock add 'kernel*'")
    earlier, holds = kernels(node), node.snapshot()["holds"]

    Rollout(fleet, "node", **LATEST).ends(node="upgraded")

    assert (running(node), kernels(node), node.snapshot()["holds"]) == (NEW_KERNEL, [*earlier, NEW_KERNEL], holds)
    assert len(earlier) == 2
