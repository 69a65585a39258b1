"""An environment's facts against the variables and the lockfile."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._environments.component import EnvironmentsComponent
from ansible_collections.gpufleet.nvidia.plugins.module_utils._formats.lockfile import LockedStack, Release
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.environments import read_environments

PATH = "/opt/envs/train"
DIGEST = read_environments({PATH: "numpy"})[0].digest
FOUND = {"path": PATH, "requirements": DIGEST, "packages": {"numpy": "2.1.3"}, "changes": []}
RELEASE = Release("3.11", components=("numpy==2.1.3",), sha256=DIGEST)


def locked(**changes):
    return LockedStack("kind", add_ons={"environments": {PATH: replace(RELEASE, **changes)}})


@pytest.mark.parametrize(
    ("asked", "found", "lock", "words"),
    [
        ("numpy", [FOUND], None, None),
        ("numpy", [FOUND], locked(), None),
        ("numpy", [FOUND], LockedStack(), None),
        ("numpy", [], None, "is missing"),
        ("numpy", [{**FOUND, "requirements": None}], None, "lost its Python"),
        ("numpy<2", [FOUND], None, "other requirements"),
        ("numpy", [{**FOUND, "changes": ["numpy is missing"]}], None, "numpy is missing"),
        ({"state": "absent"}, [FOUND], None, "no longer asked for"),
        ("numpy", [FOUND], locked(components=("numpy==2.2.0",)), "lacks the locked numpy==2.2.0"),
        ("numpy", [FOUND], locked(components=("-e /tmp",)), "not name==version"),
        ("numpy", [FOUND], locked(sha256="0" * 64), "than it was locked with"),
        ("numpy", [FOUND], LockedStack("kind"), "not in the lockfile"),
    ],
)
def test_differences(asked, found, lock, words):
    options, facts = (
        {"state": "present", "environments": {PATH: asked}},
        {"gpus": [{}], "record": {"environments": found}},
    )
    messages = [row.message for row in EnvironmentsComponent().drift(options, facts, lock)]
    assert [words in message for message in messages] == ([True] if words else [])
