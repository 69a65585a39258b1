"""The toolkit and cuDNN in a conda environment."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..._catalog.redistributables import FULL, implied
from ..._download.context import RunContext
from ..._download.private_files import require_lists
from ..._errors import BundleFault, Refusal
from ..._options.upstreams import read_location
from ..._probe.damage.file_status import DAMAGED, REPLACED
from ..._probe.prefix_records import CUDNN, TITLES, TOOLKIT, Installed, record_path
from ..._secrets import masked, without_login
from ..._system.syncing import sync_above
from ..._text import some
from ..._version import agree, major, series
from .. import tree
from ..ownership import locate
from ..set_aside import move, new_folder
from ..tree_owner import working_in
from . import state
from .channel import Channel, check_channel, clean_records, opened, own_cache
from .edits import changed_files, guarded, resumed, sync_packages, unpackaged_files
from .removal import delete_environment
from .state import CondaRecord, Package
from .tool import NAME_ANOTHER, call, environment_path, tool_for

_FILES = {TOOLKIT: "bin/nvcc", CUDNN: "include/cudnn.h"}


@dataclass(frozen=True)
class _Job:
    specs: list[str]  # the first one tells the version
    components: tuple[str, ...]
    damaged: list[Package]


@dataclass(frozen=True)
class _Solver:
    """Runs the tool with one channel."""

    tool: str
    channel: Channel
    ca_path: str | None

    def run(self, command: str, *arguments: str, **variables: str) -> object:
        trust = dict.fromkeys(("CONDA_SSL_VERIFY", "MAMBA_SSL_VERIFY"), self.ca_path) if self.ca_path else {}
        return call(
            self.tool,
            [command, "--override-channels", f"--channel={self.channel.name}", *arguments],
            {**trust, **variables, **self.channel.variables},
            f"Make sure that the channel {masked(self.channel.address)} can be reached and has this version"
            " (conda-forge has the toolkit from 12.0), or choose another channel, version or environment.",
            self.channel.address,
        )


def ensure_conda(
    context: RunContext,
    *,
    owner: str,
    environment: str,
    version: str | None,
    cuda_major: int | None,
    components: Sequence[str],
    channel: str,
    executable: str | None,
) -> None:
    if version is None or not re.fullmatch(r"[0-9]+(\.[0-9]+)*", version):
        raise Refusal(f"Method conda needs a version of {TITLES[owner]}, and got {version!r}.", "Give it in numbers.")
    check_channel(channel)
    if "static" in components:
        raise Refusal("conda's cuDNN has no static libraries.", "Leave static out, or use method archive.")
    home = environment_path(environment, executable)
    job = _job(context, home, owner, version, cuda_major, components)
    if job is None:
        return
    if context.supply and not re.match(r"/|\w+://", channel):
        raise BundleFault(
            "A bundle holds no conda packages.",
            "Give gpufleet_conda_channel the path or URL of a channel at your site, or use another method.",
        )
    tool = tool_for(home, executable)
    require_lists(channel, "*/*repodata*", home)
    with working_in(context, home):
        state.require_place(home)
        if context.dry:
            _predict(context, tool, home, job, channel)
            tree.predict_set_aside(context, home, owner)
            context.changes.append(f"install {TITLES[owner]} {version} in the conda environment {home}")
            return
        discard = None
        try:
            with tree.staging(context, home, 0) as scratch, opened(channel, scratch) as source:
                if job := _job(context, home, owner, version, cuda_major, components, locked=True):
                    try:
                        _install(context, _Solver(tool, source, context.ca_path), home, owner, job, scratch)
                    except Refusal:
                        discard = _give_up(home, owner)
                        raise
        finally:
            if discard:
                delete_environment(home, discard)


def _cuda_of(packages: Mapping[str, Package]) -> Package | None:
    return packages.get("cuda-version") or packages.get("cudatoolkit") or packages.get("cuda-cudart")


def _job(
    context: RunContext,
    home: str,
    owner: str,
    version: str,
    cuda_major: int | None,
    components: Sequence[str],
    locked: bool = False,
) -> _Job | None:
    record, packages = state.read_record(home, owner) or CondaRecord(), state.read_packages(home)
    have, ours = record.installed, record.added(packages)
    _refuse_foreign(home, owner, packages, ours, interrupted=record.before is not None)
    wanted = implied(components) if owner == TOOLKIT else {"runtime", "headers"}
    wanted |= implied(have.components if have else ())  # those of another version would hold the solver back
    damaged, same = [], False
    if have and agree(have.version, version) and cuda_major in (None, have.cuda_major):
        same = wanted <= implied(have.components) and record.before is None and ours == set(record.packages)
        version = have.version
        broken = set(tree.broken(context, home, owner, locked))
        damaged = [packages[name] for name in sorted(ours) if state.is_damaged(packages[name], broken)]
    if owner == CUDNN:
        specs = [f"cudnn={version}"]
    else:
        specs = [f"{state.METAPACKAGES[name]}={version}" for name in ([FULL] if FULL in wanted else sorted(wanted))]
    first = packages.get(state.name_in(specs[0]))
    if same and not damaged and first and first.version == version:
        return None
    if owner == CUDNN:
        specs += _cuda_pin(home, packages, ours, cuda_major)
    else:
        _refuse_other_cuda(home, packages, ours, version)
        if "cuda-version" in packages:  # replaces the pin that cuDNN left in the history
            specs.append(f"cuda-version={series(version)}")
    return _Job(specs, (FULL,) if FULL in wanted else tuple(sorted(wanted)), damaged)


def _refuse_foreign(home: str, owner: str, packages: Mapping[str, Package], ours: set[str], interrupted: bool) -> None:
    signs = [name for name in state.SIGNS[owner] if name in packages]
    foreign = [f"{name} {packages[name].version}" for name in signs if name not in ours]
    if not ours and not interrupted and os.path.exists(f"{home}/{_FILES[owner]}"):
        foreign.append(_FILES[owner])
    if foreign:
        raise Refusal(
            f"{home} holds a {TITLES[owner]} that this collection did not install ({foreign[0]}).",
            "Choose another environment, or remove it the way it was installed.",
        )


def _cuda_pin(home: str, packages: Mapping[str, Package], ours: set[str], cuda_major: int | None) -> list[str]:
    """Keeps the solver from moving the environment's CUDA to suit cuDNN."""
    cuda = _cuda_of(packages)
    if cuda is None or (cuda.name in ours and cuda_major not in (None, major(cuda.version))):
        return [f"cuda-version={cuda_major}"] if cuda_major else []
    if cuda_major not in (None, major(cuda.version)):
        raise Refusal(
            f"{home} holds CUDA {series(cuda.version)}, which a cuDNN for CUDA {cuda_major} cannot work with.",
            f"Ask for a cuDNN for CUDA {major(cuda.version)}, or choose another environment.",
        )
    return [f"{cuda.name}={series(cuda.version)}"]


