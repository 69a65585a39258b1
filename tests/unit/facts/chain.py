"""Hosts with one link of the chain of causes broken."""

from .hosts import DRIVER, H100, bus

NEXT = "6.8.0-100-generic"
NO_DEVICES = "No devices were found\n"
MISMATCH = "Failed to initialize NVML: Driver/library version mismatch\n"
FIRMWARE = f"nvidia/{DRIVER}/gsp_ga10x.bin"
MIG = "<mig_mode><current_mig>Enabled</current_mig></mig_mode>"
ROCKY = 'ID="rocky"\nVERSION_ID="9.6"\n'


def only(host, code, severity="error"):
    """The one problem of that severity."""
    [problem] = [row for row in host.facts()["problems"] if row["severity"] == severity]
    assert problem["code"] == code
    return problem


def boots(host):
    return host.facts()["driver"]["next_boot_ok"]


def not_loaded(host, device=H100):
    host.pci(bus(0), device)
    host.install()
    return host


def finds_no_gpu(host, **options):
    host.working(**options).smi(NO_DEVICES, 6)
    host.write("/dev/nvidia0")
    return host


def packages(host, *rows):
    host.write("/var/lib/dpkg/status")
    for name, version in rows:
        host.package(name, version)


def on_rocky(host, *rows):
    packages(host, *rows)
    host.write("/etc/os-release", ROCKY)
    host.script("rpm", f'case "$*" in *--all*) cat {host.root}/var/lib/dpkg/status;; esac')


def by_runfile(host):
    packages(host)
    host.write("/usr/bin/nvidia-uninstall")


def kernel_log(host, *lines):
    host.write("/dev/kmsg", "".join(f"4,{index},1000,-;{line}\n" for index, line in enumerate(lines)))
