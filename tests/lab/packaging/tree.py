"""The folder that the mirror serves."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from pathlib import Path

from .. import bootstrap
from ..cache import cached
from ..system import HERE, write
from . import deb, keys, rpm, spec
from .payload import Payloads

# Every lab has its own network namespace, so they can all use one address, and packages can name it.
MIRROR_PORT = 8080
MIRROR_URL = f"http://127.0.0.1:{MIRROR_PORT}"
BUILDERS = {"deb": deb.repository, "rpm": rpm.repository}


def _folders() -> dict[str, Path]:
    return {"keys": keys.folder(), **bootstrap.debians()}


def build_repositories(
    out: Path,
    only: str = "",
    edit: Callable[[spec.Package], None] | None = None,
    keep: Callable[[spec.Package], bool] = lambda __: True,
    data: Path = spec.DATA,
) -> None:
    repos = spec.repositories(MIRROR_URL, data)
    packages = spec.packages(repos, data)
    for name, repo in repos.items():
        for lender, versions in repo.get("borrows", {}).items():
            borrowed = spec.packages({lender: {**repo, "holds": dict(zip(versions, versions))}})[lender]
            own = {(package.name, package.version) for package in packages.get(name, ())}
            packages.setdefault(name, []).extend(row for row in borrowed if (row.name, row.version) not in own)
    payloads = Payloads(_folders())
    with keys.signers() as signers:
        for name in [only] if only else repos:
            repo, packages[name] = repos[name], list(filter(keep, packages[name]))
            for package in packages[name]:
                payloads.make(package)
                if edit:
                    edit(package)
            root = out / repo["path"]
            BUILDERS[repo["format"]](root, repo, packages[name], signers[repo["key"]])
            loose = spec.Package(name, "", recipes=spec.fill(repo.get("files", {}), repo["vars"]))
            payloads.make(loose)
            for path, item in loose.files.items():
                target = root / path
                if isinstance(item, spec.Link):
                    shutil.copy(root / item.target, target)
                else:
                    write(target, item.read())


def stand_ins() -> Path:
    data = [spec.DATA / name for name in ("repos.yml", "variables.yml", "parts.yml", "packages")]
    inputs = [*data, HERE / "packaging", HERE / "guest/kobuild.py", *_folders().values()]
    return cached("mirror", inputs, build_repositories)
