"""A private CA made with OpenSSL's default extensions, and a server certificate that it signs."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

_NEW_KEY_OPTIONS = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


@dataclass(frozen=True)
class CertificateChain:
    ca_file: Path
    """Has no keyUsage extension, so `ssl.VERIFY_X509_STRICT` rejects it."""
    server_file: Path
    """The private key and a certificate that is valid for 127.0.0.1 only."""


def create_certificate_chain(directory: Path) -> CertificateChain:
    openssl = shutil.which("openssl") or pytest.skip("openssl is not on PATH")
    (directory / "server.ext").write_text("subjectAltName=IP:127.0.0.1\n")
    for arguments in (
        f"req -x509 {_NEW_KEY_OPTIONS} -days 2 -subj /CN=test-ca -keyout ca.key -out ca.pem",
        f"req -new {_NEW_KEY_OPTIONS} -subj /CN=test-server -keyout server.key -out server.csr",
        "x509 -req -in server.csr -CA ca.pem -CAkey ca.key -set_serial 1 -days 2 -extfile server.ext "
        "-out server.crt",
    ):
        subprocess.run([openssl, *arguments.split()], cwd=directory, check=True, capture_output=True)
    server_file = directory / "server.pem"
    server_file.write_text((directory / "server.key").read_text() + (directory / "server.crt").read_text())
    return CertificateChain(directory / "ca.pem", server_file)
