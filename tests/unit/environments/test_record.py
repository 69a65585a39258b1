"""An environment's record, which its owner can write."""

from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._environments.install import read_ours
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal

SAMPLE = (Path(__file__).parents[1] / "released/environment-record-1.json").read_text()


def read(folder, text):
    (folder / ".gpufleet-venv/current").mkdir(parents=True)
    (folder / ".gpufleet-venv/current/gpufleet.json").write_text(text)
    return read_ours(str(folder))


def test_format_1_opens(tmp_path):
    made = read(tmp_path, SAMPLE)
    assert (list(map(str, made.builds)), made.packages["torch"]) == (["torch 2.8 for CUDA 12.8"], "2.8.0+cu128")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"format": 1', '"format": 2', "newer release"),
        ("5f0c2a9e", "../../etc", "damaged"),
        ('"tool"', '"--index-url"', "damaged"),
        ('"levels": 2', '"levels": "2"', "damaged"),
        ("}\n", "", "damaged"),
    ],
)
def test_what_is_not_followed(tmp_path, old, new, words):
    with pytest.raises(Refusal, match=words):
        read(tmp_path, SAMPLE.replace(old, new))
