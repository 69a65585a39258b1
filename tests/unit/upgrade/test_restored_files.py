"""Files that a rollback writes back."""

from types import SimpleNamespace

from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system import files
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system.ledger_files import File
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade import snapshots as sides

from tests.unit.system.attributes import attributes, restrict


def restore(path, data):
    sides._write(Machine(), SimpleNamespace(files={str(path): sides._stored(File(data, 0o640))}), [str(path)])


def test_a_sites_link_stays(tmp_path):
    (tmp_path / "real").write_text("of the upgrade")
    (tmp_path / "link").symlink_to("real")
    restore(tmp_path / "link", b"earlier")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_text() == "earlier"


def test_an_edit_that_went_with_its_package_gets_its_readers_back(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "SAVED", str(tmp_path / "saved"))
    path = tmp_path / "site.conf"
    path.write_text("edited")
    before = restrict(path)
    files.keep_copy(str(path), apart=True)
    path.unlink()
    path.write_text("the package's")
    restore(path, b"edited")
    assert (path.read_text(), attributes(path)) == ("edited", before)
