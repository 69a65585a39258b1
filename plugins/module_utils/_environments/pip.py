"""A virtual environment and its pip. Every package becomes a wheel in a folder first, and is installed from there."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from urllib.parse import urlsplit

from .._download.download import read_whole
from .._download.network import system_certificates
from .._download.transfer import shown
from .._errors import Refusal, tail
from .._options.environments import canonical
from .._secrets import redact
from .._system import files
from .._system.shell import Result
from .._version import numbers
from .index import Index, with_login
from .programs import run
from .pythons import Python
from .recipe import Recipe

_MAX_PIP_BYTES = 32 * 10**6
_QUIET = ("--no-input", "--no-cache-dir", "--disable-pip-version-check", "--no-color", "--quiet")
_FIX = "Correct the error above, then run again. An environment that was there is unchanged."


def wheel_versions(folder: str) -> dict[str, str]:
    parts = (name.split("-") for name in os.listdir(folder) if name.endswith(".whl"))
    return {canonical(name): version for name, version, *__ in parts}


def fetch_pip(index: Index, python: Python, folder: str) -> str | None:
    """The path of the newest pip that the index has for this Python."""
    wheels = [file for file in index.files("pip") if file.runs_with(python.version)]
    releases = (file for file in wheels if re.fullmatch(r"[0-9.]+", file.version))
    if not (wheel := max(releases, key=lambda file: numbers(file.version), default=None)):
        return None
    data = read_whole(index.context, wheel.location, _MAX_PIP_BYTES)
    if wheel.sha256 not in ("", hashlib.sha256(data).hexdigest()):
        raise Refusal(f"{shown(wheel.location)} does not match its index's checksum.", "Copy it to the index again.")
    files.write(f"{folder}/{wheel.name}", data)
    return f"{folder}/{wheel.name}"


def lacks_pip(python: Python, index: Index) -> Refusal:
    return Refusal(
        f"{python.path} has no ensurepip, and {shown(index.location)} has no pip for it.",
        f"Install the package python{python.version}-venv, or put pip on that index.",
    )


class Venv:
    """`work` is a folder for pip's temporary files, which for a framework are too large for many a /tmp."""

    def __init__(self, home: str, work: str, title: str) -> None:
        self.home, self.work, self._title = home, work, title
        self.python = f"{home}/bin/python"

    def create(self, python: Python, pip_wheel: str | None) -> None:
        """Debian and Ubuntu can make an environment without python3-venv, but for its pip."""
        options = ["--prompt", os.path.basename(self._title), *["--without-pip"] * bool(pip_wheel)]
        self._require("venv", run([python.path, "-I", "-m", "venv", *options, self.home], {"TMPDIR": self.work}))
        if pip_wheel:
            install = ("install", *_QUIET, "--no-index", "--find-links", os.path.dirname(pip_wheel), "pip")
            self._require("pip", run([self.python, "-I", f"{pip_wheel}/pip", *install], {"TMPDIR": self.work}))

    def collect(self, recipe: Recipe, folder: str) -> None:
        """Downloads or builds a wheel of each package."""
        if recipe.lines:
            self._resolve(recipe, "wheel", "--wheel-dir", folder)

    def versions_for(self, recipe: Recipe) -> dict[str, str]:
        """What `collect` would get. A recent pip learns that without downloading the wheels."""
        if not recipe.lines:
            return {}
        report = json.loads(self._resolve(recipe, "install", "--dry-run", "--ignore-installed", "--report", "-"))
        return {canonical(row["metadata"]["name"]): row["metadata"]["version"] for row in report["install"]}

    def install(self, folder: str) -> None:
        """By name, so that `pip freeze` shows versions and not paths."""
        if pins := [f"{name}=={version}" for name, version in wheel_versions(folder).items()]:
            self._pip(["install", "--no-index", "--no-deps", "--find-links", folder], {}, pins)

    def _resolve(self, recipe: Recipe, *arguments: str) -> str:
        index, constraints = recipe.index, f"{self.work}/constraints.txt"
        files.write(constraints, "\n".join(recipe.constraints).encode())
        pages = [*map(with_login, recipe.pages), *index.settings.get("find-links", "").split()]
        addresses = [index.location.url, *pages, *index.settings.get("extra-index-url", "").split()]
        settings = {
            **index.settings,
            "index-url": with_login(index.location),
            "find-links": " ".join(pages),
            # pip passes over an index without TLS unless it is named here. With its port, that says nothing of https.
            "trusted-host": " ".join(_server(url) for url in addresses if url.startswith("http://")),
            "cert": index.context.ca_path or system_certificates() or "",
            "retries": str(index.context.retries),
        }
        return self._pip([*arguments, "--constraint", constraints], settings, recipe.lines, "Downloading with pip")

    def _pip(
        self, arguments: Sequence[str], settings: Mapping[str, str], lines: Sequence[str], title: str = "pip"
    ) -> str:
        """A command line is open to every user, so what may hold a credential goes another way."""
        variables = {f"PIP_{name.upper().replace('-', '_')}": value for name, value in settings.items() if value}
        command = [self.python, "-I", "-m", "pip", *arguments, *_QUIET, "--requirement", "/dev/stdin"]
        done = run(command, {**variables, "TMPDIR": self.work}, "\n".join(lines))
        return self._require(title, done, [*settings.values(), *(word for line in lines for word in line.split())])

    def _require(self, program: str, done: Result, given: Sequence[str] = ()) -> str:
        if done.status:
            said = tail(redact(f"{done.stdout}\n{done.stderr}", [text for text in given if "://" in text]), 20)[-2000:]
            raise Refusal(f"{program} failed for {self._title}:\n{said}\n", _FIX)
        return done.stdout

    def unmet_requirements(self, names: Collection[str]) -> list[str]:
        """What `pip check` says of these packages."""
        lines = run([self.python, "-I", "-m", "pip", "check", "--disable-pip-version-check"]).stdout.splitlines()
        return [line for line in lines if canonical(line.partition(" ")[0]) in names]

    def import_framework(self, name: str) -> str | None:
        """Returns the CUDA that torch is built for. It needs no GPU."""
        code = f"import {name}; print('\\n', getattr(getattr({name}, 'version', None), 'cuda', None))"
        quiet = {"CUDA_VISIBLE_DEVICES": "", **dict.fromkeys(("TMPDIR", "XDG_CACHE_HOME", "KERAS_HOME"), self.work)}
        cuda = self._require(f"`import {name}`", run([self.python, "-I", "-c", code], quiet)).split()[-1]
        return None if cuda == "None" else cuda


def _server(url: str) -> str:
    parts = urlsplit(url)
    return parts.netloc.rpartition("@")[2] + ("" if parts.port else ":80")
