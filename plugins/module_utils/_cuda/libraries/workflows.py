"""The libraries' part in a plan, a lockfile, a bundle and an upgrade."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from ..._catalog.libraries import LIBRARIES
from ..._errors import Refusal
from ..._formats.lockfile import LockedStack, Release
from ..._options.libraries import PACKAGE, VARIABLE, read_libraries
from ..._plan.installed import is_unpacked_by_others
from ..._plan.libraries import LibraryChoice, Served, choose_libraries
from ..._plan.locked import LOCK_AGAIN
from ..._plan.stack import Stack
from ..._plan.toolkit_choice import ToolkitChoice
from ..._probe.prefix_records import read_installed
from ..._session.component import Difference, Plan
from ..._session.installers import run_removal
from ..._session.session import Session
from ..._stored import DAMAGE, from_stored
from ..._version import agree, major, starts_with
from .install import chosen, ensure_library, remove_libraries
from .packages import ensure_packages, find_packages, installed_build

if TYPE_CHECKING:
    from ..._session.bundling import BundleContents, BundleRequest

_FOR_TOOLKITS = "libraries_for"  # among the variables of a request for a bundle that holds no toolkit


def served(stack: Stack, with_coming: bool = True) -> list[Served]:
    toolkits = (toolkit for toolkit, __ in stack.toolkits if toolkit and (with_coming or toolkit.installed))
    return [Served(row.version, row.path, row.method, _is_theirs(row)) for row in toolkits]


def _is_theirs(toolkit: ToolkitChoice) -> bool:
    return bool(
        toolkit.installed and is_unpacked_by_others(toolkit.installed) and not toolkit.requested.placement.prefix
    )


def locked_releases(entry: LockedStack | None) -> dict[str, Any] | None:
    """None without a lockfile. A group's one stack has no kind, and says nothing of the libraries."""
    if not entry or not entry.kind:
        return None
    return {key: asdict(release) for key, release in entry.add_ons.get("libraries", {}).items()}


def converge(session: Session, options: Mapping[str, Any]) -> list[str]:
    """With the module's options. Returns what it has changed, in words."""
    toolkits = _toolkits(session, options["toolkits"])
    if options["state"] == "absent":
        names = [row.library.name for row in read_libraries(options["libraries"])]
        named_homes = [row.path for row in toolkits] if options["toolkits"] else []
        run_removal(session, "", lambda: remove_libraries(session, names, named_homes))
        return [f"{', '.join(LIBRARIES[name].title for name in dict.fromkeys(names)) or 'all'} removed"]
    if not toolkits and read_libraries(options["libraries"]):
        session.ledger.warnings.append(f"This host has no CUDA toolkit, so it gets nothing of {VARIABLE}.")
    changed = []
    for choice in chosen(session, options["libraries"], toolkits, options["releases"]):
        before = session.ledger.mark()
        version = ensure_library(session, choice)
        if session.ledger.mark() != before:
            changed.append(f"{choice._replace(version=str(version))}{f' in {choice.home}' if choice.home else ''}")
    return changed


def _toolkits(session: Session, given: list[dict[str, Any]] | None) -> list[Served]:
    if given is None:
        found = sorted(session.host.toolkits, key=lambda row: row.default)[::-1]  # the default, and then the newest
        usable = (row for row in found if row.version and row.method != "conda")
        return [Served(str(row.version), row.path, row.method, is_unpacked_by_others(row)) for row in usable]
    try:
        return [Served(**row) for row in given]
    except DAMAGE:
        raise Refusal("toolkits is not as a plan gives it.", "Leave it out.") from None


def planned_options(session: Session, plan: Plan, state: str) -> dict[str, Any] | None:
    """What a plan adds to the options. None where this host gets no libraries."""
    if state == "absent":
        prefixes = (entry.placement.prefix for entry in plan.requested.toolkits)
        return {"toolkits": [Served("", prefix, None)._asdict() for prefix in prefixes if prefix], "releases": None}
    if plan.stack.skipped or "toolkit" in plan.absent:
        return None
    toolkits = served(plan.stack, with_coming="toolkit" in plan.requested.manage)
    return {"toolkits": [row._asdict() for row in toolkits], "releases": locked_releases(session.locked)}


def describe(session: Session, libraries: object, stack: Stack) -> Iterator[tuple[str, Release]]:
    """What the host has, as far as that meets the request, and for the rest what it would get."""
    from .manifest import find_archive

    for choice in chosen(session, libraries, served(stack), None, as_if_new=True):
        if choice.src:
            yield choice.key, Release(choice.version, sha256=choice.checksum)
        elif choice.home:
            have = read_installed(session.machine, choice.home, choice.library.name)
            kept = have.version if have and starts_with(have.version, choice.version) else choice.version
            if have and have.source and kept == have.version:
                yield choice.key, Release(kept)
            else:
                version, download = find_archive(session.context, choice._replace(version=kept))
                yield choice.key, Release(version, sha256=download.sha256)
        else:
            installer = session.installer
            build = installed_build(installer, choice)
            build = build or find_packages(installer.manager, installer.system, choice, set())[0]
            yield choice.key, Release(build.version)


