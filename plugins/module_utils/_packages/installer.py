"""Installs and removes a component's packages: simulate, check, record, then act."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from .._catalog.packages import is_driver_package
from .._errors import Refusal
from .._plan.other_packages import is_nvidia_package
from .._plan.record import DRIVER, SHARED
from .._plan.transaction import Change, Request, Rules, check_transaction, unneeded
from .._probe.machine import Machine
from .._probe.model import Host, Package
from .._probe.packages import read_packages
from .._system.ledger import Ledger, Setting
from .manager import Manager, Stage
from .repositories import drop_repository_files

_DEPENDENCIES = "dependencies"  # in the record


@dataclass(frozen=True)
class Planned:
    """A transaction, for an upgrade to run later what its dry run has predicted."""

    request: Request
    changes: list[Change]
    settings: list[Setting]  # what the package manager and the packages' scripts must find


class Installer:
    def __init__(self, host: Host, stage: Stage, ledger: Ledger) -> None:
        self.host = host
        self.stage = stage
        self.ledger = ledger
        self.shell = stage.shell
        self.manager = self._new_manager()
        self._program = "dnf" if stage.system.family == "el" else "apt-get"
        self.packages: Sequence[Package] = host.packages  # in a dry run, as they would be by now
        self.downloads: dict[str, int] = {}  # what a dry run would fetch
        self.planned: list[Planned] = []
        self.drains_first = False  # a dry run for later, when the jobs that have the GPUs open have ended
        self.may_repair = True  # not on a drained node, which asks no repository
        self._interrupted = set(filter(ledger.record.unfinished, ledger.record.in_use))  # by an earlier run
        self.follows_a_failure = bool(self._interrupted)
        self._released: set[str] = set()
        self._gone: set[str] = set()  # by a dry run, so the package manager still sees them

    def _new_manager(self) -> Manager:
        if bundle := self.stage.bundle:
            from .apt.bundle import BundleApt
            from .dnf.bundle import BundleDnf

            return (BundleDnf if self.stage.system.family == "el" else BundleApt)(self.stage, bundle)
        if self.stage.system.family == "el":
            from .dnf.manager import Dnf

            return Dnf(self.stage)
        from .apt.manager import Apt

        return Apt(self.stage)

    def unstage(self) -> None:
        """Forgets the staged repositories, and the index that came from them."""
        self.stage.close()
        self.stage.files.clear()
        self.stage.local = None
        self.manager = self._new_manager()

    @property
    def names(self) -> set[str]:
        return {package.name for package in self.packages}

    def with_hold_plugin(self, request: Request) -> Request:
        plugin = self.manager.hold_plugin
        return (
            replace(request, install={**request.install, plugin: None})
            if plugin and plugin not in self.names
            else request
        )

    def simulate(self, request: Request, rules: Rules) -> list[Change]:
        changes = [row for row in self.manager.simulate(request) if row.new or row.name not in self._gone]
        held = frozenset(self.manager.held() - self.ledger.record.holds)
        check_transaction(changes, replace(rules, held_by_others=held, package_manager=self._program))
        self._require_roots_folders([change.name for change in changes])
        return changes

    def _require_roots_folders(self, names: Collection[str]) -> None:
        from .package_folders import require_roots_folders

        require_roots_folders(names, self.names, uses_rpm=self.stage.system.family == "el")

    def resumed(self, component: str, wanted: Mapping[str, str], request: Request) -> Request:
        """apt plans around half-unpacked packages only if it is asked for all that they need."""
        entry = self.ledger.record.entry(component)
        if not self.ledger.record.unfinished(component) or entry.wanted != wanted or self.stage.system.family == "el":
            return request
        whole = {package.name for package in self.packages if package.configured}
        going = entry.pending.get("going", "").split()
        rest = {name: request.pins.get(name) for name in entry.packages if name not in whole and name not in going}
        return replace(request, install={**rest, **request.install})

    def install(
        self,
        component: str,
        request: Request,
        changes: list[Change],
        *,
        wanted: Mapping[str, str] | None = None,
        roots: Iterable[str] = (),
        pending: Mapping[str, str] | None = None,
        before: Callable[[], None] | None = None,
    ) -> None:
        """Runs a checked transaction. Until the packages are downloaded, a failure leaves nothing behind.

        With `wanted` it installs the component itself, which counts as unfinished until `finish`.
        """
        ledger = self.ledger
        restore, settled = ledger.savepoint(), len(ledger.settings)
        keys = self.manager.new_keys()
        try:
            shared = ledger.record.entry(SHARED)
            shared.rpm_keys = sorted({*shared.rpm_keys, *keys})
            for owner, files in ((SHARED, self.stage.files), (DRIVER, self.manager.driver_files(request))):
                ledger.put_all((owner, path, file) for path, file in files.items())
            if ledger.dry:
                self.downloads.update(self.manager.download_sizes(request, changes))
            else:
                ledger.save()
                self.manager.download(request, changes)
                self.manager.wait_for_locks()
            self.manager.check_files(request, changes, self._gone)
        except (Refusal, OSError):
            if not ledger.dry:
                self.manager.forget_keys(keys)
                restore()
            raise

        entry = ledger.record.entry(component)
        arriving = {change.name for change in changes if change.old is None}
        if pending and pending.get("packages") == "replace":  # what we move in place of another driver becomes ours too
            arriving |= {change.name for change in changes if change.new and is_driver_package(change.name, change.new)}
        entry.packages = sorted({*entry.packages, *arriving})
        entry.roots = sorted(set(entry.packages) & {*roots, *entry.roots})
        gone = {change.name for change in changes if change.new is None}
        if wanted:
            entry.wanted = dict(wanted)
            gone |= set(entry.pending.get("going", "").split()) - self.names - arriving
            entry.pending = {**entry.pending, "packages": "install", "going": " ".join(sorted(gone)), **(pending or {})}
        try:
            if before:
                before()
            self.planned.append(Planned(request, changes, ledger.settings[settled:]))
            if request.moves_held and any(change.old for change in changes):
                self.release(component)
            self._transact(request, changes)
            self._note_dependencies(request, changes)
            self._repair_rpms(component, has_index=True)
        finally:
            self._forget_local_keys()
        if wanted:
            del entry.pending["going"]
        entry.packages = [name for name in entry.packages if name not in gone]

    def reinstall(self, names: Collection[str], source: str | None) -> None:
        """Installed packages, at exactly their versions: all of them or none. `source` is that of `Manager.index`."""
        from .reinstall import fetch_again, unpack_again

        versions = {package.name: package.version for package in self.packages if package.name in names}
        if not versions or not self.may_repair:
            return
        self._require_roots_folders(versions)
        self.manager.index(source)
        paths = fetch_again(self, versions)
        if gone := [f"{name} {version}" for name, version in sorted(versions.items()) if name not in paths]:
            where = "the bundle lacks" if self.stage.bundle else "no repository has"
            raise Refusal(
                f"A package has to be installed again, and {where} {', '.join(gone)}.",
                "Put that version on the mirror or in the bundle, or move to another one with the playbook upgrade.",
            )
        unpack_again(self, paths)

    def _forget_local_keys(self) -> None:
        """rpm checks signatures only against imported keys. One that the host had before is not in the record."""
        if not self.stage.local:
            return
        from .._formats.openpgp import split_keys
        from .dnf.manager import rpm_key_name

        shared = self.ledger.record.entry(SHARED)
        keys = set(map(rpm_key_name, split_keys(self.stage.local.key))).intersection(shared.rpm_keys)
        if not self.ledger.dry:
            self.manager.forget_keys(keys)
        shared.rpm_keys = sorted(set(shared.rpm_keys) - keys)

    def _repair_rpms(self, component: str, has_index: bool = False) -> None:
        if component not in self._interrupted or self.stage.system.family != "el" or self.ledger.dry:
            return
        from .dnf.leftovers import erase_replaced, restore_files

        erase_replaced(self, component)
        self.packages = read_packages(Machine(), self.host.system) or ()
        if has_index:
            restore_files(self, component)

    def finish(self, component: str) -> None:
        self._repair_rpms(component)
        self._finish_edits()
        pending = self.ledger.record.entry(component).pending
        for step in ("replaces", "going"):
            pending.pop(step, None)
        if pending.pop("packages", None) and not self.ledger.changes:
            self.ledger.changes.append(f"finish the interrupted install of {component}")
        self.ledger.save()

    def _transact(self, request: Request, changes: list[Change]) -> None:
        ledger = self.ledger
        arriving = sum(change.new is not None for change in changes)
        counts = (("install", arriving), ("remove", len(changes) - arriving))
        summary = " and ".join(f"{verb} {count} package{'s' * (count > 1)}" for verb, count in counts if count)
        if changes:
            ordered = sorted(changes, key=lambda change: change.name)
            ledger.show(
                "packages",
                "".join(f"{change.name} {change.old}\n" for change in ordered if change.old),
                "".join(f"{change.name} {change.new}\n" for change in ordered if change.new),
            )
        if changes or not all(package.configured for package in self.packages):
            with self._edits_kept(request, changes):
                ledger.act(
                    summary or "configure the half-installed packages", lambda: self.manager.execute(request, changes)
                )
        if ledger.dry:
            changed = {change.name for change in changes}
            self._gone = (self._gone - changed) | {change.name for change in changes if change.new is None}
            # dnf names kernel headers with their version.
            kept = [row for row in self.packages if changed.isdisjoint((row.name, f"{row.name}-{row.version}"))]
            self.packages = [*kept, *(Package(change.name, change.new) for change in changes if change.new)]
        else:
            self.packages = read_packages(Machine(), self.host.system) or ()

    def _edits_kept(self, request: Request, changes: list[Change]) -> AbstractContextManager[None]:
        from .kept_edits import edits_kept

        touched = [change.name for change in changes if change.old or not change.new]
        return edits_kept(self, touched, only_removes=not request.install)

    def _finish_edits(self) -> None:
        if self._interrupted:
            from .kept_edits import finish_edits

            finish_edits(self)

    def hold(self, component: str, names: set[str]) -> None:
        if not names:
            return
        self._repair_rpms(component)  # or the old version could be the one that is locked
        if (request := self.with_hold_plugin(Request())).install:
            self.manager.index(None)
            self.install(component, request, self.simulate(request, Rules("Installing the version lock plugin")))
        entry, held = self.ledger.record.entry(component), self.manager.held()
        held -= self._released
        missing = {package.name: package.version for package in self.packages if package.name in names - held}
        if missing:
            entry.holds = sorted({*entry.holds, *missing})
            self.ledger.show("held packages", "", "".join(f"{name}\n" for name in sorted(missing)))
            self.ledger.act(f"hold {len(missing)} packages", lambda: self.manager.hold(missing))

    def release(self, component: str) -> None:
        entry = self.ledger.record.entry(component)
        ours = sorted(self.manager.held().intersection(entry.holds))
        if ours:
            self.ledger.show("held packages", "".join(f"{name}\n" for name in ours), "")
            self.ledger.act(f"release {len(ours)} holds", lambda: self.manager.release(ours))
            self._released.update(ours)
        entry.holds = []

    def plan_removal(self, component: str) -> tuple[Request, list[Change]]:
        """Plans to remove what we installed for it and for earlier components, unless something else needs it."""
        record = self.ledger.record
        entry = record.entry(component)
        self.manager.wait_for_locks()
        installed = self.manager.requirements().items()
        requirements = {
            name: [row - self._gone for row in needs] for name, needs in installed if name not in self._gone
        }
        requirements["(the host)"] = [{name} for name in self._needed_unasked(component, requirements)]
        going = unneeded({*entry.packages, *record.entry(SHARED).packages} - self._asked_for_since(), requirements)
        if stuck := sorted(set(entry.roots).intersection(requirements) - going):
            ours = record.packages
            users = sorted(
                name
                for name, needs in requirements.items()
                if name not in ours
                and any(providers and providers <= set(entry.packages) - going for providers in needs)
                and name[0] != "("
            )
            raise Refusal(
                f"Removing {stuck[0]} would remove what gpufleet.nvidia did not install: {', '.join(users[:6])}.",
                f"If you do not need that, run `{self._program} remove {' '.join(users)}`, then run again.",
            )
        request = Request(remove=tuple(sorted(going)), moves_held=True)
        # What a dry run has only planned to remove is still there, and may need these.
        together = replace(request, remove=tuple(sorted(going | (self._gone & dict(installed).keys()))))
        rules = Rules(f"Removing {component}", removable=frozenset(going))
        return request, self.simulate(together, rules) if going else []

    def _note_dependencies(self, request: Request, changes: list[Change]) -> None:
        """The package manager knows them as such, until someone asks for one by name."""
        if self.ledger.dry:
            return
        notes = self.ledger.record.entry(SHARED).wanted
        new = {row.name for row in changes if row.old is None and row.new and not is_nvidia_package(row.name, row.new)}
        new -= request.install.keys()
        automatic = self.manager.mark_dependencies(new) if new else set()
        if noted := {*notes.pop(_DEPENDENCIES, "").split(), *automatic} - request.install.keys():
            notes[_DEPENDENCIES] = " ".join(sorted(noted))

    def _asked_for_since(self) -> set[str]:
        """What we installed as a dependency, and someone has installed by name since."""
        noted = self.ledger.record.entry(SHARED).wanted.get(_DEPENDENCIES, "").split()
        return self.manager.asked_for(noted) if noted else set()

    def _needed_unasked(self, component: str, installed: Iterable[str]) -> list[str]:
        """What the host relies on although no package says so."""
        record = self.ledger.record
        needed = []
        if self.manager.hold_plugin and self.manager.held() - self._released - set(record.entry(component).holds):
            needed.append(self.manager.hold_plugin)
        if any(name.startswith("cuda-") and name != component for name in record.in_use):  # its nvcc may use any
            needed += [name for name in installed if name.startswith(("g++", "gcc-c++"))]
        modules = [path for path in Machine().glob("/var/lib/dkms/*/") if component != DRIVER or "/nvidia" not in path]
        if modules:
            needed += [name for name in installed if name.startswith(("dkms", "linux-headers-", "kernel-"))]
        return needed

    def remove(self, component: str, request: Request, changes: list[Change]) -> None:
        ledger, record = self.ledger, self.ledger.record
        entry, shared = record.entry(component), record.entry(SHARED)
        if entry.roots:
            entry.pending["packages"] = "remove"
        self.release(component)
        if changes:
            self._transact(request, changes)
        self._finish_edits()
        ledger.drop_all(component)
        shared.packages = sorted({*shared.packages, *entry.packages} - set(request.remove))
        entry.packages, entry.roots, entry.wanted = [], [], {}
        for step in ("packages", "replaces", "going"):
            entry.pending.pop(step, None)
        ledger.save()

    def remove_repositories(self) -> None:
        """Once nothing that we installed needs them."""
        ledger, record = self.ledger, self.ledger.record
        if any(entry.packages for name, entry in record.in_use.items() if name != SHARED):
            return
        shared = record.entry(SHARED)
        drop_repository_files(ledger, shared.files)
        shared.wanted = {}
        if keys := shared.rpm_keys:
            ledger.act("remove the repository keys from rpm", lambda: self.manager.forget_keys(keys))
            shared.rpm_keys = []
        ledger.save()
