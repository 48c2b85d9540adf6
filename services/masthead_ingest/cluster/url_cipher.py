"""Encrypts the URLs in the streams topic, because they contain camera passwords and stream keys."""

import secrets
from threading import Lock

from masthead_shared.connection import ClusterConnection
from masthead_shared.errors import MastheadError
from masthead_shared.security.urls import is_url, redact_location
from masthead_shared.v1.streams_pb2 import StreamRecord


class UrlCipher:
    """Uses `cluster.encryption_key`, or else a generated key that the replicas share through Redis.

    Thread-safe. Every replica restores the generated keys after Redis restarts empty.
    """

    def __init__(self, cluster: ClusterConnection) -> None:
        settings = cluster.settings.cluster
        self._redis, self._redis_key = cluster.redis, f"{settings.prefix}:url-keys"
        secret = settings.encryption_key
        self._configured_keys = [secret.get_secret_value().encode()] if secret else []
        self._generated_keys: frozenset[bytes] = frozenset()
        self._lock = Lock()

    def synchronize_keys(self, *new_keys: bytes) -> None:
        """Merge this replica's generated keys with those in Redis. Raises RedisError."""
        with self._lock:
            pipeline = self._redis.pipeline(transaction=False)
            if keys := self._generated_keys.union(new_keys):
                pipeline.sadd(self._redis_key, *keys)
            pipeline.smembers(self._redis_key)
            self._generated_keys = frozenset(pipeline.execute()[-1])

    def encrypt_record(self, record: StreamRecord) -> None:
        """Redact `record.location`, and set `encrypted_location` if that changed it. Raises RedisError."""
        redacted = redact_location(record.location)
        if not is_url(record.location) or redacted == record.location:
            return
        from masthead_shared.security.encryption import encrypt_text

        if not self._configured_keys:
            self.synchronize_keys()
            if not self._generated_keys:
                self.synchronize_keys(secrets.token_bytes(32))
        record.encrypted_location = encrypt_text(record.location, self._list_keys()[0])
        record.location = redacted

    def decrypt_location(self, record: StreamRecord) -> str:
        """Return the location to open. Call `synchronize_keys` first."""
        if not record.encrypted_location:
            return record.location
        from masthead_shared.security.encryption import decrypt_text

        if (location := decrypt_text(record.encrypted_location, self._list_keys())) is None:
            raise MastheadError(
                f"{record.location}: ingest does not have the key of this URL. "
                "Give every replica the same cluster.encryption_key, and add the stream again."
            )
        return location

    def _list_keys(self) -> list[bytes]:
        return [*self._configured_keys, *self._generated_keys]
