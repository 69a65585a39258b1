"""The one package index of an environment, and what its pages list."""

from __future__ import annotations

import configparser
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from html.parser import HTMLParser
from urllib.parse import quote, unquote, urljoin, urlsplit

from .._catalog.systems import UPSTREAMS
from .._download.context import RunContext
from .._download.download import read_whole
from .._download.private_files import require_source
from .._download.transfer import NotFound
from .._errors import Refusal
from .._options.environments import RequestedEnvironment
from .._options.upstreams import Location, Upstreams, read_location
from .._probe.machine import THIS_MACHINE
from .._system.accounts import require_trusted
from .._version import numbers

_MAX_PAGE_BYTES = 64 * 10**6
_PIP_FILES = ("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf")
_MORE_SOURCES = ("extra-index-url", "find-links", "no-index")
_FOLLOWED = ("index-url", *_MORE_SOURCES, "proxy", "client-cert", "cert")


@dataclass(frozen=True)
class File:
    name: str
    version: str
    location: Location
    sha256: str
    requires_python: str

    @property
    def python_tags(self) -> list[str]:
        return self.name.split("-")[-3].split(".") if self.name.endswith(".whl") and self.name.count("-") > 3 else []

    def runs_on(self, architecture: str) -> bool:
        platform = self.name.rpartition("-")[2]
        return bool(self.python_tags) and (platform == "any.whl" or ("linux" in platform and architecture in platform))

    def runs_with(self, python: str) -> bool:
        least = re.search(r">= ?([0-9]+\.[0-9]+)", self.requires_python)
        own, is_stable = f"cp3{python.partition('.')[2]}", "-abi3-" in self.name
        fits = any(tag in ("py3", own) or (is_stable and numbers(tag) <= numbers(own)) for tag in self.python_tags)
        return fits and not (least and numbers(python) < numbers(least[1]))


@dataclass(frozen=True, repr=False)
class Index:
    context: RunContext
    location: Location
    settings: Mapping[str, str]  # the host's other settings for pip

    @property
    def is_pypi(self) -> bool:
        return self.location.url == UPSTREAMS["pypi"]

    @property
    def tells_all(self) -> bool:
        """Whether we see what pip will. The host may give pip more sources, or its own way to them."""
        return set(self.settings) <= {"cert"}

    def page(self, project: str) -> Location:
        return self.location.below(f"{project}/")

    def files(self, project: str) -> list[File]:
        page, links = self.page(project), _Links()
        address = replace(page, url=f"{page.url}index.html") if page.url.startswith("file:") else page
        try:
            links.feed(read_whole(self.context, address, _MAX_PAGE_BYTES).decode("utf-8", "replace"))
        except NotFound:
            return []
        return [file for link in links.found if (file := _file(page, project, link))]


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[dict[str, str | None]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            self.found.append(dict(attrs))


def _file(page: Location, project: str, link: Mapping[str, str | None]) -> File | None:
    try:
        url, __, fragment = urljoin(page.url, link.get("href") or "").partition("#")
        name, is_same_server = (
            unquote(urlsplit(url).path.rpartition("/")[2]),
            urlsplit(url)[:2] == urlsplit(page.url)[:2],
        )
    except ValueError:
        return None
    spelled = re.escape(project).replace(r"\-", "[-_.]+")
    found = re.fullmatch(rf"(?i){spelled}-([0-9][\w.+!]*?)(?:-[\w.-]+|\.tar\.\w+|\.zip)", name, re.ASCII)
    location = replace(page, url=url) if is_same_server else Location(url)
    sha256 = fragment.removeprefix("sha256=") if fragment.startswith("sha256=") else ""
    return File(name, found[1], location, sha256, link.get("data-requires-python") or "") if found else None


def with_login(location: Location) -> str:
    """For pip's environment or its input, and never for a command line."""
    login = (
        f"{quote(location.username, safe='')}:{quote(location.password or '', safe='')}@" if location.username else ""
    )
    return location.url.replace("://", f"://{login}", 1)


def index_for(context: RunContext, upstreams: Upstreams, wanted: RequestedEnvironment) -> Index:
    """The environment's own, or the mirror, or the one that pip is set to on this host, or PyPI."""
    settings = _pip_settings()
    location, configured = wanted.index or upstreams.mirrors.get("pypi"), settings.pop("index-url", None)
    if location:
        settings = {name: value for name, value in settings.items() if name not in _MORE_SOURCES}
    elif configured and not (location := read_location(configured)):
        raise Refusal("pip's index-url on this host is not a usable URL.", "Set the key pypi of gpufleet_mirror.")
    if "extra-index-url" in settings:
        context.warnings.append(
            "pip is set to several indexes on this host, and takes each package from the one with the higher version."
            " So a stranger's package could replace yours. To use one index, set the key pypi of gpufleet_mirror."
        )
    location = location or upstreams.base("pypi")
    others = " ".join(settings.get(name, "") for name in _MORE_SOURCES).split()
    for address in (location.url, upstreams.base("pytorch").url, *others):
        if os.geteuid() == 0 and address.startswith(("file:", "/")):
            require_source(unquote(urlsplit(address).path), wanted.path)
    return Index(replace(context, ca_path=context.ca_path or settings.get("cert")), location, settings)


def _pip_settings() -> dict[str, str]:
    """Those about its sources. Others, such as `user` or `trusted-host`, would misplace files or skip TLS checks."""
    settings = {}
    for path in (*map(os.path.expanduser, _PIP_FILES), os.environ.get("PIP_CONFIG_FILE", "")):
        if not (text := THIS_MACHINE.read(path)):
            continue
        require_trusted(path)
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(text)
        except configparser.Error:  # its text would quote a line, which may hold a password
            raise Refusal(f"{path} cannot be read as settings of pip.", "Correct that file.") from None
        for section in filter(parser.has_section, ("global", "install")):
            settings.update({name.replace("_", "-"): value for name, value in parser.items(section)})
    settings.update({name[4:].lower().replace("_", "-"): os.environ[name] for name in os.environ if name[:4] == "PIP_"})
    return {name: " ".join(settings[name].split()) for name in _FOLLOWED if settings.get(name)}
