"""A local web server, small archives, and snapshots of a prefix."""

import hashlib
import io
import itertools
import os
import re
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils import _retry
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.context import RunContext
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.upstreams import Location

LOGIN_PAGE = b"\n<!DOCTYPE html><html><body>Log in</body></html>"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def elf(machine=62, body=b""):
    return b"\x7fELF\x02\x01" + bytes(12) + machine.to_bytes(2, "little") + body


def tar_bytes(files, compression="gz"):
    """Bytes are a file, text is a symlink's target, and a mapping sets the header's fields."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=f"w:{compression}", **({"preset": 0} if compression == "xz" else {})) as tar:
        for name, content in files.items():
            entry, data = tarfile.TarInfo(name), content if isinstance(content, bytes) else b""
            entry.size, entry.mode = len(data), 0o600
            fields = {"type": tarfile.SYMTYPE, "linkname": content} if isinstance(content, str) else content
            for key, value in fields.items() if isinstance(fields, dict) else ():
                setattr(entry, key, value)
            tar.addfile(entry, io.BytesIO(data))
    return out.getvalue()


def zip_bytes(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o120777 if isinstance(content, str) else 0o100600) << 16
            archive.writestr(entry, content)
    return out.getvalue()


def write_tree(root, files):
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(content) if isinstance(content, str) else path.write_bytes(content)
    return root


def without_stamps(path):
    """A record notes when its files were written, which no two installs share."""
    data = path.read_bytes()
    return re.sub(rb'(?s)"stamps": {.*?}', b"", data) if path.parent.name == ".gpufleet" else data


def snapshot(root):
    """In the form that write_tree takes, with None for a directory."""
    return {
        str(path.relative_to(root)): os.readlink(path)
        if path.is_symlink()
        else None
        if path.is_dir()
        else without_stamps(path)
        for path in Path(root).rglob("*")
    }


def fail_at(patch, step, failure, calls):
    counter = itertools.count()

    def failing(real):
        return lambda *arguments, **options: failure() if next(counter) == step else real(*arguments, **options)

    for name in calls:
        patch.setattr(os, name, failing(getattr(os, name)))


def killed(work, step):
    """Whether the child process reached that change to the disk, and died there."""
    child = os.fork()
    if not child:
        try:
            fail_at(pytest.MonkeyPatch(), step, lambda: os._exit(9), ("rename", "unlink", "rmdir"))
            work()
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, 9)
    return code == 9


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers))
        server.on_request()
        fault = server.faults.pop(0) if server.faults else None
        body = server.files.get(self.path)
        if isinstance(fault, int) or body is None:
            self.send_error(fault if isinstance(fault, int) else 404)
        elif isinstance(body, str):
            self._answer(302, {"Location": body}, b"")
        elif self.headers["Range"] and fault != "no ranges":
            first, last = self.headers["Range"][6:].split("-")
            start, end = int(first), min(int(last or len(body)) + 1, len(body))
            span = {"Content-Range": f"bytes {start}-{end - 1}/{len(body)}"}
            self._answer(206 if start < len(body) else 416, span, body[start:end], fault)
        else:
            self._answer(200, {}, body, fault)

    def _answer(self, code, headers, body, fault=None):
        self.send_response(code)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch):
    """Starts a server. Text in its `files` is a redirect; each request takes one of its `faults`."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(_retry, "time", SimpleNamespace(sleep=lambda _: None))
    servers = []

    def start(tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.files, server.faults, server.requests, server.on_request = {}, [], [], lambda: None
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def context(tmp_path):
    """Its mirror is an empty folder until a test names a server."""
    return RunContext(False, Location((tmp_path / "mirror").as_uri()), "x86_64", cache=str(tmp_path / "缓存 cache"))


@pytest.fixture
def home(tmp_path):
    return tmp_path / "公共 software" / "cuda [12]"


@pytest.fixture
def strict_umask():
    before = os.umask(0o077)
    yield
    os.umask(before)
