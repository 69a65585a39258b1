"""Where packages come from, and which keys must sign them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote, urlsplit

from .._catalog.systems import (
    CONTAINER_FINGERPRINT,
    NVIDIA_IN_CHINA,
    REPOSITORY_ARCHITECTURES,
    UPSTREAMS,
    OperatingSystem,
)
from .._errors import Refusal
from .._secrets import has_secret
from .inline import as_data
from .parsing import UNSET

MAX_URL = 1000
VENDOR_REPOSITORIES = ("nvidia", "container")
DEB_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}

# Nothing that apt's or dnf's files would read as syntax.
_URL = re.compile(r"(https?://|file://)(?:([^/\s]+)@)?([A-Za-z0-9._~:/%+=\[\]-]+)", re.IGNORECASE)
# After a / in a password, the part before it passes for a host, which would be sent the rest.
_SPLIT_LOGIN = re.compile(r"[^./]+/[^?]*@[\w.-]+(?:\.[A-Za-z]+|(?:\.[0-9]+){3}|:[0-9]+)(?::[0-9]+)?/")


@dataclass(frozen=True, repr=False)
class Location:
    url: str  # without credentials, and without a closing slash
    username: str | None = None
    password: str | None = None

    @property
    def has_credentials(self) -> bool:
        return bool(self.username) or has_secret(self.url)

    def below(self, path: str) -> Location:
        return Location(f"{self.url}/{path}", self.username, self.password)


@dataclass(frozen=True)
class Repository:
    location: Location
    key_urls: tuple[Location, ...]
    fingerprint: str | None
    signs_packages: bool = True  # False: an rpm repository that signs its index instead
    digest: str | None = None  # of the key file, where no fingerprint is known

    @property
    def expected_key(self) -> str:
        return f"with fingerprint {self.fingerprint}" if self.fingerprint else f"file with sha256 {self.digest}"


@dataclass(frozen=True)
class Upstreams:
    mirrors: Mapping[str, Location]
    fingerprints: Mapping[str, str]
    add_repository: bool = True

    def base(self, name: str) -> Location:
        return self.mirrors.get(name) or Location(UPSTREAMS[name])

    def nvidia(self, system: OperatingSystem, architecture: str, at: Location | None = None) -> Repository:
        """`at` is where an entry that the host already has points."""
        location = at or self.base("nvidia").below(nvidia_path(system, architecture))
        fingerprint = self.fingerprints.get("nvidia", system.fingerprint)
        key_id = (fingerprint or "")[-8:]
        usual_files = [f"{key_id}.pub", f"{key_id.lower()}.pub", "cuda-archive-keyring.gpg"]
        files = [system.key_file] if system.key_file else usual_files
        key_urls = tuple(location.below(name) for name in files)
        return Repository(location, key_urls, fingerprint, digest=system.key_digest)

    def container(self, system: OperatingSystem, architecture: str, at: Location | None = None) -> Repository:
        location = at or self.base("container").below(vendor_path("container", system, architecture))
        key = replace(location, url=location.url.rpartition("/stable/")[0] + "/gpgkey")
        return Repository(location, (key,), self.fingerprints.get("container", CONTAINER_FINGERPRINT), False)

    def vendor(self, name: str, system: OperatingSystem, architecture: str, at: Location | None = None) -> Repository:
        return (self.nvidia if name == "nvidia" else self.container)(system, architecture, at)

    def epel(self, system: OperatingSystem, architecture: str) -> Repository:
        base = self.base("epel").below("pub/epel")
        return Repository(
            base.below(f"{system.release}/Everything/{architecture}"),
            (base.below(f"RPM-GPG-KEY-EPEL-{system.release}"),),
            self.fingerprints.get("epel", system.epel_fingerprint),
        )

    def repository(self, name: str, system: OperatingSystem, architecture: str) -> Repository:
        return self.epel(system, architecture) if name == "epel" else self.vendor(name, system, architecture)

    def serves(self, url: str, system: OperatingSystem, architecture: str, name: str = "nvidia") -> bool:
        """Whether an entry for NVIDIA's repository will do: any will, unless the user named a mirror."""
        wanted = self.vendor(name, system, architecture).location.url
        return name not in self.mirrors or _comparable(url) == _comparable(wanted)


def nvidia_path(system: OperatingSystem, architecture: str) -> str:
    return f"compute/cuda/repos/{system.repository}/{REPOSITORY_ARCHITECTURES[architecture]}"


