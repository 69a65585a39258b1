"""The system's Chromium, installed on first use."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_NO_NETWORK = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


def _find_chromium():
    return os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")


def ensure_chromium():
    if not _find_chromium():
        if not shutil.which("apt-get"):
            raise RuntimeError("Chromium is missing. Fix: install it, or set CHROMIUM to its path.")
        apt = [
            *([] if os.geteuid() == 0 else ["sudo", "-n"]),
            "env",
            "DEBIAN_FRONTEND=noninteractive",
            "apt-get",
            "-qq",
        ]
        subprocess.run([*apt, "update"], check=True)
        install = ["install", "-y", "-o", "DPkg::Lock::Timeout=300", "--no-install-recommends"]
        subprocess.run([*apt, *install, "chromium", "fonts-liberation"], check=True)
    return _find_chromium()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=ensure_chromium(), chromium_sandbox=os.geteuid() != 0, args=["--disable-gpu", *_NO_NETWORK]
        )
        yield browser
        browser.close()
