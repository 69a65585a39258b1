"""Whatever a program prints or a file holds, its reader gives a value or a refusal."""

import os
import random

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.packages import belongs_to_driver, cudnn_runtime
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.unpack import unpack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._formats import apt_sources, openpgp
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages import local_repository
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt import lists as apt_lists
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt import manager as apt
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.dnf.view import parse_repos
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.transaction import Change
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix.conda import state as conda_state
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe import cdi, system
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.cuda import login, toolkits
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.cuda.cudnn_search import header_version
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.gpu import gpus, smi_text, smi_xml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.kernel import driver, kernels, signing
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system.locks import pid_file_holder
from ansible_collections.gpufleet.nvidia.plugins.module_utils._version import numbers, upstream

from tests.unit.facts.hosts import KERNEL, gpu_xml, log_xml
from tests.unit.prefix.conftest import tar_bytes, zip_bytes

from . import damage

DEB822 = "Types: deb deb-src\nURIs: http://a/b http://c\nSuites: x y\nComponents: main\n# no\nSigned-By:\n key\n .\n"
ONE_LINE = 'deb [arch=amd64 signed-by="/k.gpg"] http://a/$(ARCH) ./ # ours\ndeb-src http://b x main contrib\n'
SMI_LIST = (
    "GPU 0: A100 (UUID: GPU-0)\n  MIG 1g.5gb Device 0: (UUID: MIG-1)\n\t Link 0: 25 GB/s\n\t Link 1: <inactive>\n"
)


def sources(path):
    def read(text):
        rows = apt_sources.parse_sources(path, text)
        return [row.url("amd64") for row in rows], apt_sources.without(text, rows[:1], rows[1:])

    return read


def package(text):
    name, _, version = text.partition(" ")
    return numbers(upstream(version)), belongs_to_driver(name, version), cudnn_runtime(name, version)


OUTPUTS = {
    "apt sources": (sources("a.list"), ONE_LINE),
    "apt deb822": (sources("a.sources"), DEB822),
    "apt simulation": (apt.parse_simulation, "Remv a [1]\nInst b:i386 [1] (2 NVIDIA [amd64])\nPurg c\nConf b (2)\n"),
    "apt records": (
        apt.parse_builds,
        "Package: a\nVersion: 1\nDepends: b (>= 2), c (= 3) | d\n\nPackage: b\nVersion: 2\n",
    ),
    "apt sizes": (apt.parse_growth, "After this operation, 12.5 MB of additional disk space will be used.\n"),
    "dpkg relations": (apt.parse_requirements, "a\tinstalled\tv (= 1)\t,b | c\nb\tconfig-files\t\t,\n"),
    "package versions": (package, "libcudnn8 8.9.7.29-1+cuda12.2", "nvidia-driver 3:580.95.05-1.el9"),
    "dnf repositories": (parse_repos, "[DEFAULT]\na=1\n[cuda]\nname = c\nbaseurl=http://a\n  http://b\n; c\n"),
    "nvidia-smi XML": (smi_xml.parse_log, log_xml(gpu_xml(0), gpu_xml(1))),
    "nvidia-smi lists": (lambda text: (smi_text.mig_names(text), smi_text.nvlinks(text)), SMI_LIST),
    "nvidia-smi topo": (smi_text.nvlink_matrix, "\tGPU0\tGPU1\nGPU0\t X \tNV4\t0-7\nGPU1\tNV4\t X \t0-7\n"),
    "nvidia-smi CSV": (smi_text.compute_capabilities, "pci.bus_id, compute_cap\n00000000:1A:00.0, 9.0\n"),
    "nvidia-smi complaints": (
        lambda text: (smi_text.complaint(text, 1), smi_text.lost_gpus(text), smi_text.library_version(text)),
        "Unable to determine the device handle for GPU 0000:1A:00.0\nNVML library version: 580.95\n",
    ),
    "GPU information": (gpus.parse_information, "Model: X\nBus Location: 0000:1a:00.0\nDevice Minor: 0\n"),
    "cudnn_version.h": (header_version, "#define CUDNN_MAJOR 9\n#define CUDNN_MINOR 1\n#define CUDNN_PATCHLEVEL 0"),
    "PEM": (lambda text: signing.as_der(text.encode()), "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----"),
}

