"""Reads PKCS#12 files, which the ssl module cannot."""

import secrets
import ssl
import tempfile
from pathlib import Path

from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    PrivateFormat,
    pkcs12,
)


def read_certificates(path: Path, password: str) -> str:
    """Return the certificates of a trust store as PEM. Raises OSError or ValueError."""
    _, certificate, others = pkcs12.load_key_and_certificates(path.read_bytes(), password.encode() or None)
    if not (certificates := [each for each in (certificate, *others) if each]):
        raise ValueError("it contains no certificate")
    return "".join(each.public_bytes(Encoding.PEM).decode() for each in certificates)


def load_identity(context: ssl.SSLContext, path: Path, password: str) -> None:
    """Load the key and its certificate chain into `context`. Raises OSError or ValueError."""
    key, certificate, chain = pkcs12.load_key_and_certificates(path.read_bytes(), password.encode() or None)
    if key is None or certificate is None:
        raise ValueError("it contains no private key with a certificate")
    # The ssl module reads keys only from files, so the temporary copy is encrypted.
    copy_password = secrets.token_hex().encode()
    with tempfile.TemporaryDirectory() as directory:
        copy_path = Path(directory, "identity.pem")
        copy_path.write_bytes(
            key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, BestAvailableEncryption(copy_password))
            + b"".join(each.public_bytes(Encoding.PEM) for each in (certificate, *chain))
        )
        context.load_cert_chain(copy_path, password=copy_password)
