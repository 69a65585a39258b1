"""apt's sources and lists in a scratch directory, where a repository can be tried without adding it."""

from __future__ import annotations

import fcntl
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from ..._errors import Refusal
from ..._formats.apt_sources import Source, parse_sources, stanza, without
from ..._formats.openpgp import split_keys
from ..._options.upstreams import DEB_ARCHITECTURES, VENDOR_REPOSITORIES, is_nvidia_repository, read_location
from ..._retry import Transient, retry
from ..._secrets import has_secret, redact, without_login
from ..._system.ledger_files import File, text_file, write_file
from ..._system.shell import Result, unreachable
from ..keys import verified_key
from ..staged import SITE_CA, LocalRepository, StagedRepositories
from . import files

_LISTS = "/var/lib/apt/lists"
_NON_FREE = ("contrib", "non-free", "non-free-firmware")
_HOOKS = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success", "Post-Invoke-Stats")


class AptView:
    needs_every_index = False

    def __init__(
        self, staged: StagedRepositories, sources: Mapping[str, str] | None = None, settings: Sequence[str] = ()
    ) -> None:
        """With `sources` it starts from those, and from none of the host's lists."""
        self._staged = staged
        self._texts = dict(files.host_sources(staged.machine) if sources is None else sources)
        self._urls: list[str] = []  # the repositories that we cannot do without
        self._logins = ""
        self._retry_options: tuple[str, ...] = ()
        self._needs: set[str | None] = set()
        self.config = f"{staged.scratch}/apt.conf"
        os.chmod(staged.scratch, 0o755)  # apt downloads as the user _apt
        os.makedirs(self._path("lists/partial"))
        for name in _list_files(_LISTS) if sources is None else ():
            shutil.copy2(f"{_LISTS}/{name}", self._path("lists"))
        directories = {
            "Etc::sourcelist": "sources.list",
            "Etc::sourceparts": "sources.list.d",
            "Etc::preferences": "preferences",
            "Etc::netrc": "auth.conf",
            "State::lists": "lists",
            "Cache::pkgcache": "pkgcache.bin",
            "Cache::srcpkgcache": "srcpkgcache.bin",
        }
        lines = [f'Dir::{option} "{self._path(name)}";' for option, name in directories.items()]
        lines += [f"#clear APT::Update::{hook};" for hook in _HOOKS]
        lines += ['APT::Get::List-Cleanup "false";', 'Acquire::http::Timeout "30";', 'Acquire::Retries "0";']
        if not staged.bundle and (ca := staged.staged_ca()):
            lines.append(f'Acquire::https::CaInfo "{ca}";')
        write_file(self.config, File("\n".join([*lines, *settings, ""]).encode()))
        self._write_credentials("")
        if staged.local:
            self._stage_local(staged.local)

    def _path(self, name: str) -> str:
        return f"{self._staged.scratch}/{name}"

    def need(self, source: str | None) -> bool:
        """Stages and refreshes what a source needs. Returns whether the lists may have changed."""
        if source in self._needs:
            return False
        stale = not self._needs
        self._needs |= {source, None}
        replaced = source == "nvidia" and self._staged.local
        if source in VENDOR_REPOSITORIES and self._staged.upstreams.add_repository and not replaced:
            self._stage_vendor(source)
            stale = True
        if stale:
            self._refresh()
        if source == "distro" and self._staged.upstreams.add_repository and self._stage_non_free():
            self._refresh()
            stale = True
        return stale

    def origins(self) -> dict[str, str]:
        """The Origin field of each repository, by its address."""
        targets = ("indextargets", "--format", "$(SITE) $(ORIGIN)", "Created-By: Packages")
        output = self._staged.shell.require("apt-get", "-c", self.config, *targets)
        return {line.partition(" ")[0].rstrip("/"): line.partition(" ")[2] for line in output.splitlines()}

    def prefer(self, pins: Mapping[str, str], source: str) -> None:
        """apt takes the first pin that matches, and reads this file before the host's preferences.d."""
        entries = [f"Package: {name}:any\nPin: version {pin}\nPin-Priority: 1001\n" for name, pin in pins.items()]
        entries.append(f"Package: *\nPin: release o=NVIDIA\nPin-Priority: {600 if source == 'nvidia' else 50}\n")
        entries.append(self._staged.machine.read("/etc/apt/preferences") + "\n")
        write_file(self._path("preferences"), File("\n".join(entries).encode()))

    def publish(self) -> bool:
        """Hands the lists to the host, to spare it the download. Skipped while someone else refreshes them."""
        os.makedirs(_LISTS, exist_ok=True)
        with open(f"{_LISTS}/lock", "ab") as lock:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                return False
            # Release files last: apt does not look behind one that is up to date.
            for name in sorted(_list_files(self._path("lists")), key=lambda name: "Release" in name):
                shutil.copy2(self._path(f"lists/{name}"), f"{_LISTS}/gpufleet~")
                os.replace(f"{_LISTS}/gpufleet~", f"{_LISTS}/{name}")
        return True

    def _sources(self) -> dict[str, list[Source]]:
        return {path: parse_sources(path, text) for path, text in self._texts.items()}

    def _take_out(self, name: str) -> dict[Source, str]:
        """Drops the host's entries for NVIDIA's repository from the view. Returns those that could serve."""
        staged = self._staged
        system, architecture = staged.system, staged.architecture
        urls: dict[Source, str] = {}
        for path, sources in self._sources().items():
            found = {row: row.url(DEB_ARCHITECTURES[architecture]) for row in sources}
            found = {row: url for row, url in found.items() if is_nvidia_repository(url, system, architecture, name)}
            self._texts[path] = without(self._texts[path], list(found), [row for row in sources if row not in found])
            if path != files.SOURCES.format(name) or name not in staged.upstreams.mirrors:
                urls.update(found)
        return urls

    def _stage_local(self, local: LocalRepository) -> None:
        self._take_out("nvidia")
        write_file(self._path("nvidia.gpg"), File(local.key))
        self._urls.append(f"file:{local.directory}")  # as apt prints it
        self._texts[files.SOURCES.format("nvidia")] = stanza(self._urls[-1], "/", (), self._path("nvidia.gpg"))

    def _stage_vendor(self, name: str) -> None:
        """The view gets one entry, with a key that we checked. The host gets one only if it has none."""
        staged, machine = self._staged, self._staged.machine
        system, architecture, upstreams = staged.system, staged.architecture, staged.upstreams
        sources, keyring = files.SOURCES.format(name), files.VENDOR_KEYRINGS[name]
        paths = {row: path for path, rows in self._sources().items() for row in rows}
        urls = self._take_out(name)
        usable = (row for row, url in urls.items() if row.binary and upstreams.serves(url, system, architecture, name))
        reused = next(usable, None)
        at = read_location(urls[reused]) if reused and name not in upstreams.mirrors else None
        repository = upstreams.vendor(name, system, architecture, at)
        location = repository.location

        trusted = files.trusted_keys(machine, reused) if reused else []
        key = verified_key(staged, repository, [*trusted, machine.read_bytes(keyring)])
        write_file(self._path(f"{name}.gpg"), File(key))
        self._texts[sources] = stanza(location.url + "/", "/", (), self._path(f"{name}.gpg"))
        self._urls.append(location.url)
        credentials = ""
        if location.username:
            if re.search(r"\s", f"{location.username}{location.password}"):
                raise Refusal("apt cannot use credentials with a space in them.", "Change those in gpufleet_mirror.")
            credentials = f"machine {location.url} login {location.username} password {location.password}\n"
            self._write_credentials(credentials)
        shields = staged.shield_driver or system.driver_owner
        if name == "nvidia" and not shields:
            staged.files[files.SHIELD] = None
        if reused:
            if not any(repository.fingerprint in split_keys(data) for data in trusted):
                staged.warnings.append(
                    f"The host's own entry for {location.url} in {paths[reused]} lacks the key"
                    f" {repository.fingerprint}, so its `apt-get update` fails. Point its Signed-By at that key."
                )
            twins = [row for row, url in urls.items() if url == urls[reused]]
            if len({row.signed_by for row in twins}) > 1:
                staged.warnings.append(
                    f"The host lists {location.url} with different Signed-By values, which stops its own apt:"
                    f" {', '.join(sorted({paths[row] for row in twins}))}. Keep one entry."
                )
            return
        # In this order, so that an interrupted run never leaves an entry without its key.
        if repository.fingerprint not in split_keys(files.usable_keyring(machine, keyring)):
            keyring = files.OWN_KEYRING.format(name) if machine.exists(keyring) else keyring
            staged.files[keyring] = File(key)
        staged.files[files.CREDENTIALS.format(name)] = text_file(credentials, private=True) if credentials else None
        if staged.keeps_ca(name):
            setting = f'Acquire::https::{urlsplit(location.url).hostname}::CaInfo "{SITE_CA}";\n'
            staged.files[files.CA_SETTING.format(name)] = text_file(setting)
        if name == "nvidia" and shields:
            staged.files[files.SHIELD] = files.SHIELD_FILE
        entry = stanza(location.url + "/", "/", (), keyring)
        staged.files[sources] = text_file(entry, private=has_secret(location.url))

    def _stage_non_free(self) -> bool:
        """Debian's driver is outside main. Each archive entry gets a twin for the components that it lacks."""
        if not self._staged.system.distro_driver_is_non_free:
            return False
        origins = self.origins()
        archives: dict[tuple[str, str], list[Source]] = {}
        for row in (row for rows in self._sources().values() for row in rows if row.binary and row.components):
            if origins.get(without_login(row.uri).rstrip("/").replace(":///", ":/")) == "Debian":
                archives.setdefault((row.uri.rstrip("/"), row.suite), []).append(row)
        stanzas = []
        for rows in archives.values():
            if missing := tuple(name for name in _NON_FREE if not any(name in row.components for row in rows)):
                stanzas.append(rows[0].stanza_for(missing))
        if stanzas:
            earlier = [row.text for row in self._sources().get(files.NON_FREE_SOURCES, [])]
            text = "\n".join([*earlier, *stanzas])
            self._texts[files.NON_FREE_SOURCES] = text
            self._staged.files[files.NON_FREE_SOURCES] = text_file(text, private=redact(text) != text)
        return bool(stanzas)

    def _write_credentials(self, more: str) -> None:
        self._logins += more
        logins = self._logins.encode() + self._staged.machine.read_bytes("/etc/apt/auth.conf")
        write_file(self._path("auth.conf"), File(logins, 0o600))

    def _refresh(self) -> None:
        os.makedirs(self._path("sources.list.d"), exist_ok=True)
        for path, text in self._texts.items():
            write_file(self._path(path.removeprefix("/etc/apt/")), File(text.encode(), 0o600))
        if self._staged.index_is_fresh and self._has_every_list():
            return
        try:
            retry(self._staged.shell.retries, self._update)
        except Transient as failure:
            if self.needs_every_index or any(redact(url) in failure.output for url in self._urls):
                raise
            # Someone's dead PPA need not stop us; what we do need is missed soon enough.
            self._staged.warnings.append(failure.cause.strip())

    def _has_every_list(self) -> bool:
        """Someone's own `apt-get update` drops the lists of a repository that the host has no entry for yet."""
        targets = ("indextargets", "--no-release-info", "--format", "$(FILENAME)", "Created-By: Packages")
        paths = self._staged.shell.require("apt-get", "-c", self.config, *targets).split()
        present = {name.partition("_Packages")[0] for name in _list_files(self._path("lists"))}
        wanted = {os.path.basename(path).partition("_Packages")[0] for path in paths}
        return all(name in present or name.endswith("_binary-all") for name in wanted)

    def _run_update(self) -> Result:
        strict = ("-o", "APT::Update::Error-Mode=any")
        return self._staged.shell.run("apt-get", "-c", self.config, *strict, *self._retry_options, "update")

    def _update(self) -> None:
        result = self._run_update()
        if result.status == 0:
            return
        # A caching proxy would go on serving the half of an index that it caught.
        self._retry_options = ("-o", "Acquire::http::No-Cache=true")
        errors = [line for line in result.stderr.splitlines() if line.startswith(("E:", "W: GPG", "W: OpenPGP"))]
        ours = [line for line in errors if any(url in line for url in self._urls)]
        quoted = "".join(f"{line}\n" for line in ours)
        if self._staged.local and any(self._staged.local.directory in line for line in ours):
            cause = f"apt does not accept the installer's repository:\n{quoted}"
            raise Refusal(cause, "Download the installer again from NVIDIA.")
        if any(re.search(r"NO_PUBKEY|Missing key|EXPKEYSIG", line) for line in ours):
            url = next(url for url in self._urls if url in ours[0])
            raise Refusal(
                f"{url} is not signed with the expected key:\n{quoted}",
                "Check gpufleet_mirror and any proxy. A mirror that signs with its own key must serve that key under"
                " NVIDIA's file name, with its fingerprint in gpufleet_repo_key_fingerprint.",
            )
        raise unreachable("a package index", "\n".join((ours or errors)[:6]) or result.problem)


def _list_files(directory: str) -> list[str]:
    names = os.listdir(directory) if os.path.isdir(directory) else []
    return [name for name in names if "_" in name and os.path.isfile(f"{directory}/{name}")]
