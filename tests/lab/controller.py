"""Makes a lab host its own controller, with copies of this machine's ansible-core and of the collection."""

from __future__ import annotations

import shutil
import sys
from importlib.metadata import distribution
from pathlib import Path

import yaml

from . import pythons
from .host import Host
from .lab import Lab
from .system import run, write

ROOT = Path(__file__).resolve().parents[2]
HOME = "opt/ansible"
# Without cryptography, which only vaults need.
_DISTRIBUTIONS = ("ansible-core", "jinja2", "markupsafe", "pyyaml", "packaging", "resolvelib", "jmespath")
_COMMANDS = {"ansible": "adhoc", "ansible-playbook": "playbook", "ansible-pull": "pull"}
_PYTHON_OF_HOSTS = (3, 11)


def make_controller(lab: Lab, host: Host) -> None:
    """Its commands need no inventory: they carry the variables that lead to the lab's mirror."""
    home, python = host.root / HOME, "/usr/bin/python3"
    for package in map(distribution, _DISTRIBUTIONS):
        for name in {file.parts[0] for file in package.files or ()} - {"..", "__pycache__"}:
            shutil.copytree(str(package.locate_file(name)), home / "lib" / name, dirs_exist_ok=True)
    if sys.version_info[:2] > _PYTHON_OF_HOSTS:  # then this ansible-core may be too new for the host's Python
        shutil.copytree(pythons.python("python={}.{}".format(*sys.version_info)), home / "python", symlinks=True)
        python = f"/{HOME}/python/bin/python3"

    collection = home / "collections/ansible_collections/gpufleet/nvidia"
    for part in ("meta", "playbooks", "plugins", "roles"):
        shutil.copytree(ROOT / part, collection / part, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "galaxy.yml", collection)

    shared = yaml.safe_load(lab.inventory.read_text())["all"]["vars"]
    write(home / "lab.yml", yaml.safe_dump({name: shared[name] for name in shared if name.startswith("gpufleet_")}))
    environment = f"LC_ALL=C.UTF-8 PYTHONPATH=/{HOME}/lib ANSIBLE_COLLECTIONS_PATH=/{HOME}/collections"
    for command, module in _COMMANDS.items():
        # ansible-pull looks for the other commands beside its own Python script.
        program, wrapper = home / "bin" / command, host.root / "usr/local/bin" / command
        write(program, f"#!{python}\nfrom ansible.cli.{module} import main\n\nmain()\n")
        write(wrapper, f'#!/bin/sh\n{environment} exec /{HOME}/bin/{command} -e @/{HOME}/lab.yml "$@"\n')
        for script in (program, wrapper):
            script.chmod(0o755)
    run("chmod", "-R", "a+rX", home)


def add_git(host: Host) -> None:
    """A copy of this machine's, since the lab's repositories have none."""
    for path in ("usr/bin/git", "usr/bin/git-upload-pack", "usr/lib/git-core", "usr/share/git-core"):
        run("cp", "--archive", f"/{path}", host.root / path)
