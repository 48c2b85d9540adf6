"""Synchronizes the markers of one Cursor-on-Target receiver with the gateway's state."""

import contextlib
import logging
import socket
import ssl
import time
from threading import Event
from urllib.parse import urlsplit

from masthead_gateway.feeds.cot_events import encode_marker_event, encode_removal_event
from masthead_gateway.schemas import TrackSchema
from masthead_gateway.settings import CotSettings
from masthead_gateway.state.store import GatewayState
from masthead_shared.security.tls import TlsPasswords, load_tls_context

POLL_INTERVAL_S, RETRY_INTERVAL_S, TIMEOUT_S = 0.2, 1.0, 5.0
REMOVAL_SEND_COUNT = 3
"""CoT has no acknowledgments, and a lost removal leaves a marker until it is stale."""
_log = logging.getLogger(__name__)


class CotSender:
    """Events are not queued: after reconnecting, the receiver gets the current state only."""

    def __init__(self, settings: CotSettings, state: GatewayState) -> None:
        self._settings, self._state = settings, state
        address = urlsplit(settings.destination or "")
        self._scheme, self._host, self._port = address.scheme, address.hostname or "", address.port or 0
        self._tls_context = _create_tls_context(settings) if self._scheme == "tls" else None
        self._revision: int | None = None
        self._tracks: dict[str, TrackSchema] = {}
        self._last_sent: dict[str, tuple[TrackSchema, float]] = {}
        """The last track sent for each marker, and the time at which it was sent."""
        self._removal_counts: dict[str, int] = {}

    def run(self, stop: Event) -> None:
        while not stop.is_set():
            try:
                with self._connect() as connection:
                    self._last_sent = {key: (track, 0) for key, (track, _) in self._last_sent.items()}
                    self._run_send_loop(connection, stop)
            except (OSError, UnicodeError) as error:
                if self._state.cot_error is None:
                    _log.warning(
                        "Sending CoT to %s failed, and will be retried: %s", self._settings.destination, error
                    )
                self._state.cot_error = getattr(error, "strerror", None) or str(error)
                stop.wait(RETRY_INTERVAL_S)

    def _connect(self) -> socket.socket:
        if self._scheme == "udp":
            family, socket_type, _, _, address = socket.getaddrinfo(
                self._host, self._port, 0, socket.SOCK_DGRAM
            )[0]
            connection = socket.socket(family, socket_type)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            with contextlib.ExitStack() as cleanup:
                cleanup.enter_context(connection).connect(address)
                cleanup.pop_all()
            return connection
        connection = socket.create_connection((self._host, self._port), TIMEOUT_S)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        return (
            self._tls_context.wrap_socket(
                connection, server_hostname=self._settings.tls_server_name or self._host
            )
            if self._tls_context
            else connection
        )

    def _run_send_loop(self, connection: socket.socket, stop: Event) -> None:
        connected_s, is_stopping = time.monotonic(), False
        while not is_stopping:
            is_stopping = stop.wait(POLL_INTERVAL_S)
            self._discard_replies(connection)
            # With TLS 1.3 a server can reject the client certificate after the handshake.
            if time.monotonic() - connected_s > RETRY_INTERVAL_S:
                self._state.cot_error = None
            if not self._state.catching_up:
                self._read_changes()
                self._send_due_events(connection)

    def _discard_replies(self, connection: socket.socket) -> None:
        """A TAK server broadcasts all events to its clients, and disconnects one that does not read them."""
        connection.setblocking(False)
        with contextlib.suppress(BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            for _ in range(1000):
                if not connection.recv(65_536) and self._scheme != "udp":
                    raise ConnectionError("the receiver closed the connection")
        connection.settimeout(TIMEOUT_S)

    def _read_changes(self) -> None:
        changes, self._revision = self._state.get_changes(self._revision)
        if changes.reset:
            self._tracks.clear()
        for track_id in changes.removed.get("tracks", []):
            self._tracks.pop(track_id, None)
        self._tracks |= {track.id: track for track in changes.tracks if track.position}

    def _send_due_events(self, connection: socket.socket) -> None:
        settings, now_s = self._settings, time.time()
        for track in sorted(self._tracks.values(), key=lambda track: not track.person):
            previous, sent_s = self._last_sent.get(track.id, (track, 0))
            has_changed = (previous.state, previous.person) != (track.state, track.person)
            if (
                self._removal_counts.pop(track.id, 0)
                or has_changed
                or not 0 <= now_s - sent_s < settings.interval_s
            ):
                self._last_sent[track.id] = track, now_s
                connection.sendall(encode_marker_event(track, time.time(), settings))
        for track_id in self._last_sent.keys() - self._tracks.keys():
            connection.sendall(encode_removal_event(self._last_sent[track_id][0], time.time(), settings))
            self._removal_counts[track_id] = self._removal_counts.get(track_id, 0) + 1
            if self._removal_counts[track_id] == REMOVAL_SEND_COUNT:
                del self._last_sent[track_id], self._removal_counts[track_id]


def _create_tls_context(settings: CotSettings) -> ssl.SSLContext:
    secrets = settings.tls_ca_password, settings.tls_key_password
    passwords = TlsPasswords(*(secret.get_secret_value() if secret else "" for secret in secrets))
    return load_tls_context(
        "cot", settings.tls_ca_file, settings.tls_certificate_file, settings.tls_key_file, passwords
    )
