"""A host with this machine's Python, and a server with stand-in indexes."""

import base64
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from ansible_collections.gpufleet.nvidia.plugins.module_utils._environments.component import EnvironmentsComponent
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.environments import ENVIRONMENTS_MODULE
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._frameworks import frameworks_for_host
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._variables import with_environments

from tests.lab import wheels
from tests.unit.installers.scratch_host import ScratchHost

MODULE = ENVIRONMENTS_MODULE, EnvironmentsComponent().provision


def frameworks(environments, general=None):
    return frameworks_for_host(with_environments(general, {"environments": environments}))


class Site:
    def __init__(self, folder, url, server):
        self.folder, self.url, self.server, self.requests = folder, url, server, server.requests
        self.served, self.pypi, self.path = folder / "served", folder / "served/simple", folder / "envs/train"
        self.mirror = {"pypi": f"{url}/simple", "pytorch": url}
        self.host = ScratchHost(folder / "root")

    def run(self, requirements, dry=False, host=None, **options):
        asked = {str(self.path): requirements}
        options = {"mirror": self.mirror, "retries": 0, "framework": frameworks(asked), **options}
        return (host or self.host).run(MODULE, dry=dry, environments=asked, **options)


class _Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        self.server.requests.append(self.path)
        self.path = urlsplit(self.path).path
        login = self.server.login and f"Basic {base64.b64encode(self.server.login.encode()).decode()}"
        if login and self.headers["Authorization"] != login:
            return self.send_error(401)
        return super().send_head()

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder, with_pip=False):
    wheels.add_indexes(folder / "served", with_pip)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder / "served")) as server:
        server.requests, server.login = [], None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield Site(folder, f"http://127.0.0.1:{server.server_port}", server)
        server.shutdown()
