"""Settings of the console and the feeds."""

from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from masthead_shared.settings import Section

MIN_SECRET_LENGTH = 16


def _validate_secret(token: SecretStr) -> SecretStr:
    text = token.get_secret_value()
    if len(text.rpartition(":")[2]) < MIN_SECRET_LENGTH or not all(
        "!" <= character <= "~" for character in text
    ):
        raise ValueError(
            f"a secret needs {MIN_SECRET_LENGTH} or more ASCII characters without spaces. "
            "Make one with `openssl rand -hex 16`"
        )
    return token


def _validate_webhook_url(url: SecretStr) -> SecretStr:
    text = url.get_secret_value()
    try:
        parts = urlsplit(text)
        is_valid = (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and "@" not in parts.netloc
        )
    except ValueError:
        is_valid = False
    if not is_valid or not all("!" <= character <= "~" for character in text):
        raise ValueError("must be an http:// or https:// URL in ASCII, without a user name or a password")
    return url


Token = Annotated[SecretStr, AfterValidator(_validate_secret)]


class GatewaySettings(Section):
    host: str = "127.0.0.1"
    """Listen address of the console. A non-loopback address requires tokens or `proxy_secret`."""
    port: int = Field(8080, ge=0, le=65535)
    """Listen port. 0 selects a free port."""
    operator_tokens: tuple[Token, ...] = ()
    """Tokens that may submit verdicts. With `NAME:SECRET`, verdicts record that name. If no token and no
    proxy is configured, a token is generated and printed at each start."""
    viewer_tokens: tuple[Token, ...] = ()
    """Tokens with read-only access."""
    proxy_secret: Token | None = None
    """Trust the user header of a proxy that sends this secret in `X-Masthead-Proxy-Secret`."""
    proxy_user_header: str = "X-Forwarded-User"
    """The header in which the proxy sends the user name."""
    proxy_groups_header: str = "X-Forwarded-Groups"
    """The header in which the proxy sends the user's groups, separated by commas."""
    proxy_operator_group: str = Field("masthead-operators", min_length=1)
    """Members of this group are operators. The proxy's other users are viewers."""
    tls_certificate_file: Path | None = None
    """Serve HTTPS with this PEM certificate."""
    tls_key_file: Path | None = None
    """The PEM private key of `tls_certificate_file`, if that file does not contain it."""
    tile_url: str | None = Field(None, pattern=r"^https?://[A-Za-z0-9.:\[\]-]+/\S*\{z\}\S*$")
    """URL template of the chart's map tiles, as `https://HOST/{z}/{x}/{y}.png`. If unset, browsers contact
    only the gateway."""
    tile_credit: str = ""
    """The attribution that the map tiles require."""
    drift_m_s: float = Field(0.5, ge=0, le=10)
    """Growth rate of the circle around a last known position. Raise it for strong currents or wind: the
    circle is then more likely to contain the person, and larger to search."""
    keep_h: float = Field(12, gt=0)
    """Retention of ended flights and their alerts. People stay until closed. Raising it costs memory."""
    history_size: int = Field(5000, ge=0)
    """Objects whose alerts, thumbnails and verdicts stay searchable and exportable after `keep_h`. Those
    without a verdict are deleted first. Each costs about 20 kB of memory and of journal."""
    evidence_megabytes: int = Field(128, ge=0)
    """Storage for the whole frames in which alerts were raised. The oldest are deleted first. A cluster's
    are in Redis, and its fuser reads this setting too."""
    labels: tuple[str, ...] = ("boat", "float")
    """Classes that operators can assign, in addition to `fuser.person_labels` and those of current tracks."""
    webhook_url: Annotated[SecretStr, AfterValidator(_validate_webhook_url)] | None = None
    """Post each alert to this URL as JSON. Unset sends nothing."""
    webhook_token: Token | None = None
    """The bearer token that is sent to `webhook_url`."""
    recall_h: float = Field(1, gt=0)
    """Hours of tracks that a cluster's gateway reads at start-up to restore the searched area. Raising it
    slows start-up."""
    look_alike_distance: float = Field(0.6, ge=0, le=2)
    """An unknown object within this appearance distance of a dismissed one gets a lower priority; 0
    disables this. Raising it deprioritizes more objects, including less similar ones."""
    pace_recordings: bool = True
    """Limit `masthead run --console` to real-time speed for recordings."""

    @property
    def evidence_bytes(self) -> int:
        return self.evidence_megabytes * 1_000_000

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.tls_key_file and not self.tls_certificate_file:
            raise ValueError("`tls_key_file` is set without a certificate. Set `tls_certificate_file`")
        if set(self.operator_tokens) & set(self.viewer_tokens):
            raise ValueError(
                "a token is in both `operator_tokens` and `viewer_tokens`. Use one token for each role"
            )
        return self


class CotSettings(Section):
    destination: str | None = Field(None, pattern=r"^(tcp|tls|udp)://([\w.-]+|\[[0-9A-Fa-f:.]+\]):\d{1,5}$")
    """The Cursor-on-Target receiver, as `tcp://`, `tls://` or `udp://HOST:PORT`. Unset disables CoT."""
    tls_ca_file: Path | None = None
    """CA certificates to trust instead of the system's, as PEM or as a `.p12` trust store."""
    tls_ca_password: SecretStr | None = None
    """The password of a `.p12` trust store."""
    tls_server_name: str | None = Field(None, pattern=r"^\w[\w.-]*$")
    """The name that the server's certificate must have. Unset uses the host of `destination`."""
    tls_certificate_file: Path | None = None
    """The client certificate, which a TAK server requires, as PEM or as a `.p12` file with its key."""
    tls_key_password: SecretStr | None = None
    """The password of the client's `.p12` file or encrypted PEM key."""
    tls_key_file: Path | None = None
    """The PEM private key of `tls_certificate_file`, if that file does not contain it."""
    interval_s: float = Field(2, ge=0.2, le=60)
    """Interval between updates of a marker. Raising it saves bandwidth and increases marker lag."""
    stale_s: float = Field(30, ge=5, le=86_400)
    """Time without an update after which a marker is stale. Raising it hides a failed connection for
    longer."""
    last_known_stale_s: float = Field(3600, ge=5, le=604_800)
    """Replaces `stale_s` for a person's last known position, which should outlast a failed connection."""
    person_type: str = Field("a-n-S", pattern=r"^[\w.-]+$")
    """The CoT type of a person. The default is neutral, on the sea surface."""
    object_type: str = Field("a-u-S", pattern=r"^[\w.-]+$")
    """The CoT type of any other object. The default is unknown, on the sea surface."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.destination and not 0 < int(self.destination.rpartition(":")[2]) <= 65535:
            raise ValueError(f"the port of `destination` ({self.destination}) must be from 1 to 65535")
        has_files = self.tls_ca_file or self.tls_certificate_file or self.tls_key_file
        if has_files and not (self.destination or "tls:").startswith("tls:"):
            raise ValueError(
                f"TLS files are set, but `destination` is {self.destination}. Use a tls:// destination"
            )
        if self.interval_s * 2 > min(self.stale_s, self.last_known_stale_s):
            raise ValueError(
                f"`interval_s` ({self.interval_s:g}) is over half of `stale_s` or `last_known_stale_s`, "
                "so markers could go stale between updates. Lower `interval_s`"
            )
        return self
