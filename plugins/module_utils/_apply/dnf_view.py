"""dnf's repositories in a scratch directory, where one can be tried without adding it."""

from __future__ import annotations

import configparser
import os
import re
import tarfile

from .._catalog.packages import RPM_DRIVER_GLOBS
from .._plan.openpgp import armor, split_keys
from .._plan.upstreams import Location, Repository, is_nvidia_repository, read_location
from .._probe.machine import Machine
from .keys import verified_key
from .ledger import File, text_file, write_file
from .manager import LocalRepository, Stage

NVIDIA_REPO = "/etc/yum.repos.d/gpufleet-nvidia.repo"
_NVIDIA_ID = "gpufleet-nvidia"
_LOCAL_ID = "gpufleet-local"
_KEYS = "/etc/pki/rpm-gpg"
_NVIDIA_KEY = f"{_KEYS}/RPM-GPG-KEY-gpufleet-nvidia"
_DIRECTORIES = ("/etc/yum.repos.d", "/etc/yum/repos.d", "/etc/distro.repos.d")
_CODEREADY = re.compile(r"crb|powertools|codeready-builder-for-rhel-[0-9]+-(x86_64|aarch64|rhui)-rpms", re.IGNORECASE)


def parse_repos(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except configparser.Error:
        return {}  # dnf passes over such a file too
    return {name: dict(parser[name]) for name in parser.sections()}


def _definition(name: str, repository: Repository, key_path: str) -> str:
    location = repository.location
    text = f"[{name}]\nname={name}\nbaseurl={location.url}\nenabled=1\ngpgcheck=1\ngpgkey=file://{key_path}\n"
    return text + (f"username={location.username}\npassword={location.password}\n" if location.username else "")


class DnfView:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self.directory = f"{stage.scratch}/repos"
        self.options: list[tuple[str, str, str]] = []  # repository, option, value
        self.nvidia_id: str | None = None
        self.nvidia_url: str | None = None
        self.fingerprints: list[str] = []
        self._repos: dict[str, dict[str, str]] = {}
        os.makedirs(self.directory)
        machine = Machine()
        configured = parse_repos(machine.read("/etc/dnf/dnf.conf")).get("main", {}).get("reposdir", "")
        for directory in re.findall(r"[^\s,]+", configured) or _DIRECTORIES:
            for path in machine.glob(f"{directory}/*.repo"):
                if not os.path.lexists(self._path(path)):
                    os.symlink(path, self._path(path))
                    self._repos.update(parse_repos(machine.read(path)))
        if stage.local:
            self._stage_local(stage.local)

    def _path(self, host_path: str) -> str:
        return f"{self.directory}/{os.path.basename(host_path)}"

    def _stage_key(self, key: bytes, name: str) -> str:
        self.fingerprints += split_keys(key)
        write_file(self._path(name), File(armor(key)))
        return self._path(name)

    def _stage_local(self, local: LocalRepository) -> None:
        self.nvidia_id, self.nvidia_url = _LOCAL_ID, f"file://{local.directory}"
        repository = Repository(Location(self.nvidia_url), (), None)
        text = _definition(_LOCAL_ID, repository, self._stage_key(local.key, "local.key"))
        write_file(self._path(f"{_LOCAL_ID}.repo"), text_file(text))
        self.options += [(name, "enabled", "0") for name in self._nvidia_entries()]
        # Hosts that need an installer often reach no repository, and may need none.
        self.options += [(name, "skip_if_unavailable", "1") for name in self._repos]
        self.options.append((_LOCAL_ID, "skip_if_unavailable", "0"))
        self._stage.litter.append(f"/var/cache/dnf/{_LOCAL_ID}*")

    def stage_nvidia(self) -> None:
        stage, machine = self._stage, Machine()
        system, architecture, upstreams = stage.system, stage.architecture, stage.upstreams
        has_mirror = "nvidia" in upstreams.mirrors
        urls = self._nvidia_entries()
        usable = [name for name in urls if upstreams.serves(urls[name], system, architecture)]
        enabled = [name for name in urls if self._repos[name].get("enabled", "1").lower() in ("1", "yes", "true", "on")]
        # An entry that is switched off, as sites do to keep upgrades away, is used for this transaction only.
        self.nvidia_id = min(usable, key=lambda name: (name == _NVIDIA_ID, name not in enabled), default=_NVIDIA_ID)
        self.options += [(name, "enabled", "0") for name in enabled if name != self.nvidia_id]

        at = read_location(urls[self.nvidia_id]) if usable and not has_mirror else None
        repository = upstreams.nvidia(system, architecture, at)
        self.nvidia_url = repository.location.url
        listed = re.findall(r"file://(\S+)", self._repos.get(self.nvidia_id, {}).get("gpgkey", ""))
        key = verified_key(stage.shell, repository, map(machine.read_bytes, listed))
        key_path = self._stage_key(key, "nvidia.key")
        # dnf would import whatever the entry's own gpgkey address serves.
        for option, value in (
            ("enabled", "1"),
            ("gpgcheck", "1"),
            ("gpgkey", f"file://{key_path}"),
            ("skip_if_unavailable", "0"),
        ):
            self.options.append((self.nvidia_id, option, value))
        if self.nvidia_id == _NVIDIA_ID and (has_mirror or not usable):
            text = _definition(_NVIDIA_ID, repository, _NVIDIA_KEY)
            text += f"excludepkgs={RPM_DRIVER_GLOBS}\n" if stage.shield_driver else ""
            stage.files[_NVIDIA_KEY] = File(armor(key))
            stage.files[NVIDIA_REPO] = text_file(text, private=bool(repository.location.username))
            write_file(self._path(NVIDIA_REPO), stage.files[NVIDIA_REPO])
        elif self.nvidia_id == _NVIDIA_ID and not stage.shield_driver and "excludepkgs" in self._repos[_NVIDIA_ID]:
            text = machine.read(NVIDIA_REPO).replace(f"excludepkgs={RPM_DRIVER_GLOBS}", "")
            stage.files[NVIDIA_REPO] = File(text.encode(), os.stat(NVIDIA_REPO).st_mode & 0o777)
            write_file(self._path(NVIDIA_REPO), stage.files[NVIDIA_REPO])

    def _nvidia_entries(self) -> dict[str, str]:
        system, architecture = self._stage.system, self._stage.architecture
        urls: dict[str, str] = {}
        for name, repo in self._repos.items():
            for url in re.findall(r"[^\s,]+", repo.get("baseurl", "")):
                url = re.sub(r"\$\{?releasever(_major)?\}?", system.release, url)
                url = re.sub(r"\$\{?(base)?arch\}?", architecture, url)
                if is_nvidia_repository(url, system, architecture):
                    urls.setdefault(name, url)
        return urls

    def enable_codeready(self) -> None:
        self.options += [(name, "enabled", "1") for name in self._repos if _CODEREADY.fullmatch(name)]

    def enable_epel(self) -> bool:
        """Returns whether the host defines it."""
        self.options.append(("epel", "enabled", "1"))
        return "epel" in self._repos

    def stage_epel_from_package(self, rpm_path: str) -> None:
        """Its definition and key are used ahead of time; dnf checks the package's signature before it installs any."""
        # From a pipe to a pipe is the one way that every rpm2archive agrees on.
        archive = self._path("epel.tar")
        self._stage.shell.require("sh", "-c", 'rpm2archive - < "$1" | cat > "$2"', "sh", rpm_path, archive)
        with tarfile.open(archive) as package:
            for member in package:
                content = package.extractfile(member) if member.isfile() else None
                if content and member.name.endswith("/epel.repo"):
                    text = content.read().replace(f"file://{_KEYS}".encode(), f"file://{self.directory}".encode())
                    write_file(self._path("epel.repo"), File(text))
                elif content and f"{_KEYS}/" in member.name:
                    self._stage_key(b"".join(split_keys(content.read()).values()), member.name)

    def stage_epel_from_upstream(self) -> None:
        repository = self._stage.upstreams.epel(self._stage.system, self._stage.architecture)
        key_path = self._stage_key(verified_key(self._stage.shell, repository), "epel.key")
        write_file(self._path("epel.repo"), text_file(_definition("epel", repository, key_path), private=True))
