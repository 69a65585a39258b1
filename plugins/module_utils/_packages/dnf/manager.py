"""dnf and rpm."""

from __future__ import annotations

import inspect
import json
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..._catalog.packages import DNF_MODULE, INDEXED_NAMES, OPENSSH, OPENSSL, VERSIONLOCK_PLUGIN, companion_of
from ..._errors import Refusal
from ..._options.upstreams import VENDOR_REPOSITORIES, Location
from ..._plan.requests import Build
from ..._plan.transaction import Available, Change, Request
from ..._probe.holds import locked_names
from ..._probe.machine import THIS_MACHINE
from ..._retry import Transient, retry
from ..._system.ledger_files import File
from ..._system.locks import pid_file_holder, record_lock_holder, wait_until_free
from ..._system.shell import Result, packages_unreachable, unreachable
from ..._text import some
from ..._version import series, upstream
from ..manager import require_room_to_unpack
from ..staged import StagedRepositories
from . import versionlock
from .signatures import badly_signed
from .view import DnfView

_PID_FILES = ("/var/lib/dnf/rpmdb_lock.pid", "/var/cache/dnf/metadata_lock.pid", "/var/cache/dnf/download_lock.pid")
_LOCKS = ("/var/lib/rpm/.rpm.lock", "/usr/lib/sysimage/rpm/.rpm.lock")
_LOCKED = 200  # dnf's exit status under exit_on_lock
# Every call after the refresh sees the same index as the simulation.
_FROZEN = ("*", "metadata_expire", "-1")
_ALL_STREAMS = ("*", "module_hotfixes", "1")  # lifts their filter, so that every branch shows
# No repository at that address. Rocky's vault answers 403 for the current release.
_ABSENT = re.compile(r"Status code: 40[34]|Curl error \(37\)")
_CHECK_KEY = "Check gpufleet_mirror and gpufleet_repo_key_fingerprint."


@dataclass(frozen=True)
class Rpm:
    spelled: str  # name-[epoch:]version-release.arch
    name: str
    repository: str
    location: str
    url: str
    algorithm: str
    checksum: str
    size: int
    metadata: str  # the folder with dnf's copy of the repository's index


