"""The controller's part of nvidia_bundle: the requests for the builder, and the directory that its files go to."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ..module_utils._errors import Refusal, tail
from ..module_utils._formats.bundle_manifest import Section
from ..module_utils._options.option import Table
from ..module_utils._options.parsing import read_switch, split_words
from ..module_utils._options.tables.bundle import BUNDLE
from ..module_utils._options.tables.install import INSTALL
from ..module_utils._stored import from_stored
from ..module_utils._system.disk import explained, size_text
from ..plugin_utils._bundle.directory import LOCK_SECONDS, Directory, Overtaken
from ..plugin_utils._bundle.nodes import read_nodes, read_stacks, requests_by_system, stack_variables
from ..plugin_utils._module_action import ModuleAction
from ..plugin_utils._plain import plain

_TRIES = 3


class ActionModule(ModuleAction):
    SHARED: ClassVar[Table] = {name: option for name, option in INSTALL.items() if name != "bundle"}
    OPTIONS = BUNDLE
    _supports_async = False

    def with_variables(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {"wishes": stack_variables(self.variables), **super().with_variables(arguments)}

    def call_module(self, arguments: dict[str, Any], task_vars: Mapping[str, Any] | None) -> dict[str, Any]:
        result: dict[str, Any] = {"changed": False}
        _refuse_urls(arguments)
        with explained("write the bundle"):
            directory = Directory(str(arguments.get("dest") or "gpufleet-bundle"), _lock_timeout(arguments))
            tar = arguments.get("tar") and directory.check_tar_path(str(arguments["tar"]))
            if arguments.get("nodes"):
                result.update(self._build(arguments, directory, task_vars))
            for warning in directory.warnings:
                self._display.warning(warning)
            if tar and not result.get("failed"):
                result["changed"] |= directory.pack(tar, self._task.check_mode)
            if not (arguments.get("nodes") or result["changed"] or self._task.check_mode):
                directory.require_intact()  # not while other systems' builders may be at work
            summary = [_summary(name, section) for name, section in directory.sections().items()]
            return {**result, "dest": directory.path, "tar": tar or None, "summary": summary}

    def _build(
        self, arguments: Mapping[str, Any], directory: Directory, task_vars: Mapping[str, Any] | None
    ) -> dict[str, Any]:
        for __ in range(_TRIES - 1):
            with suppress(Overtaken):
                return self._build_once(arguments, directory, task_vars)
        return self._build_once(arguments, directory, task_vars)

    def _build_once(
        self, arguments: Mapping[str, Any], directory: Directory, task_vars: Mapping[str, Any] | None
    ) -> dict[str, Any]:
        dry = bool(self._task.check_mode)
        warnings: list[str] = []
        nodes, stacks = read_nodes(arguments["nodes"], warnings), read_stacks(arguments.get("stacks"))
        requests, intact = requests_by_system(nodes, plain(arguments.get("wishes") or {}), stacks), directory.intact()
        work = {
            "requests": requests,
            "have": {item.sha256: item.size for item in intact.values()},
            "listed": {item.listed_as: item.sha256 for item in intact.values() if item.listed_as},
            "present": read_switch("gpufleet_bundle_present", arguments.get("present", True)),
            "packages": _read_packages(arguments.get("packages")),
            "looks_only": dry,
        }
        shared = {name: value for name, value in arguments.items() if name not in (*BUNDLE, "bundle")}
        result = dict(self._execute_module(module_args={**shared, "work": work}, task_vars=task_vars))
        result.pop("invocation", None)
        for warning in warnings:
            self._display.warning(warning)
        if result.get("failed"):
            return result
        if "section" not in result:
            raise Refusal(
                f"This host is {result['system']}, and the bundle is for {', '.join(requests) or 'no host'}.",
                "Build on a host of the same distribution, release and architecture. A container will do.",
            )
        section, outbox = _checked(result.pop("section")), result.pop("outbox")
        if dry:
            directory.require_free_places(result["system"], section.files)
            differs = section != directory.sections().get(result["system"])
            return {**result, "changed": differs or result["download_bytes"] > 0}

        def pull(sha256: str, path: str) -> None:
            try:
                self._connection.fetch_file(f"{outbox}/{sha256}", path)
            except AnsibleConnectionFailure:
                raise
            except AnsibleError as error:
                raise Overtaken(
                    f"A file cannot be fetched from {outbox} on the builder: {tail(str(error), 3)}\n",
                    "If another build uses this builder, run again when it has finished. Otherwise let the login read"
                    " gpufleet_cache_dir.",
                ) from None

        changed = directory.update(result["system"], section, intact, pull)
        self._execute_module(module_args={**shared, "work": {"is_fetched": True}}, task_vars=task_vars)
        return {**result, "changed": changed}


def _refuse_urls(arguments: Mapping[str, Any]) -> None:
    """A folder of that name would show the credentials to all."""
    for option, name in (("dest", "gpufleet_bundle_dir"), ("tar", "gpufleet_bundle_tar")):
        if "://" in str(arguments.get(option)):
            raise Refusal(f"{name} is a URL.", "Give a path on the controller, and copy the bundle to the server.")


def _lock_timeout(arguments: Mapping[str, Any]) -> int:
    """The module refuses what is no number."""
    given = str(arguments.get("lock_timeout")).strip()
    return int(given) if given.isdecimal() else LOCK_SECONDS


def _checked(stored: object) -> Section:
    try:
        return from_stored(Section, plain(stored))
    except (ValueError, KeyError, TypeError) as error:
        raise Refusal(f"The builder lists a file that no bundle can hold ({error}).", "Use another builder.") from None


def _read_packages(value: object) -> list[str]:
    names = split_words(value)
    if not all(re.fullmatch(r"\w[\w.+-]{0,199}", name) for name in names):
        raise Refusal("gpufleet_bundle_packages holds something that is not a package name.", "Give a list of names.")
    return names


def _summary(name: str, section: Section) -> str:
    size = size_text(sum(item.size for item in section.files))
    kernels = f"; kernels {', '.join(section.kernels)}" if section.kernels else ""
    return f"{name}: {len(section.files)} files, {size}: {', '.join(section.stacks) or 'no stack'}{kernels}"
