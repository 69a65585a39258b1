"""Installs a newer Python on EL8, from the host's own repositories and with nothing but its shell."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable, Mapping
from typing import Any

from ..module_utils._download.network import proxy_environment
from ..module_utils._errors import Refusal, tail
from ..module_utils._retry import MAX_PAUSE

# As EL8 has them from 8.10, 8.8 and 8.4. Each lies beside the system's own Python, which dnf goes on using.
PACKAGES = ("python3.12", "python3.11", "python39")
_LOCKED = 200  # dnf's exit status under exit_on_lock
_FIX = "Correct the error above and run again, or run `dnf install python3.12` there."

Run = Callable[[str, "bytes | None"], Mapping[str, Any]]  # a command and its standard input, as root


class PythonPackage:
    def __init__(self, run: Run, options: Mapping[str, Any]) -> None:
        self._run, self._options = run, options
        self._proxy = proxy_environment(options["proxy"], options["no_proxy"])

    def find(self) -> str:
        if self._options["bundle"]:
            raise Refusal(
                "This host needs Python 3.9 or newer before it can read a bundle, and has none.",
                "Install python3.12 there from EL8's AppStream, which is on its DVD image too.",
            )
        names = self._dnf("--quiet", "repoquery", "--available", "--queryformat", "%{name}\\n", *PACKAGES).split()
        for package in PACKAGES:
            if package in names:
                return package
        raise Refusal(
            f"This host needs Python 3.9 or newer, and its repositories have none of {', '.join(PACKAGES)}.",
            "Enable AppStream with `dnf config-manager --set-enabled appstream`, or install a Python there.",
        )

    def install(self, package: str) -> None:
        # These Pythons need a newer expat than a stock image has, and their packages do not say so.
        if self._run("rpm --query --quiet expat", None)["rc"] == 0:
            self._dnf("--setopt=install_weak_deps=0", "upgrade", "expat")
        self._dnf("--setopt=install_weak_deps=0", "install", package)

    def _dnf(self, *arguments: str) -> str:
        lines, command = ["export LC_ALL=C"], shlex.join(["dnf", "--assumeyes", "--setopt=exit_on_lock=1", *arguments])
        # Through standard input, since a proxy's password must not show in the process list.
        lines += [f"read -r {name}; export {name}" for name in self._proxy]
        secrets = "".join(f"{value}\n" for value in self._proxy.values()).encode() or None
        if ca_path := self._options["ca_path"]:
            lines += [
                "ca=$(mktemp); trap 'rm -f \"$ca\"' EXIT",
                f'{{ cat {shlex.quote(ca_path)} || exit; echo; cat /etc/pki/tls/certs/ca-bundle.crt; }} >"$ca"',
            ]
            command += ' --setopt=sslcacert="$ca"'
        script = shlex.join(["/bin/sh", "-c", "\n".join([*lines, command])])
        deadline, failures = time.monotonic() + self._options["lock_timeout"], 0
        while (answer := self._run(script, secrets))["rc"]:
            failures += answer["rc"] != _LOCKED
            if time.monotonic() > deadline if answer["rc"] == _LOCKED else failures > self._options["retries"]:
                said = tail(f"{answer['stdout']}\n{answer['stderr']}")
                raise Refusal(f"This host needs Python 3.9 or newer, and dnf cannot get one:\n{said}\n", _FIX)
            time.sleep(min(2**failures, MAX_PAUSE))
        return str(answer["stdout"])