MODULES = f"/lib/modules/{KERNEL}"
FILES = {
    f"{MODULES}/modules.dep": (lambda host: kernels.module_path(host, KERNEL), "updates/nvidia.ko: drm.ko\na.ko:\n"),
    "/etc/default/grub": (kernels.next_boot_kernel, f'GRUB_DEFAULT="Advanced>Linux {KERNEL}"\n'),
    "/boot/grub/grubenv": (kernels.next_boot_kernel, f"# GRUB\nsaved_entry=abc-{KERNEL}\nnext_entry=\n####"),
    f"/boot/config-{KERNEL}": (lambda host: kernels.kernel_gcc(host, KERNEL), "CONFIG_GCC_VERSION=130200\n"),
    "/boot/grub/grub.cfg": (
        kernels.next_boot_kernel,
        f"submenu 'a' {{\nmenuentry 'b' {{\n linux /v-{KERNEL}\n}}\n}}\n",
    ),
    "/etc/os-release": (system.read_system, 'ID=ubuntu\nVERSION_ID="24.04"\n'),
    "/etc/profile": (login.read_login, 'f() {\n A=1\n}\nexport PATH="/a${PATH:+:${PATH}}" LD_LIBRARY_PATH=${B:-/b}\n'),
    "/etc/dkms/framework.conf": (
        lambda host: signing.dkms_key_enrolled(host, "rocky") is False,
        "mok_certificate='/a'",
    ),
    "/etc/cdi/nvidia.yaml": (lambda host: cdi.is_stale(host, "/etc/cdi/nvidia.yaml"), "hostPath: /a/libcuda.so.580.95"),
    "/proc/driver/nvidia/version": (
        driver.read_loaded,
        "NVRM version: Open Kernel Module for x86_64  580.95.05  Release",
    ),
    "/c/version.json": (lambda host: toolkits.toolkit_version(host, "/c", {}), '{"cuda": {"version": "12.4.1"}}'),
    "/c/include/cuda.h": (lambda host: toolkits.toolkit_version(host, "/c", {}), "#define CUDA_VERSION 12040\n"),
    "/c/conda-meta/history": (
        lambda host: conda_state.requested_names(f"{host.root}/c"),
        "# update specs: ['a::b=1', \"c\"]\n",
    ),
    "/Packages": (
        lambda host: list(apt_lists.read_debs(f"{host.root}/Packages")),
        "Package: a\nVersion: 1\nFilename: ./a.deb\nSize: 12\nSHA256: AB\n\n",
    ),
    "/lock.pid": (lambda host: pid_file_holder(Machine(), [f"{host.root}/lock.pid"]), "1"),
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_damaged_output(name):
    parse, *samples = OUTPUTS[name]
    damage.require_value_or_refusal(parse, damage.text, *samples)


@pytest.mark.parametrize("path", FILES)
def test_a_damaged_file(tmp_path, path):
    read, sample = FILES[path]
    for name in (path, f"{MODULES}/updates/nvidia.ko", f"/boot/vmlinuz-{KERNEL}"):
        (tmp_path / name[1:]).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name[1:]).touch()

    def parse(text):
        (tmp_path / path[1:]).write_bytes(text.encode())
        return read(Machine(str(tmp_path)))

    damage.require_value_or_refusal(parse, damage.stored if path.endswith(".json") else damage.text, sample)


@pytest.mark.parametrize("pack", [lambda files: tar_bytes(files, ""), lambda files: tar_bytes(files, "xz"), zip_bytes])
def test_a_damaged_archive(tmp_path, pack):
    def parse(data):
        (tmp_path / "archive").write_bytes(data)
        unpack(str(tmp_path / "archive"), str(tmp_path / os.urandom(8).hex()), lambda name: name)
        return True

    sample = pack({"top/lib/a.so": b"code", "top/b.h": b"text"})[:3072]
    damage.require_value_or_refusal(parse, damage.binary, sample, rounds=150)


def cpio(files):
    data = b""
    for name, content in {**files, "TRAILER!!!": b""}.items():
        fields = (1, 0o100644, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name.encode()) + 1, 0)
        data += b"070701" + b"".join(b"%08X" % field for field in fields) + name.encode() + b"\0"
        data += bytes(-len(data) % 4) + content + bytes(-len(content) % 4)
    return data


def test_cpio_reads_back_and_damage_is_refused(tmp_path, monkeypatch):
    def parse(data):
        folder = tmp_path / os.urandom(8).hex()
        (tmp_path / "a.rpm").write_bytes(data)
        local_repository._unpack(str(tmp_path / "a.rpm"), "rpm", "var/repo/", str(folder))
        return {f"./var/repo/{path.name}": path.read_bytes() for path in folder.glob("*") if path.is_file()}

    monkeypatch.setattr(local_repository, "program_path", lambda _: "cat")
    rng = random.Random(3)
    for _ in range(20):
        files = {f"./var/repo/{'n' * rng.randint(1, 9)}": rng.randbytes(rng.randrange(9)) for _ in range(3)}
        assert parse(cpio({"./etc/other": b"12345", **files})) == files
    damage.require_value_or_refusal(parse, damage.binary, cpio(files), rounds=100)


