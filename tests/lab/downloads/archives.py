"""The redistributable manifests of CUDA and its libraries, and the archives that they list."""

from __future__ import annotations

import hashlib
import json
import lzma
from pathlib import Path
from typing import Any

from ..packaging import deb, spec
from ..packaging.payload import Payloads
from ..system import write

PLATFORM = "linux-x86_64"


def _archive(root: Path, name: str, label: str, recipes: dict[str, str], payloads: Payloads) -> dict[str, str]:
    """Write one archive and return its entry for the manifest."""
    stem = f"{name}-{PLATFORM}-{label}-archive"
    package = spec.Package(name, label, recipes={"LICENSE": f"Stand-in for the licence of {name}\n", **recipes})
    payloads.make(package)
    content = lzma.compress(deb.tar({f"/{stem}/{path}": item for path, item in package.files.items()}, ""), preset=0)
    path = f"{name}/{PLATFORM}/{stem}.tar.xz"
    write(root / path, content)
    digests = {kind: hashlib.new(kind, content).hexdigest() for kind in ("sha256", "md5")}
    return {"relative_path": path, **digests, "size": str(len(content))}


def _recipes(product: dict[str, Any], release: dict[str, Any], name: str) -> dict[str, str]:
    recipes = dict(product["files"].get(name, {}))
    for part, whole in product.get("split_from", {}).items():
        if whole == name and part not in release["components"]:
            recipes.update(product["files"][part])
    return recipes


def _release(root: Path, title: str, product: dict[str, Any], release: dict[str, Any], payloads: Payloads) -> None:
    variables = {**spec.load("variables.yml")["all"], **release["vars"]}
    parts = variables["V"].split(".")[:3]
    variables.update(zip("XYZ", parts, strict=True))
    labels = {} if "unlabelled" in release else {"release_label": ".".join(parts), "release_product": title}
    manifest = {"release_date": release["date"], **labels}
    for name, version in spec.fill(release["components"], variables).items():
        own = {"NAME": name, "SHORT": name.removeprefix("lib"), "OWN": version, "OWN_X": version.split(".")[0]}
        recipes = spec.fill(_recipes(product, release, name), {**variables, **own, "NVCC": version})
        entry = manifest[name] = {"name": name, "license": title, "version": version}
        if "cuda" in release:
            entry["cuda_variant"] = release["cuda"]
            entry[PLATFORM] = {
                f"cuda{major}": _archive(root, name, f"{version}_cuda{major}", recipes, payloads)
                for major in release["cuda"]
            }
        else:
            entry[PLATFORM] = _archive(root, name, version, recipes, payloads)
    write(root / f"redistrib_{'.'.join(parts)}.json", json.dumps(manifest, indent=4))


def build(out: Path, payloads: Payloads) -> None:
    for title, product in spec.load("archives.yml").items():
        for release in product["releases"]:
            _release(out / f"compute/{title}/redist", title, product, release, payloads)
