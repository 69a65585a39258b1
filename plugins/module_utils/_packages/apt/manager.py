"""apt and dpkg."""

from __future__ import annotations

import glob
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import unquote

from ..._catalog.packages import INDEXED_NAMES, is_driver_package, known_files
from ..._errors import Refusal
from ..._options.upstreams import is_nvidia_repository
from ..._plan.requests import Build
from ..._plan.transaction import Available, Change, Request
from ..._retry import retry
from ..._system.ledger_files import File, write_file
from ..._system.locks import record_lock_holder, wait_until_free
from ..._system.shell import Result, packages_unreachable
from ..manager import require_room_to_unpack
from ..staged import StagedRepositories
from .files import SHIELD, SHIELD_FILE

if TYPE_CHECKING:
    from .view import AptView

_LOCKS = ("/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock", "/var/cache/apt/archives/lock")
DPKG_JOURNAL = "/var/lib/dpkg/updates/[0-9]*"
_OPTIONS = (
    "APT::Cmd::Pattern-Only=true",  # or a missing name with dots is tried as a regular expression
    "APT::Get::AutomaticRemove=false",
    "APT::Get::Upgrade-By-Source-Package=false",  # or a header meta package brings a new kernel along
    "APT::Install-Recommends=false",
    "APT::Install-Suggests=false",
    "Dpkg::Options::=--force-confdef",
    "Dpkg::Options::=--force-confold",
    "Dpkg::Use-Pty=0",
)
# madison reads every list of source packages anew for each name.
_NO_SOURCES = "Acquire::IndexTargets::deb-src::Sources::DefaultEnabled=false"
_FOR_ONE_KERNEL = ("linux-modules-", "linux-objects-", "linux-signatures-")
_BUILD_FIELD = re.compile(r"^(Package|Version|Depends): (.*)$", re.MULTILINE)
_STEP = re.compile(r"^(Inst|Remv|Purg) ([^\s:]+)(\S*)(?: \[([^\]]+)\])?(?: \((\S+))?", re.MULTILINE)


def parse_simulation(output: str) -> list[Change]:
    # apt may remove a package only to unpack its successor, so the last step counts.
    changes: dict[str, Change] = {}
    for step, name, architecture, old, new in _STEP.findall(output):
        name += architecture  # apt names only a foreign one
        before = changes[name].old if name in changes else old or None
        changes[name] = Change(name, before, new if step == "Inst" else None)
    merged: dict[str, Change] = {}
    for name, change in changes.items():
        bare = name.partition(":")[0]
        native = changes.get(bare, replace(change, name=bare))
        if native.new and not change.new:  # the 32-bit copy would go, while the other stays
            merged[name] = change
        else:
            merged.setdefault(bare, native)
    return list(merged.values())


def parse_growth(output: str) -> int:
    found = re.search(r"^After this operation, ([0-9]{1,9}(?:\.[0-9]+)?) ([kMG]?)B of additional", output, re.MULTILINE)
    return int(float(found[1]) * 1000 ** " kMG".index(found[2] or " ")) if found else 0


def parse_requirements(output: str) -> dict[str, list[set[str]]]:
    def names(relation: str) -> list[str]:
        return re.findall(r"(?:^|[,|])\s*([a-z0-9][a-z0-9.+-]*)", relation)

    rows = [line.split("\t") for line in output.splitlines()]
    rows = [row for row in rows if len(row) == 4 and row[1] != "not-installed"]
    providers: dict[str, set[str]] = {}
    for name, status, provides, __ in rows:
        for capability in (name, *names(provides)) if status != "config-files" else ():
            providers.setdefault(capability, set()).add(name)
    requirements: dict[str, list[set[str]]] = {}
    for name, status, __, depends in rows:
        clauses = depends.split(",") if status != "config-files" else []
        requirements.setdefault(name, []).extend(
            {provider for wanted in names(clause) for provider in providers.get(wanted, ())} for clause in clauses
        )
    return requirements


def parse_builds(output: str) -> list[Build]:
    records = (dict(_BUILD_FIELD.findall(text)) for text in output.split("\n\n"))
    return [
        Build(row["Package"], row["Version"], dict(re.findall(r"([^\s,|]+) \(>?= ([^)]+)\)", row.get("Depends", ""))))
        for row in records
        if "Package" in row and "Version" in row
    ]


