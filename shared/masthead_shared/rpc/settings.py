"""The [grpc], [sources] and [client] sections."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from masthead_shared.security.settings import TlsSettings
from masthead_shared.service_names import SERVICE_NAMES
from masthead_shared.settings import Section

FIRST_PORT = 50051
GRPC_SERVICE_NAMES = tuple(name for name in SERVICE_NAMES if name != "gateway")
"""The services with a gRPC API, in the order of their default ports."""


def _validate_token(token: SecretStr) -> SecretStr:
    text = token.get_secret_value()
    if not (text and text.isascii() and text.isprintable() and " " not in text):
        raise ValueError("a token must be printable ASCII, with no space or line break")
    return token


Token = Annotated[SecretStr, AfterValidator(_validate_token)]


class GrpcSettings(Section):
    host: str = Field("127.0.0.1", min_length=1)
    """Listen address. A non-loopback address requires `token` or `tls_client_ca_file`."""
    port: int | None = Field(None, ge=0, le=65535)
    """Unset uses 50051 for a process with ingest, and up to 50058 for the others. 0 selects a free port."""
    health_port: int | None = Field(None, ge=0, le=65535)
    """Port for Kubernetes probes, with only the health service and no TLS or token. Unset disables it."""
    token: Token | None = None
    """Callers must send it as `authorization: Bearer TOKEN`. Health checks do not require it."""
    other_tokens: tuple[Token, ...] = ()
    """Additional accepted tokens, for other callers or for token rotation."""
    read_only_tokens: tuple[Token, ...] = ()
    """Tokens that may only list and watch streams and tracks."""
    allow_unauthenticated: bool = False
    """Allow a non-loopback `host` without authentication, if the port is protected by other means."""
    tls_certificate_file: Path | None = None
    """PEM server certificate chain. Setting it enables TLS."""
    tls_key_file: Path | None = None
    """PEM private key of that certificate, unless it is in the same file."""
    tls_client_ca_file: Path | None = None
    """Require a client certificate signed by one of these PEM CA certificates."""
    max_request_megabytes: float = Field(32, ge=1, le=1000)
    """Maximum size of one request message. Each call in progress can use this much memory."""
    max_picture_megapixels: float = Field(36, gt=0, le=80)
    """Maximum size of a caller's image, checked before decoding. Raising it costs memory and time."""
    max_points: int = Field(200_000, ge=1)
    """Maximum tiles per request, or points per active search. Raising it costs memory and time."""
    max_boxes: int = Field(2000, ge=1)
    """Maximum boxes that a caller may send per image. The cost is quadratic."""
    max_calls: int = Field(16, ge=1)
    """Maximum concurrent unary calls. Further calls are rejected. Each uses a thread."""
    max_streaming_calls: int = Field(64, ge=1)
    """Maximum concurrent streaming calls. Each uses a thread, and each subscription a Kafka consumer."""
    max_busy_calls: int = Field(2, ge=1)
    """Maximum calls that compute concurrently; the others wait. Raising it takes CPU from the streams."""

    @model_validator(mode="after")
    def _require_certificate(self) -> Self:
        if (self.tls_key_file or self.tls_client_ca_file) and not self.tls_certificate_file:
            raise ValueError("TLS requires a server certificate. Set `tls_certificate_file`")
        return self

    @property
    def tokens(self) -> list[SecretStr]:
        return [token for token in (self.token, *self.other_tokens, *self.read_only_tokens) if token]


class SourceSettings(Section):
    allowed_folders: tuple[Path, ...] = ()
    """Directories that callers may read, after resolving symlinks. Every ingest replica must mount them."""
    allowed_url_schemes: tuple[str, ...] = ()
    """URL schemes, such as `rtsp`, that callers may use with `allowed_hosts`."""
    allowed_hosts: tuple[str, ...] = ()
    """Each is a host, a host and port (`relay:8554`) or a CIDR range (`10.1.0.0/16`)."""
    max_upload_megabytes: float = Field(8000, ge=0)
    """Maximum size of one upload; 0 disables uploads. Raising it costs disk on the brokers and on ingest."""
    max_all_uploads_megabytes: float = Field(32_000, ge=0)
    """Maximum total size of all stored uploads. Raising it costs disk on the brokers."""
    max_upload_files: int = Field(200_000, ge=1)
    """Maximum files in an uploaded directory. Ingest writes each to disk while the stream runs."""
    keep_unused_upload_s: float = Field(600, ge=2)
    """Time after which an unreleased upload that no stream uses is deleted. Raising it costs disk."""
    upload_folder: Path | None = None
    """Directory for ingest's local copies of uploads. Unset uses the system's temporary directory."""


class ClientSettings(TlsSettings):
    token: Token | None = None
    """Bearer token that `--cluster` and the Python client send."""
    timeout_s: float = Field(60, gt=0)
    """Deadline of a unary call."""
    reconnect_s: float = Field(60, ge=0)
    """Reconnection timeout of a watch or a run. Raising it tolerates longer outages."""
