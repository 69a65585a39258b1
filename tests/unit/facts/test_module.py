import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._diagnose.libraries import LIBRARY_CODES
from ansible_collections.gpufleet.nvidia.plugins.modules import nvidia_gpu_facts as module

ROOT = Path(__file__).resolve().parents[3]
TYPES = {"str": str, "int": int, "float": float, "bool": bool, "list": list, "dict": dict}


def assert_as_documented(value, entry):
    assert value is None or type(value) is TYPES[entry["type"]]
    if "contains" in entry:
        for record in value if isinstance(value, list) else [value]:
            assert set(record) == set(entry["contains"])
            for key, child in record.items():
                assert_as_documented(child, entry["contains"][key])


@pytest.mark.parametrize("subset", ["min", "all"])
def test_facts_are_as_documented_on_any_host(host, subset):
    documented = yaml.safe_load(module.RETURN)["ansible_facts"]["contains"]["nvidia_gpu"]
    assert_as_documented(host.facts(subset), documented)
    host.working().library(host.toolkit("13.2.0") + "/lib64", "libcudnn", "9.14.0", 9)
    facts = host.facts(subset)
    assert all(facts[key] for key in ("gpus", "toolkits", "cudnn", "problems"))
    assert_as_documented(facts, documented)


def test_manual_lists_every_problem_code():
    source = "".join(path.read_text() for path in ROOT.glob("plugins/module_utils/_diagnose/*.py"))
    source += (ROOT / "plugins/plugin_utils/_windows/facts.py").read_text()
    codes = set(re.findall(r'[(=]\s*"([a-z]+_[a-z_]+)",\s+(?:ERROR|WARNING|INFO|_?severity|f")', source))
    codes |= {*LIBRARY_CODES, *re.findall(r'Rule\(\s*"(\w+)"', source)}
    section = (ROOT / "docs/facts.md").read_text().partition("## Problems")[2].partition("\n## ")[0]
    assert set(re.findall(r"^\| `(\w+)`", section, re.MULTILINE)) == codes


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("", "devices software"),
        ("usage", "devices software usage"),
        ("all", "devices software usage"),
        ("all !usage", "devices software"),
        ("min", ""),
        ("!all !min", ""),
        ("!all usage", "devices usage"),
        ("!devices", "software"),
    ],
)
def test_subsets(words, wanted):
    assert module.chosen_subsets(words.split()) == set(wanted.split())


def test_min_does_not_ask_smi(host):
    assert (host.working().facts("min")["driver"]["state"], host.smi_calls()) == ("ready", [])


def test_installers_ship_none_of_the_detail_code():
    probe = "ansible_collections.gpufleet.nvidia.plugins.module_utils._probe"
    files = "(name for name, module in sys.modules.items() if '._probe.' in name and not hasattr(module, '__path__'))"
    code = f"import sys, {probe}.host; print(*(name.rpartition('.')[2] for name in {files}))"
    shipped = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / "build/collections", text=True)
    assert " ".join(sorted(shipped.split())) == (
        "acls cudnn_search driver grub host kernels loader login machine model packages pci prefix_records prefixes"
        " recorded signing software_search system toolkit_search toolkits trust"
    )