class Dnf:
    hold_plugin: str | None = VERSIONLOCK_PLUGIN
    shield_hides_packages = True
    resumes_by_name = False

    def __init__(self, staged: StagedRepositories) -> None:
        self._staged = staged
        self._shell = staged.shell
        self._index: list[Available] | None = None
        self._refreshed: set[str] = set()
        self._streams: list[str] = []
        self.from_vault: set[str] = set()  # kernel versions
        self.vault_failures: list[str] = []
        self._arriving: dict[tuple[Change, ...], dict[str, Rpm]] = {}  # by exact name
        self._growth: dict[tuple[Change, ...], int] = {}

    @cached_property
    def _view(self) -> DnfView:
        return DnfView(self._staged)

    def wait_for_locks(self) -> None:
        machine, timeout = self._staged.machine, self._shell.lock_timeout
        wait_until_free(lambda: pid_file_holder(machine, _PID_FILES) or record_lock_holder(machine, _LOCKS), timeout)

    def _ask(self, ask: str, may_be_absent: bool = False, **question: Any) -> dict[str, Any]:
        from . import query as dnf_query

        shebang = re.match(r"#!(.+)", self._staged.machine.read(self._staged.machine.which("dnf") or "")[:200])
        if not shebang:
            raise Refusal("This host has no dnf 4.", "Install the dnf package.")
        answer_path = f"{self._staged.scratch}/answer.json"
        text = json.dumps({"ask": ask, "answer": answer_path, **question})

        def attempt() -> dict[str, Any]:
            self.wait_for_locks()
            self._shell.require(*shlex.split(shebang.group(1)), "-I", "-c", inspect.getsource(dnf_query), stdin=text)
            answer: dict[str, Any] = json.loads(THIS_MACHINE.read(answer_path))
            if answer.get("failure") == "network":
                if may_be_absent and _ABSENT.search(answer["message"]):
                    return {}
                urls = (f" ({url})" for name, url in self._view.urls.items() if name in answer["message"])
                raise unreachable("a package index", answer["message"] + "".join(urls))
            if answer.get("failure") == "lock":
                raise Transient(f"dnf is busy: {answer['message']}.", "Run again when it has finished.")
            if "failure" in answer:
                raise Refusal(
                    f"dnf finds no way to do this:\n{answer['message']}\n",
                    "Correct what dnf reports above, such as a locked or excluded package or a missing repository.",
                )
            return answer

        return retry(self._shell.retries, attempt)

    def _with_repositories(self, *options: tuple[str, str, str], unlocked: bool) -> dict[str, Any]:
        return {
            "reposdir": [self._view.directory],
            "repo_options": [*self._view.options, *options],
            "without_plugins": ["versionlock"] if unlocked else [],
        }

    def index(self, source: str | None) -> list[Available]:
        view = self._view
        is_missing = source not in view.ids and not (source == "nvidia" and view.has_nvidia_copy())
        if source in VENDOR_REPOSITORIES and is_missing and self._staged.upstreams.add_repository:
            view.stage_vendor(source)
            self._index = None
        return self._refresh() if self._index is None else self._index

    def _refresh(self) -> list[Available]:
        ours = [*["*"] * self._staged.refreshes_all, *self._view.ids.values()]
        ages = [(name, "metadata_expire", "-1" if name in self._refreshed else "0") for name in ours]
        self._index = self._rows(INDEXED_NAMES, *([_FROZEN] if self._staged.index_is_fresh else ages))
        self._refreshed.update(ours)
        return self._index

    def stage_vault(self, servers: Iterable[Iterable[Location]], name: str, version: str) -> bool:
        """Adds to the index the headers of the first repository that has this package. Returns whether one has."""
        for locations in servers:
            try:
                tried = (self._view.define_vault(location, version) for location in locations)
                found = next((repo for repo in tried if self._offers(repo, name, version)), None)
            except Transient as failure:  # the next server may answer
                self.vault_failures.append(failure.cause.strip())
                continue
            if found:
                self._view.options.append((found, "enabled", "1"))
                self._index = self._rows(INDEXED_NAMES, _FROZEN)
                self.from_vault.add(version)
                url = self._view.urls[found]
                self._staged.warnings.append(f"The headers of kernel {version} come from {url}, for this install only.")
                return True
        return False

    def _offers(self, repository: str, name: str, version: str) -> bool:
        where = self._with_repositories(("*", "enabled", "0"), (repository, "enabled", "1"), unlocked=True)
        answer = self._ask("locate", may_be_absent=True, names=[f"{name}-{version}"], along=[], **where)
        return bool(answer.get("packages"))

    def keep_index(self) -> bool:
        return self._index is not None  # in dnf's own cache

    def _rows(self, pattern: str, *options: tuple[str, str, str]) -> list[Available]:
        where = self._with_repositories(_ALL_STREAMS, *options, unlocked=True)
        answer = self._ask("index", names=pattern, module=DNF_MODULE, **where)
        self._streams = answer["streams"]
        origins = dict.fromkeys(self._view.entries("container"), "container")
        origins.update({name: role for role, name in self._view.ids.items()})
        return [Available(name, version, origins.get(repo, "other")) for name, version, repo in answer["packages"]]

    def versions(self, names: Iterable[str]) -> list[Available]:
        return self._rows(f"^({'|'.join(map(re.escape, names))})$", _FROZEN)

    def fetch(self, versions: Mapping[str, str], directory: str) -> dict[str, str]:
        os.makedirs(directory, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".fetch-", dir=directory) as folder:
            where = self._with_repositories(_ALL_STREAMS, _FROZEN, unlocked=True)
            files = self._ask("fetch", versions=dict(versions), directory=folder, **where)["files"]
            unvouched = [path for __, path, signed_index in files if not signed_index]
            if bad := badly_signed(self._staged, unvouched, [*self._view.keys, *self._view.host_keys]):
                raise Refusal(f"{os.path.basename(bad[0])} is not signed with a key that this host trusts.", _CHECK_KEY)
            return {name: shutil.move(path, f"{directory}/{os.path.basename(path)}") for name, path, __ in files}

    def prepare(self, versions: Mapping[str, str]) -> None:
        """A repository's index is taken at its word."""

    def locate(self, names: Iterable[str], along: Iterable[str] = ()) -> list[Rpm]:
        """Packages by their spelling, with or without the architecture, and those of `along` that share a source."""
        where = self._with_repositories(_ALL_STREAMS, _FROZEN, unlocked=True)
        return [Rpm(*row) for row in self._ask("locate", names=list(names), along=list(along), **where)["packages"]]

    def builds(self, suffix: str) -> list[Build]:
        answer = self._ask("builds", suffix=suffix, **self._with_repositories(_FROZEN, unlocked=True))
        return [Build(*row) for row in answer["builds"]]

    def _is_installed(self, name: str) -> bool:
        return self._shell.run("rpm", "--query", name).status == 0

    def with_dkms(self, request: Request) -> Request:
        offered = {row.name for row in self.index(None)}
        if self._is_installed("dkms"):
            return request
        if self._staged.upstreams.add_repository:
            return self._stage_dkms(request)
        if "dkms" in offered:
            return request
        raise Refusal(
            "The driver needs dkms, which no enabled repository has, and gpufleet_add_repository is false.",
            "Enable EPEL and CRB, or your site's copies of them.",
        )

    def _stage_dkms(self, request: Request) -> Request:
        system = self._staged.system
        if not system.epel_fingerprint:
            return request
        definition = system.epel_package.format(release=system.release)
        offered = {row.name for row in self.index(None)}
        self._view.enable_codeready()
        if "dkms" not in offered and not self._view.enable_epel():
            if definition in offered and "epel" not in self._staged.upstreams.mirrors:
                where = self._with_repositories(_FROZEN, unlocked=False)
                package = self._ask("download", name=definition, directory=self._staged.scratch, **where)
                self._view.stage_epel_from_package(package["path"])
                request = replace(request, install={**request.install, definition: package["version"]})
            else:
                self._view.stage_epel_from_upstream()
        self._refresh()
        return request

    def _stream(self, request: Request) -> str | None:
        return next((stream for stream in request.streams if stream in self._streams), None)

    def driver_files(self, request: Request) -> dict[str, File | None]:
        stream = self._stream(request)
        text = f"[{DNF_MODULE}]\nname={DNF_MODULE}\nstream={stream}\nprofiles=\nstate=enabled\n"
        return {f"/etc/dnf/modules.d/{DNF_MODULE}.module": File(text.encode())} if stream else {}

    def simulate(self, request: Request) -> list[Change]:
        changes = self._simulate(request)
        ssl = next((change for change in changes if change.name == OPENSSL and change.old and change.new), None)
        if ssl and series(upstream(str(ssl.old))) != series(upstream(str(ssl.new))):
            return self._simulate(request, upgrade=OPENSSH)
        return changes

    def _simulate(self, request: Request, upgrade: Iterable[str] = ()) -> list[Change]:
        stream = self._stream(request)
        answer = self._ask(
            "simulate",
            upgrade=list(upgrade),
            install=dict(request.install),
            remove=request.remove,
            pins=dict(request.pins),
            stream=stream and f"{DNF_MODULE}:{stream}",
            **(self._with_repositories(_FROZEN, unlocked=request.moves_held) if request.install else {}),
        )
        changes = [Change(*row) for row in answer["changes"]]
        self._arriving[tuple(changes)] = {row[0]: Rpm(*row) for row in answer["arriving"]}
        self._growth[tuple(changes)] = answer["growth"]
        return changes

    def download_sizes(self, request: Request, changes: list[Change]) -> dict[str, int]:
        self._staged.package_urls += [rpm.url for rpm in self._arriving[tuple(changes)].values()]
        return {name: rpm.size for name, rpm in self._arriving[tuple(changes)].items()}

    def _dnf(self, *arguments: str) -> Result:
        options = ["install_weak_deps=0", "clean_requirements_on_remove=0", "exit_on_lock=1"]
        options.append("installonly_limit=0")  # or a new kernel would push out the oldest
        for __ in range(self._shell.retries + 1):
            self.wait_for_locks()
            result = self._shell.run("dnf", "--assumeyes", *(f"--setopt={option}" for option in options), *arguments)
            if result.status != _LOCKED:
                break
        return result

    def _install(self, request: Request, changes: list[Change], *flags: str) -> Result:
        """By exact name, so that dnf installs what was simulated."""
        arguments = [f"--setopt=reposdir={self._view.directory}", *flags]
        arguments += [f"--setopt={repo}.{option}={value}" for repo, option, value in (*self._view.options, _FROZEN)]
        if request.moves_held:
            arguments.append("--disableplugin=versionlock")
        if any(change.new is None for change in changes):
            arguments.append("--allowerasing")
        return self._dnf(*arguments, "install", *self._arriving[tuple(changes)])

    def check_files(self, request: Request, changes: list[Change], gone: Collection[str]) -> None:
        """rpm names a clash of files itself, before it changes any."""

    def download(self, request: Request, changes: list[Change]) -> None:
        def attempt() -> None:
            result = self._install(request, changes, "--downloadonly")
            if result.status and "GPG" in result.stdout + result.stderr:
                fix = "Download the installer again from NVIDIA." if self._staged.local else _CHECK_KEY
                raise Refusal(f"A package is not signed with the expected key:\n{result.problem}\n", fix)
            if result.status:
                raise packages_unreachable(result)

        if self._arriving[tuple(changes)]:
            retry(self._shell.retries, attempt)
            require_room_to_unpack(self._growth[tuple(changes)])

    def execute(self, request: Request, changes: list[Change]) -> None:
        going = [change.name for change in changes if change.new is None]
        if self._arriving[tuple(changes)]:
            # Across NVIDIA's renames, Fabric Manager's successor has its files and need not say so.
            for name in filter(companion_of, going):
                self._shell.run("rpm", "--erase", "--nodeps", name)
            self._install(request, changes).require("dnf")
        if left := [name for name in going if not request.install or self._is_installed(name)]:
            self._dnf("--disablerepo=*", "--disableplugin=versionlock", "remove", *left).require("dnf")
        if undone := self._not_done(changes):
            raise Refusal(
                f"dnf ended without an error, but has not finished {some(undone)}.",
                "Look for a full disk and in /var/log/dnf.rpm.log, then run again to finish the job.",
            )

    def _not_done(self, changes: list[Change]) -> list[str]:
        """dnf's exit status says nothing of a package that rpm could not take out of its database."""
        builds = self._shell.require("rpm", "--query", "--all", "--queryformat", "%{NAME}-%{EVR}\n")
        listed = set(builds.replace("-0:", "-").split())
        return [
            change.name
            for change in changes
            if (change.new and spelled(change.name, change.new) not in listed)
            or (change.old and change.old != change.new and spelled(change.name, change.old) in listed)
        ]

    def requirements(self) -> dict[str, list[set[str]]]:
        requirements = self._ask("requirements")["requirements"]
        return {name: [set(providers) for providers in needs] for name, needs in requirements.items()}

    def mark_dependencies(self, names: Collection[str]) -> set[str]:
        """dnf got each by its exact name. Kernel packages stay marked so, or `dnf autoremove` could take headers."""
        marked = sorted(name for name in names if not name.startswith("kernel"))
        return set(marked) if marked and not self._dnf("--disablerepo=*", "mark", "remove", *marked).status else set()

    def asked_for(self, names: Collection[str]) -> set[str]:
        return set(self._ask("asked_for", names=list(names))["names"])

    def mark_asked_for(self, names: Collection[str]) -> None:
        self._shell.require("dnf", "--noplugins", "--disablerepo=*", "mark", "install", *names)

    def held(self) -> set[str]:
        return locked_names(self._staged.machine)

    def hold(self, versions: Mapping[str, str]) -> None:
        versionlock.replace_locks(self._staged.machine, versions, versions)

    def release(self, names: Iterable[str]) -> None:
        versionlock.replace_locks(self._staged.machine, names, {})

    def new_keys(self) -> list[str]:
        return [name for name in map(rpm_key_name, self._view.fingerprints) if not self._is_installed(name)]

    def forget_keys(self, keys: Iterable[str]) -> None:
        for name in keys:
            self._shell.run("rpm", "--erase", "--allmatches", name)  # fails where dnf never came to import it


def spelled(name: str, version: str) -> str:
    """A kernel's headers have their version in their name already."""
    return f"{name.removesuffix(f'-{version}')}-{version}"


def rpm_key_name(fingerprint: str) -> str:
    return f"gpg-pubkey-{fingerprint[-8:].lower()}"
