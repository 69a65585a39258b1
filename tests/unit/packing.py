"""`python -m tests.unit.packing FOLDER MODULE...` packs each module as MODULE-usual.zip and as MODULE-quick.zip.

A program of its own, since Ansible's loader of collections cannot be added to a process that has imported ours.
"""

import inspect
import sys
import zipfile
from datetime import datetime, timezone
from pathlib import Path

from ansible.executor import module_common
from ansible.plugins.loader import init_plugin_loader

ROOT = Path(__file__).resolve().parents[2]
PLUGINS = "ansible_collections.gpufleet.nvidia.plugins"
IS_NEW_CORE = "extension_manager" in inspect.signature(module_common.recursive_finder).parameters


def pack(module, path):
    source = (ROOT / f"plugins/modules/{module}.py").read_bytes()
    more = [datetime.now(timezone.utc), module_common._builder.ExtensionManager()] if IS_NEW_CORE else []
    with zipfile.ZipFile(path, "w") as payload:
        module_common.recursive_finder(module, f"{PLUGINS}.modules.{module}", source, payload, *more)
        # Ansible then adds the module, and the packages above it.
        file = Path(*PLUGINS.split("."), "modules", f"{module}.py")
        payload.writestr(str(file), source)
        for name in {f"{folder}/__init__.py" for folder in file.parents if folder.name} - {*payload.namelist()}:
            payload.writestr(name, "")


def main(folder, *modules):
    init_plugin_loader([str(ROOT / "build/collections")])
    from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._quick_packing import quick_packing

    for module in modules:
        pack(module, f"{folder}/{module}-usual.zip")
        with quick_packing():
            pack(module, f"{folder}/{module}-quick.zip")


if __name__ == "__main__":
    main(*sys.argv[1:])
