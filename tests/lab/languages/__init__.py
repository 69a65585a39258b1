"""Real locales, and the package managers' real translations, which the hosts' images leave out."""

from __future__ import annotations

from pathlib import Path

from .. import bootstrap, images


def folder(os: str) -> Path:
    """Its contents go below a host's /usr."""
    below = (bootstrap.debian(images.STAND_INS[os][0]),)
    setup = {"setup": Path(__file__).with_name("setup")}
    return images._layer("languages", below, "gather.sh", setup, online=True)[-1] / "root/languages"
