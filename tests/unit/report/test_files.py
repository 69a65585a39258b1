import csv
import errno
import json
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.data import render_csv
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.files import RENDERERS, write_files
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.options import read_options

from tests.unit.system.attributes import attributes, restrict

from .sample import facts, fleet_of

DEFAULTS = {"dir": "out", "formats": ["json"], "fail_on": "never", "title": "Fleet", "groups": []}


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\r=1"])
def test_a_formula_stays_text(name):
    _, row = csv.reader(render_csv(fleet_of({name: facts()})).splitlines())
    assert row[0].startswith("'")


@pytest.mark.parametrize("hosts", [{}, {"a\udc80": facts(version="\udc80")}])
def test_an_empty_fleet_and_broken_text_can_be_written(tmp_path, hosts):
    written = write_files(fleet_of(hosts), tmp_path / "new" / "dir", list(RENDERERS))
    assert [path.name for path in written] == ["report.json", "report.csv", "report.html"]
    assert [host["name"] for host in json.loads(written[0].read_text())["hosts"]] == list(hosts)


def test_a_failed_write_keeps_the_earlier_report(tmp_path, monkeypatch):
    def disk_full(_fleet):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "report.json").write_text("earlier")
    monkeypatch.setitem(RENDERERS, "html", disk_full)
    with pytest.raises(Refusal, match="No space left"):
        write_files(fleet_of({}), tmp_path, ["json", "html"])
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"report.json": "earlier"}


def test_a_private_report_stays_private(tmp_path):
    (tmp_path / "report.csv").touch(0o600)
    (path,) = write_files(fleet_of({}), tmp_path, ["csv"])
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_report_keeps_its_link_and_its_readers(tmp_path):
    served = tmp_path / "served.json"
    served.write_text("earlier")
    before = restrict(served)
    (tmp_path / "report.json").symlink_to(served)
    write_files(fleet_of({}), tmp_path, ["json"])
    assert (json.loads(served.read_text())["hosts"], attributes(served)) == ([], before)


@pytest.mark.parametrize(
    ("name", "given", "field", "expected"),
    [
        ("formats", "HTML, csv,html", "formats", ["html", "csv"]),
        ("formats", "['json', 'csv']", "formats", ["json", "csv"]),
        ("formats", "none", "formats", []),
        ("fail_on", " Errors", "fail_on", "error"),
        ("fail_on", True, "fail_on", "warning"),
        ("fail_on", False, "fail_on", None),
        ("dir", "~/out", "directory", Path.home() / "out"),
    ],
)
def test_options_as_people_type_them(name, given, field, expected):
    assert getattr(read_options({**DEFAULTS, name: given}, ["all"]), field) == expected


@pytest.mark.parametrize(("name", "given"), [("formats", "pdf"), ("fail_on", "fatal"), ("groups", "x"), ("dir", "")])
def test_a_bad_option_is_named(name, given):
    with pytest.raises(Refusal, match=f"gpufleet_report_{name}"):
        read_options({**DEFAULTS, name: given}, ["all"])
