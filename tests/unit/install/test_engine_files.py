"""An engine's configuration keeps its links and attributes while our runtime comes and goes."""

import os
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containers import configs, engines
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system import ledger

from tests.unit.prefix.conftest import snapshot
from tests.unit.system.attributes import acl_with_reader, attributes, restrict
from tests.unit.system.shell import installer_on

THEIRS = {"docker": '{\n  "default-runtime": "crun"\n}\n', "containerd": "version = 2\n"}


@pytest.fixture(params=THEIRS)
def engine(request):
    return request.param


@pytest.fixture
def path(tmp_path, monkeypatch):
    (tmp_path / "etc").mkdir()
    monkeypatch.setattr(ledger, "RECORD_PATH", str(tmp_path / "state/installed.json"))
    monkeypatch.setattr(Machine, "find_program", lambda *_: None)
    for name in ("DOCKER_CONFIG", "CONTAINERD_CONFIG"):
        monkeypatch.setattr(configs, name, str(tmp_path / "etc/config"))
    return tmp_path / "etc/config"


def converge(engine, wanted):
    without_systemd = SimpleNamespace(run=lambda *_: SimpleNamespace(stdout=""))
    ledger = installer_on(shell=without_systemd).ledger
    if engine == "docker":
        edit = configs.docker_edit(ledger, wanted, as_default=True)
    else:
        edit = configs.containerd_edit(ledger, wanted, as_default=True, named=False)
    engines.apply_edit(ledger, edit)
    ledger.save()
    return ledger.changes


@pytest.mark.parametrize("form", ["acl", "link", "hard link", "default acl"])
def test_a_file_of_the_sites(engine, path, form):
    real = path.with_name("real") if "link" in form else path
    real.write_text(THEIRS[engine])
    if form == "default acl":
        os.setxattr(path.parent, "system.posix_acl_default", acl_with_reader())
    else:
        restrict(real)
    if "link" in form:
        (os.symlink if form == "link" else os.link)(real, path)
    before = attributes(real), snapshot(path.parent)
    assert converge(engine, True) and not converge(engine, True)
    assert "nvidia" in real.read_text() and path.samefile(real) and attributes(real) == before[0]
    converge(engine, False)
    assert path.samefile(real) and (attributes(real), snapshot(path.parent)) == before


def test_a_link_that_led_nowhere_does_so_again(engine, path):
    path.symlink_to("real")
    assert converge(engine, True) and not converge(engine, True)
    assert "nvidia" in path.with_name("real").read_text()
    converge(engine, False)
    assert snapshot(path.parent) == {"config": "real"}


def test_a_file_that_the_site_has_moved_behind_a_link_stays(engine, path):
    converge(engine, True)
    path.rename(path.with_name("real"))
    path.symlink_to("real")
    converge(engine, True)
    converge(engine, False)
    assert "nvidia" not in path.read_text()
