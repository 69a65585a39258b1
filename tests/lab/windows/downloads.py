"""NVIDIA's downloads for Windows: zips and manifests in NVIDIA's layouts, and a server for them.

The layouts are those of NVIDIA's manifests and of the recipes that unpack these zips. Nothing comes from our catalog.
"""

from __future__ import annotations

import hashlib
import io
import json
import struct
import threading
import zipfile
from collections.abc import Mapping
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Files = Mapping[str, "bytes | str"]
PLATFORM = "windows-x86_64"


def zipped(files: Files, top: str = "", compression: int = zipfile.ZIP_DEFLATED) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", compression) as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(f"{top}/{name}" if top else name)
            archive.writestr(member, content, compression)
    return data.getvalue()


def program(cpu: int = 0x8664, size: int = 5000) -> bytes:
    """The headers of a DLL whose one section ends with the file."""
    header = b"MZ".ljust(0x3C, b"\0") + struct.pack("<I4sHH12xH2x", 0x40, b"PE", cpu, 1, 0)
    return (header + struct.pack("<16xII16x", size - 512, 512)).ljust(size, b"\1")


def cudnn_files(version: str, dlls: str = "bin", libraries: str = "lib/x64") -> dict[str, bytes | str]:
    major, minor, patch = version.split(".")[:3]
    defines = f"#define CUDNN_MAJOR {major}\r\n#define CUDNN_MINOR {minor}\r\n#define CUDNN_PATCHLEVEL {patch}\r\n"
    headers = {"cudnn.h": defines} if major == "7" else {"cudnn.h": "#pragma once\r\n", "cudnn_version.h": defines}
    of_9 = ["_graph", "_ops", "_heuristic", "_engines_precompiled", "_engines_runtime_compiled"]
    parts = ["", *{"7": [], "8": ["_ops_infer", "_cnn_infer"], "9": of_9}[major]]
    return {
        "LICENSE": "terms",
        f"{libraries}/cudnn.lib": f"import library of {version}",
        **{f"include/{name}": text for name, text in headers.items()},
        **{f"{dlls}/cudnn{part}64_{major}.dll": f"MZ cudnn{part} {version}" for part in parts},
    }


def toolkit_parts(release: str) -> dict[str, dict[str, bytes | str]]:
    major, minor = map(int, release.split(".")[:2])
    dlls = "bin/x64" if major >= 13 else "bin"
    parts: dict[str, dict[str, bytes | str]] = {
        "cuda_nvcc": {"bin/nvcc.exe": f"MZ nvcc {release}", "bin/nvcc.profile": "TOP = $(_HERE_)/..\r\n"},
        "cuda_cudart": {
            f"{dlls}/cudart64_{major}.dll": f"MZ cudart {release}",
            "include/cuda.h": f"#define CUDA_VERSION {major * 1000 + minor * 10}\r\n",
            "lib/x64/cudart.lib": "import library",
        },
        "libcublas": {f"{dlls}/cublas64_{major}.dll": "MZ cublas", "include/cublas.h": "#pragma once"},
        "nsight_systems": {"nsight-systems/nsys.exe": "MZ"},
        "visual_studio_integration": {"visual_studio_integration/MSBuildExtensions/CUDA.props": "<Project/>"},
    }
    if major < 13:
        parts["cuda_demo_suite"] = {"demo_suite/deviceQuery.exe": "MZ", "demo_suite/bandwidthTest.exe": "MZ"}
    return {name: {"LICENSE": f"terms of {name}", **files} for name, files in parts.items()}


def _entry(folder: Path, path: str, files: Files, compression: int) -> dict[str, str]:
    data = zipped(files, Path(path).stem, compression)
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    (folder / path).write_bytes(data)
    return {"relative_path": path, "sha256": hashlib.sha256(data).hexdigest(), "size": str(len(data))}


def publish_toolkit(root: Path, release: str, parts: Mapping[str, Files] | None = None) -> None:
    folder, manifest = root / "compute/cuda/redist", dict[str, Any](release_label=release)
    for name, files in (parts or toolkit_parts(release)).items():
        path = f"{name}/{PLATFORM}/{name}-{PLATFORM}-{release}-archive.zip"
        manifest[name] = {"version": release, PLATFORM: _entry(folder, path, files, zipfile.ZIP_DEFLATED)}
    (folder / f"redistrib_{release}.json").write_text(json.dumps(manifest))


def publish_cudnn(root: Path, version: str, cuda_majors: list[int], files: Files | None = None) -> None:
    folder, builds = root / "compute/cudnn/redist", {}
    dlls = "bin/x64" if tuple(map(int, version.split("."))) >= (9, 18) else "bin"
    for cuda in cuda_majors:
        path = f"cudnn/{PLATFORM}/cudnn-{PLATFORM}-{version}_cuda{cuda}-archive.zip"
        builds[f"cuda{cuda}"] = _entry(folder, path, files or cudnn_files(version, dlls), zipfile.ZIP_STORED)
    manifest = {"cudnn": {"version": version, PLATFORM: builds}}
    (folder / f"redistrib_{version.rpartition('.')[0]}.json").write_text(json.dumps(manifest))


class _Handler(SimpleHTTPRequestHandler):
    server: Server

    def send_head(self) -> Any:
        self.server.requests.append(self.path)
        if self.server.authorization not in (None, self.headers["Authorization"]):
            return self.send_error(401)
        if self.server.failures:
            return self.send_error(self.server.failures.pop())
        self.path = self.path.removeprefix(self.server.url)  # as a proxy, it is given the whole URL
        return super().send_head()

    def log_message(self, *args: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, root: Path) -> None:
        super().__init__(("127.0.0.1", 0), partial(_Handler, directory=str(root)))
        self.root, self.url = root, f"http://127.0.0.1:{self.server_port}"
        self.requests: list[str] = []
        self.failures: list[int] = []  # the statuses of the next requests
        self.authorization: str | None = None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
