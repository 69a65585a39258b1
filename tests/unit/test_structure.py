"""The rules of docs/architecture.md for imports, and for what may know a system by its name."""

import ast
import graphlib
import re
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.systems import DISTRIBUTIONS, FAMILIES

ROOT = Path(__file__).resolve().parents[2]
PLUGINS = ROOT / "plugins"
SOURCES = {path.relative_to(PLUGINS).with_suffix("").parts: path for path in sorted(PLUGINS.rglob("*.py"))}
SYSTEM_NAMES = {*DISTRIBUTIONS, *FAMILIES}
OF_A_SYSTEM = re.compile(r"(^|\.)(family|distribution)$|system\.(release|repository)$")


@pytest.fixture(scope="module")
def trees():
    return {name: ast.parse(path.read_text()) for name, path in SOURCES.items()}


def imports_of(name, tree):
    """Our files that this one imports anywhere: in a function or under TYPE_CHECKING too."""
    found = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            target = (*name[: -node.level], *(node.module.split(".") if node.module else ()))
            found |= {target, *((*target, alias.name) for alias in node.names)}
    return found & SOURCES.keys()


def names_a_system(tree):
    """The lines that compare with a system's name, or compare its family, distribution or release with a literal."""
    lines = []
    for node in ast.walk(tree):
        is_prefix_test = isinstance(node, ast.Call) and ast.unparse(node.func).endswith((".startswith", ".endswith"))
        if isinstance(node, ast.Compare) or is_prefix_test:
            parts = list(ast.walk(node))
            texts = {part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str)}
            names = (ast.unparse(part) for part in parts if isinstance(part, (ast.Name, ast.Attribute)))
            if texts & SYSTEM_NAMES or (any(texts) and any(map(OF_A_SYSTEM.search, names))):
                lines.append(node.lineno)
    return lines


def test_no_file_is_in_an_import_circle(trees):
    graph = {name: imports_of(name, tree) for name, tree in trees.items()}
    graphlib.TopologicalSorter(graph).prepare()  # its error lists the circle


def test_layers_import_in_one_direction(trees):
    order = re.findall(r"^\| `(_\w+)` \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    assert sorted(order) == sorted(path.parent.name for path in PLUGINS.glob("module_utils/*/__init__.py"))

    def floor(name):
        """The single files of module_utils come first, and the controller's side last."""
        if name[0] != "module_utils":
            return len(order) + (name[0] != "plugin_utils")
        return order.index(name[1]) if name[1] in order else -1

    for name, tree in trees.items():
        for other in imports_of(name, tree):
            assert name[0] != "modules" or other[0] == "module_utils", f"{name} imports from the controller's side"
            # The controller reads a module's documentation.
            assert floor(other) <= floor(name) or (name[0], other[0]) == ("plugin_utils", "modules"), (name, other)


def test_only_the_catalog_knows_a_system_by_its_name(trees):
    found = {"/".join(name): names_a_system(tree) for name, tree in trees.items() if "_catalog" not in name}
    assert {name: lines for name, lines in found.items() if lines} == {}


def test_an_import_is_seen_wherever_it_is():
    source = "if TYPE_CHECKING:\n    from .._probe.machine import Machine\ndef f():\n    from .. import _errors"
    found = imports_of(("module_utils", "_plan", "stack"), ast.parse(source))
    assert found == {("module_utils", "_probe", "machine"), ("module_utils", "_errors")}


@pytest.mark.parametrize(
    ("source", "is_seen"),
    [
        ("system.family == 'suse'", True),
        ("(kind, source) != ('debian', 'distro')", True),
        ("host.system.release in ('8', '9')", True),
        ("host.system.release.startswith('8.')", True),
        ("system.has_signed_modules and source == 'distro'", False),
    ],
)
def test_a_comparison_with_a_name_is_seen(source, is_seen):
    assert bool(names_a_system(ast.parse(source))) is is_seen
