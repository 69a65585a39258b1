"""The plan of a Windows host, and the modules that install and remove, each with the result that it has on Linux."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

from ...module_utils._errors import Refusal
from ...module_utils._options.parsing import AUTO, NONE
from ...module_utils._options.placement import listed_urls
from ...module_utils._options.requested_stack import RequestedCudnn
from ...module_utils._options.tables.verify import KINDS
from ...module_utils._plan.cudnn_choice import CudnnChoice
from ...module_utils._plan.hardware import find_targets
from ...module_utils._plan.homes import toolkit_homes
from ...module_utils._plan.inventory import inventory, predicted_inventory
from ...module_utils._plan.stack import Stack
from ...module_utils._plan.toolkit_choice import ToolkitChoice
from ...module_utils._probe.model import Host
from ...module_utils._secrets import masked
from ...module_utils._stack.components import COMPONENTS
from ...module_utils._verify.model import GPU_KINDS
from ...module_utils._version import agree, numbers, series
from .facts import INSTALL_DRIVER, diagnose
from .host import read_host
from .paths import is_below, same
from .planning import Request
from .remote import Downloader, Remote
from .work import Work

Options = Mapping[str, Any]
Result = dict[str, Any]

_SMI_SECONDS = 20


class Run:
    """Reads the host and finds the work, from the options of nvidia_stack_info."""

    def __init__(self, remote: Remote, options: Options, result: Result, is_dry: bool = True) -> None:
        self.is_dry = is_dry
        self.request = request = Request(options)
        self.host = read_host(remote, request.prefixes, sources=request.sources, smi_seconds=_SMI_SECONDS)
        self.on_host, survey = self.host.paths.on_host, self.host.survey
        copies = tuple(copy.cudnn for copy in self.host.copies if copy.is_ours or not copy.lacks)
        self.model = Host(survey.system, survey.gpus, False, survey.driver, survey.toolkits, copies)
        self.work = Work(self.host, Downloader(remote, options))
        self.steps: dict[str, list[Result]] = {component.name: [] for component in COMPONENTS}
        result.update(gpus=[asdict(replace(gpu, usage=None)) for gpu in survey.gpus], before=inventory(self.model))
        try:
            request.bind(self.host.paths)
            self._find_work()
        except Refusal as refusal:
            raise Refusal(self.on_host(refusal.cause), self.on_host(refusal.fix)) from None

    @property
    def notes(self) -> list[str]:
        notes = [*self.stack.warnings, *self.work.notes]
        newest = max(
            (job["record"]["version"] for job in self.work.jobs if job["owner"] == "toolkit" and job["archives"]),
            key=numbers,
            default=None,
        )
        row = self.request.catalog.toolkit_row(newest) if newest else None
        if row and self.model.gpus and self.model.driver.state == "absent":
            notes.append(f"CUDA {row.version} needs driver {row.driver} or later, and there is none. {INSTALL_DRIVER}")
        return list(dict.fromkeys(notes))

    def _find_work(self) -> None:
        requested, options = self.request.requested, self.request.options
        absent = [part for part in requested.manage if options.get(f"{part}_state") == "absent"]
        stays = [part for part in requested.manage if part not in absent]
        self.stack = self.request.plan(self.model, absent) if stays else Stack()
        if "toolkit" in absent:
            self._remove_toolkits()
        if "cudnn" in absent:
            self._remove_cudnn()
        for toolkit, __ in self.stack.toolkits if "toolkit" in stays else ():
            if toolkit:
                self._add_toolkit(toolkit)
        for index, (toolkit, cudnn) in enumerate(self.stack.toolkits):
            if cudnn and all(cudnn.home != earlier.home for __, earlier in self.stack.toolkits[:index] if earlier):
                self._check_home(cudnn, toolkit)
                self.stack.toolkits[index] = toolkit, self._add_cudnn(cudnn)

    def _add_toolkit(self, choice: ToolkitChoice) -> None:
        entry = choice.requested
        components = list(entry.placement.components or self.request.requested.toolkit_components)
        default = entry.default or bool(self.request.options.get("default"))
        if self.work.add_toolkit(choice, components, default):
            # A patch release that nobody asked for must not become a pin.
            version = entry.version if len(numbers(entry.version)) > 2 else series(choice.version)
            step = {"version": version, "prefix": self.on_host(choice.path), "default": default}
            self.steps["toolkit"].append({"state": "present", "components": components, **step})

    def _check_home(self, choice: CudnnChoice, toolkit: ToolkitChoice | None) -> None:
        """A folder without a toolkit is often a slip. It is taken only where the request tells which CUDA it is for."""
        home, homes = self.on_host(str(choice.home)), [row.path for row in self.model.toolkits]
        homes += [job["prefix"] for job in self.work.jobs if job["owner"] == "toolkit"]
        if any(same(home, other) for other in homes) or self.host.installed(home, "cudnn"):
            return
        is_near = any(is_below(home, other) or is_below(other, home) for other in homes)
        is_named = toolkit and toolkit.path == choice.home
        is_told = is_named or ((toolkit or choice.placement.cuda_major) and not self.host.paths.usual_series(home))
        if is_near or not is_told:
            fix = f"Give one of: {', '.join(homes)}." if homes else "Install the toolkit first."
            raise Refusal(
                f"{home} holds no CUDA toolkit.", f"{fix} For a folder of its own, name the CUDA version too."
            )
        if not self.is_dry:  # a dry run has not installed the toolkit of an earlier task
            self.work.notes.append(f"{home} holds no CUDA toolkit, so its cuDNN is not on Path.")

    def _add_cudnn(self, choice: CudnnChoice) -> CudnnChoice:
        request, placement = self.request, choice.placement
        targets = find_targets(self.model, request.requested.assume_gpus, request.catalog, [])
        if not (version := self.work.add_cudnn(choice, request, targets)):
            return choice
        src, urls = placement.src, listed_urls(request.options["toolkit_version"], request.options["cudnn_version"])
        step = {
            **_cudnn_step("present", version, self.on_host(str(choice.home))),
            "cuda_version": str(choice.cuda_major),
            "components": list(placement.components or request.requested.cudnn_components),
            "replace": placement.replace,
            "src": masked(src) if src in urls else src and (self.on_host(src) if placement.remote_src else src),
            "src_index": urls.index(src) if src in urls else None,
            "checksum": placement.checksum,
            "on_controller": not placement.remote_src,
        }
        self.steps["cudnn"].append(step)
        return replace(choice, version=version)

    def _remove_toolkits(self) -> None:
        ours = {home: record.version for home, record in self.host.records("toolkit").items()}
        # We may have made another's toolkit the default, or ours may have been deleted by hand.
        for home in self.host.environment.changed_for:
            ours.setdefault(home, self.host.paths.usual_series(home) or "0")
        for entry in self.request.requested.toolkits:
            for home, version in ours.items():
                is_named = agree(version, entry.version) and self._is_at(home, entry.placement.prefix)
                if is_named and self.work.remove(home, "toolkit"):
                    self.steps["toolkit"].append({"state": "absent", "version": entry.version, "prefix": home})

    def _remove_cudnn(self) -> None:
        for home, record in self.host.records("cudnn").items():
            cuda = next((row.version for row in self.model.toolkits if same(row.path, home)), None)
            for wanted in self._cudnn_named_for(home, cuda or str(record.cuda_major)):
                is_named = wanted.version != NONE and agree(record.version, wanted.version)
                if is_named and self._is_at(home, wanted.placement.prefix) and self.work.remove(home, "cudnn"):
                    self.steps["cudnn"].append(_cudnn_step("absent", record.version, home))

    def _cudnn_named_for(self, home: str, cuda: str) -> Iterator[RequestedCudnn]:
        requested = self.request.requested
        named = [entry for entry in requested.toolkits if entry.version != AUTO or entry.placement.prefix]
        for entry in named:
            if agree(cuda, entry.version) and self._is_at(home, entry.placement.prefix):
                yield requested.cudnn_for(entry, cuda)
        if not named and requested.cudnn_by_toolkit:
            yield from (cudnn for key, cudnn in requested.cudnn_by_toolkit if agree(cuda, key))
        elif not named:
            yield requested.cudnn_for(next(iter(requested.toolkits), None), None)

    def _is_at(self, home: str, prefix: str | None) -> bool:
        return not prefix or same(home, self.on_host(prefix))


def _cudnn_step(state: str, version: str, home: str) -> Result:
    """`remote_src` keeps the role from sending a file with Ansible's modules for POSIX. The action sends it."""
    return {"state": state, "version": version, "cuda_home": home, "src": None, "remote_src": True}


