"""dnf's repositories in a scratch directory, where one can be tried without adding it."""

from __future__ import annotations

import configparser
import hashlib
import os
import re

from ..._archives import explaining_damage
from ..._catalog.packages import RPM_DRIVER_GLOBS
from ..._catalog.systems import RPM_KEY_FILES
from ..._errors import Refusal
from ..._formats.openpgp import armor, split_keys
from ..._options.upstreams import Location, Repository, is_nvidia_repository, read_location
from ..._probe.machine import Machine
from ..._system.ledger_files import File, text_file, write_file
from ..keys import verified_key, verified_key_file
from ..staged import SITE_CA, LocalRepository, StagedRepositories

_LOCAL_ID = "gpufleet-local"
_KEYS = "/etc/pki/rpm-gpg"
_DIRECTORIES = ("/etc/yum.repos.d", "/etc/yum/repos.d", "/etc/distro.repos.d")
# The clouds' RHUI have their own spellings. Debug, source and extended-support repositories are not meant.
_CODEREADY = re.compile(
    r"crb|powertools|ol[0-9]+_codeready_builder"
    r"|(rhui-)?codeready-builder-for-rhel-[0-9]+(-x86_64|-aarch64)?(-rhui)?-rpms",
    re.IGNORECASE,
)
_EPEL = re.compile(r"epel|ol[0-9]+(_u[0-9]+)?_developer_EPEL")


