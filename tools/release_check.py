"""Checks the built collection as Ansible's reviewers do, with no Docker and no download but from the package index."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from ansible_test._internal.python_requirements import get_venv_packages

from tests.lab.windows.parts import ENVIRONMENT, linux_powershell

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(sys.executable).parent
# ansible-test looks in its cache for the script that puts pip into a new environment, before it asks its own server.
BOOTSTRAP = """import subprocess, sys
wanted = [word for word in sys.argv[1:] if "==" in word]
subprocess.check_call([{python!r}, "-m", "pip", "--python", sys.executable, "install", "--quiet", *wanted])
"""


def build(collection: Path) -> None:
    shutil.rmtree(collection, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([BIN / "ansible-galaxy", "collection", "build", "--output-path", folder, ROOT], check=True)
        with tarfile.open(next(Path(folder).iterdir())) as archive:
            archive.extractall(collection)


def sanity(home: Path, collection: Path, arguments: list[str]) -> int:
    (collection / "tests").mkdir()
    shutil.copy(ROOT / "tests/config.yml", collection / "tests")

    version = "{}.{}".format(*sys.version_info)
    pip = get_venv_packages(type("Python", (), {"version": version}))["pip"]
    script = home / f".ansible/test/cache/get_pip_{pip.replace('.', '_')}.py"
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_text(BOOTSTRAP.format(python=sys.executable))
    for settings in (".config/pip", ".pip"):
        if (Path.home() / settings).is_dir():
            shutil.copytree(Path.home() / settings, home / settings, dirs_exist_ok=True)
    # validate-modules runs the PowerShell modules. pslint would download its analyzer from the PowerShell Gallery.
    command = [BIN / "ansible-test", "sanity", "--python", version, "--skip-test", "pslint", *arguments]
    path = f"{os.environ['PATH']}:{linux_powershell()}/bin"
    return subprocess.call(command, cwd=collection, env={**os.environ, **ENVIRONMENT, "HOME": str(home), "PATH": path})


def main(arguments: list[str]) -> int:
    # Outside the checkout, where ansible-test would ask git for the list of files.
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpufleet-release"
    collection = home / "ansible_collections/gpufleet/nvidia"
    build(collection)
    lint = ("lint-collection-docs", "--plugin-docs", "--validate-collection-refs=self")
    statuses = [
        subprocess.call([BIN / "antsibull-docs", *lint, collection]),
        subprocess.call([BIN / "antsibull-changelog", "lint-changelog-yaml", collection / "changelogs/changelog.yaml"]),
        subprocess.call([BIN / "ansible-builder", "introspect", home]),
        sanity(home, collection, arguments),
    ]
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
