"""The install record, and files that we write and take back."""

import hashlib
import json
import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containers.configs import Edit
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containers.engines import apply_edit
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._formats.install_record import load_record
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system import ledger as ledger_module
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system.ledger import Ledger
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system.ledger_files import File, link, text_file
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system.shell import Result

from tests.unit.system.attributes import attributes, restrict
from tests.unit.system.shell import SHELL, installer_on


@pytest.fixture(autouse=True)
def record(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger_module, "RECORD_PATH", str(tmp_path / "state/installed.json"))
    monkeypatch.setattr(ledger_module, "_SECRET_PATH", str(tmp_path / "state/digest.key"))
    return tmp_path / "state/installed.json"


def test_a_later_run_takes_back_what_we_wrote_and_only_that(tmp_path):
    (tmp_path / "theirs").write_bytes(b"caf\xe9\n")
    first = Ledger(Machine(), SHELL, dry=False)
    for name in ("new/file", "theirs", "edited"):
        first.put("driver", str(tmp_path / name), text_file("ours\n"))
    (tmp_path / "edited").write_text("by hand\n")

    second = Ledger(Machine(), SHELL, dry=False)
    second.drop_all("driver")
    second.save()

    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "theirs": b"caf\xe9\n",
        "edited": b"by hand\n",
    }
    assert "edited" in second.warnings[0]


def test_a_dry_run_predicts_once_and_writes_nothing(tmp_path):
    ledger = Ledger(Machine(), SHELL, dry=True)
    assert [ledger.put("driver", str(tmp_path / "file"), File(b"x")) for _ in range(2)] == [True, False]
    assert list(tmp_path.iterdir()) == []


def test_a_savepoint_restores_files_and_record(tmp_path):
    ledger = Ledger(Machine(), SHELL, dry=False)
    restore = ledger.savepoint()
    ledger.put("shared", str(tmp_path / "new/file"), File(b"x"))
    restore()
    assert (list(tmp_path.iterdir()), ledger.changes) == ([], [])


def test_a_private_file_shows_in_no_diff_and_no_record(tmp_path, record):
    ledger = Ledger(Machine(), SHELL, dry=False)
    ledger.put("shared", str(tmp_path / "auth"), text_file("hunter2", private=True))
    assert (tmp_path / "auth").stat().st_mode & 0o777 == 0o600
    assert "hunter2" not in json.dumps(ledger.diffs) + record.read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 2}', "newer release"),
        ("", "damaged"),
        ("[]", "damaged"),
        ('{"format": 1, "components": {"driver": {"packages": "gcc"}}}', "damaged"),
    ],
)
def test_other_records_are_refused(text, cause):
    with pytest.raises(Refusal, match=cause):
        load_record(text, "here")


def run(action, *arguments):
    ledger = Ledger(Machine(), SHELL, dry=False)
    getattr(ledger, action)("driver", *(str(item) if isinstance(item, Path) else item for item in arguments))
    ledger.save()
    return ledger


def named_copy(ledger):
    (name,) = re.findall(r"/\S+\.save", " ".join(ledger.warnings))
    return Path(name)


@pytest.mark.parametrize("private", [False, True])
def test_an_edit_stays_in_force_until_other_content_is_needed(tmp_path, private):
    path = tmp_path / "unit"
    run("put", path, text_file("timeout=1\n", private))
    path.write_text("timeout=2\n")
    assert (run("put", path, text_file("timeout=1\n", private)).changes, path.read_text()) == ([], "timeout=2\n")

    dry = Ledger(Machine(), SHELL, dry=True)
    dry.put("driver", str(path), text_file("timeout=3\n", private))
    assert not named_copy(dry).exists()
    real = run("put", path, text_file("timeout=3\n", private))
    assert (named_copy(real).read_text(), real.warnings) == ("timeout=2\n", dry.warnings)
    assert path.read_text().endswith("timeout=3\n")


def test_a_module_setting_may_be_added_to_and_is_not_overruled(tmp_path):
    path, file = tmp_path / "etc/modprobe.d/ours.conf", text_file("options nvidia A=1\n")
    run("put", path, file)
    path.write_bytes(file.data + b"options nvidia B=1\n")
    assert run("put", path, file).changes == []
    path.write_text("options nvidia A=2\n")
    assert (named_copy(run("put", path, file)).read_text(), path.read_bytes()) == ("options nvidia A=2\n", file.data)


