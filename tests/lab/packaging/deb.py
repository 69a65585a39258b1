"""Writes deb packages and apt indexes. A dpkg-deb run for each of several hundred packages is far slower."""

from __future__ import annotations

import gzip
import hashlib
import io
import tarfile
from collections import defaultdict
from email.utils import formatdate
from pathlib import Path, PurePosixPath
from typing import Any

from ..system import write
from .keys import Signer
from .spec import File, Link, Package

MTIME = 1_700_000_000


def tar(files: dict[str, File | Link], top: str = "./") -> memoryview:
    buffer = io.BytesIO()
    folders = {str(parent) for path in files for parent in PurePosixPath(path).parents} | {"/"}
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path in sorted({*folders, *files} - (set() if top else {"/"})):
            info, item, content = tarfile.TarInfo(top + path[1:]), files.get(path), b""
            info.mtime, info.mode = MTIME, 0o755
            if item is None:
                info.type = tarfile.DIRTYPE
            elif isinstance(item, Link):
                info.type, info.linkname = tarfile.SYMTYPE, item.target
            else:
                content = item.read()
                info.size, info.mode = len(content), item.mode
            archive.addfile(info, io.BytesIO(content))
    return buffer.getbuffer()


def _control_files(package: Package, control: str) -> dict[str, File | Link]:
    files: dict[str, File | Link] = {"/control": File(control.encode())}
    conffiles = [path for path, item in package.files.items() if path.startswith("/etc/") and isinstance(item, File)]
    if conffiles:
        files["/conffiles"] = File("".join(f"{path}\n" for path in conffiles).encode())
    scripts = package.scripts
    cases = {
        "postinst": {"configure": scripts["after_install"]},
        "prerm": {
            "upgrade": scripts["before_replace"],
            "remove": f"{scripts['before_replace']}\n{scripts['before_remove']}".strip(),
        },
        "postrm": {"remove": scripts["after_remove"]},
    }
    for name, actions in cases.items():
        if body := "".join(f"{action})\n{text}\n;;\n" for action, text in actions.items() if text):
            files[f"/{name}"] = File(f'#!/bin/sh\nset -e\ncase "$1" in\n{body}esac\n'.encode(), 0o755)
    if any(".so." in path for path in package.files):
        files["/triggers"] = File(b"activate-noawait ldconfig\n")
    return files


def build(package: Package, maintainer: str, root: Path, folder: str) -> str:
    """Write one package and return its stanza for the index."""
    arch = "all" if package.arch == "all" else "amd64"
    data = tar(package.files)
    fields = {
        "Package": package.name,
        "Source": package.source,
        "Version": package.version,
        "Architecture": arch,
        "Maintainer": maintainer,
        "Installed-Size": str(len(data) // 1024),
        **{key.capitalize(): ", ".join(items) for key, items in package.relations.items()},
        "Priority": "optional",
        "Description": package.description,
    }
    control = "".join(f"{key}: {value}\n" for key, value in fields.items() if value)
    members = {"debian-binary": memoryview(b"2.0\n"), "control.tar": tar(_control_files(package, control))}
    chunks: list[bytes | memoryview] = [b"!<arch>\n"]
    for name, member in {**members, "data.tar": data}.items():
        chunks += [f"{name:<16}{MTIME:<12}{0:<6}{0:<6}{100644:<8}{len(member):<10}`\n".encode(), member]
    filename = f"{folder}/{package.name}_{package.version.split(':')[-1]}_{arch}.deb"
    (root / folder).mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256()
    with open(root / filename, "wb") as out:
        for chunk in chunks:
            out.write(chunk)
            digest.update(chunk)
        return f"{control}Filename: {filename}\nSize: {out.tell()}\nSHA256: {digest.hexdigest()}\n\n"


def repository(root: Path, repo: dict[str, Any], packages: list[Package], signer: Signer) -> None:
    """An archive with dists/ and pool/ if `repo` names a suite; otherwise a flat one, as NVIDIA's is."""
    suite = repo.get("suite")
    stanzas: dict[str, str] = defaultdict(str)
    for package in packages:
        stanza = build(package, repo["maintainer"], root, f"pool/{suite}" if suite else ".")
        if not package.unlisted:
            stanzas[package.component] += stanza
    release = {**repo["release"], "Date": formatdate(usegmt=True)}
    if suite:
        top = root / "dists" / suite
        indexes = {f"{name}/binary-amd64/Packages": stanzas[name] for name in repo["components"]}
        release.update(Codename=suite, Architectures="amd64", Components=" ".join(repo["components"]))
    else:
        top, indexes = root, {"Packages": stanzas["main"]}
    text = "".join(f"{key}: {value}\n" for key, value in release.items()) + "SHA256:\n"
    for name, index in indexes.items():
        for path, content in ((name, index.encode()), (f"{name}.gz", gzip.compress(index.encode(), 1))):
            write(top / path, content)
            text += f" {hashlib.sha256(content).hexdigest()} {len(content)} {path}\n"
    write(top / "Release", text)
    signer.sign(top / "Release", top / "InRelease", "--clearsign")
    signer.sign(top / "Release", top / "Release.gpg", "--armor", "--detach-sign")
