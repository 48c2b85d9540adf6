"""A listener on a non-loopback address requires authentication or an explicit opt-out."""

from contextlib import suppress
from ipaddress import ip_address

from masthead_shared.errors import MastheadError


def is_loopback(host: str) -> bool:
    """`localhost` is the only accepted host name, because DNS results can change."""
    with suppress(ValueError):
        return ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


def check_exposure(setting: str, host: str, *, is_protected: bool, resolution: str) -> None:
    """`is_protected` means that callers are authenticated, or that the operator has opted out."""
    if not is_protected and not is_loopback(host):
        raise MastheadError(
            f"{setting}: {host!r} accepts remote connections without authentication. {resolution}"
        )
