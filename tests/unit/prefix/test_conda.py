import json
import os
import sys

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.context import RunContext
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.upstreams import Location
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix.conda.install import ensure_conda
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix.conda.removal import remove_conda
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix.conda.tool import environment_path
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.prefix_records import Installed, read_installed

from .toolkit_bench import snapshot

# Keeps conda's records, and knows a few packages.
TOOL = """
import glob, json, os, sys
DEPENDS = {"cuda-compiler": ["cuda-version", "gcc"], "cudnn": ["cuda-version"], "pytorch": ["cudnn"]}
VERSIONS = {"cuda-compiler": "12.9.1", "cudnn": "9.10.2.21", "cuda-version": "12.9"}
command, *arguments = sys.argv[1:]
print(json.dumps(sys.argv[1:]), file=open(os.environ["HOME"] + "/calls", "a"))
home = next(word[9:] for word in arguments if word.startswith("--prefix="))
specs = [word for word in arguments if not word.startswith("-")]
names = [spec.split("=")[0] for spec in specs]
if "cuda-compiler=12.7" in specs:
    sys.exit("nothing provides it in " + " ".join(arguments))
if "--download-only" in arguments:
    sys.exit()
if "--dry-run" in arguments:
    print(json.dumps({"actions": {"FETCH": [{"fn": name + ".conda", "size": 5} for name in names]}}))
    sys.exit()
print("# cmd:", *sys.argv, f"\\n# {command} specs: {specs}", file=open(home + "/conda-meta/history", "a"))
for name in names:
    meta = f"{home}/conda-meta/{name}-{VERSIONS.get(name, '1')}-0.json"
    if command == "remove":
        os.unlink(meta), os.unlink(f"{home}/{name}")
    elif "--force-reinstall" in arguments or not os.path.exists(meta):
        names += DEPENDS.get(name, [])
        json.dump({"depends": [f"{n} >=1" for n in DEPENDS.get(name, [])], "files": [name]}, open(meta, "w"))
        open(f"{home}/{name}", "w").close()
"""
VARIABLES = {"toolkit": ("12.9", ["compiler"]), "cudnn": ("9.10", ["runtime", "headers"])}


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    tool = tmp_path / "bin/micromamba"
    tool.write_text(f"#!{sys.executable} -IS\n{TOOL}")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tool.parent))
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("MAMBA_ROOT_PREFIX", "XDG_DATA_HOME", "CONDA_ENVS_PATH", "CONDA_ENVS_DIRS"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "my 环境; x"


def new_context(dry=False):
    return RunContext(dry, Location("file:///unused"), "x86_64")


def ensure(home, owner="toolkit", dry=False, **options):
    context, (version, components) = new_context(dry), VARIABLES[owner]
    defaults = {"version": version, "components": components, "cuda_major": 12, "channel": "conda-forge"}
    ensure_conda(context, owner=owner, environment=str(home), executable=None, **defaults | options)
    return context


def remove(home, owner="toolkit", dry=False):
    context = new_context(dry)
    remove_conda(context, owner=owner, environment=str(home), executable=None)
    return context


def calls(home):
    return [json.loads(line) for line in (home.parent / "calls").read_text().splitlines()]


def user_installs(home, name):
    (home / "conda-meta").mkdir(parents=True, exist_ok=True)
    assert os.spawnlp(os.P_WAIT, "micromamba", "micromamba", "update", f"--prefix={home}", name) == 0


def names(home):
    return {path.name.rsplit("-", 2)[0] for path in home.glob("conda-meta/*.json")}


def test_names_lead_to_paths(home):
    top = home.parent
    assert environment_path("/a/b/", "absent") == "/a/b"
    assert environment_path("ml", None) == f"{top}/.local/share/mamba/envs/ml"
    (top / "forge/conda-meta").mkdir(parents=True)
    (top / "forge/condabin").mkdir()
    conda = str((top / "bin/micromamba").rename(top / "forge/condabin/conda"))
    assert environment_path("base", conda) == f"{top}/forge"
    assert environment_path("ml", conda) == f"{top}/forge/envs/ml"
    (top / ".condarc").write_text("envs_dirs:\n  - ~/big  # roomy\nchannels:\n  - x\n")
    assert environment_path("ml", conda) == f"{top}/big/ml"
    (top / ".conda/envs/ml/conda-meta").mkdir(parents=True)
    assert environment_path("ml", conda) == f"{top}/.conda/envs/ml"
    for name, message in (("../x", "not the name"), ("ml", "on PATH")):
        with pytest.raises(Refusal, match=message):
            environment_path(name, None)


def test_install_repeat_and_repair(home):
    assert ensure(home).changes
    assert read_installed(Machine(), str(home), "toolkit") == Installed("12.9.1", "conda", 12, ("compiler",))
    assert not ensure(home).changes
    (call,) = calls(home)
    assert {"--override-channels", "--channel=conda-forge", f"--prefix={home}", "cuda-compiler=12.9"} <= set(call)
    (home / "gcc").unlink()
    assert ensure(home).changes
    assert (home / "gcc").exists()
    remove(home)
    assert not home.exists()


def test_a_dry_run(home):
    assert ensure(home, dry=True).downloads == {"cuda-compiler.conda": 5}
    assert not home.exists()
    ensure(home)
    before = snapshot(home)
    assert remove(home, dry=True).changes
    assert snapshot(home) == before


@pytest.mark.parametrize(("first", "second"), [("toolkit", "cudnn"), ("cudnn", "toolkit")])
def test_removal_in_either_order(home, first, second):
    ensure(home)
    ensure(home, "cudnn")
    assert "cuda-version=12.9" in calls(home)[-1]
    remove(home, first)
    assert "cuda-version" in names(home)
    assert not ensure(home, second).changes
    remove(home, second)
    assert not home.exists()


def test_removal_leaves_what_the_user_has_or_needs(home):
    ensure(home)
    ensure(home, "cudnn")
    user_installs(home, "gcc")
    user_installs(home, "pytorch")
    remove(home)
    assert "cudnn stays" in remove(home, "cudnn").warnings[0]
    assert names(home) == {"gcc", "pytorch", "cudnn", "cuda-version"}


def test_a_users_file_keeps_the_environment(home):
    ensure(home)
    (home / "notes").write_text("mine")
    remove(home)
    assert (home / "notes").exists()


def test_condas_trash_does_not_keep_the_environment(home):
    ensure(home)
    (home / "lib.c~").symlink_to("lib64")
    remove(home)
    assert not home.exists()


def test_another_version_frees_the_pins_of_the_old(home):
    ensure(home)
    ensure(home, version="12.8")
    assert calls(home)[-1][-2:] == ["cuda-compiler=12.8", "cuda-version=12.8"]


def test_the_next_run_knows_what_a_killed_one_added(home):
    ensure(home)
    path = home / ".gpufleet/toolkit.json"
    ours = {"packages": [], "asked": ["cuda-compiler"], "made": True, "before": []}
    path.write_text(json.dumps({"format": 1, "installed": None, "conda": ours}))
    assert ensure(home).changes
    remove(home)
    assert not home.exists()


@pytest.mark.parametrize(
    ("theirs", "owner", "options", "message"),
    [
        ("cuda-compiler", "toolkit", {}, "did not install"),
        ("pytorch", "cudnn", {}, "did not install"),
        ("pytorch", "toolkit", {"version": "13.0"}, "would replace them"),
        ("cuda-compiler", "cudnn", {"cuda_major": 13}, "holds CUDA 12.9"),
        ("gcc", "cudnn", {"components": ["static"]}, "no static"),
        ("gcc", "toolkit", {"channel": "--help"}, "neither a name nor a URL"),
    ],
)
def test_refusals_come_before_any_call(home, theirs, owner, options, message):
    user_installs(home, theirs)
    with pytest.raises(Refusal, match=message):
        ensure(home, owner, **options)
    assert len(calls(home)) == 1


def test_credentials_reach_neither_a_message_nor_the_environment(home):
    channel = "https://me:s3cret@conda.invalid/t/t0ken/main"
    with pytest.raises(Refusal, match="nothing provides") as refusal:
        ensure(home, version="12.7", channel=channel)
    assert not home.exists()
    ensure(home, channel=channel)
    for text in (str(refusal.value), str(snapshot(home))):
        assert "s3cret" not in text
        assert "t0ken" not in text
