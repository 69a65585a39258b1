"""What needs no PowerShell. The rest is in tests/windows."""

import random
import subprocess
import sys
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.windows import driver_version
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._windows.environment import Environment

ROOT = Path(__file__).resolve().parents[3]
OURS = {r"C:\cuda\v11.8": "11.8.0", r"D:\软件 目录\12": "12.4.1", r"C:\cuda\v13.0": "13.0.2"}
THEIRS = r"C:\NVIDIA\v11.1"
MACHINES = [
    {},
    {"PATH": r"%SystemRoot%\system32"},
    {"Path": r'%SystemRoot%;;"C:\a b";C:\a\;C:\a;', "CUDA_PATH": r"C:\gone"},
    {"Path": rf"C:\first;{THEIRS.lower()}\bin\;C:\last", "CUDA_PATH": THEIRS, "CUDA_PATH_V11_1": THEIRS},
    {"Path": r"%CUDA_PATH_V11_1%\bin;C:\last", "CUDA_PATH": "%CUDA_PATH_V11_1%", "CUDA_PATH_V11_1": THEIRS},
    {"Path": r"%CUDA_PATH%\bin;C:\last;", "CUDA_PATH": THEIRS},
]


class Registry:
    def __init__(self, variables):
        self.values = {"variables": {name.upper(): text for name, text in variables.items()}, "ours": {}}
        self.installed = {}

    def read(self):
        variables, record = self.values["variables"], self.values["ours"].get("ENVIRONMENT")
        answer = {"variables": variables, "environment": record, "program_files": r"C:\Program Files"}
        return Environment(answer, [THEIRS, *self.installed])

    def write(self, environment):
        for row in environment.settings():
            assert self.values[row["key"]].pop(row["name"].upper(), None) == row["before"]
            if row["after"] is not None:
                self.values[row["key"]][row["name"].upper()] = row["after"]

    def add(self, home, make_default):
        environment = self.read()
        environment.add(home, OURS[home], True, make_default)
        self.installed[home] = OURS[home]
        self.write(environment)
        return environment.settings()

    def remove(self, home):
        environment = self.read()
        del self.installed[home]
        environment.remove(home, self.installed)
        self.write(environment)


@pytest.mark.parametrize("variables", MACHINES)
@pytest.mark.parametrize("seed", range(25))
def test_in_any_order_nvcc_is_the_defaults_and_removal_is_exact(variables, seed):
    choose, registry = random.Random(seed), Registry(variables)
    for __ in range(8):
        home, make_default = choose.choice(list(OURS)), choose.random() < 0.5
        if home in registry.installed and choose.random() < 0.5:
            registry.remove(home)
        else:
            registry.add(home, make_default)
            assert registry.add(home, make_default) == []
            assert registry.read().is_default(home) or not make_default
        now, homes = registry.read(), [THEIRS, *registry.installed]
        defaults = [rf"{home}\bin" for home in homes if now.is_default(home)]
        assert now.first_of([rf"{home}\bin" for home in homes]) == next(iter(defaults), None)
        assert all(now.first_of([rf"{home}\bin"]) for home in registry.installed)
    for home in list(registry.installed):
        registry.remove(home)
    assert registry.values == Registry(variables).values


@pytest.mark.parametrize(("record", "words"), [('{"format": 2}', "newer release"), ("[]", "damaged"), ("{", "damaged")])
def test_a_record_that_cannot_be_followed(record, words):
    with pytest.raises(Refusal, match=words):
        Environment({"variables": {}, "environment": record, "program_files": ""}, [])


@pytest.mark.parametrize(
    ("stored", "version"),
    [("32.0.15.6094", "560.94"), ("27.21.14.5638", "456.38"), ("31.0.15.109", "501.09"), ("", None)],
)
def test_the_drivers_number(stored, version):
    assert driver_version(stored) == version


def test_no_powershell_module_has_the_name_of_a_python_one():
    """Ansible would send Linux hosts the PowerShell one."""
    names = {path.stem for path in ROOT.glob("plugins/modules/*.ps1")}
    assert len(names) == 3 and not names & {path.stem for path in ROOT.glob("plugins/modules/*.py")}


def test_linux_hosts_import_none_of_it():
    actions = (
        f"ansible_collections.gpufleet.nvidia.plugins.action.{path.stem}" for path in ROOT.glob("plugins/action/*.py")
    )
    found = "[name for name in sys.modules if 'gpufleet' in name and 'windows' in name]"
    code = f"import sys, {', '.join(actions)}; print({found})"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / "build/collections", text=True) == "[]\n"
