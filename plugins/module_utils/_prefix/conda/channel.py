"""A channel with credentials. The tools would show them on their command line, in their cache and in their records."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..._errors import Refusal
from ..._options.upstreams import read_location
from ..._probe.machine import THIS_MACHINE
from ..._secrets import has_secret, public_url, with_login_encoded
from ..._system import files

_NAME = "gpufleet-channel"


@dataclass(frozen=True, repr=False)
class Channel:
    address: str
    name: str  # for the command line
    variables: dict[str, str]


def check_channel(address: str) -> None:
    as_url = re.sub(r"^\w+://|^(?=t/)", "https://", address)
    if not re.fullmatch(r"[^\s-]\S*", address) or (has_secret(address) and not read_location(as_url)):
        raise Refusal(
            "The conda channel is neither a name nor a URL.",
            "Give one such as conda-forge or https://HOST/CHANNEL. Percent-encode spaces and signs in a password.",
        )


@contextmanager
def opened(address: str, scratch: str) -> Iterator[Channel]:
    """One with credentials gets a name in a private settings file, and a private cache for this run."""
    if not has_secret(address):
        yield Channel(address, address, {})
        return
    with tempfile.TemporaryDirectory(dir=scratch) as private:
        theirs = THIS_MACHINE.read(os.environ["CONDARC"]) if os.environ.get("CONDARC") else ""
        ours = json.dumps({_NAME: [with_login_encoded(address)]})
        Path(private, "condarc.yml").write_text(f"{theirs}\ncustom_multichannels: {ours}\n", "utf-8")
        variables = {"CONDARC": f"{private}/condarc.yml", **own_cache(private), "XDG_CACHE_HOME": private}
        yield Channel(address, _NAME, variables)


def own_cache(folder: str) -> dict[str, str]:
    """The variables for a cache that is deleted afterwards, so that nothing may link into it."""
    return {"CONDA_PKGS_DIRS": f"{folder}/pkgs", "CONDA_ALWAYS_SOFTLINK": "false", "MAMBA_ALWAYS_SOFTLINK": "false"}


def clean_records(home: str, address: str) -> None:
    """mamba keeps the user name in each package's URL, and that may be a token. Other channels' URLs stay."""
    if not has_secret(address) or "://" not in address:
        return
    base = public_url(address).rstrip("/")

    def cleaned(url: re.Match[str]) -> str:
        return public_url(url.group()) if f"{public_url(url.group())}/".startswith(f"{base}/") else url.group()

    records = Path(home, "conda-meta")
    for path in (*records.glob("history"), *records.glob("*.json")):
        text = path.read_text("utf-8", "surrogateescape")
        if (clean := re.sub(r"\b\w+://[^\s\"]+", cleaned, text)) != text:
            files.write(str(path), clean.encode("utf-8", "surrogateescape"))
