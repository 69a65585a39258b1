"""A site's key for signing modules, kept where DKMS finds it for every later kernel."""

from __future__ import annotations

import re

from .._download.private_files import require_key_file
from .._errors import Refusal
from .._formats.install_record import DRIVER
from .._options.tables.driver import DriverSettings
from .._packages.installer import Installer
from .._plan.driver_origin import enrolment_steps
from .._probe.kernel import signing
from .._probe.machine import Machine
from .._system.ledger_files import File, read_file, text_file

MAX_BYTES = 1 << 16
_PAIR = ("/etc/dkms/gpufleet-signing.key", "/etc/dkms/gpufleet-signing.der")
_SETTINGS = "/etc/dkms/framework.conf.d/gpufleet-signing.conf"
_RSA_MODULUS = re.compile(rb"\x02\x82[\x01-\x04]\x01\x00(.{256,1024}?)\x02\x03\x01\x00\x01", re.DOTALL)


def signing_files(installer: Installer, settings: DriverSettings) -> dict[str, File]:
    """Checks the pair, and that Secure Boot trusts it. Changes nothing."""
    if not settings.signing_key or not settings.signing_certificate:
        return {}
    machine, fixed_place = installer.machine, installer.system.dkms_key_is_fixed
    key_path, certificate_path = installer.system.dkms_key_pair if fixed_place else _PAIR
    key = _read(machine, "nvidia_driver_signing_key", settings.signing_key, key_path)
    given = _read(machine, "nvidia_driver_signing_certificate", settings.signing_certificate, certificate_path)
    certificate = signing.as_der(given)
    _check_pair(key, certificate)
    if installer.host.system.secure_boot and not signing.is_enrolled(machine, certificate):
        raise Refusal(
            "Secure Boot is on, and nvidia_driver_signing_certificate is not enrolled, so the module would not load.",
            f"{enrolment_steps('CERTIFICATE.der')} Then run again."
            " `openssl x509 -in CERTIFICATE.pem -outform DER -out CERTIFICATE.der` converts a PEM file.",
        )
    files = {key_path: File(key, 0o600), certificate_path: File(certificate)}
    always = 'try_sign_modules="true"\n'  # newer releases of DKMS do not sign in a chroot, where images are built
    pair = "" if fixed_place else f'mok_signing_key="{key_path}"\nmok_certificate="{certificate_path}"\n'
    files[_SETTINGS] = text_file(pair + always)
    present = read_file(machine, key_path) if fixed_place else None
    if present and present.data != key and key_path not in installer.ledger.record.entry(DRIVER).files:
        raise Refusal(
            f"DKMS on this system signs only with {key_path}, which is another key.",
            f"Enrol {certificate_path} and give no key, or move both files away.",
        )
    return files


def _read(machine: Machine, name: str, value: str, kept: str) -> bytes:
    """A file that has gone since an earlier run is taken from the copy that we kept."""
    if "-----BEGIN" in value:
        data = value.replace("\\n", "\n").replace("\r", "").encode() + b"\n"
    elif value.startswith("/"):
        path = value if machine.exists(value) else kept
        require_key_file(name, machine.path(path))
        data = machine.read_bytes(path, MAX_BYTES + 1)
    else:
        data = b""
    if not 0 < len(data) <= MAX_BYTES:
        raise Refusal(
            f"{name} is neither PEM text nor a file on this host of up to {MAX_BYTES >> 10} KiB.",
            "Give its absolute path on the host, or its text, as from the lookup ansible.builtin.file.",
        )
    return data


def _check_pair(key: bytes, certificate: bytes) -> None:
    if b"ENCRYPTED" in key or not re.search(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----\n", key.replace(b"\r", b"")):
        raise Refusal(
            "nvidia_driver_signing_key is not a PEM private key, or has a passphrase, which DKMS cannot ask for.",
            "Convert it with `openssl pkey`, and keep it in Ansible Vault.",
        )
    if not re.match(rb"\x30\x82..\x30\x82", certificate, re.DOTALL):
        raise Refusal("nvidia_driver_signing_certificate is not an X.509 certificate.", "Give it as PEM or DER.")
    modulus = _RSA_MODULUS.search(certificate)
    # One file may hold the certificate too.
    key_alone = re.sub(rb"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----", b"", key)
    if modulus and modulus.group(1) not in signing.as_der(key_alone):
        raise Refusal(
            "nvidia_driver_signing_key and nvidia_driver_signing_certificate are not a pair.",
            "Give a key and the certificate that was made from it.",
        )
