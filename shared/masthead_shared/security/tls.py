"""Loads the TLS certificates and keys that settings name."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from masthead_shared.errors import MastheadError

_EXCLUDED_VERIFY_FLAGS = ssl.VERIFY_X509_STRICT
"""Python enables this flag by default. It rejects a CA certificate without a keyUsage extension, which
`openssl req -x509` omits. Signatures, validity periods and host names are verified without it."""
_PKCS12_SUFFIXES = (".p12", ".pfx")


@dataclass(frozen=True)
class TlsPasswords:
    """Each is empty for a file that is not encrypted."""

    ca: str = field(repr=False)
    key: str = field(repr=False)


class TlsFiles(Protocol):
    @property
    def tls_ca_file(self) -> Path | None: ...

    @property
    def tls_certificate_file(self) -> Path | None: ...

    @property
    def tls_key_file(self) -> Path | None: ...


def create_client_context(files: TlsFiles, section: str) -> ssl.SSLContext:
    """Create a client context from the `tls_*_file` fields of the settings section named `section`."""
    return load_tls_context(section, files.tls_ca_file, files.tls_certificate_file, files.tls_key_file)


def load_tls_context(
    section: str,
    ca_file: Path | None,
    certificate_file: Path | None = None,
    key_file: Path | None = None,
    passwords: TlsPasswords | None = None,
) -> ssl.SSLContext:
    """Create a client context that verifies the server's certificate and host name.

    `ca_file` replaces the system's trust store. Servers call this to validate their files at startup.
    With `passwords`, the key may be encrypted, and the other two files may be PKCS#12.
    """
    current_paths = [ca_file]
    try:
        if passwords and ca_file and ca_file.suffix.lower() in _PKCS12_SUFFIXES:
            from masthead_shared.security.pkcs12 import read_certificates  # lazy: it loads a second OpenSSL

            context = ssl.create_default_context(cadata=read_certificates(ca_file, passwords.ca))
        else:
            context = ssl.create_default_context(cafile=ca_file)
        current_paths = [certificate_file, key_file]
        if passwords and certificate_file and certificate_file.suffix.lower() in _PKCS12_SUFFIXES:
            from masthead_shared.security.pkcs12 import load_identity

            load_identity(context, certificate_file, passwords.key)
        elif certificate_file:
            # Without a password argument, OpenSSL prompts on the terminal for an encrypted key.
            context.load_cert_chain(certificate_file, key_file, password=passwords.key if passwords else "")
    except (OSError, ValueError) as error:
        path_list = ", ".join(str(path) for path in current_paths if path)
        resolution = (
            "Use PEM or PKCS#12 files, and check `tls_ca_password` and `tls_key_password`."
            if passwords
            else "Use PEM files and a key with no password."
        )
        raise MastheadError(
            f"The TLS files in [{section}] cannot be loaded ({path_list}): "
            f"{getattr(error, 'strerror', error)}. {resolution}"
        ) from error
    context.verify_flags &= ~_EXCLUDED_VERIFY_FLAGS
    return context


def read_tls_files(
    section: str, ca_file: Path | None, certificate_file: Path | None, key_file: Path | None
) -> tuple[bytes | None, bytes | None, bytes | None]:
    """Return the files' contents in argument order, validated first because gRPC only logs invalid PEM."""
    load_tls_context(section, ca_file, certificate_file, key_file)
    paths = ca_file, certificate_file, key_file or certificate_file
    ca_pem, certificate_pem, key_pem = (path.read_bytes() if path else None for path in paths)
    return ca_pem, certificate_pem, key_pem