def vendor_path(name: str, system: OperatingSystem, architecture: str) -> str:
    if name == "nvidia":
        return nvidia_path(system, architecture)
    tree = f"rpm/{architecture}" if system.uses_rpm else f"deb/{DEB_ARCHITECTURES[architecture]}"
    return f"libnvidia-container/stable/{tree}"


def _comparable(url: str) -> str:
    bare = re.sub(r"^\w+:/*([^/\s]*@)?", "", url.lower())
    return "/".join(part for part in re.sub(r":(80|443)(?=/)", "", bare).split("/") if part not in ("", "."))


def is_nvidia_repository(url: str, system: OperatingSystem, architecture: str, name: str = "nvidia") -> bool:
    return _comparable(url).endswith(vendor_path(name, system, architecture))


def can_be_split(url: str) -> bool:
    """Whether urllib takes its host and its port. It would decode a host in which the @ of a login is encoded."""
    try:
        return urlsplit(url).port != 0 and "%40" not in urlsplit(url).netloc
    except ValueError:
        return False


def read_location(text: str) -> Location | None:
    found = _URL.fullmatch(text.strip()) if len(text) <= MAX_URL else None
    if not found or not can_be_split(found.group(1) + found.group(3)):
        return None
    url = found.group(1).lower() + re.sub(r"(/\.?)+$", "", found.group(3))
    if not found.group(2):
        return Location(url)
    username, __, password = found.group(2).partition(":")
    location = Location(url, unquote(username), unquote(password))
    return location if f"{location.username}{location.password}".isprintable() else None


def read_src_url(src: str) -> Location:
    """Unlike a mirror's, it may have a query and any character in its path."""
    found = re.fullmatch(r"(https?|file)://(?:([^/\s]+)@)?([^/?#@\s]*)(/[^#]*)(#[^@]*)?", src.strip(), re.IGNORECASE)
    if not found or not can_be_split(f"//{found.group(3)}") or _SPLIT_LOGIN.match(found.group(3) + found.group(4)):
        # Not quoted back: it may hold a password that we could not tell from the rest.
        raise Refusal("src is not a usable URL.", "Use http://, https:// or file://, and percent-encode a password.")
    username, __, password = (found.group(2) or "").partition(":")
    url = f"{found.group(1).lower()}://{found.group(3)}" + quote(found.group(4), safe="%/:=&?~+!$,;'@()*[]")
    return Location(url, unquote(username), unquote(password)) if username else Location(url)


def read_upstreams(mirror: object, fingerprint: object, add_repository: bool) -> Upstreams:
    mirrors = {name: _mirror(name, text) for name, text in _by_upstream("gpufleet_mirror", mirror).items()}
    fingerprints = {}
    for name, text in _by_upstream("gpufleet_repo_key_fingerprint", fingerprint).items():
        fingerprints[name] = re.sub(r"^0X|[\s:]", "", text.upper())
        if not re.fullmatch(r"[0-9A-F]{40}", fingerprints[name]):
            raise Refusal("gpufleet_repo_key_fingerprint is not a complete fingerprint.", "Give all 40 hex digits.")
    return Upstreams(mirrors, fingerprints, add_repository)


def _by_upstream(variable: str, value: object) -> dict[str, str]:
    value = as_data(variable, value)
    given = value if isinstance(value, Mapping) else {"nvidia": value}
    if any(name not in UPSTREAMS for name in given):
        raise Refusal(f"{variable} names an unknown upstream.", f"Use the keys {', '.join(UPSTREAMS)}.")
    texts = {name: str(text).strip() for name, text in given.items() if text}
    return {name: text for name, text in texts.items() if text.lower() not in UNSET}


def _mirror(name: str, text: str) -> Location:
    if name == "nvidia" and text.lower() == "china":
        return Location(NVIDIA_IN_CHINA)
    location = read_location(text)
    if location is None:
        # Not quoted back: it may hold a password that we could not tell from the rest.
        raise Refusal(
            f"gpufleet_mirror for {name} is not a usable URL.",
            f"Give china, or the http://, https:// or file:// URL that replaces {UPSTREAMS[name]}, in at most"
            f" {MAX_URL} characters. Percent-encode spaces and signs, in a password too.",
        )
    # People paste the repository's own address.
    url = re.sub(r"/(compute/cuda/repos|libnvidia-container)(/.*)?$|/pub/epel$", "", location.url)
    url = re.sub(r"/whl(/cpu|/cu[0-9]+)?$", "", url) if name == "pytorch" else url
    return Location(url, location.username, location.password)
