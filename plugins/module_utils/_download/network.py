"""A site's proxy and private CA, for every program that downloads."""

from __future__ import annotations

import os
import re

from .._errors import Refusal
from .._options.parsing import UNSET, split_words
from .._options.upstreams import MAX_URL, read_location
from .._probe.machine import THIS_MACHINE
from .._secrets import with_login_encoded

_SYSTEM_CAS = ("/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/certs/ca-certificates.crt")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def proxy_environment(proxy: object, no_proxy: object) -> dict[str, str]:
    """Unlike a task's `environment`, which is on a command line, these show only to root and to their own user."""
    variables = {}
    text = str(proxy or "").strip()
    if text.lower() not in UNSET:
        url = text if "://" in text else f"http://{text}"
        location = read_location(url)
        if location is None or not re.fullmatch(r"https?://[^/]+", location.url):
            raise Refusal(
                "gpufleet_proxy is not a usable URL.",
                f"Give http://host:port in at most {MAX_URL} characters. Percent-encode signs in a password.",
            )
        variables = dict.fromkeys(("http_proxy", "https_proxy"), with_login_encoded(url.rstrip("/")))
    # apt, curl and Python agree on a leading dot, and not on a star before it.
    if hosts := [re.sub(r"^\*\.", ".", host) for host in split_words(no_proxy)]:
        variables["no_proxy"] = ",".join(hosts)
    return {**variables, **{name.upper(): value for name, value in variables.items()}}


def system_certificates() -> str | None:
    """For a program that would take its own list of CAs in place of the host's."""
    return next(filter(os.path.isfile, _SYSTEM_CAS), None)


def trusted_certificates(ca_path: str) -> bytes:
    """The private CA beside the host's own, since every tool takes a CA file in place of those."""
    if not os.path.isfile(ca_path):
        raise Refusal(f"ca_path {ca_path} is not on this host.", "Give the PEM file of your CA.")
    from .private_files import require_key_file

    require_key_file("gpufleet_ca_path", ca_path)
    data = THIS_MACHINE.read_bytes(ca_path)
    private = _CERTIFICATE.findall(data)  # and no key that the file may hold
    if not private and data.startswith(b"\x30\x82"):
        import ssl

        private = [ssl.DER_cert_to_PEM_cert(data).encode()]
    if not private:
        raise Refusal(f"ca_path {ca_path} holds no certificate that can be read.", "Give the PEM file of your CA.")
    system = next(filter(None, map(THIS_MACHINE.read_bytes, _SYSTEM_CAS)), b"")
    return b"\n".join([*private, *_CERTIFICATE.findall(system), b""])
