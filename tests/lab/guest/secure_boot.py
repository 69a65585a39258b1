"""The firmware's variables and the kernel's check of a module's signature. As a program: enrol a certificate."""

from __future__ import annotations

import hashlib
import struct
import subprocess
import tempfile
import uuid
from pathlib import Path

from . import machine

EFI = Path("/sys/firmware/efi")
ENROLLED = Path("/var/lib/lab/mok")
SHIM = "605dab50-e046-4300-abb6-3dd810dd8b23"
X509 = "a5c059a1-94e4-4aa7-87b5-ab155c2bf072"
ATTRIBUTES = bytes([6, 0, 0, 0])
MARK = b"~Module signature appended~\n"


def _openssl(*argv: str, given: bytes = b"") -> bytes:
    return subprocess.run(["openssl", *argv], input=given, capture_output=True, check=True).stdout


def _enrol(der: bytes) -> None:
    ENROLLED.mkdir(exist_ok=True)
    (ENROLLED / hashlib.sha256(der).hexdigest()).write_bytes(der)


def _signature_list(der: bytes) -> bytes:
    entry = uuid.UUID(SHIM).bytes_le + der
    return uuid.UUID(X509).bytes_le + struct.pack("<III", 28 + len(entry), 0, len(entry)) + entry


def show() -> None:
    enabled = machine.hardware()["secure_boot"]
    (EFI / "efivars").mkdir(parents=True, exist_ok=True)
    (EFI / "efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c").write_bytes(ATTRIBUTES + bytes([enabled]))
    if enabled and not ENROLLED.exists():  # shim always lists its vendor's certificate
        request = "req -x509 -newkey ed25519 -nodes -keyout /dev/null -outform DER -subj /CN=shim-vendor"
        _enrol(_openssl(*request.split()))
    if lists := b"".join(_signature_list(file.read_bytes()) for file in sorted(ENROLLED.glob("*"))):
        (EFI / f"efivars/MokListRT-{SHIM}").write_bytes(ATTRIBUTES + lists)


def accepts(module: Path) -> bool:
    data = module.read_bytes()
    if not data.endswith(MARK):
        return b"\0signer=" in data  # see kobuild.kernel_module
    signed = data[: -len(MARK) - 12]
    (length,) = struct.unpack(">I", data[-len(MARK) - 4 : -len(MARK)])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "content").write_bytes(signed[:-length])
        keys = (_openssl("x509", "-inform", "DER", "-in", str(file)) for file in ENROLLED.glob("*"))
        Path(folder, "keys").write_bytes(b"".join(keys))
        verify = f"cms -verify -binary -noverify -inform DER -content {folder}/content -certfile {folder}/keys"
        try:
            _openssl(*verify.split(), given=signed[-length:])
        except subprocess.CalledProcessError:
            return False
    return True


def main(argv: list[str]) -> int:
    given = Path(argv[0]).read_bytes()
    _enrol(_openssl("x509", "-inform", "PEM" if b"-----BEGIN" in given else "DER", "-outform", "DER", given=given))
    show()
    return 0
