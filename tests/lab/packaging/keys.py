"""The lab's own signing keys. They stand in for NVIDIA's, the distributions' and EPEL's."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..cache import cached
from ..system import run, write

_INSTALLERS = (f"{product}-local-{kind}" for product in ("cuda", "cudnn", "driver") for kind in ("deb", "rpm"))
OWNERS = ("nvidia", "distro", "epel", "container", *_INSTALLERS)


@contextmanager
def _home() -> Iterator[str]:
    # Not in the cache: the path of the agent's socket has to be short.
    with tempfile.TemporaryDirectory() as home:
        try:
            yield home
        finally:
            run("gpgconf", "--homedir", home, "--kill", "all", check=False)


def _generate(out: Path) -> None:
    with _home() as home:
        gpg = ["gpg", "--homedir", home, "--batch", "--pinentry-mode", "loopback", "--passphrase", ""]
        for owner in OWNERS:
            user = f"gpufleet lab stand-in <{owner}@lab.invalid>"
            run(*gpg, "--quick-generate-key", user, "rsa2048", "sign", "never")
            listing = run(*gpg, "--with-colons", "--list-keys", user).stdout
            write(out / f"{owner}.fpr", listing.split("\nfpr:")[1].lstrip(":").split(":")[0])
            run(*gpg, "--output", out / f"{owner}.gpg", "--export", user)
            run(*gpg, "--output", out / f"{owner}.asc", "--armor", "--export", user)
        run(*gpg, "--output", out / "secret.gpg", "--export-secret-keys")


def folder() -> Path:
    return cached("keys", OWNERS, _generate)


def fingerprint(owner: str) -> str:
    return (folder() / f"{owner}.fpr").read_text()


class Signer:
    def __init__(self, home: str, owner: str) -> None:
        self._home = home
        self._key = fingerprint(owner)

    def sign(self, source: Path, target: Path, *how: str) -> None:
        gpg = ["gpg", "--homedir", self._home, "--batch", "--digest-algo", "SHA512"]
        run(*gpg, "--local-user", self._key, "--output", target, *how, source)

    def sign_rpms(self, rpms: list[Path]) -> None:
        macros = [f"_gpg_name {self._key}", f"_gpg_path {self._home}", "__gpg /usr/bin/gpg"]
        run("rpmsign", "--addsign", *(f"--define={macro}" for macro in macros), *rpms)


@contextmanager
def signers() -> Iterator[dict[str, Signer]]:
    with _home() as home:
        run("gpg", "--homedir", home, "--batch", "--import", folder() / "secret.gpg")
        yield {owner: Signer(home, owner) for owner in OWNERS}
