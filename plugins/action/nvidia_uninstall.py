"""The controller's part of nvidia_uninstall."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils._options.option import Table
from ..module_utils._options.tables.install import INSTALL
from ..module_utils._options.tables.uninstall import UNINSTALL
from ..plugin_utils._bundle_push import BundleAction
from ..plugin_utils._host_python import unserved
from ..plugin_utils._raw_host import RawHost


class ActionModule(BundleAction):
    SHARED: ClassVar[Table] = {name: INSTALL[name] for name in ("lock_timeout", "cache_dir", "conda_executable")}
    OPTIONS = UNINSTALL

    def without_python(
        self, raw: RawHost, reason: str, arguments: Mapping[str, Any], task_vars: Mapping[str, Any]
    ) -> dict[str, Any] | None:
        """It is skipped only where there is nothing to remove."""
        if raw.has_record:
            return unserved(raw, reason, "This collection has installed on it.")
        takes_others = boolean(arguments.get("others", False), strict=False)
        return unserved(raw, reason) if takes_others and raw.has_own_gpus else None
