"""Local-repository installers: packages that hold a whole signed repository."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from typing import Any

from ..packaging import deb, keys, rpm, spec, tree
from ..packaging.payload import Payloads


def _registration(name: str, repo: dict[str, Any], key_id: str) -> dict[str, str]:
    """The keys, and the entry that installing the package would add."""
    entry = repo["entry"]
    recipes = {f"/var/{name}/{key_id}.pub": f"@copy keys {repo['key']}.asc"}
    if repo["format"] == "rpm":
        recipes[f"/etc/yum.repos.d/{entry}.repo"] = (
            f"[{entry}]\nname={entry}\nbaseurl=file:///var/{name}\nenabled=1\ngpgcheck=1\n"
            f"gpgkey=file:///var/{name}/{key_id}.pub\n"
        )
    else:
        keyring = spec.fill(repo["keyring"], {"KEY": key_id})
        recipes[f"/var/{name}/{keyring}"] = f"@copy keys {repo['key']}.gpg"
        recipes[f"/etc/apt/sources.list.d/{entry}.list"] = (
            f"deb [signed-by=/usr/share/keyrings/{keyring}] file:///var/{name} /\n"
        )
    return recipes


def build(out: Path, payloads: Payloads) -> None:
    network = spec.repositories(tree.MIRROR_URL)
    with keys.signers() as signers, tempfile.TemporaryDirectory() as folder:
        for name, own in spec.load("installers.yml").items():
            repo = {**network[own["like"]], **own}
            module = repo.pop("module", None)
            if "stream" in repo:
                repo["module"] = {**module, "default": repo["stream"]}
            packages = spec.packages({own["like"]: repo})[own["like"]]
            for package in packages:
                payloads.make(package)
            root = Path(folder, name)
            tree.BUILDERS[repo["format"]](root, repo, packages, signers[repo["key"]])

            recipes = _registration(name, repo, keys.fingerprint(repo["key"])[-8:])
            installer = spec.Package(name, repo["version"], scripts=dict.fromkeys(spec.SCRIPTS, ""), recipes=recipes)
            payloads.make(installer)
            for file in filter(Path.is_file, root.rglob("*")):
                installer.files[f"/var/{name}/{file.relative_to(root)}"] = spec.File(file)
            (out / repo["path"]).mkdir(parents=True, exist_ok=True)
            if repo["format"] == "rpm":
                rpm.build([installer], repo["vendor"], out / repo["path"])
            else:
                deb.build(installer, repo["maintainer"], out, repo["path"])
            shutil.rmtree(root)
