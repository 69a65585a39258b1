"""The manual agrees with the product."""

import ast
import re

import pytest
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._variable_names import KNOWN, RESULT

from tools.changelog import changelog
from tools.compatibility import page
from tools.role_tables import ROOT, role_options, with_tables

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
MANUAL = "".join(path.read_text() for path in ROOT.glob("docs/*.md"))


def test_the_generated_parts_are_current():
    assert (ROOT / "docs/compatibility.md").read_text() == page(), "Run `make docs`."
    assert (ROOT / "CHANGELOG.md").read_text() == changelog(), "Run `make docs`."
    assert [path.name for path in PAGES if with_tables(path.read_text()) != path.read_text()] == [], "Run `make docs`."


def test_every_variable_is_in_the_manual():
    names = {*KNOWN, *(name for options in role_options().values() for name in options)}
    assert sorted(name for name in names if not re.search(rf"\b{name}\b", MANUAL)) == []


def test_the_roles_agree_on_the_variables_that_they_share():
    merged = {name: option for options in role_options().values() for name, option in options.items()}
    assert [name for options in role_options().values() for name in options if options[name] != merged[name]] == []


def test_the_manual_names_no_variable_that_does_not_exist():
    assert set(re.findall(r"\bgpufleet_[a-z_]*[a-z]\b(?!_?\*)", MANUAL)) - KNOWN == {RESULT}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        target = path.parent / name if name else path
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)$", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], name


def test_troubleshooting_quotes_messages_that_exist():
    nodes = (node for path in ROOT.glob("plugins/**/*.py") for node in ast.walk(ast.parse(path.read_text())))
    texts = "\n".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    section = (ROOT / "docs/troubleshooting.md").read_text().partition("## What the collection says")[2]
    quoted = re.findall(r"`([^`]+)`", " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)))
    assert len(quoted) > 20 and [message for message in quoted if message not in texts] == []
