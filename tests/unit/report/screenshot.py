"""Redraws docs/report.png: PYTHONPATH=build/collections python -m tests.unit.report.screenshot"""

import io
from pathlib import Path

from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.page import render_html
from PIL import Image

from .browser import chromium
from .sample import fleet_of, sample_hosts

WIDTH = 1200
ROWS = 6


def main():
    with chromium() as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 800})
        page.set_content(render_html(fleet_of(sample_hosts(), title="GPU fleet (sample data)")))
        page.get_by_role("button", name="Status").click()
        height = page.locator("#hosts tbody tr").nth(ROWS).bounding_box()["y"] + page.evaluate("scrollY")
        picture = page.screenshot(full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
    small = Image.open(io.BytesIO(picture)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
    small.save(Path(__file__).parents[3] / "docs" / "report.png", optimize=True)


if __name__ == "__main__":
    main()
