"""The [redis] section."""

from typing import Self

from pydantic import Field, SecretStr, model_validator

from masthead_shared.security.settings import TlsSettings


class RedisSettings(TlsSettings):
    host: str = "127.0.0.1"
    """Server host name or IP address."""
    port: int = Field(6379, ge=1, le=65535)
    """Server port."""
    username: str | None = None
    """ACL user name. Unset uses Redis's default user."""
    password: SecretStr | None = None
    """Password of that user."""
    frame_servers: str = Field("", pattern=r"^([^\s,@/]+:\d{1,5}(,[^\s,@/]+:\d{1,5})*)?$")
    """Shards of the frame store, as a comma-separated list of HOST:PORT. They use this section's credentials
    and TLS. Empty stores frames on `host`. Every service must use identical address strings."""
    frame_ttl_s: int = Field(600, ge=3)
    """Time to live of frames that no ingest replica renews. Raising it retains memory for longer."""
    cache_megabytes: int = Field(48, ge=0)
    """Per-process frame cache, so that the stages of a process fetch each frame once."""

    @property
    def frame_addresses(self) -> dict[str, tuple[str, int]]:
        parts = {address: address.rpartition(":") for address in self.frame_servers.split(",") if address}
        return {address: (host.strip("[]"), int(port)) for address, (host, _, port) in parts.items()}

    @model_validator(mode="after")
    def _validate_frame_ports(self) -> Self:
        for _, port in self.frame_addresses.values():
            if not 0 < port < 2**16:
                raise ValueError(f"`frame_servers` has the invalid port {port}. Use 1 to 65535")
        return self