def add_to_bundle(contents: BundleContents, request: BundleRequest, stack: Stack) -> None:
    from ..._options.placement import Placement
    from .archive import ensure_archive

    session, requested = contents.session, read_libraries(request.variables[VARIABLE])
    toolkits = request.variables.get(_FOR_TOOLKITS) or served(stack)
    releases = request.locked.add_ons.get("libraries", {}) if request.locked and request.locked.kind else None
    for choice in choose_libraries(requested, toolkits, (), session.ledger.warnings, releases):
        version: str | None = choice.version
        if choice.src:
            contents.add_src(Placement(src=choice.src, checksum=choice.checksum))
        elif choice.home:
            version = ensure_archive(session.context, choice, contents.scratch_home)
        else:
            build, packages = find_packages(contents.collector, session.system, choice, set())
            contents.gather(packages)
            version = build.version
        contents.stacks.add(str(choice._replace(version=str(version))))


def present_requests(request: BundleRequest) -> Iterator[BundleRequest]:
    """For our packages that the host has now, which the way back of an upgrade needs."""
    toolkits = [Served(row.version, row.path, PACKAGE) for row in request.host.toolkits[::-1] if row.version]
    for copy in request.facts.get("libraries", ()):
        fitting = [row for row in toolkits if major(row.version) == copy["cuda_major"]]
        if copy["managed"] and copy["method"] == PACKAGE and fitting:
            variables = {VARIABLE: {copy["name"]: copy["version"]}, _FOR_TOOLKITS: fitting}
            title = f"{LIBRARIES[copy['name']].title} {copy['version']}"
            yield replace(request.only(title), variables=variables, locked=None)


def plan_upgrade(session: Session, libraries: object, stack: Stack, moved: Stack) -> list[str]:
    """For the toolkits that the node has, and those that the upgrade brings."""
    coming = served(moved)
    toolkits = [row for row in served(stack) if row in coming or row in served(stack, with_coming=False)]
    moving = []
    for choice in chosen(session, libraries, toolkits, locked_releases(session.locked)):
        if choice.home and not _is_in_home(session, choice):
            warning = f"{choice} comes as an archive, and upgrade moves only packages. Run provision for it."
            session.ledger.warnings.append(warning)
        elif not choice.home and not installed_build(session.installer, choice):
            moving.append(str(choice._replace(version=ensure_packages(session.installer, choice))))
    return moving


def _is_in_home(session: Session, choice: LibraryChoice) -> bool:
    have = read_installed(session.machine, str(choice.home), choice.library.name)
    return bool(have and starts_with(have.version, choice.version))


def differences(
    options: Mapping[str, Any], facts: Mapping[str, Any], entry: LockedStack | None
) -> Iterator[Difference]:
    if "libraries" not in facts:
        yield Difference("not_checked", "Its facts are from a release that lists no libraries.", "Gather them again.")
        return
    requested, copies = read_libraries(options["libraries"]), facts["libraries"]
    names, is_absent = {row.library.name for row in requested}, options["state"] == "absent"
    for name in sorted({row["name"] for row in copies if row["managed"]}):
        if (not names or name in names) if is_absent else name not in names:
            yield Difference(
                "leftover",
                f"{LIBRARIES[name].title} was installed by gpufleet.nvidia, and is no longer asked for.",
                "Ask for it again. Or, once no job uses it, run the playbook gpufleet.nvidia.provision with"
                f" `--limit HOST --tags {VARIABLE} -e {VARIABLE}={name} -e {VARIABLE}_state=absent`.",
            )
    majors = {major(row["version"]) for row in facts["toolkits"] if row["version"]}
    releases = locked_releases(entry)
    for row in requested if majors and not is_absent else ():
        name, title = row.library.name, row.library.title
        have = [copy for copy in copies if copy["name"] == name and copy["cuda_major"] in (None, *majors)]
        keys = [key for key in releases or () if key.startswith(f"{name} ")]
        # Without archives, only one of several CUDA majors is served.
        each = [major(cuda) for cuda in options.get("cuda_versions", ()) if row.library.manifest_key and not row.src]
        wanted = [(row.version, cuda) for cuda in (row.cuda_major, *(cuda for cuda in each if cuda in majors))]
        wanted[:0] = [(from_stored(Release, (releases or {})[key]).version, major(key)) for key in keys]
        if releases is not None and not keys:
            yield Difference(
                "version", f"{title} is asked for, and the lockfile lacks it.", f"To add it, {LOCK_AGAIN}."
            )
        for version, cuda in wanted:
            if not any(agree(copy["version"], version) and cuda in (None, copy["cuda_major"]) for copy in have):
                what = f"{title} {version}".removesuffix(" auto") + (f" for CUDA {cuda}" if cuda else "")
                has = ", ".join(sorted({copy["version"] for copy in have})) or "none"
                yield Difference("version", f"{what} is asked for, and is not installed. The host has: {has}.")
                break
