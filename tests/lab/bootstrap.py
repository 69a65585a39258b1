"""Real Debian root file systems, from Debian's package registry."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .cache import cached
from .system import run, write

REGISTRY = "http://deb.debian.org/debian"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
COMMON = "systemd systemd-sysv dbus openssh-server sudo python3 kmod make procps ca-certificates"
PACKAGES = {"bookworm": COMMON, "trixie": f"{COMMON} dnf python3-dnf dnf-plugins-core rpm"}
NO_DOCS = "path-exclude=/usr/share/man/*\npath-exclude=/usr/share/locale/*\npath-exclude=/usr/share/doc/*"


def apt_network_settings() -> str:
    """How this machine's apt reaches the registry: its proxy, CA and date checks."""
    wanted = ("acquire::http::proxy", "acquire::https::", "acquire::check-")
    lines = run("apt-config", "dump").stdout.splitlines()
    return "".join(f"{line}\n" for line in lines if line.lower().startswith(wanted))


def debian(suite: str) -> Path:
    """A folder with `root/`, and with Debian's dkms unpacked into `dkms/` for the mirror to repackage."""

    def build(out: Path) -> None:
        write(out / "apt.conf", apt_network_settings())
        write(out / "dpkg.cfg", NO_DOCS)
        run(
            "mmdebstrap",
            "--variant=apt",
            "--mode=root",
            f"--include={PACKAGES[suite]}",
            f"--keyring={KEYRING}",
            f"--aptopt={out}/apt.conf",
            f"--dpkgopt={out}/dpkg.cfg",
            f'--customize-hook=cd "{out}" && APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get download dkms',
            suite,
            out / "root",
            REGISTRY,
        )
        run("dpkg-deb", "-x", next(out.glob("dkms_*.deb")), out / "dkms")

    return cached(suite, [PACKAGES[suite], NO_DOCS], build)


def debians() -> dict[str, Path]:
    """Both releases. Building one is mostly waiting, so a cold start does them side by side."""
    with ThreadPoolExecutor() as pool:
        return dict(zip(PACKAGES, pool.map(debian, PACKAGES), strict=True))