def parse_repos(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except configparser.Error:
        return {}  # dnf passes over such a file too
    return {name: dict(parser[name]) for name in parser.sections()}


def _checks(repository: Repository, key_path: str) -> list[tuple[str, str]]:
    """A signed index vouches for its packages by their checksums, as apt's does."""
    checks = [("gpgcheck", "1")] if repository.signs_packages else [("repo_gpgcheck", "1"), ("gpgcheck", "0")]
    return [*checks, ("gpgkey", f"file://{key_path}")]


def _definition(name: str, repository: Repository, key_path: str) -> str:
    location = repository.location
    text = f"[{name}]\nname={name}\nbaseurl={location.url}\nenabled=1\n"
    text += "".join(f"{option}={value}\n" for option, value in _checks(repository, key_path))
    return text + (f"username={location.username}\npassword={location.password}\n" if location.username else "")


def _is_enabled(repo: dict[str, str]) -> bool:
    return repo.get("enabled", "1").lower() in ("1", "yes", "true", "on")


def _epel_among(repos: dict[str, dict[str, str]]) -> str | None:
    """Oracle has one for each minor release."""
    return max(filter(_EPEL.fullmatch, repos), key=lambda name: (_is_enabled(repos[name]), name), default=None)


def _key_files(machine: Machine, repos: dict[str, dict[str, str]], release: str) -> list[str]:
    """The keys that the host's enabled entries trust. rpm gets one only when it first needs it."""
    urls = " ".join(repo.get("gpgkey", "") for repo in repos.values() if _is_enabled(repo))
    paths = re.findall(r"file://([^\s,]+)", re.sub(r"\$\{?releasever(_major)?\}?", release, urls))
    # A closed site may have removed its entries.
    paths += [path for path in machine.glob(f"{_KEYS}/*") if re.fullmatch(RPM_KEY_FILES, os.path.basename(path))]
    return [path for path in dict.fromkeys(paths) if machine.is_file(path)]


class DnfView:
    def __init__(self, staged: StagedRepositories, with_host_repositories: bool = True) -> None:
        self._staged = staged
        self.directory = f"{staged.scratch}/repos"
        self.options: list[tuple[str, str, str]] = []  # repository, option, value
        self.ids: dict[str, str] = {}  # of the staged repositories, by upstream
        self.urls: dict[str, str] = {}  # by id
        self.keys: list[str] = []  # the staged key files
        self.fingerprints: list[str] = []
        self._repos: dict[str, dict[str, str]] = {}
        os.makedirs(self.directory)
        machine = staged.machine
        settings = parse_repos(machine.read("/etc/dnf/dnf.conf"))
        main = settings.pop("main", {})
        files: dict[str, str] = {}
        for directory in re.findall(r"[^\s,]+", main.get("reposdir", "")) or _DIRECTORIES:
            for path in machine.glob(f"{directory}/*.repo"):
                files.setdefault(self._path(path), path)
        repos = {name: repo for path in files.values() for name, repo in parse_repos(machine.read(path)).items()}
        self.host_keys = _key_files(machine, repos, staged.system.release)
        if with_host_repositories:
            self._repos = repos
            for link, path in files.items():
                os.symlink(path, link)
            self._trust_ca(*(name for name in repos if "sslcacert" not in {**main, **repos[name]}))
        else:
            self.options += [(name, "enabled", "0") for name in settings]
        if staged.local:
            self._stage_local(staged.local)

    def _path(self, host_path: str) -> str:
        return f"{self.directory}/{os.path.basename(host_path)}"

    def _trust_ca(self, *names: str) -> None:
        if ca := self._staged.staged_ca():
            self.options += [(name, "sslcacert", ca) for name in names]

    def _stage_key(self, key: bytes, name: str) -> str:
        self.fingerprints += split_keys(key)
        write_file(self._path(name), File(armor(key)))
        self.keys.append(self._path(name))
        return self._path(name)

    def _stage_local(self, local: LocalRepository) -> None:
        self.ids["nvidia"], self.urls[_LOCAL_ID] = _LOCAL_ID, f"file://{local.directory}"
        repository = Repository(Location(self.urls[_LOCAL_ID]), (), None)
        text = _definition(_LOCAL_ID, repository, self._stage_key(local.key, "local.key"))
        write_file(self._path(f"{_LOCAL_ID}.repo"), text_file(text))
        self.options += [(name, "enabled", "0") for name in self.entries("nvidia")]
        # Hosts that need an installer often reach no repository, and may need none.
        self.options += [(name, "skip_if_unavailable", "1") for name in self._repos]
        self.options.append((_LOCAL_ID, "skip_if_unavailable", "0"))
        self._staged.litter.append(f"/var/cache/dnf/{_LOCAL_ID}*")

    def stage_vendor(self, upstream: str) -> None:
        staged, machine = self._staged, self._staged.machine
        system, architecture, upstreams = staged.system, staged.architecture, staged.upstreams
        own = f"gpufleet-{upstream}"
        own_file, own_key = f"/etc/yum.repos.d/{own}.repo", f"{_KEYS}/RPM-GPG-KEY-{own}"
        has_mirror, shields = upstream in upstreams.mirrors, upstream == "nvidia" and staged.shield_driver
        urls = self.entries(upstream)
        usable = [name for name in urls if upstreams.serves(urls[name], system, architecture, upstream)]
        enabled = [name for name in urls if _is_enabled(self._repos[name])]
        # An entry that is switched off, as sites do to keep upgrades away, is used for this transaction only.
        chosen = self.ids[upstream] = min(usable, key=lambda name: (name == own, name not in enabled), default=own)
        rivals = [*enabled, *[name for name in self._repos if upstream == "nvidia" and name == system.nvidia_copy]]
        self.options += [(name, "enabled", "0") for name in rivals if name != chosen]

        at = read_location(urls[chosen]) if usable and not has_mirror else None
        repository = upstreams.vendor(upstream, system, architecture, at)
        self.urls[chosen] = repository.location.url
        listed = re.findall(r"file://(\S+)", self._repos.get(chosen, {}).get("gpgkey", ""))
        key_file = verified_key_file(staged, repository, map(machine.read_bytes, listed))
        key = b"".join(split_keys(key_file).values())
        # dnf would import whatever the entry's own gpgkey address serves.
        checks = _checks(repository, self._stage_key(key, f"{upstream}.key"))
        if chosen != own:  # an entry that checks the packages too goes on doing so
            checks = [check for check in checks if check != ("gpgcheck", "0")]
        self.options += [(chosen, *option) for option in (("enabled", "1"), *checks, ("skip_if_unavailable", "0"))]
        if chosen == own:
            self._trust_ca(own)
        if chosen == own and (has_mirror or not usable):
            text = _definition(own, repository, own_key)
            text += f"sslcacert={SITE_CA}\n" if staged.keeps_ca(upstream) else ""
            text += f"excludepkgs={RPM_DRIVER_GLOBS}\n" if shields else ""
            staged.files[own_key] = File(key_file)
            staged.files[own_file] = text_file(text, private=repository.location.has_credentials)
            write_file(self._path(own_file), staged.files[own_file])
        elif chosen == own and not shields and "excludepkgs" in self._repos[own]:
            text = machine.read(own_file).replace(f"excludepkgs={RPM_DRIVER_GLOBS}", "")
            staged.files[own_file] = File(text.encode(), machine.mode(own_file))
            write_file(self._path(own_file), staged.files[own_file])

    def define_vault(self, location: Location, kernel_version: str) -> str:
        """Returns its id. It is switched off, offers only that kernel's headers, and never reaches the host."""
        name = f"gpufleet-vault-{hashlib.sha256(f'{location.url} {kernel_version}'.encode()).hexdigest()[:8]}"
        text = _definition(name, Repository(location, (), None), " file://".join(self._vault_keys()))
        text = text.replace("enabled=1", "enabled=0") + "skip_if_unavailable=0\n"
        text += f"includepkgs=kernel*-devel-{kernel_version},kernel*-devel-matched-{kernel_version}\n"
        write_file(self._path(f"{name}.repo"), text_file(text, private=True))
        self._trust_ca(name)
        self._staged.litter.append(f"/var/cache/dnf/{name}*")
        self.urls[name] = location.url
        return name

    def _vault_keys(self) -> list[str]:
        """The distribution's own, which the host came with."""
        if fingerprint := self._staged.upstreams.fingerprints.get("vault"):
            keys = [path for path in self.host_keys if fingerprint in split_keys(self._staged.machine.read_bytes(path))]
        else:
            keys = [path for path in self.host_keys if re.fullmatch(RPM_KEY_FILES, os.path.basename(path))]
            keys = keys or self.host_keys
        if not keys:
            raise Refusal(
                f"This host has no key {fingerprint or 'of its distribution'} to check packages from the vault.",
                f"Put the distribution's key back into {_KEYS}, or correct gpufleet_repo_key_fingerprint.",
            )
        return keys

    def entries(self, upstream: str) -> dict[str, str]:
        """The addresses of the host's own entries for one of NVIDIA's repositories, by id."""
        system, architecture = self._staged.system, self._staged.architecture
        urls: dict[str, str] = {}
        for name, repo in self._repos.items():
            for url in re.findall(r"[^\s,]+", repo.get("baseurl", "")):
                url = re.sub(r"\$\{?releasever(_major)?\}?", system.release, url)
                url = re.sub(r"\$\{?(base)?arch\}?", architecture, url)
                if is_nvidia_repository(url, system, architecture, upstream):
                    urls.setdefault(name, url)
        return urls

    def enable_codeready(self) -> None:
        self.options += [(name, "enabled", "1") for name in self._repos if _CODEREADY.fullmatch(name)]

    def enable_epel(self) -> bool:
        """Returns whether the host defines it."""
        self.options.append((_epel_among(self._repos) or "epel", "enabled", "1"))
        return _epel_among(self._repos) is not None

    def has_nvidia_copy(self) -> bool:
        """Whether the distribution's copy of NVIDIA's repository is enabled, and NVIDIA's own is not."""
        enabled = {name for name, repo in self._repos.items() if _is_enabled(repo)}
        return self._staged.system.nvidia_copy in enabled and enabled.isdisjoint(self.entries("nvidia"))

    def stage_epel_from_package(self, rpm_path: str) -> None:
        """Its definition and key are used ahead of time; dnf checks the package's signature before it installs any."""
        import tarfile

        # From a pipe to a pipe is the one way that every rpm2archive agrees on.
        archive = self._path("epel.tar")
        self._staged.shell.require("sh", "-c", 'rpm2archive - < "$1" | cat > "$2"', "sh", rpm_path, archive)
        text, keys = "", []
        with explaining_damage(os.path.basename(rpm_path), "Run again."), tarfile.open(archive) as package:
            for member in package:
                content = package.extractfile(member) if member.isfile() else None
                if content and re.search(r"/(epel|oracle-epel-ol[0-9]+)\.repo$", member.name):
                    text = content.read().decode(errors="replace")
                elif content and f"{_KEYS}/" in member.name:
                    keys.append(self._stage_key(b"".join(split_keys(content.read()).values()), member.name))
        if keys:  # Oracle's brings none: it is signed with the system's key
            text = text.replace(f"file://{_KEYS}", f"file://{self.directory}")
        write_file(self._path("epel.repo"), File(text.encode()))
        name = _epel_among(parse_repos(text)) or "epel"
        self.options.append((name, "enabled", "1"))
        self._trust_ca(name)

    def stage_epel_from_upstream(self) -> None:
        self._trust_ca("epel")
        repository = self._staged.upstreams.epel(self._staged.system, self._staged.architecture)
        key_path = self._stage_key(verified_key(self._staged, repository), "epel.key")
        write_file(self._path("epel.repo"), text_file(_definition("epel", repository, key_path), private=True))