def _refuse_other_cuda(home: str, packages: Mapping[str, Package], ours: set[str], version: str) -> None:
    cuda, cudnn = _cuda_of(packages), state.read_record(home, CUDNN)
    if cuda is None or agree(series(cuda.version), version):
        return
    if cudnn and cudnn.installed and major(cuda.version) != major(version):
        raise Refusal(
            f"{home} holds cuDNN for CUDA {major(cuda.version)}, which cannot work with CUDA {version}.",
            "Remove that cuDNN first, or choose another environment.",
        )
    if cuda.name not in ours and not (cudnn and cuda.name in cudnn.packages):
        raise Refusal(
            f"The packages in {home} are built for CUDA {series(cuda.version)}, and {version} would replace them.",
            f"Ask for CUDA {series(cuda.version)}, or choose another environment.",
        )


def _predict(context: RunContext, tool: str, home: str, job: _Job, channel: str) -> None:
    # Even a dry run of the tool keeps the channel's index, so it gets a cache that we throw away.
    with tempfile.TemporaryDirectory() as scratch, opened(channel, scratch) as source:
        exists = os.path.exists(f"{home}/conda-meta/history")
        command = ["install", f"--prefix={home}"] if exists else ["create", f"--prefix={scratch}/environment"]
        caches = {"CONDA_PKGS_DIRS": f"{scratch}/pkgs", "XDG_CACHE_HOME": scratch}
        answer = _Solver(tool, source, context.ca_path).run(*command, "--dry-run", *job.specs, **caches)
    rows = answer.get("actions", {}).get("FETCH", []) if isinstance(answer, dict) else []
    for row in rows:
        context.downloads[row.get("fn") or row["name"]] = int(row.get("size") or 0)
    # The tool has read only the index. Elsewhere than at an address that we were given, a 404 may ask for a login.
    if base := read_location(f"file://{channel}" if channel.startswith("/") else channel):
        from ..._download.confirm import require_listed

        urls = [without_login(str(row.get("url"))) for row in rows]
        ours = [replace(base, url=url) for url in urls if url.startswith(f"{base.url}/") and "/t/" not in url]
        require_listed(context, ours, "Synchronise the channel (gpufleet_conda_channel), then run again.")


