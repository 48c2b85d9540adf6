"""A live source's URL, validated so that FFmpeg and the allowlist parse the same host from it."""

from urllib.parse import parse_qsl, urlsplit

from masthead_shared.errors import MastheadError
from masthead_shared.security.urls import derive_stream_name, redact_location

_DEFAULT_PORTS = {"rtsp": 554, "rtsps": 322, "rtmp": 1935, "rtmps": 443, "http": 80, "https": 443, "udp": 0}
_UDP_OPTIONS = ("sources", "pkt_size", "buffer_size", "fifo_size", "overrun_nonfatal")
"""FFmpeg parses a UDP query as options. Other options could change the address that it binds."""
_MAX_URL_LENGTH, _MAX_CREDENTIALS_LENGTH = 1000, 127
"""FFmpeg silently truncates longer values."""


class StreamUrl:
    """Only `url` and `parts` contain secrets. `repr` omits them."""

    def __init__(self, url: str) -> None:
        self._redacted, self.name = redact_location(url), derive_stream_name(url)
        scheme, _, rest = url.partition("://")
        self.scheme = scheme.lower()
        if self.scheme not in _DEFAULT_PORTS:
            raise self._build_error("has an unsupported scheme", "Use rtsp://, rtmp://, http:// or udp://")
        if not all("!" <= character <= "~" and character not in "\\#" for character in rest):
            raise self._build_error("contains a space, #, \\ or a non-ASCII character", "Percent-encode it")
        self.url = f"{self.scheme}://{rest}"
        try:
            self.parts = urlsplit(self.url)
            self.host, self.port = self.parts.hostname or "", self.parts.port or _DEFAULT_PORTS[self.scheme]
        except ValueError:  # Its message can quote a password, so it must not be chained to the error.
            self.host, self.port = "", 0
        if self.scheme == "udp" and rest.startswith(("@:", ":")):  # VLC's notation for all interfaces.
            self.host = "0.0.0.0"
        self._validate_parts()

    def __repr__(self) -> str:
        return self._redacted

    @property
    def is_http(self) -> bool:
        return self.scheme in ("http", "https")

    def _validate_parts(self) -> None:
        if not self.host or not self.port or self._redacted.endswith("://***"):
            raise self._build_error(
                "has an invalid host or port", "Percent-encode any / ? or @ in a password or key"
            )
        credentials = self.parts.netloc.rpartition("@")[0]
        if not self.is_http and (
            len(self.url) > _MAX_URL_LENGTH or len(credentials) > _MAX_CREDENTIALS_LENGTH
        ):
            limits = f"{_MAX_URL_LENGTH} characters, and {_MAX_CREDENTIALS_LENGTH} for the credentials"
            raise self._build_error("is too long", f"Use at most {limits}")
        options = {name for name, _ in parse_qsl(self.parts.query, keep_blank_values=True)}
        if self.scheme == "udp" and options - set(_UDP_OPTIONS):
            raise self._build_error("has an unsupported option", f"Use only {', '.join(_UDP_OPTIONS)}")

    def _build_error(self, cause: str, resolution: str) -> MastheadError:
        return MastheadError(f"{self}: {cause}. {resolution}.")
