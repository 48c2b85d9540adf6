"""Applies the checks of recorded telemetry to a live stream's, one packet or reading at a time."""

import logging
from collections.abc import Iterator

from masthead_ingest.settings import IngestSettings
from masthead_ingest.telemetry.consistency import reconcile_reading
from masthead_ingest.telemetry.formats.klv import KlvReader, parse_packets
from masthead_ingest.telemetry.reading import Reading

_MIN_UNVERIFIED_PACKET_COUNT = 5
"""A sender whose first packets all fail the checksum computes it wrongly, so the next ones are used."""

_log = logging.getLogger(__name__)


class LiveReconciler:
    """Logs each distinct warning once."""

    def __init__(self, stream_name: str, settings: IngestSettings) -> None:
        self._stream_name, self._settings, self._klv_reader = stream_name, settings, KlvReader()
        self._has_valid_packet, self._invalid_packet_count = False, 0
        self._logged_warnings: set[str] = set()

    def read_klv(self, time_s: float, data: bytes) -> Iterator[Reading]:
        for packet in parse_packets(data):
            self._has_valid_packet |= packet.has_valid_checksum
            if not packet.has_valid_checksum:
                self._invalid_packet_count += 1
                if self._has_valid_packet or self._invalid_packet_count < _MIN_UNVERIFIED_PACKET_COUNT:
                    self._log_warning("KLV packets with a wrong checksum are dropped.")
                    continue
                self._log_warning("no KLV packet has a valid checksum, so they are used without the check.")
            yield self.reconcile_reading(self._klv_reader.read(time_s, packet))

    def reconcile_reading(self, reading: Reading) -> Reading:
        reading, conflict = reconcile_reading(reading, self._settings)
        if conflict:
            self._log_warning(conflict.value)
        return reading

    def _log_warning(self, warning: str) -> None:
        if warning not in self._logged_warnings:
            self._logged_warnings.add(warning)
            _log.warning("%s: %s", self._stream_name, warning)
