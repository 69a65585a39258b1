"""Mirrors, source entries and keys."""

import random
import subprocess
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.systems import find_system
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._formats.apt_sources import parse_sources, without
from ansible_collections.gpufleet.nvidia.plugins.module_utils._formats.openpgp import armor, split_keys
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.upstreams import (
    is_nvidia_repository,
    read_upstreams,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._secrets import redact

VENDOR_KEYS = Path(__file__).resolve().parents[4] / "shared/reference/data/repo"
NOBLE = find_system("ubuntu", "24.04")
HOST = "developer.download.nvidia.com"
PATH = "compute/cuda/repos/ubuntu2404/x86_64"


@pytest.mark.parametrize(
    ("mirror", "system", "architecture", "key"),
    [
        (None, NOBLE, "x86_64", f"https://{HOST}/{PATH}/3bf863cc.pub"),
        ("", find_system("almalinux", "9.5"), "aarch64", f"https://{HOST}/compute/cuda/repos/rhel9/sbsa/D42D0685.pub"),
        (" China ", NOBLE, "x86_64", f"https://developer.download.nvidia.cn/{PATH}/3bf863cc.pub"),
        ("HTTP://m.example:81/nv/", NOBLE, "x86_64", f"http://m.example:81/nv/{PATH}/3bf863cc.pub"),
        (f"https://m.example/{PATH}/", NOBLE, "x86_64", f"https://m.example/{PATH}/3bf863cc.pub"),
        ({"nvidia": "file:///srv/nv"}, NOBLE, "x86_64", f"file:///srv/nv/{PATH}/3bf863cc.pub"),
    ],
)
def test_where_the_key_is(mirror, system, architecture, key):
    assert read_upstreams(mirror, None, True).nvidia(system, architecture).key_urls[0].url == key


def test_credentials_are_split_off_and_never_shown():
    location = read_upstreams("https://me:p@ss%2F@m.example", None, True).nvidia(NOBLE, "x86_64").location
    assert (location.url, location.username, location.password) == (f"https://m.example/{PATH}", "me", "p@ss/")
    assert (
        redact("see https://me:p@ss@m.example/a and http://b/c@d")
        == "see https://********@m.example/a and http://b/c@d"
    )


@pytest.mark.parametrize(
    "mirror",
    [
        "m.example",
        "https://m.example/a b",
        "https://m.example\ngpgcheck=0",
        "https://u:secret%0A@m",
        "https://u:secret/x@m",
        "ftp://m",
        "https://" + "a" * 2000,
        {"nvida": "https://m"},
    ],
)
def test_bad_mirrors_are_refused_without_being_quoted(mirror):
    with pytest.raises(Refusal, match="gpufleet_mirror") as refusal:
        read_upstreams(mirror, None, True)
    assert "secret" not in str(refusal.value)


def test_a_signed_link_is_not_shown():
    assert redact("got https://m/a.tgz?token=s3cret&x=1 twice") == "got https://m/a.tgz?******** twice"


def test_fingerprints_as_gpg_prints_them():
    typed = "eb69 3b30 35cd 5710 e231  e123 a4b4 6996 3bf8 63cc"
    assert read_upstreams(None, typed, True).fingerprints == {"nvidia": typed.replace(" ", "").upper()}
    with pytest.raises(Refusal, match="40 hex"):
        read_upstreams(None, "3BF863CC", True)


@pytest.mark.parametrize(
    ("name", "text", "found"),
    [
        ("a.list", f"deb [signed-by=/k.gpg] https://{HOST}/{PATH}/ /", True),
        ("a.list", f"  deb http://{HOST.upper()}//{PATH} ./ # note\r", True),
        ("a.list", f"deb https://{HOST}/compute/cuda/repos ubuntu2404/x86_64/", True),
        ("a.list", f'deb "https://user:pw@site.example/nvidia/{PATH}" /', True),
        ("a.sources", f"Types: deb\r\n# note\r\nURIs: https://{HOST}/{PATH}/\r\nSuites: /\r", True),
        ("a.sources", f"Types: deb\nURIs:\n https://other.example\n https://{HOST}/{PATH}\nSuites: ./", True),
        ("a.list", f"# deb https://{HOST}/{PATH}/ /", False),
        ("a.list", f"deb https://{HOST}/compute/cuda/repos/ubuntu2204/x86_64/ /", False),
        ("a.sources", f"Enabled: no\nTypes: deb\nURIs: https://{HOST}/{PATH}/\nSuites: /", False),
    ],
)
def test_an_entry_is_known_in_any_spelling_and_can_be_left_out_alone(name, text, found):
    other = (
        "deb http://o.example s main"
        if name == "a.list"
        else "Types: deb\nURIs: http://o.example\nSuites: s\nComponents: main"
    )
    text = f"{other}\n\n{text}\n"
    sources = parse_sources(name, text)
    nvidia = [source for source in sources if is_nvidia_repository(source.url("amd64"), NOBLE, "x86_64")]
    rest = [source for source in sources if source not in nvidia]
    assert bool(nvidia) == found
    assert [source.uri for source in parse_sources(name, without(text, nvidia, rest))] == [
        source.uri for source in rest
    ]


@pytest.fixture(scope="module")
def keyring():
    """Debian's or Ubuntu's own: real keys, with subkeys and signatures."""
    return max(
        Path("/usr/share/keyrings").glob("*-archive-keyring.gpg"), key=lambda path: path.stat().st_size
    ).read_bytes()


def test_fingerprints_and_armor_agree_with_gpg(keyring, tmp_path):
    def by_gpg(data):
        command = ["gpg", "--homedir", tmp_path, "--with-colons", "--show-keys"]
        lines = subprocess.run(command, input=data, capture_output=True, check=True).stdout.decode().splitlines()
        return [
            after.split(":")[9]
            for line, after in zip(lines, lines[1:])
            if line.startswith("pub") and after.startswith("fpr")
        ]

    keys = split_keys(keyring)
    assert len(keys) > 1 and set(by_gpg(keyring)) <= set(keys)
    for fingerprint in by_gpg(keyring):
        assert by_gpg(armor(keys[fingerprint])) == [fingerprint]
        assert split_keys(armor(keys[fingerprint]).replace(b"\n", b"\r\n")) == {fingerprint: keys[fingerprint]}


@pytest.mark.skipif(not VENDOR_KEYS.is_dir(), reason="NVIDIA's public keys are not at hand")
def test_nvidias_real_keys():
    assert list(split_keys((VENDOR_KEYS / "cuda-archive-keyring.gpg").read_bytes())) == [NOBLE.fingerprint]
    assert list(split_keys((VENDOR_KEYS / "nvidia_packaging_key.asc").read_bytes())) == [
        "AE09FE4BBD223A84B2CCFCE3F60F4B3D7FA2AF80"
    ]


def test_a_damaged_key_never_passes(keyring):
    fingerprint, key = next(iter(split_keys(keyring).items()))
    chance = random.Random(3)
    assert split_keys(b"<html>Please log in</html>") == {}
    for _ in range(300):
        damaged = bytearray(key)
        damaged[chance.randrange(3, 40)] ^= chance.randrange(1, 256)
        assert fingerprint not in split_keys(bytes(damaged))
        assert split_keys(key[: chance.randrange(1, 40)]) == {}
