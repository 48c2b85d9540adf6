"""DJI's embedded `djmd` track: one protobuf message per frame, with no published schema.

The field numbers are those of ExifTool's DJI tag documentation.
"""

import math
import struct
from collections.abc import Iterable
from typing import Any, NamedTuple, cast

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from masthead_ingest.telemetry.formats.dji_subtitles import ALTITUDE_ERROR_M
from masthead_ingest.telemetry.reading import Reading, TelemetryLog

_VARINT, _FIXED64, _MESSAGE, _FIXED32 = 0, 1, 2, 5
_DIGITAL_ZOOM_PROTOCOLS = (b"dvtm_wm265e.proto", b"dvtm_pm320.proto")
"""In the other protocols, field 3-2-6-1 has another meaning."""


class _Message:
    """A message parsed without its schema. An absent field has its default value, as in proto3."""

    def __init__(self, data: bytes) -> None:
        try:
            fields = cast(Iterable[Any], UnknownFieldSet(Empty.FromString(data)))
            self.fields = {(field.field_number, field.wire_type): field.data for field in fields}
        except DecodeError:
            self.fields = {}

    def get_message(self, *path: int) -> _Message:
        return _Message(self.fields.get((path[0], _MESSAGE), b"")).get_message(*path[1:]) if path else self

    def get_integer(self, number: int) -> int:
        return int.from_bytes(self.fields.get((number, _VARINT), 0).to_bytes(8), signed=True)

    def get_double(self, number: int) -> float:
        return float(struct.unpack(">d", self.fields.get((number, _FIXED64), 0).to_bytes(8))[0])

    def get_float(self, number: int) -> float:
        return float(struct.unpack(">f", self.fields.get((number, _FIXED32), 0).to_bytes(4))[0])


class _Layout(NamedTuple):
    """Field numbers within a frame's message, which is field 3 of a packet."""

    body: int
    gps: int
    """Within `body`. An aircraft's attitude is field 3 of `body`, and its relative altitude field 5."""
    has_gimbal: bool


_LAYOUTS = (
    _Layout(3, 4, has_gimbal=True),  # Mini, Air, Mavic and Matrice
    _Layout(4, 4, has_gimbal=False),  # Avata and Neo
    _Layout(4, 2, has_gimbal=False),  # Osmo cameras
)


def parse_djmd(packets: Iterable[tuple[float, bytes]]) -> TelemetryLog:
    """`packets` are (stream time, data). A packet without a GPS fix yields no reading."""
    log, has_zoom = TelemetryLog("DJI embedded track"), False
    for time_s, data in packets:
        has_zoom = has_zoom or any(protocol in data for protocol in _DIGITAL_ZOOM_PROTOCOLS)
        frame = _Message(data).get_message(3)
        if reading := next(filter(None, (_parse_frame(time_s, frame, each) for each in _LAYOUTS)), None):
            zoom = frame.get_message(2, 6).get_float(1) if has_zoom else None
            log.readings.append(reading._replace(zoom=zoom).drop_invalid_values())
    return log


def _parse_frame(time_s: float, frame: _Message, layout: _Layout) -> Reading | None:
    body = frame.get_message(layout.body)
    gps = body.get_message(layout.gps)
    coordinates = gps.get_message(1)
    latitude, longitude = coordinates.get_double(2), coordinates.get_double(3)
    if not (latitude and longitude):
        return None
    # The Mavic 4 and Mini 5 write degrees without setting the unit. In degrees, this range is open ocean.
    if not coordinates.get_integer(1) and abs(latitude) <= math.pi / 2 and abs(longitude) <= math.pi:
        latitude, longitude = math.degrees(latitude), math.degrees(longitude)
    reading = Reading(time_s, latitude, longitude)
    if relative_mm := body.get_message(5).get_float(1):
        reading = reading._replace(above_takeoff_m=relative_mm / 1000)
    elif (5, _MESSAGE) not in body.fields and (altitude_mm := gps.get_integer(2)):
        reading = reading._replace(altitude_m=altitude_mm / 1000, height_error_m=ALTITUDE_ERROR_M)
    if not layout.has_gimbal:
        return reading
    if (attitude := body.get_message(3)).fields:
        reading = reading._replace(aircraft_heading_deg=attitude.get_integer(3) / 10)
    gimbal = frame.get_message(4, 3)
    pitch_deg, roll_deg, heading_deg = (gimbal.get_integer(number) / 10 for number in (1, 2, 3))
    if pitch_deg or roll_deg or heading_deg:
        return reading._replace(heading_deg=heading_deg, pitch_deg=0 - pitch_deg, roll_deg=roll_deg)
    return reading
