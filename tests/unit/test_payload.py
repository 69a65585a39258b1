"""Hosts compile what a module imports on every run, so a converged one must not import what only installs."""

import ast
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from ansible.executor import module_common
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._quick_packing import quick_packing

ROOT = Path(__file__).resolve().parents[2]
PLUGINS = "ansible_collections.gpufleet.nvidia.plugins"
ONLY_TO_INSTALL = (
    *("ansible.module_utils.urls", "_download.download", "_download.bundle", "_download.unpack"),
    "_prefix.conda.install",
    *("_packages.apt.view", "_packages.dnf.query", "_driver.runfile", "_packages.local_repository"),
)
FROM_THE_ZIP = f"""
import importlib, json, sys
compiled = []
sys.addaudithook(lambda event, args: compiled.append(str(args[1])) if event == "compile" else None)
sys.path.insert(0, sys.argv[1])
for name in sys.argv[2:]:
    importlib.import_module("{PLUGINS}." + name)
files = {{name: getattr(module, "__file__", None) for name, module in sys.modules.items()}}
print(json.dumps({{"compiled": compiled, "files": files}}))
"""


@pytest.fixture(scope="module")
def payload(tmp_path_factory):
    """The collection as Ansible ships it: sources in a zip."""
    path, parts = tmp_path_factory.mktemp("payload") / "payload.zip", PLUGINS.split(".")
    with zipfile.ZipFile(path, "w") as archive:
        for depth in range(1, len(parts) + 1):
            archive.writestr("/".join([*parts[:depth], "__init__.py"]), "")
        for folder in ("modules", "module_utils", "filter"):
            archive.writestr("/".join([*parts, folder, "__init__.py"]), "")
        for file in ROOT.glob("plugins/**/*.py"):
            archive.write(file, "/".join([*parts[:-1], str(file.relative_to(ROOT))]))
    return path


def imported(payload, *names):
    return json.loads(subprocess.check_output([sys.executable, "-c", FROM_THE_ZIP, payload, *names]))


@pytest.mark.parametrize("manager", ["apt", "dnf"])
def test_planning_imports_no_downloader_or_unpacker(payload, manager):
    modules = imported(payload, "modules.nvidia_stack_info", f"module_utils._packages.{manager}.manager")["files"]
    assert [name for name in modules if name.endswith(ONLY_TO_INSTALL)] == []
    assert all((ROOT / f"plugins/module_utils/{name.replace('.', '/')}.py").exists() for name in ONLY_TO_INSTALL[1:])


@pytest.mark.parametrize("module", ["nvidia_stack_info", "nvidia_gpu_facts"])
def test_a_file_is_compiled_once_and_keeps_its_name(payload, module):
    found = imported(payload, f"modules.{module}")
    file = f"{payload}/{PLUGINS.replace('.', '/')}/module_utils/_probe/machine.py"
    assert found["files"][f"{PLUGINS}.module_utils._probe.machine"] == file
    assert found["compiled"].count(file) == 1


def test_finding_a_filter_does_not_import_the_planner(payload):
    filters = [f"filter.{file.stem}" for file in ROOT.glob("plugins/filter/*.py")]
    assert f"{PLUGINS}.module_utils._plan.stack" not in imported(payload, *filters)["files"]


def test_quick_packing_asks_for_each_file_once_and_leaves_ansible_as_it_was():
    source = "from .._errors import Refusal\nfrom .._probe import pci, smi\nfrom ansible.module_utils.basic import a"

    def asked_for():
        finder = module_common.ModuleDepFinder(f"{PLUGINS}.module_utils._plan.stack", ast.parse(source))
        return {".".join(name).removeprefix(f"{PLUGINS}.module_utils.") for name in finder.submodules}

    alike = {"_probe.pci", "_probe.smi", "ansible.module_utils.basic.a"}
    with quick_packing():
        assert asked_for() == {"_errors", *alike}
    assert asked_for() == {"_errors.Refusal", *alike}
