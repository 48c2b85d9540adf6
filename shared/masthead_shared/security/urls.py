"""Redacts URLs to their scheme, host and port.

Cameras put passwords in the user info, the path and the query, and a stream key is an ordinary path.
"""

import re

_SCHEME = r"(?:[a-z][a-z0-9+]{0,15}://|(?:rtsps?|rtmps?|https?|udp|srt):/)"
"""The single-slash form matches a URL that was converted to a `Path`."""
_URL = re.compile(rf"\s*({_SCHEME})([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_URL_IN_TEXT = re.compile(rf"{_SCHEME}\S*?(?=[:.,;'\")]*(?:\s|$))", re.IGNORECASE)
_CREDENTIALS_WITHOUT_SCHEME = re.compile(r"[^/\\:]{2,}:.*@", re.DOTALL)
_HOST_AND_PORT = re.compile(r"([\w.-]*|\[[0-9a-fA-F:.]+\])(:\d{1,5})?")
_REDACTED = "***"


def is_url(location: object) -> bool:
    return bool(_URL.fullmatch(str(location)))


def redact_location(location: object) -> str:
    """Return `location` redacted for messages, logs and output files. A file path is returned unchanged."""
    url = _URL.fullmatch(str(location))
    if url is None:
        return _REDACTED if _CREDENTIALS_WITHOUT_SCHEME.match(str(location)) else str(location)
    scheme, authority, remainder = url.groups()
    host = authority.rpartition("@")[2]
    # If the password contains a slash, the host cannot be identified.
    if "@" in remainder or not _HOST_AND_PORT.fullmatch(host):
        return scheme + _REDACTED
    return f"{scheme}{host}/{_REDACTED}" if remainder.strip("/") else scheme + host


def redact_urls(text: str) -> str:
    """Redact the URLs in arbitrary text, such as a library's error. A URL ends at the next whitespace."""
    return _URL_IN_TEXT.sub(lambda url: redact_location(url[0]), text)


def derive_stream_name(url: str) -> str:
    """Return a name for the stream and its output directory, such as `rtsp-10.0.0.5-8554`."""
    return re.sub(r"[^\w.]+", "-", redact_location(url)).strip("-.")