def plan(remote: Remote, options: Options, result: Result) -> None:
    run = Run(remote, options, result)
    run.work.carry_out(dry=True)
    stack, steps, request = run.stack, run.steps, run.request
    has_work = any(steps.values())
    if "driver" in options["manage"] and not stack.skipped:
        stack.reasons.insert(0, "On Windows the driver is reported, and never installed.")
    homes = toolkit_homes(request.for_planner(run.model), request.requested, stack)
    result.update(
        changes=run.work.changes,
        notes=run.notes,
        stack={**stack.as_dict(), "container_image": None},
        steps=steps,
        index_read_at=None,
        reboot_required=False,
        prefixes=sorted(set(request.prefixes)),
        download_bytes=run.work.download_bytes,
        skipped_because=None if has_work else stack.skipped,
        after=_after(run),
        homes={name: list(map(run.on_host, paths)) for name, paths in homes.items()},
        awaits_reboot=False,
    )
    if options["verify"] is not None:
        # Windows remembers no result, so only checks that run now can make a host `ok`.
        only_removes = has_work and all(step["state"] == "absent" for part in steps.values() for step in part)
        is_due = not only_removes and not stack.skipped and bool(stack.toolkits or run.model.gpus or run.model.toolkits)
        skip = list(options["verify"].get("skip") or ())
        if run.model.driver.state == "absent" and str(options["driver_version"]).strip().lower() == NONE:
            skip = [kind for kind in KINDS if kind in (*skip, "driver", *GPU_KINDS)]
        steps["verify"] = [{"skip": skip}] if is_due else []
        result["problems"] = [] if has_work else [asdict(problem) for problem in diagnose(run.host)]