def _install(context: RunContext, solver: _Solver, home: str, owner: str, job: _Job, scratch: str) -> None:
    damaged = _damaged_files(context, home, owner, job.damaged)
    # Edits of what stays at its release stay in force. Those of a release that goes are set aside.
    edited = changed_files(home, owner, [REPLACED] if job.damaged else [DAMAGED, REPLACED])
    record, before = state.read_record(home, owner) or CondaRecord(), state.read_packages(home)
    was_interrupted = record.before is not None  # so files without a package may be ours
    newly_asked = {state.name_in(spec) for spec in job.specs} - state.requested_names(home)
    record = replace(
        record,
        packages=tuple(sorted(record.added(before))),
        asked=tuple(sorted({*record.asked, *newly_asked})),
        made=record.made or not os.path.isdir(f"{home}/conda-meta"),
        before=tuple(sorted(before)),
        in_their_folder=record.in_their_folder if record.made else not tree.new_levels(home),
        installed_by=record.installed_by if record.installed else context.signature(home),
    )
    state.write_record(home, owner, record)
    if record.made:
        # This file makes an environment. `create` would refuse the folder for our lock in it, or wipe it.
        os.makedirs(f"{home}/conda-meta", exist_ok=True)
        os.chmod(f"{home}/conda-meta", 0o755)
        os.close(os.open(f"{home}/conda-meta/history", os.O_CREAT | os.O_WRONLY, 0o644))
        state.register(home, present=True)
    for name in record.packages:
        if state.is_cut_short(before[name]):
            os.unlink(before[name].path)
    stray = unpackaged_files(home, before.values()) if not was_interrupted else []
    in_the_way = guarded(context, home, {*stray, *changed_files(home, state.other(owner))}, put_back=False)
    same_release = record.installed is not None and job.specs[0].endswith(f"={record.installed.version}")
    killed = resumed(context, home, owner, same_release)
    with killed as earlier, in_the_way as overwritten, guarded(context, home, edited, put_back=bool(job.damaged)):
        try:
            if job.damaged:
                unasked = {package.name for package in job.damaged} - state.requested_names(home)
                record = replace(record, asked=tuple(sorted({*record.asked, *unasked})))
                state.write_record(home, owner, record)
                _reinstall(context, solver, home, job, damaged, scratch)
            solver.run("install", f"--prefix={home}", *job.specs)
        finally:
            clean_records(home, solver.channel.address)
    if was_interrupted:  # also what a repair had moved away
        tree.report_kept(context, home)
    after = state.read_packages(home)
    first, cuda = after.get(state.name_in(job.specs[0])), _cuda_of(after)
    if first is None:
        raise Refusal(f"{solver.tool} did not install {job.specs[0]}.", NAME_ANOTHER)
    cuda_major = major(first.version) if owner == TOOLKIT else major(cuda.version) if cuda else None
    installed = Installed(first.version, "conda", cuda_major, job.components)
    ours = record.added(after)
    sync_packages(home, [package for name, package in after.items() if name in ours or package != before.get(name)])
    sync_above(home, tree.new_levels(home))
    displaced = {name: place for name, place in overwritten.items() if name in stray} | earlier | record.displaced
    finished = replace(record, installed=installed, packages=tuple(sorted(ours)), before=None, displaced=displaced)
    state.write_record(home, owner, finished)
    _forget_lost(home, state.other(owner), after)
    context.changes.append(f"install {TITLES[owner]} {first.version} in the conda environment {home}")
    if broken := tree.broken(context, home, owner, locked=True):
        raise Refusal(
            f"{solver.tool} left files in {home} missing or damaged: {some(broken)}.",
            f"Run `{os.path.basename(solver.tool)} clean --all`, then run again.",
        )


def _reinstall(context: RunContext, solver: _Solver, home: str, job: _Job, damaged: list[str], scratch: str) -> None:
    """From a new cache: the tool's own holds hard links to the environment's files, and so shares their damage."""
    exact = [f"{package.name}={package.version}={package.build}" for package in job.damaged]
    fresh = own_cache(scratch)
    try:  # micromamba's --force-reinstall fetches nothing, and removes a package that its cache lacks
        solver.run("create", f"--prefix={scratch}/empty", "--no-deps", "--download-only", *exact, **fresh)
    finally:
        state.register(f"{scratch}/empty", present=False)
    if damaged:
        folder = new_folder(home)
        for name in damaged:
            move(os.path.realpath(home), name, f"{folder}/{name}")
        tree.report_set_aside(context, home, damaged, folder)
    solver.run("install", f"--prefix={home}", "--force-reinstall", *exact, **fresh)


def _damaged_files(context: RunContext, home: str, owner: str, packages: Sequence[Package]) -> list[str]:
    """Those that installing these packages again would overwrite."""
    changed = tree.inspected(context, home, owner).named(DAMAGED)
    listed = {name for package in packages if not state.is_cut_short(package) for name in package.listed("files")}
    return [name for name in changed if name in listed and locate(os.path.realpath(home), name)]


def _forget_lost(home: str, owner: str, packages: Mapping[str, Package]) -> None:
    """The solver may drop a dependency that this owner had added, which must not look like damage."""
    with contextlib.suppress(Refusal):
        if record := state.read_record(home, owner):
            state.write_record(home, owner, replace(record, packages=tuple(sorted(record.added(packages)))))


def _give_up(home: str, owner: str) -> CondaRecord | None:
    """After a failure. Returns the record, if nothing is left but an empty environment of our making."""
    record, packages = state.read_record(home, owner), state.read_packages(home)
    if record is None:
        return None
    if record.installed or record.added(packages):
        state.write_record(home, owner, replace(record, packages=tuple(sorted(record.added(packages))), before=None))
        return None
    os.unlink(record_path(home, owner))
    return record if record.made and not packages else None