@pytest.mark.parametrize("ours", [False, True])
def test_an_interrupted_write_is_not_taken_for_an_edit(tmp_path, monkeypatch, ours):
    path = tmp_path / "unit"
    run("put", path, text_file("first\n")) if ours else path.write_text("theirs")
    real = ledger_module.write_file
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(ledger_module, "write_file", lambda to, *a, **k: 1 / 0 if to == str(path) else real(to, *a, **k))
        run("put", path, text_file("second\n"))
    assert (run("put", path, text_file("second\n")).warnings, path.read_text()[-7:]) == ([], "second\n")


def test_an_edited_private_file_is_not_deleted(tmp_path, record):
    for name in ("edited", "ours"):
        run("put", tmp_path / name, text_file("hunter2", private=True))
    assert hashlib.sha256((tmp_path / "ours").read_bytes()).hexdigest() not in record.read_text()
    (tmp_path / "edited").write_text("another password")
    run("drop_all")
    assert os.listdir(tmp_path) == ["edited"]


@pytest.mark.parametrize(("added", "stays"), [("", False), ("machine site login a password b\n", True)])
def test_a_private_file_of_an_earlier_release(tmp_path, record, added, stays):
    path = tmp_path / "auth.conf"
    path.write_text(f"# Managed by gpufleet.nvidia.\nmachine https://mirror login me password hunter2\n{added}")
    path.chmod(0o600)
    record.parent.mkdir()
    record.write_text(json.dumps({"format": 1, "components": {"driver": {"files": {str(path): "private"}}}}))
    run("drop_all")
    assert path.exists() == stays


@pytest.mark.parametrize("ours", [text_file("ours\n"), File(b"key", 0o600), File(b"script", 0o755)])
@pytest.mark.parametrize("restricted", [False, True])
def test_a_displaced_file_comes_back_as_it_was(tmp_path, record, ours, restricted):
    path = tmp_path / "theirs"
    path.write_text("their secret")
    before = restrict(path) if restricted else attributes(path)
    run("put", path, ours)
    assert path.read_bytes() == ours.data and path.stat().st_mode & 0o100 == ours.mode & 0o100
    assert not (restricted and "their secret" in record.read_text())
    assert not (ours.private and path.stat().st_mode & 0o004)
    run("drop_all")
    assert (path.read_text(), attributes(path), os.listdir(tmp_path)) == ("their secret", before, ["theirs"])


def test_links_stay_or_come_back(tmp_path):
    (tmp_path / "real").write_text("theirs")
    links = {"through": "real", "masked": os.devnull, "wants": "/gone"}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
        run("put", tmp_path / name, link("/ours") if name == "wants" else text_file("ours\n"))
    assert {name: os.readlink(tmp_path / name) for name in links} == {**links, "wants": "/ours"}
    assert (tmp_path / "real").read_text().endswith("ours\n")
    run("drop_all")
    assert {name: os.readlink(tmp_path / name) for name in links} == links
    assert (tmp_path / "real").read_text() == "theirs"


def test_what_an_edited_file_displaced_is_not_lost(tmp_path):
    path = tmp_path / "file"
    path.write_text("theirs")
    run("put", path, text_file("ours\n"))
    path.write_text("edited")
    assert (named_copy(run("drop_all")).read_text(), path.read_text()) == ("theirs", "edited")


def test_our_own_rewrite_keeps_what_the_site_set_on_the_file(tmp_path):
    path = tmp_path / "a/b/file"
    run("put", path, text_file("first\n"))
    before = restrict(path)
    assert (run("put", path, text_file("second\n")).warnings, attributes(path)) == ([], before)
    run("drop_all")
    assert os.listdir(tmp_path) == []


def test_a_staged_file_does_not_reach_the_hosts_own(tmp_path):
    (tmp_path / "host.repo").write_text("the host's")
    (tmp_path / "staged.repo").symlink_to(tmp_path / "host.repo")
    ledger_module.write_file(str(tmp_path / "staged.repo"), File(b"staged"))
    assert [(tmp_path / name).read_text() for name in ("host.repo", "staged.repo")] == ["the host's", "staged"]


def test_an_engines_settings_keep_their_readers(tmp_path):
    path = tmp_path / "daemon.json"
    path.write_text("{}")
    before = restrict(path)
    installer = installer_on(shell=SimpleNamespace(run=lambda *_: Result(0, "", "")))
    apply_edit(installer.ledger, Edit("docker", str(path), b'{"runtimes": {}}'))
    assert (path.read_text(), attributes(path)) == ('{"runtimes": {}}', before)
