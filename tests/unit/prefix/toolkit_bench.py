"""A mirror and a prefix for the tests of the toolkit's methods."""

import contextlib
import os
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.context import RunContext
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.upstreams import Location

from .conftest import without_stamps


def snapshot(top):
    def content(path):
        return os.readlink(path) if path.is_symlink() else without_stamps(path) if path.is_file() else None

    return {str(path.relative_to(top)): content(path) for path in top.rglob("*")}


class Bench:
    def __init__(self, top):
        self.top = top
        self.mirror = top / "mirror"
        self.home = top / "软件 dir" / "cuda"
        self.requests, self.fetched = [], []
        self.url = ""

    def context(self, dry=False, architecture="x86_64"):
        return RunContext(dry, Location(self.url), architecture, cache=str(self.top / "cache"), retries=0)


@contextlib.contextmanager
def serving(top):
    bench = Bench(top)

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=bench.mirror)

        def log_request(self, *_):
            bench.requests.append(self.path)
            bench.fetched += [self.path] * (self.command == "GET")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        bench.url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield bench
        finally:
            server.shutdown()
