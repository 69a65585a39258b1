"""The collection as a whole: documentation, role interfaces and layers."""

import ast
import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ansible.module_utils.basic import AnsibleModule

from tools.role_files import role_files

ROOT = Path(__file__).resolve().parents[2]
UTILS = ROOT / "plugins/module_utils"
HOST_MODULES = sorted(path for path in ROOT.glob("plugins/modules/*.py") if "def main(" in path.read_text())
PUBLIC_ROLES = sorted(path.name for path in (ROOT / "roles").iterdir() if not path.name.startswith("_"))


def ansible_doc(*arguments):
    command = [Path(sys.executable).with_name("ansible-doc"), "--json", *arguments]
    environment = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(ROOT / "build/collections")}
    return json.loads(
        subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout
    )


def plugin(path):
    return importlib.import_module(f"ansible_collections.gpufleet.nvidia.plugins.{path.parent.name}.{path.stem}")


@pytest.fixture(scope="module")
def module_docs():
    return ansible_doc(*(f"gpufleet.nvidia.{path.stem}" for path in (ROOT / "plugins/modules").glob("*.py")))


def test_every_module_and_filter_has_examples(module_docs):
    filters = [
        name for path in (ROOT / "plugins/filter").glob("*.py") for name in plugin(path).FilterModule().filters()
    ]
    docs = {**module_docs, **ansible_doc("-t", "filter", *(f"gpufleet.nvidia.{name}" for name in filters))}
    assert len(docs) == len(filters) + len(list((ROOT / "plugins/modules").glob("*.py")))
    for name, doc in docs.items():
        assert yaml.safe_load(doc["examples"]), name


def test_every_module_declares_its_attributes(module_docs):
    for name, doc in module_docs.items():
        attributes = doc["doc"].get("attributes", {})
        assert {"check_mode", "diff_mode", "platform"} <= set(attributes), name
        assert all({"description", "support"} <= set(attribute) for attribute in attributes.values()), name


class Built(Exception):
    pass


@pytest.mark.parametrize("path", HOST_MODULES, ids=lambda path: path.stem)
def test_options_are_as_documented(module_docs, monkeypatch, path):
    def essentials(options):
        fields = ("type", "elements", "default", "choices", "required", "aliases")
        return {key: [option.get(field) for field in fields] for key, option in options.items()}

    def stop(self, argument_spec, **more):
        raise Built(argument_spec)

    monkeypatch.setattr(AnsibleModule, "__init__", stop)
    with pytest.raises(Built) as built:
        plugin(path).main()
    assert essentials(module_docs[f"gpufleet.nvidia.{path.stem}"]["doc"]["options"]) == essentials(built.value.args[0])


def test_the_roles_files_follow_the_tables():
    assert [path for path, text in role_files().items() if path.read_text() != text] == [], "Run `make docs`."


@pytest.mark.parametrize("role", PUBLIC_ROLES)
def test_role_defaults_are_as_documented(role):
    entry = ansible_doc("-t", "role", f"gpufleet.nvidia.{role}")[f"gpufleet.nvidia.{role}"]["entry_points"]["main"]
    own = (role, "cuda_libraries")  # which the role cuda_toolkit has
    documented = {name: option["default"] for name, option in entry["options"].items() if name.startswith(own)}
    assert documented == yaml.safe_load((ROOT / f"roles/{role}/defaults/main.yml").read_text())
    assert f"gpufleet.nvidia.{role}" in entry["examples"]


def test_the_dnf_helper_is_python_3_6():
    tree = ast.parse((UTILS / "_packages/dnf/query.py").read_text(), feature_version=(3, 6))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    assert [node.module for node in imports if node.level or node.module == "__future__"] == []
    subscripted = {
        node.value.id for node in ast.walk(tree) if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name)
    }
    assert not subscripted & {"dict", "list", "set", "tuple"}


def test_each_module_checks_the_hosts_python_before_it_imports_anything_else_of_ours():
    for path in (ROOT / "plugins/modules").glob("*.py"):
        if ours := re.findall(r"^from \.\.module_utils.*", path.read_text(), re.MULTILINE):
            assert ours[0].startswith("from ..module_utils import _require_python"), path
