"""Builds rpm packages in bulk, and dnf repositories with module streams."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from ..system import run, write
from .keys import Signer
from .spec import File, Link, Package

TAGS = {
    "depends": "Requires",
    "recommends": "Recommends",
    "provides": "Provides",
    "conflicts": "Conflicts",
    "replaces": "Obsoletes",
}
# Packages own these folders, so that removal takes them away.
OWNED_FOLDER = re.compile(r"/usr/local/cuda-|/usr/src/(nvidia|kernels/)|/usr/share/nvidia|/usr/lib/firmware/nvidia")
MACROS = ("_binary_payload w1.gzdio", "__os_install_post %{nil}", "__arch_install_post %{nil}", "_build_id_links none")


def _evr(package: Package) -> tuple[str, str, str]:
    epoch, _, rest = package.version.rpartition(":")
    version, release = rest.split("-")
    return epoch, version, release


def _arch(package: Package) -> str:
    return "noarch" if package.arch == "all" else "x86_64"


def _relation(text: str) -> str:
    """From Debian's spelling, which the data uses everywhere, to rpm's."""
    text = re.sub(r"\(([<>=]+) ([^)]+)\)", r"\1 \2", text).replace("<<", "<").replace(">>", ">")
    return f"({text.replace(' | ', ' or ')})" if " | " in text else text


def _section(package: Package, number: int) -> str:
    epoch, version, release = _evr(package)
    name, scripts = package.name, package.scripts
    lines = [f"%package -n {name}", f"Summary: {package.description}", f"Version: {version}", f"Release: {release}"]
    lines += [f"Epoch: {epoch}"] if epoch else []
    lines += ["BuildArch: noarch"] if package.arch == "all" else []
    lines += ["AutoReqProv: no", f"RemovePathPostfixes: .lab{number}"]
    lines += [f"{TAGS[key]}: {_relation(item)}" for key, items in package.relations.items() for item in items]
    lines += [f"%description -n {name}", package.description]
    ldconfig = "ldconfig" if any(".so." in path for path in package.files) else ""

    def if_last(text: str) -> str:
        return f'if [ "$1" = 0 ]; then\n{text}\nfi' if text else ""

    for hook, texts in {
        "post": (ldconfig, scripts["after_install"]),
        "preun": (scripts["before_replace"], if_last(scripts["before_remove"])),
        "postun": (ldconfig, if_last(scripts["after_remove"])),
    }.items():
        if any(texts):
            lines += [f"%{hook} -n {name}", *(text.replace("%", "%%") for text in texts)]
    lines.append(f"%files -n {name}")
    folders = {str(parent) for path in package.files for parent in PurePosixPath(path).parents}
    lines += [f"%dir {folder}" for folder in sorted(folders) if OWNED_FOLDER.match(folder)]
    lines += [
        f"{'%config(noreplace) ' if path.startswith('/etc/') else ''}{path}.lab{number}" for path in package.files
    ]
    return "\n".join(lines) + "\n"


def build(batch: list[Package], vendor: str, out: Path) -> None:
    """One rpmbuild run. A postfix on each path, which rpm strips, lets two packages ship the same file."""
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder)
        (top / "tree").mkdir()
        spec = f"Name: lab\nVersion: 1\nRelease: 1\nSummary: lab\nLicense: GPLv3+\nVendor: {vendor}\nAutoReqProv: no\n"
        spec += f"%description\nlab\n%install\nmkdir -p %{{buildroot}}\ncp -a {top}/tree/. %{{buildroot}}\n"
        for number, package in enumerate(batch):
            spec += _section(package, number)
            for path, item in package.files.items():
                _place(top / f"tree{path}.lab{number}", item)
        write(top / "lab.spec", spec)
        macros = (*MACROS, f"_topdir {top}", f"_dbpath {top}/db")
        run("rpmbuild", "-bb", "--nodeps", *(f"--define={macro}" for macro in macros), top / "lab.spec")
        for rpm in top.glob("RPMS/*/*.rpm"):
            shutil.move(rpm, out)


def _place(path: Path, item: File | Link) -> None:
    if isinstance(item, Link):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(item.target)
    else:
        write(path, item.read(), item.mode)


def _modules(module: dict[str, Any], packages: list[Package]) -> str:
    streams: dict[str, list[Package]] = defaultdict(list)
    for package in packages:
        for stream in filter(None, package.streams):
            streams[stream].append(package)
    documents = []
    for stream, members in streams.items():
        names = {package.name for package in members}
        rpms = ["{}-{}:{}-{}.{}".format(p.name, _evr(p)[0] or 0, *_evr(p)[1:], _arch(p)) for p in members]
        data = {
            "name": module["name"],
            "stream": stream,
            "version": 1,
            "context": "0123abcd",
            "arch": "x86_64",
            "summary": f"Stand-in for the {stream} stream",
            "description": f"Stand-in for the {stream} stream",
            "license": {"module": ["MIT"]},
            "profiles": {key: {"rpms": sorted(names & set(wanted))} for key, wanted in module["profiles"].items()},
            "artifacts": {"rpms": rpms},
        }
        documents.append({"document": "modulemd", "version": 2, "data": data})
    defaults = {"module": module["name"], "stream": module["default"], "profiles": {s: ["default"] for s in streams}}
    documents.append({"document": "modulemd-defaults", "version": 1, "data": defaults})
    return yaml.safe_dump_all(documents, explicit_start=True, explicit_end=True, sort_keys=False)


def repository(root: Path, repo: dict[str, Any], packages: list[Package], signer: Signer) -> None:
    root.mkdir(parents=True)
    # A spec file can hold a name only once, so the n-th version of each name goes into the n-th batch.
    batches: dict[int, list[Package]] = defaultdict(list)
    seen: dict[str, int] = defaultdict(int)
    for package in packages:
        batches[seen[package.name]].append(package)
        seen[package.name] += 1
    for batch in batches.values():
        build(batch, repo["vendor"], root)
    if not repo.get("unsigned_packages"):
        signer.sign_rpms(sorted(root.glob("*.rpm")))
    run("createrepo_c", "--no-database", root)
    if "module" in repo:
        write(root / "modules.yaml", _modules(repo["module"], packages))
        run("modifyrepo_c", "--mdtype=modules", root / "modules.yaml", root / "repodata")
        (root / "modules.yaml").unlink()
    signer.sign(root / "repodata/repomd.xml", root / "repodata/repomd.xml.asc", "--armor", "--detach-sign")
