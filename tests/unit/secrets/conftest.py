"""Runs a module in this process, on a made-up host without root that reaches only the test's own server."""

import importlib
import json
import os
import socket
import sys
import syslog
from types import SimpleNamespace

import pytest
from ansible.module_utils import basic
from ansible.module_utils.common import warnings
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.from_facts import host_from_facts
from ansible_collections.gpufleet.nvidia.plugins.module_utils._session import session
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system import ledger

from tests.unit.install.hosts import running
from tests.unit.prefix.conftest import serve, server  # noqa: F401 - fixtures


@pytest.fixture
def run_module(monkeypatch, capsys, tmp_path, server):  # noqa: F811
    """Returns the result, and as `told` all that was printed and logged."""
    logged, resolve, environment = [], socket.getaddrinfo, dict(os.environ)

    def only_our_server(host, port, *more):
        if (host, port) != server.server_address:
            raise socket.gaierror("Name or service not known")
        return resolve(host, port, *more)

    monkeypatch.setattr(socket, "getaddrinfo", only_our_server)
    monkeypatch.setattr(session.Session, "privileged", property(lambda _: False, lambda *_: None), raising=False)
    monkeypatch.setattr(session, "read_host", lambda _: host_from_facts(running("580.95.05", "A100")))
    monkeypatch.setattr(ledger, "RECORD_PATH", str(tmp_path / "installed.json"))
    monkeypatch.setattr(basic, "has_journal", False)
    monkeypatch.setattr(syslog, "syslog", lambda _, text: logged.append(text))
    monkeypatch.setattr(basic, "_ANSIBLE_PROFILE", "legacy", raising=False)

    def run(name, options):
        arguments = {"_ansible_check_mode": True, "_ansible_diff": True, **options}
        monkeypatch.setattr(basic, "_ANSIBLE_ARGS", json.dumps({"ANSIBLE_MODULE_ARGS": arguments}).encode())
        warnings._global_warnings.clear()
        logged.clear()
        try:
            with pytest.raises(SystemExit):
                importlib.import_module(f"ansible_collections.gpufleet.nvidia.plugins.modules.{name}").main()
        finally:
            os.environ.clear()  # of the proxy
            os.environ.update(environment)
        printed = capsys.readouterr()
        return SimpleNamespace(result=json.loads(printed.out), told=f"{printed.out}{printed.err}{logged}")

    return run


@pytest.fixture
def call(run_module, tmp_path, server):  # noqa: F811
    """For the modules that install. Their conda fails, and quotes its command line."""
    tool = tmp_path / "micromamba"
    tool.write_text(f"#!{sys.executable} -IS\nimport sys\nsys.exit(str(sys.argv))\n")
    tool.chmod(0o755)
    shared = {"mirror": server.url, "retries": 0, "cache_dir": f"{tmp_path}/cache", "conda_executable": str(tool)}
    return lambda name, **options: run_module(name, {**shared, **options})