class Apt:
    hold_plugin: str | None = None
    shield_hides_packages = False
    resumes_by_name = True

    def __init__(self, staged: StagedRepositories) -> None:
        self._staged = staged
        self._shell = staged.shell
        self._index: list[Available] = []
        self._dpkg_flags: dict[tuple[Change, ...], tuple[str, ...]] = {}

    @cached_property
    def _view(self) -> AptView:
        from .view import AptView

        self.wait_for_locks()
        return AptView(self._staged)

    def wait_for_locks(self) -> None:
        wait_until_free(lambda: record_lock_holder(self._staged.machine, _LOCKS), self._shell.lock_timeout)

    def _cache(self, *arguments: str) -> str:
        return self._shell.require("apt-cache", "-c", self._view.config, *arguments)

    def index(self, source: str | None) -> list[Available]:
        if self._view.need(source):
            names = [name for name in self._cache("pkgnames").split() if re.search(INDEXED_NAMES, name)]
            self._index = self.versions(name for name in names if not name.startswith(_FOR_ONE_KERNEL))
        return self._index

    def keep_index(self) -> bool:
        return "_view" in self.__dict__ and self._view.publish()

    def versions(self, names: Iterable[str]) -> list[Available]:
        wanted = dict.fromkeys(names)
        if not wanted:
            return []
        output = self._cache("-o", _OPTIONS[0], "-o", _NO_SOURCES, "madison", *wanted)
        origins = {url: self._origin(url, field) for url, field in self._view.origins().items()}
        return [
            Available(name, version, origins.get(url.rstrip("/"), "other"))
            for name, version, url in re.findall(r"^\s*(\S+) \|\s*(\S+) \| (\S+) .*Packages$", output, re.MULTILINE)
            if name in wanted
        ]

    def _origin(self, url: str, field: str) -> str:
        if is_nvidia_repository(url, self._staged.system, self._staged.architecture, "container"):
            return "container"
        if field == "NVIDIA":
            return "nvidia"
        return "distro" if field.startswith(("Ubuntu", "Debian")) else "other"

    def fetch(self, versions: Mapping[str, str], directory: str) -> dict[str, str]:
        offered = {row.name: row.version for row in self.versions(versions) if versions[row.name] == row.version}
        if not offered:
            return {}
        os.makedirs(directory, exist_ok=True)
        # Into a new folder: apt takes a file that is already there on its size alone.
        with tempfile.TemporaryDirectory(prefix=".fetch-", dir=directory) as folder:

            def attempt() -> None:
                packages = (f"{name}={version}" for name, version in offered.items())
                result = self._shell.run("apt-get", "-c", self._view.config, "download", *packages, cwd=folder)
                if result.status:
                    raise packages_unreachable(result)

            retry(self._shell.retries, attempt)
            files = map(os.path.basename, glob.glob(f"{glob.escape(folder)}/*.deb"))
            return {name.partition("_")[0]: shutil.move(f"{folder}/{name}", f"{directory}/{name}") for name in files}

    def prepare(self, versions: Mapping[str, str]) -> None:
        """A repository's index is taken at its word."""

    def builds(self, suffix: str) -> list[Build]:
        names = [name for name in self._cache("pkgnames").split() if name.endswith(suffix)]
        return parse_builds(self._cache("--all-versions", "show", *names)) if names else []

    def with_dkms(self, request: Request) -> Request:
        return request

    def driver_files(self, request: Request) -> dict[str, File | None]:
        if not any(is_driver_package(name, version) for name, version in request.pins.items()):
            return {}
        return {SHIELD: SHIELD_FILE if request.source == "distro" else None}

    def _apt_get(self, request: Request, *flags: str) -> Result:
        arguments = [word for option in _OPTIONS for word in ("-o", option)]
        arguments += ["-o", f"DPkg::Lock::Timeout={self._shell.lock_timeout}", "--yes", "--purge", *flags]
        if request.moves_held:
            arguments += ["--ignore-hold", "--allow-change-held-packages", "--allow-downgrades"]
        if not request.install:
            return self._shell.run("apt-get", *arguments, "remove", *request.remove)
        self._view.prefer(request.pins, request.source)
        packages = [f"{name}={version}" if version else name for name, version in request.install.items()]
        packages += [f"{name}-" for name in request.remove]
        return self._shell.run("apt-get", "-c", self._view.config, *arguments, "install", *packages)

    def _as_dpkg_has_it(self) -> tuple[str, ...]:
        """apt does not read dpkg's journal, and would remove again what a killed run has removed."""
        if not self._staged.machine.glob(DPKG_JOURNAL):
            return ()
        path = f"{self._staged.scratch}/status"
        write_file(path, File(self._shell.require("dpkg-query", "--status").encode("utf-8", "replace")))
        return (f"-oDir::State::status={path}", "-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache=")

    def simulate(self, request: Request) -> list[Change]:
        result = self._apt_get(request, "--simulate", *(() if request.install else self._as_dpkg_has_it()))
        if result.status:
            raise Refusal(
                f"apt finds no way to {'install' if request.install else 'remove'}"
                f" {', '.join(request.install or request.remove)}:\n{result.problem}\n",
                "Correct what apt reports above. Look for a held package (`apt-mark showhold`), a half-installed one"
                " (`dpkg --audit`) or a missing repository.",
                result.problem,
            )
        return parse_simulation(result.stdout)

    def download_sizes(self, request: Request, changes: list[Change]) -> dict[str, int]:
        files = self._not_cached(request)
        self._staged.package_urls += [url for url, __, __ in files]
        return {name: int(size) for __, name, size in files}

    def _not_cached(self, request: Request) -> list[tuple[str, str, str]]:
        """The address, name in the cache and size of each file."""
        output = self._apt_get(request, "--print-uris", "-o", "Debug::NoLocking=true").stdout
        return re.findall(r"^'(\S+)' (\S+) ([0-9]+)", output, re.MULTILINE)

    def _at_hand(self, request: Request, changes: list[Change]) -> list[str]:
        """The transaction's files that are in apt's cache, or in a repository on this host."""
        uris = {name: uri for uri, name, __ in self._not_cached(request)}
        cache = self._shell.require("apt-config", "shell", "at", "Dir::Cache::archives/d").split("'")[1]
        stems = (f"{cache}{row.name}_{row.new.replace(':', '%3a')}_" for row in changes if row.new)
        cached = [path for stem in stems for path in glob.glob(f"{glob.escape(stem)}*.deb")]
        local = [unquote(uri.removeprefix("file:")) for uri in uris.values() if uri.startswith("file:")]
        return [*(path for path in cached if os.path.basename(path) not in uris), *filter(os.path.isfile, local)]

    def check_files(self, request: Request, changes: list[Change], gone: Collection[str]) -> None:
        from .clashes import OVERWRITE, check_files, parse_contents, read_contents

        if not any(change.new for change in changes):
            return
        arriving = read_contents(self._shell, self._at_hand(request, changes))
        read = {row.name for row in arriving}
        unread = {row.name: row.new for row in changes if row.new and row.name not in read}
        known = {name: files for name in unread if (files := known_files(name, self._staged.architecture))}
        for name, files in known.items():
            record = self._cache("show", f"{name}={unread[name]}")
            arriving.append(parse_contents(record, files, is_expected=True))
        going = {*gone, *(change.name for change in changes if change.new is None), *unread.keys() - known.keys()}
        if check_files(self._shell, self._staged.machine, arriving, going):
            self._dpkg_flags[tuple(changes)] = (f"-oDpkg::Options::={OVERWRITE}",)

    def _finish_interrupted(self) -> None:
        # apt does nothing while dpkg's journal is open. What this cannot configure yet, the transaction will.
        if self._staged.machine.glob(DPKG_JOURNAL):
            self._shell.run("dpkg", "--force-confdef", "--force-confold", "--configure", "--pending")

    def download(self, request: Request, changes: list[Change]) -> None:
        def attempt() -> None:
            self.wait_for_locks()
            self._finish_interrupted()
            result = self._apt_get(request, "--download-only")
            if result.status:
                raise packages_unreachable(result)
            require_room_to_unpack(parse_growth(result.stdout))

        retry(self._shell.retries, attempt)

    def execute(self, request: Request, changes: list[Change]) -> None:
        self._finish_interrupted()
        if request.install and not self._staged.local:
            self._view.publish()
        no_surprises = () if any(change.new is None for change in changes) or request.moves_held else ("--no-remove",)
        self._apt_get(request, *no_surprises, *self._dpkg_flags.get(tuple(changes), ())).require("apt")

    def requirements(self) -> dict[str, list[set[str]]]:
        fields = "${Package}\t${db:Status-Status}\t${Provides}\t${Pre-Depends},${Depends}\n"
        return parse_requirements(self._shell.require("dpkg-query", "--show", "--showformat", fields))

    def mark_dependencies(self, names: Collection[str]) -> set[str]:
        return set(self._shell.run("apt-mark", "showauto", *names).stdout.split())  # apt has marked them itself

    def asked_for(self, names: Collection[str]) -> set[str]:
        return set(self._shell.run("apt-mark", "showmanual", *names).stdout.split())

    def mark_asked_for(self, names: Collection[str]) -> None:
        self._shell.require("apt-mark", "manual", *names)

    def held(self) -> set[str]:
        selections = self._shell.require("dpkg", "--get-selections")
        return set(re.findall(r"^([^\s:]+)\S*\s+hold$", selections, re.MULTILINE))

    def _select(self, names: Iterable[str], state: str) -> None:
        self.wait_for_locks()
        # With its architecture: dpkg takes no bare name for a library that is also there as i386.
        wanted = set(names)
        known = re.findall(r"^(\S+)\s+(?:install|hold)$", self._shell.require("dpkg", "--get-selections"), re.MULTILINE)
        lines = [f"{name} {state}" for name in known if name.partition(":")[0] in wanted]
        self._shell.require("dpkg", "--set-selections", stdin="\n".join(lines))

    def hold(self, versions: Mapping[str, str]) -> None:
        self._select(versions, "hold")

    def release(self, names: Iterable[str]) -> None:
        self._select(names, "install")

    def new_keys(self) -> list[str]:
        return []

    def forget_keys(self, keys: Iterable[str]) -> None:
        """apt's keys are plain files."""
