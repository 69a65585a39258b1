"""Only the places that docs/architecture.md lists delete, overwrite or start a program by themselves."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
WRITES, STARTS = "deletes or overwrites", "starts a program"
CALLS = {
    WRITES: r"os\.(remove|renames?|replace|f?truncate)|shutil\.(rmtree|move|copy2?|copyfile|copytree)"
    r"|.*\.(unlink|write_text|write_bytes|atomic_move|extractall)|os\.O_(WRONLY|RDWR)",
    STARTS: r"os\.(system|popen|exec\w+|spawn\w+|posix_spawnp?)|subprocess\.(run|Popen|call|check_\w+|get\w+)"
    r"|.*\.(run_command|_low_level_execute_command)",
}
TASKS = "file|copy|template|command|shell|raw|script|unarchive|get_url|lineinfile|blockinfile|replace"


def names_in(node):
    if isinstance(node, ast.Attribute):
        return [ast.unparse(node)]
    if isinstance(node, ast.ImportFrom):
        return [f"{node.module}.{alias.name}" for alias in node.names]
    if isinstance(node, ast.Call) and re.fullmatch(r"(.*\.)?(fd)?open", ast.unparse(node.func)):
        modes = [part.value for part in (*node.args, *(row.value for row in node.keywords)) if hasattr(part, "kind")]
        return ["os.O_WRONLY" for mode in modes if re.fullmatch(r"[wa][b+]*|rb?\+b?", str(mode))]
    return ["os.unlink"] if isinstance(node, ast.Constant) and node.value in ("rm", "mv", "cp") else []


def actions_of(source):
    names = {name for node in ast.walk(ast.parse(source)) for name in names_in(node)}
    return {kind for kind, calls in CALLS.items() if any(re.fullmatch(calls, name, re.DOTALL) for name in names)}


def listed(kind):
    """The files in the last column of the table. Its last row is for programs."""
    section = (ROOT / "docs/architecture.md").read_text().partition("## Who may change what")[2].partition("\n## ")[0]
    rows = [line.split("|")[-2] for line in section.splitlines() if line.startswith("|")]
    names = set()
    for row in rows[-1:] if kind == STARTS else rows[:-1]:
        for folder, stems in re.findall(r"`([\w/]+)/\{?([\w,/]+)\}?\.(?:py|yml)`", row):
            names |= {f"{folder}/{stem}" for stem in stems.split(",")}
    return names


@pytest.fixture(scope="module")
def found():
    places = {}
    for path in (ROOT / "plugins").rglob("*.py"):
        name = str(path.relative_to(ROOT / "plugins").with_suffix("")).removeprefix("module_utils/")
        places[name] = actions_of(path.read_text())
    for path in (*(ROOT / "roles").rglob("*.yml"), *(ROOT / "playbooks").rglob("*.yml")):
        if re.search(rf"ansible\.(builtin|legacy)\.({TASKS}):", path.read_text()):
            places[str(path.relative_to(ROOT).with_suffix(""))] = {WRITES}
    return places


@pytest.mark.parametrize("kind", CALLS)
def test_the_table_lists_every_such_file_and_no_other(found, kind):
    assert {name for name, kinds in found.items() if kind in kinds} == listed(kind)


@pytest.mark.parametrize(
    ("source", "kinds"),
    [
        ("os.unlink(path)", {WRITES}),
        ("from shutil import rmtree", {WRITES}),
        ("Path(path).open(mode='wb')", {WRITES}),
        ("shell.run('rm', path)", {WRITES}),
        ("partial(subprocess.run, command)", {STARTS}),
        ("files.write(path, open(path, 'rb').read().replace(a, b)); shell.run('true')", set()),
    ],
)
def test_a_new_call_is_seen(source, kinds):
    assert actions_of(source) == kinds


@pytest.mark.parametrize("folder", ["_driver", "_containers", "_cuda", "_packages", "_uninstall", "_upgrade"])
def test_installers_are_given_their_host(folder):
    """Or they could not run on a scratch root. Those of `_driver` and `_containers` have only the host's paths."""
    calls = r"\bMachine\(" + (r"|os\.path\.(l?exists|is\w+|realpath)" if folder in ("_driver", "_containers") else "")
    paths = list((ROOT / "plugins/module_utils" / folder).rglob("*.py"))
    assert paths and [path.name for path in paths if re.search(calls, path.read_text())] == []
