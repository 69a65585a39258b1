"""F11: the driver under Secure Boot."""

import pytest

from tests.lab.by_hand import APT, HEADERS, add_apt_repository, make_signing_key

from .fleet import (
    add_kernel,
    cuda_status,
    driver_set,
    loaded,
    runfile,
    upgrade_everything,
)

pytestmark = pytest.mark.slow


def test_ubuntu_gets_signed_modules_and_no_kernel_without_them(fleet):
    """F11, F32."""
    host = fleet.start("node", gpus=["h100"], secure_boot=True)
    fleet.refused(host, "nvidia_driver", "Secure Boot", "mokutil --import", source="nvidia")
    fleet.converge(host)
    installed = driver_set(host)
    assert cuda_status(host) == 0 and not [name for name in installed if name.startswith("nvidia-dkms")]
    upgrade_everything(host)
    host.reboot()
    assert cuda_status(host) == 0 and driver_set(host) == installed

    host.run("apt-get install -y linux-image-6.8.0-52-generic")
    fleet.converge(host)
    host.reboot()
    assert "Canonical" in host.run("modinfo -F signer nvidia").stdout and fleet.problems(host) == []
    fleet.refused(host, "nvidia_driver", "Secure Boot", source="nvidia", allow_replace=True)


@pytest.mark.parametrize("system", ["ubuntu", "rocky"])
def test_a_site_key_signs_for_later_kernels_and_reaches_no_log(fleet, system):
    """F11."""
    host = fleet.start("node", os=system, gpus=["h100"], secure_boot=True)
    paths = make_signing_key(host)
    key = host.run(f"cat {paths[0]}").stdout
    certificate = host.run(f"openssl x509 -inform DER -in {paths[1]}; rm {' '.join(paths)}").stdout
    pair = {"signing_key": key, "signing_certificate": certificate}
    variables = {"nvidia_driver_source": "nvidia", **{f"nvidia_driver_{name}": text for name, text in pair.items()}}
    before = host.snapshot()

    def run(*flags):
        return fleet.provision("-vvv", "--diff", *flags, cuda_toolkit_version="none", **variables)

    refused = run()
    assert "mokutil --import" in refused.remarks("node") and host.snapshot() == before
    host.enrol(certificate)
    predicted = run("--check").succeeded()
    assert host.snapshot() == before
    done = run().succeeded()

    secret = key.splitlines()[10]
    assert secret not in refused.output + predicted.output + done.output + host.run("journalctl -a").stdout
    holders = host.run(f"grep -rlF -e '{secret}' /etc /var /tmp /root /run | xargs stat -c '%a %U'", check=False)
    assert holders.stdout == "600 root\n"
    fleet.settled(host, source="nvidia", **pair)
    add_kernel(host)
    upgrade_everything(host)
    host.reboot()
    assert host.run("modinfo -F signer nvidia").stdout == "Site module key\n" and cuda_status(host) == 0


def test_with_no_enrolled_key_nothing_changes_and_dkms_own_key_will_do(fleet):
    """F11."""
    host = fleet.start("node", os="debian", gpus=["h100"], secure_boot=True, nouveau="idle")
    fleet.refused(host, "nvidia_driver", "Secure Boot", "mokutil --import", "nvidia_driver_signing_key")
    key, certificate = make_signing_key(host)
    other, _ = make_signing_key(host, "/root/other")
    host.enrol(certificate)
    fleet.refused(host, "nvidia_driver", "pair", signing_key=other, signing_certificate=certificate)
    host.run(f"mkdir -p /var/lib/dkms; mv {key} /var/lib/dkms/mok.key; mv {certificate} /var/lib/dkms/mok.pub")
    fleet.converge(host)
    assert cuda_status(host) == 0


def test_a_module_that_is_rejected_is_signed_anew_once_there_is_a_key(fleet):
    """F11."""
    host = fleet.start("node", os="debian", gpus=["h100"], secure_boot=True)
    add_apt_repository(fleet.lab, host, "debian12")
    host.run(f"{APT} nvidia-driver-pinning-580 && {APT} {HEADERS} nvidia-open")
    assert "mokutil --import" in fleet.module(host, "nvidia_driver")["msg"]
    key, certificate = make_signing_key(host)
    host.enrol(certificate)
    fleet.converge(host, signing_key=key, signing_certificate=certificate)
    assert host.run("modinfo -F signer nvidia").stdout == "Site module key\n" and cuda_status(host) == 0


def test_a_runfile_is_signed_with_the_site_key(fleet):
    host = fleet.start("node", os="debian13", gpus=["h100"], secure_boot=True)
    key, certificate = make_signing_key(host)
    host.enrol(certificate)
    fleet.converge(host, signing_key=key, signing_certificate=certificate, **fleet.download(runfile("580.95.05")))
    assert loaded(host) == ("580.95.05", "open")