def _after(run: Run) -> Result:
    if not run.work.changes:
        return inventory(run.model)
    toolkits = tuple(row for row in run.model.toolkits if not run.work.removes(row.path, "toolkit"))
    copies = tuple(
        row.cudnn for row in run.host.copies if not (row.is_ours and run.work.removes(str(row.home), "cudnn"))
    )
    after = predicted_inventory(run.request.for_planner(replace(run.model, toolkits=toolkits, cudnn=copies)), run.stack)
    for row in after["toolkits"]:
        row["path"] = run.on_host(row["path"])
        row["default"] = run.host.environment.is_default(row["path"])
    for row in after["cudnn"]:
        row["path"] = run.on_host(f"{row['path'].rpartition('/')[0]}/bin")
    after["cudnn"] += inventory(replace(run.model, cudnn=tuple(row for row in copies if row.method != "archive")))[
        "cudnn"
    ]
    if "toolkit" not in run.request.requested.manage:  # the planner takes a named toolkit for granted
        after["toolkits"] = inventory(run.model)["toolkits"]
    return after


def change(remote: Remote, options: Options, result: Result, dry: bool) -> None:
    run = Run(remote, options, {}, dry)
    result["stack"] = {**run.stack.as_dict(), "container_image": None}
    _finish(run.work, result, dry)
    result["notes"] = run.notes


def uninstall(remote: Remote, options: Options, result: Result, dry: bool) -> None:
    work = Work(read_host(remote), Downloader(remote, options))
    work.remove_all()
    _finish(work, result, dry)
    if options["others"]:
        work.notes.append("On Windows, what NVIDIA's installers placed stays. Remove it in Settings > Apps.")
    removed = [line.removeprefix("remove ") for line in work.changes[: len(work.jobs)]]
    result.update(notes=work.notes, removed=removed, others=[], reboot_required=False)


def _finish(work: Work, result: Result, dry: bool) -> None:
    work.carry_out(dry)
    result.update(changed=bool(work.changes), changes=work.changes, diff=work.diffs)