def test_keys_read_back_in_any_packet_form_and_from_their_armor():
    rng = random.Random(4)
    for size in (1, 191, 192, 255, 256, 2000):
        body = b"\4" + rng.randbytes(size - 1)
        short = bytes([size]) if size < 192 else (size - 192 + (192 << 8)).to_bytes(2, "big")
        forms = [
            head + body
            for head in (b"\x99" + size.to_bytes(2, "big"), b"\xc6" + short, b"\xc6\xff" + size.to_bytes(4, "big"))
        ]
        (fingerprint,) = openpgp.split_keys(forms[0])
        for key in forms:
            armored = openpgp.armor(key)
            for data in (key, armored, b"\xef\xbb\xbf" + armored.replace(b"\n", b"\r\n")):
                assert openpgp.split_keys(data) == {fingerprint: key}
        damage.require_value_or_refusal(openpgp.split_keys, damage.binary, *forms, armored, rounds=50)


def test_apt_entries_read_back_and_leave_one_by_one():
    def essence(rows):
        return sorted((row.uri, row.suite, row.components, row.signed_by) for row in rows)

    rng = random.Random(5)
    for _ in range(200):
        entries = [
            (
                f"http://m/{number}",
                *rng.choice([("/", ()), ("noble", ("main", "non-free"))]),
                rng.choice(["", "/k.gpg"]),
            )
            for number in range(rng.randint(1, 4))
        ]
        lines = (
            f"deb {key and f'[signed-by={key}]'} {uri} {suite} {' '.join(parts)}" for uri, suite, parts, key in entries
        )
        stanzas = (apt_sources.stanza(*entry) for entry in entries)
        for path, text in (("a.list", "\n".join(lines)), ("a.sources", "\n".join(stanzas))):
            text = text.replace("\n", rng.choice(["\n", "\r\n"]))
            rows = apt_sources.parse_sources(path, text)
            assert essence(rows) == entries
            gone = rows.pop(rng.randrange(len(rows)))
            assert essence(apt_sources.parse_sources(path, apt_sources.without(text, [gone], rows))) == essence(rows)


def test_apts_steps_read_back():
    rng = random.Random(6)
    for _ in range(200):
        versions = [None, "1:580.95.05-0ubuntu1", "1.0~rc1+b2"]
        changes = [Change(f"lib{number}++.x", *rng.sample(versions, 2)) for number in range(rng.randint(1, 5))]
        lines = [
            f"{'Inst' if row.new else 'Purg'} {row.name}{rng.choice(['', ':amd64'])}"
            + (f" [{row.old}]" if row.old else "")
            + (f" ({row.new} NVIDIA:now [amd64])" if row.new else "")
            + rng.choice(["", " []", " [other:amd64 ]"] if row.new else [""])
            for row in changes
        ]
        assert apt.parse_simulation("\n".join(["Reading package lists...", *lines])) == changes


def test_the_kernel_that_grub_names_is_found_among_lookalikes(tmp_path):
    rng = random.Random(7)
    names = [f"6.{minor}.0-{abi}-generic{flavour}" for minor in (8, 11) for abi in (5, 51) for flavour in ("", "-64k")]
    for folder in ("boot/grub", "etc/default", *(f"lib/modules/{name}" for name in names)):
        (tmp_path / folder).mkdir(parents=True)
    for name in names:
        (tmp_path / f"boot/vmlinuz-{name}").touch()
    for _ in range(100):
        name, forms = (
            rng.choice(names),
            ["Advanced>Ubuntu, with Linux {}", "gnulinux-{}-advanced-1f2e", "Rocky ({}) 9.5"],
        )
        entry, saved = rng.choice(forms).format(name), rng.random() < 0.5
        line = rng.choice(['GRUB_DEFAULT="{}"', "GRUB_DEFAULT='{}' # pinned", '  export GRUB_DEFAULT="{}"'])
        (tmp_path / "etc/default/grub").write_text(
            "#GRUB_DEFAULT=0\n"
            + (rng.choice(["GRUB_DEFAULT=saved", "GRUB_DEFAULT=saved # last"]) if saved else line.format(entry))
        )
        (tmp_path / "boot/grub/grubenv").write_text(f"saved_entry={entry if saved else names[0]}\n")
        assert kernels.next_boot_kernel(Machine(str(tmp_path))) == name


@pytest.mark.parametrize(
    ("said", "size"),
    [
        ("7012 MB of additional", 7012 * 10**6),
        ("24.5 GB of additional", 245 * 10**8),
        ("512 B of additional", 512),
        ("3 MB", 0),
    ],
)
def test_the_room_that_apt_asks_for(said, size):
    assert apt.parse_growth(f"Need to get 9 MB of archives.\nAfter this operation, {said} disk space will be\n") == size
