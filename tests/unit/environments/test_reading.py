"""From what users type to requirements, and to the builds that the planner chooses."""

import random

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.environments import read_environments

from .site import frameworks

PATH = "/opt/envs/train"


def one(value):
    return read_environments({PATH: value})[0]


@pytest.mark.parametrize(
    "typed",
    [
        "torch>=2.7,<2.9\nnumpy",
        "\ufeff# ours\r\nTorch >= 2.7, < 2.9  # why\r\n\r\nNumPy\r\n",
        ["torch>=2.7", "<2.9", "numpy"],
        ["numpy", None, "torch>=2.7,\\\n<2.9"],
        "torch>=2.7,<2.9, numpy",
        '["torch>=2.7,<2.9", "numpy"]',
        {"requirements": ["torch>=2.7,<2.9", "numpy", "-i https://me:pw@pypi.example/simple"], "python": "auto"},
    ],
)
def test_spellings_of_one_request(typed):
    assert one(typed).digest == one(["torch>=2.7,<2.9", "numpy"]).digest
    assert {row.name for row in one(typed).requirements} == {"torch", "numpy"}


def test_the_digest_follows_what_is_installed_and_not_a_password():
    urls = ("me:one@example.com/a-1-py3-none-any.whl", "me:two@example.com/a-1-py3-none-any.whl", "example.com/a-2.zip")
    first, second, third = (one(f"a @ https://{url}").digest for url in urls)
    assert first == second != third
    assert one("a").digest != one({"requirements": "a", "python": "3.12"}).digest
    # Hosts and lockfiles have it, so it must not change.
    assert one(["torch==2.8", "numpy"]).digest.startswith("2ce92ee4d301d374")


def test_the_whole_variable_as_text():
    (found,) = read_environments("{/opt/envs/train/: [torch==2.8, numpy]}")
    assert (found.path, len(found.requirements)) == (PATH, 2)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("-r other.txt", "option -r"),
        ("--target=/etc", "option --target"),
        ("numpy --no-binary :all:", "option --no-binary"),
        ("-e git+https://me:s3cret@example.com/a.git", "option -e"),
        ("--trusted-host example.com", "option --trusted-host"),
        ("- numpy", "starts with -"),
        ("--extra-index-url https://me:s3cret@example.com/simple", "second index"),
        (["-i https://a.example/simple", "-i https://b.example/simple"], "second index"),
        ("--index-url ftp://me:s3cret@example.com", "not a usable URL"),
        ("https://me:s3cret@example.com/a.whl", "a line with a URL"),
        ("a @ file:///home/mallory/a", "not a requirement"),
        ("./project", "not a requirement"),
        ("requirements.txt", "give its text"),
        ("torch torchvision", "one on each line"),
        ("numpy; nonsense", "bad requirement for numpy"),
        ("n\0u\0m\0", "UTF-16"),
        ([1], "not pip requirements"),
        ("a" * 1001, "over 1000"),
        ("a\n" * 500_001, "longer than"),
        ({"requirement": "a"}, "Use the keys"),
        ({"python": 3.1}, '"3.10"'),
        ({"state": "gone"}, "present, absent"),
        (["torch==2.5", "torch==2.8"], "a path of its own"),
        ("torch==2.8+rocm6", "names no CUDA build"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_refused(typed, words):
    with pytest.raises(Refusal) as refusal:
        frameworks({PATH: typed})
    assert words in str(refusal.value) and "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    "value",
    [
        ["/opt/a"],
        {"/": "a"},
        {"envs/a": "a"},
        {"/opt/a b": "a"},
        {"/opt/$(id)": "a"},
        {"/opt/a": "a", "/opt/a/": "b"},
        {"/opt/a": "a", "/opt/a/b": "b"},
        {f"/opt/{number}": "a" for number in range(17)},
    ],
)
def test_bad_paths(value):
    with pytest.raises(Refusal, match="gpufleet_environments"):
        read_environments(value)


def test_damaged_text_gives_requirements_or_a_refusal():
    chance, accepted = random.Random(20), 0
    for _ in range(1500):
        text = list("torch[a]>=2.7 ; os_name=='posix'\nb @ https://h/b.zip\nc==1 --hash=sha256:ab\n-i https://h/simple")
        for _ in range(chance.randint(1, 3)):
            text[chance.randrange(len(text))] = chance.choice(["", *"-\n\r\t\x0b\x1c\x85 \\#;,[@"])
        try:
            found = one("".join(text))
        except Refusal:
            continue
        accepted += 1
        assert all(
            row.text[0].isalnum() and row.line.isprintable() and " -" not in row.text for row in found.requirements
        )
    assert accepted > 50


@pytest.mark.parametrize(
    ("requirements", "general", "expected"),
    [
        ("PyTorch 2.8", None, [("torch", ["2.8.0"], None)]),
        (
            ["torch==2.8", "--extra-index-url https://download.pytorch.org/whl/cu126"],
            None,
            [("torch", ["2.8.0"], "12.6")],
        ),
        ("numpy", "torch==2.7", [("torch", ["2.7.0"], None)]),
        ("torch", "torch==2.7.1+cu128", [("torch", ["2.7.0"], "12.8")]),
        ("torch==2.8", "torch==2.7", [("torch", ["2.8.0"], None)]),
        ("torch==2.8.0+cpu", "torch==2.7", []),
        (["torch", "-i https://download.pytorch.org/whl/cpu"], None, []),
        ("jax[cpu]", None, []),
        ({"requirements": "torch", "state": "absent"}, None, []),
    ],
)
def test_the_frameworks_of_an_environment(requirements, general, expected):
    own = [row for row in frameworks({PATH: requirements}, general) if row["environment"] == PATH]
    assert [(row["name"], row["releases"], row["cuda"]) for row in own] == expected
