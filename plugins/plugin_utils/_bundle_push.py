"""Sends a host the files of a bundle on the controller: the module says which it needs, and is called again."""

from __future__ import annotations

import hashlib
import os
import shlex
from collections.abc import Mapping
from typing import Any, ClassVar

from ..module_utils._errors import Refusal
from ..module_utils._formats.bundle_manifest import MANIFEST, MAX_MANIFEST_BYTES, REBUILD, inbox_name, read_manifest
from ..module_utils._options.option import Table
from ..module_utils._options.tables.install import INSTALL
from ..module_utils._system.scratch import new_inbox_name
from ._module_action import ModuleAction


def controller_directory(value: object) -> str | None:
    text = str(value or "").strip().rstrip("/").removesuffix(f"/{MANIFEST}")
    path = os.path.abspath(os.path.expanduser(text))
    return path if text and os.path.isfile(f"{path}/{MANIFEST}") else None


def manifest_bytes(directory: str) -> bytes:
    with open(f"{directory}/{MANIFEST}", "rb") as file:
        return file.read(MAX_MANIFEST_BYTES + 1)


class BundleAction(ModuleAction):
    """The action of every module that installs."""

    SHARED: ClassVar[Table] = INSTALL

    def call_module(self, arguments: dict[str, Any], task_vars: Mapping[str, Any] | None) -> dict[str, Any]:
        if directory := controller_directory(arguments.get("bundle")):
            return self._push(directory, arguments, task_vars)
        return super().call_module(arguments, task_vars)

    def _push(self, directory: str, arguments: dict[str, Any], task_vars: Mapping[str, Any] | None) -> dict[str, Any]:
        # Not in the login's home, which is often small or shared.
        inbox, sent = new_inbox_name(), set[str]()
        done: dict[str, Any] = {"changed": False}
        try:
            manifest = manifest_bytes(directory)
            digest = hashlib.sha256(manifest).hexdigest()
            arguments = {**arguments, "bundle": {"path": directory, "inbox": inbox, "manifest": digest}}
            while True:
                result = super().call_module(arguments, task_vars)
                result, asked = _after(done, result), result.get("bundle") or {}
                done = {key: result[key] for key in ("changed", "changes", "diff") if key in result}
                wanted = set(asked.get("wanted", ())) - sent
                checksums = _checksums(directory, manifest, {*wanted, *asked.get("expected", ())})
                if not wanted:
                    return result
                if not sent:
                    self._shell("mkdir", "-m", "755", inbox)
                sent |= wanted
                for path in sorted(wanted):
                    self._transfer_file(f"{directory}/{path}", f"{inbox}/{inbox_name(path, checksums[path])}")
                self._shell("chmod", "-R", "a+rX", inbox)
        except OSError as error:
            return {**done, "failed": True, "bundle": {}, "msg": f"The bundle cannot be read: {error}. Fix: {REBUILD}"}
        except Refusal as refusal:
            return {**done, "failed": True, "bundle": {}, "msg": str(refusal)}
        finally:
            if sent:
                self._low_level_execute_command(shlex.join(["rm", "-rf", inbox]), sudoable=False)

    def _shell(self, *command: str) -> None:
        result = self._low_level_execute_command(shlex.join(command), sudoable=False)
        if result["rc"]:
            raise Refusal(
                f"The bundle's files cannot be put on this host: {(result['stderr'] or result['stdout']).strip()}",
                "Make room in /var/tmp, or serve the bundle from a URL.",
            )


def _after(done: Mapping[str, Any], result: Mapping[str, Any]) -> dict[str, Any]:
    """A module may have changed something before it came to a file that it lacked."""
    if not done["changed"]:
        return dict(result)
    lists = {key: [*done[key], *result.get(key, ())] for key in ("changes", "diff") if key in done}
    return {**result, **lists, "changed": True}


def _checksums(directory: str, manifest: bytes, paths: set[str]) -> dict[str, str]:
    """By path. A host gets nothing that the manifest does not list."""
    from ..module_utils._download.bundle import require_in_bundle  # with the downloader, which most runs do not need

    checksums = {MANIFEST: hashlib.sha256(manifest).hexdigest()}
    if paths <= set(checksums):
        return checksums
    sections = read_manifest(manifest, f"{directory}/{MANIFEST}").values()
    for item in (item for section in sections for item in section.files if item.path in paths):
        require_in_bundle(directory, item.path)
        path = f"{directory}/{item.path}"
        if not os.path.isfile(path) or os.path.getsize(path) != item.size:
            raise Refusal(f"The bundle's file {item.path} is missing or damaged.", REBUILD)
        checksums[item.path] = item.sha256
    if not paths <= set(checksums):
        raise Refusal(
            "The host asks for a file that the bundle does not list.", "Run again when the bundle's build has finished."
        )
    return checksums
