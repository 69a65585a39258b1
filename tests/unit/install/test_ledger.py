"""The install record, and files that we write and take back."""

import json

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._apply import ledger as ledger_module
from ansible_collections.gpufleet.nvidia.plugins.module_utils._apply.ledger import File, Ledger, text_file
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.record import load_record


@pytest.fixture(autouse=True)
def record(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger_module, "RECORD_PATH", str(tmp_path / "state/installed.json"))
    return tmp_path / "state/installed.json"


def test_a_later_run_takes_back_what_we_wrote_and_only_that(tmp_path):
    (tmp_path / "theirs").write_bytes(b"caf\xe9\n")
    first = Ledger(dry=False)
    for name in ("new/file", "theirs", "edited"):
        first.put("driver", str(tmp_path / name), text_file("ours\n"))
    (tmp_path / "edited").write_text("by hand\n")

    second = Ledger(dry=False)
    second.drop_all("driver")
    second.save()

    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "theirs": b"caf\xe9\n",
        "edited": b"by hand\n",
    }
    assert "edited" in second.warnings[0]


def test_a_dry_run_foretells_once_and_writes_nothing(tmp_path):
    ledger = Ledger(dry=True)
    assert [ledger.put("driver", str(tmp_path / "file"), File(b"x")) for _ in range(2)] == [True, False]
    assert list(tmp_path.iterdir()) == []


def test_a_savepoint_restores_files_and_record(tmp_path):
    ledger = Ledger(dry=False)
    restore = ledger.savepoint()
    ledger.put("shared", str(tmp_path / "new/file"), File(b"x"))
    restore()
    assert (list(tmp_path.iterdir()), ledger.changes) == ([], [])


def test_a_private_file_shows_in_no_diff_and_no_record(tmp_path, record):
    ledger = Ledger(dry=False)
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
