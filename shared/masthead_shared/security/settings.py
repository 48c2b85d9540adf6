"""The TLS fields that all client sections share."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from masthead_shared.settings import Section


class TlsSettings(Section):
    tls: bool = False
    """Encrypt the connection, and verify the server's certificate and host name."""
    tls_ca_file: Path | None = None
    """PEM CA certificates to trust instead of the system's."""
    tls_certificate_file: Path | None = None
    """PEM client certificate, for a server that requires one."""
    tls_key_file: Path | None = None
    """PEM private key of that certificate, unless it is in the same file."""

    @model_validator(mode="after")
    def _require_tls_for_files(self) -> Self:
        if not self.tls and (self.tls_ca_file or self.tls_certificate_file or self.tls_key_file):
            raise ValueError("a `tls_*_file` is set but TLS is off. Set `tls` to true")
        return self
