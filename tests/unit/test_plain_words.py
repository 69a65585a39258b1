"""Names, comments and messages use words that an operator can look up."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DIALECT = re.compile(
    r"wish|shel(f|ves)|stash|(?<![a-z])mend|foret[eo]l|fores(ee|aw)|rehears|migrant|(old|new) side\b", re.IGNORECASE
)
# Users write these, or journals store them.
KEPT = {
    "plugins/action/nvidia_bundle.py": r'"wishes"',
    "plugins/modules/nvidia_bundle.py": r"^ *wishes:",
    "plugins/module_utils/_bundle/request.py": r'"wishes"',
    "plugins/plugin_utils/_bundle/nodes.py": r'"wishes"',
    "plugins/plugin_utils/_bundle/builders.py": r'"wishes"',
    "plugins/module_utils/_options/tables/bundle.py": r'"wishes"|[OC]\(wishes\)',
    "plugins/module_utils/_upgrade/digests.py": r'"\w*Wish"',
    "plugins/module_utils/_upgrade/journal.py": r"^ *stash:",
}
JOURNAL_FIELD = r"\.stash\b"


@pytest.mark.parametrize("folder", ["plugins", "roles", "playbooks"])
def test_no_private_dialect(folder):
    paths = [path for path in (ROOT / folder).rglob("*") if path.is_file() and path.suffix != ".pyc"]
    assert paths
    found = []
    for path in paths:
        name = str(path.relative_to(ROOT))
        kept = KEPT.get(name, JOURNAL_FIELD)
        lines = [name, *path.read_text().splitlines()]
        found += [f"{name}: {line.strip()}" for line in lines if DIALECT.search(re.sub(kept, "", line))]
    assert found == []
