"""Which toolkit `module load cuda` loads."""

import re
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.toolkit.environment import (
    ensure_environment,
    remove_environment,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.toolkit.module_default import (
    ensure_default,
    our_default,
)

from tests.lab.module_systems import load_with_each

TCL = "#%Module\nmodule-version {} default\n"
SITES = {
    "cuda/.version": '#%Module\nset ModulesVersion "12.8"\n',
    "cuda/.modulerc": TCL.format("cuda/12.8"),
    "cuda/.modulerc.lua": 'module_version("cuda/12.8", "default")\n',
    ".modulerc": TCL.format("cuda/12.8"),
    "cuda/default": None,
}


@pytest.fixture
def modules(tmp_path):
    return tmp_path / "modules"


@pytest.fixture
def provision(context, modules, tmp_path):
    def install(*versions, is_list=True, dry=False):
        run = replace(context, dry=dry, changes=[], claimed={})
        for version in versions:
            home = tmp_path / f"cuda-{version}"
            home.mkdir(exist_ok=True)
            ensure_environment(run, str(home), version, [f"{home}/lib64"], str(modules), {})
            ensure_default(run, f"{modules}/cuda", version, is_list and version == versions[0])
        return [change for change in run.changes if ".version" in change]

    return install


def set_by_the_site(modules, name):
    (modules / name).write_text(SITES[name]) if SITES[name] else (modules / name).symlink_to("12.8")


def test_the_first_toolkit_is_the_default(provision, modules, context, tmp_path):
    predicted = provision("12.4", "13.0", dry=True)
    assert not modules.exists()
    assert provision("12.4", "13.0") == predicted and len(predicted) == 1
    assert provision("12.4", "13.0") == provision("12.8", is_list=False) == []
    assert our_default(f"{modules}/cuda") == "12.4"

    provision("13.0", "12.4")
    assert our_default(f"{modules}/cuda") == "13.0"

    for version, left in (("12.4", "13.0"), ("13.0", None), ("12.8", None)):
        remove_environment(replace(context, claimed={}), str(tmp_path / f"cuda-{version}"))
        assert our_default(f"{modules}/cuda") == left
    assert not (modules / "cuda").exists()


@pytest.mark.parametrize("name", SITES)
def test_a_default_of_the_site_stays(provision, modules, name):
    provision("12.4", "12.8")
    set_by_the_site(modules, name)

    provision("12.4", "12.8")

    assert our_default(f"{modules}/cuda") is None and provision("12.4", "12.8") == []
    assert not SITES[name] or (modules / name).read_text() == SITES[name]


def test_a_rule_for_another_module_is_no_default(provision, modules):
    modules.mkdir()
    (modules / ".modulerc").write_text(TCL.format("gcc/12") + "# module-version cuda/12.8 default\n")
    assert provision("12.4")


@pytest.mark.slow
@pytest.mark.parametrize("name", [None, *SITES])
def test_real_lmod_and_environment_modules_load_it(provision, modules, name):
    provision("12.4", "12.8", "13.0")
    if name:
        set_by_the_site(modules, name)
        provision("12.4", "12.8", "13.0")

    code = load_with_each(modules, "cuda")

    loaded = {system: re.search(r"CUDA_HOME=\S*cuda-([0-9.]+)", code[system])[1] for system in code}
    if name == "cuda/.modulerc.lua":
        del loaded["Environment Modules"]  # it reads no Lua
    assert set(loaded.values()) == {"12.8" if name else "12.4"}, loaded
