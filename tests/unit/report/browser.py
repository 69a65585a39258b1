"""The system's Chromium, installed on first use. `python -m tests.unit.report.browser` redraws docs/report.png."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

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
        browser = playwright.chromium.launch(executable_path=ensure_chromium(), args=["--disable-gpu", *_NO_NETWORK])
        yield browser
        browser.close()


def draw_screenshot(path):
    from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.page import render_html

    from .sample import fleet_of, sample_hosts

    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        page.set_content(render_html(fleet_of(sample_hosts(), title="GPU fleet (sample data)")))
        page.get_by_role("button", name="Status").click()
        row = page.locator("#hosts tbody tr").nth(6).bounding_box()
        bottom = row["y"] + page.evaluate("scrollY")
        page.screenshot(path=path, full_page=True, clip={"x": 0, "y": 0, "width": 1200, "height": bottom})


if __name__ == "__main__":
    draw_screenshot(Path(__file__).parents[3] / "docs" / "report.png")
