"""Authenticated encryption under random secrets. Import it lazily, because it loads a second OpenSSL."""

import base64
import hashlib
from collections.abc import Iterable
from contextlib import suppress

from cryptography.fernet import Fernet, InvalidToken


def encrypt_text(text: str, secret: bytes) -> bytes:
    return _create_cipher(secret).encrypt(text.encode())


def decrypt_text(token: bytes, secrets: Iterable[bytes]) -> str | None:
    """Return None unless one of `secrets` encrypted `token`."""
    for secret in secrets:
        with suppress(InvalidToken):
            return _create_cipher(secret).decrypt(token).decode()
    return None


def _create_cipher(secret: bytes) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(secret).digest()))
