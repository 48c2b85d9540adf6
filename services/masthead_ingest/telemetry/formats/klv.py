"""MISB ST 0601, the UAS Datalink Local Set.

klvdata is not used: it raises on valid nested sets, verifies no checksum and cannot resynchronize.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from masthead_ingest.telemetry.reading import Reading, TelemetryLog, compute_covering_sigma
from masthead_shared.geolocation.camera import compute_camera_angles, compute_camera_axes

UNIVERSAL_KEY = bytes.fromhex("060e2b34020b01010e01030101000000")
ALTITUDE_ERROR_M = 5.0
GEOID_ERROR_M = 50.0
"""Sea level is between 106 m below and 85 m above the WGS84 ellipsoid."""
_TIME_TAG, _EXTENDED_HEIGHT_TAG = 2, 104
_MAX_PACKET_BYTES = 65_536
_ITEM_FORMATS = {
    # tag: (name, size in bytes, minimum, maximum). A symmetric range is encoded as a signed integer.
    5: ("heading", 2, 0, 360),
    6: ("pitch", 2, -20, 20),
    7: ("roll", 2, -50, 50),
    13: ("latitude", 4, -90, 90),
    14: ("longitude", 4, -180, 180),
    15: ("altitude", 2, -900, 19_000),
    16: ("fov", 2, 0, 180),
    18: ("sensor_azimuth", 4, 0, 360),
    19: ("sensor_elevation", 4, -180, 180),
    20: ("sensor_roll", 4, 0, 360),
    25: ("surface", 2, -900, 19_000),
    75: ("ellipsoid_altitude", 2, -900, 19_000),
    78: ("ellipsoid_surface", 2, -900, 19_000),
    90: ("full_pitch", 4, -90, 90),
    91: ("full_roll", 4, -90, 90),
}
_MAX_VALUE_AGE_S = 30.0
"""A sender may omit an unchanged value for up to this long."""
_TO_BODY = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
"""Converts between (east, north, up) and (north, east, down): an airframe's forward, right, down."""


class KlvPacket(NamedTuple):
    items: dict[int, bytes]
    has_valid_checksum: bool
    """Whether the checksum is valid."""


def parse_packets(data: bytes) -> Iterator[KlvPacket]:
    start = data.find(UNIVERSAL_KEY)
    while start >= 0:
        length, body = _parse_length(data, start + len(UNIVERSAL_KEY))
        end, next_offset = body + length, start + 1
        if end <= min(len(data), start + _MAX_PACKET_BYTES):
            checked_bytes = data[start : end - 2]
            checksum = (256 * sum(checked_bytes[::2]) + sum(checked_bytes[1::2])) % 65_536
            is_valid = checksum == int.from_bytes(data[end - 2 : end])
            if (items := _parse_items(data[body:end])) is not None:
                yield KlvPacket(items, is_valid)
                if is_valid:  # a corrupt packet's length may extend over the next packet's key
                    next_offset = end
        start = data.find(UNIVERSAL_KEY, next_offset)


class KlvReader:
    """Decodes a stream's packets in order, retaining the values that later packets omit."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[float, float | None]] = {}

    def read(self, time_s: float, packet: KlvPacket) -> Reading:
        for tag, (name, size, minimum, maximum) in _ITEM_FORMATS.items():
            if tag in packet.items:
                self._latest[name] = time_s, _decode_value(packet.items[tag], size, minimum, maximum)
        if _EXTENDED_HEIGHT_TAG in packet.items:
            self._latest["extended_altitude"] = (
                time_s,
                _decode_extended_height_m(packet.items[_EXTENDED_HEIGHT_TAG]),
            )
        values = {
            name: value
            for name, (received_s, value) in self._latest.items()
            if value is not None and 0 <= time_s - received_s <= _MAX_VALUE_AGE_S
        }
        heading_deg, pitch_deg, roll_deg = _compute_camera_angles(values)
        height_m, altitude_m, height_error_m = _compute_heights_m(values)
        return Reading(
            time_s,
            latitude=values.get("latitude"),
            longitude=values.get("longitude"),
            height_m=height_m,
            altitude_m=altitude_m,
            heading_deg=heading_deg,
            pitch_deg=pitch_deg,
            roll_deg=roll_deg,
            horizontal_fov_deg=values.get("fov"),
            utc_s=_get_utc_s(packet),
            height_error_m=height_error_m,
        ).drop_invalid_values()


def parse_klv(chunks: Iterable[tuple[float | None, bytes]]) -> TelemetryLog:
    """`chunks` are (stream time, data). If the time is None, it is relative to the first UTC timestamp."""
    log, reader = TelemetryLog("MISB ST 0601"), KlvReader()
    packets = [(time_s, packet) for time_s, data in chunks for packet in parse_packets(data)]
    valid_packets = [(time_s, packet) for time_s, packet in packets if packet.has_valid_checksum]
    if packets and not valid_packets:
        log.warnings.append("no packet has a valid checksum, so corruption cannot be detected.")
    elif len(valid_packets) < len(packets):
        log.warnings.append(f"{len(packets) - len(valid_packets)} of its {len(packets)} packets are corrupt.")
    first_s = None
    for time_s, packet in valid_packets or packets:
        if time_s is None and (utc_s := _get_utc_s(packet)) is not None:
            first_s = utc_s if first_s is None else first_s
            time_s = utc_s - first_s
        if time_s is not None:
            log.readings.append(reader.read(time_s, packet))
    if any(reading.height_error_m == GEOID_ERROR_M for reading in log.readings):
        log.warnings.append(
            "has heights above the ellipsoid but none for the water (tag 78), so error radii are wider."
        )
    return log


def _parse_length(data: bytes, offset: int) -> tuple[int, int]:
    """Return the BER-encoded length at `offset`, and the offset of the value that follows."""
    first = int.from_bytes(data[offset : offset + 1])
    if first < 128:
        return first, offset + 1
    end = offset + 1 + first - 128
    return int.from_bytes(data[offset + 1 : end]), end


def _parse_items(body: bytes) -> dict[int, bytes] | None:
    """Return the values by tag, or None unless the items fill `body` exactly."""
    items, offset = {}, 0
    while offset < len(body):
        tag_start = offset
        while offset < len(body) and body[offset] >= 128:  # a tag above 127 takes several bytes
            offset += 1
        length, start = _parse_length(body, offset + 1)
        items[int.from_bytes(body[tag_start : offset + 1])] = body[start : start + length]
        offset = start + length
    return items if offset == len(body) else None


def _decode_value(raw: bytes, size: int, minimum: float, maximum: float) -> float | None:
    """An empty value and the most negative signed integer both mean unknown."""
    if len(raw) != size:
        return None
    if minimum != -maximum:
        return minimum + (maximum - minimum) * int.from_bytes(raw) / ((1 << 8 * size) - 1)
    count, max_count = int.from_bytes(raw, signed=True), (1 << 8 * size - 1) - 1
    return maximum * count / max_count if count >= -max_count else None


def _get_utc_s(packet: KlvPacket) -> float | None:
    raw = packet.items.get(_TIME_TAG, b"")
    return int.from_bytes(raw) / 1e6 if len(raw) == 8 else None


def _decode_extended_height_m(raw: bytes) -> float | None:
    """Decode IMAPB(-900, 40000) of MISB ST 1201. A set top bit marks a special value, such as NaN."""
    if not 2 <= len(raw) <= 8 or raw[0] >= 128:
        return None
    return int.from_bytes(raw) * 2.0 ** (17 - 8 * len(raw)) - 900


def _compute_heights_m(values: dict[str, float]) -> tuple[float | None, float | None, float]:
    """Return the height above the surface, the altitude above sea level, and their standard deviation."""
    altitude_m, surface_m = values.get("altitude"), values.get("surface")
    ellipsoid_m = values.get("extended_altitude", values.get("ellipsoid_altitude"))
    heights_m = [
        aircraft_m - reference_m
        for aircraft_m, reference_m in (
            (altitude_m, surface_m),
            (ellipsoid_m, values.get("ellipsoid_surface")),
        )
        if aircraft_m is not None and reference_m is not None
    ]
    if heights_m:
        mismatch_sigma_m = compute_covering_sigma(heights_m[0] - heights_m[-1])
        return heights_m[-1], altitude_m, max(ALTITUDE_ERROR_M, mismatch_sigma_m)
    if altitude_m is not None or ellipsoid_m is None:
        return None, altitude_m, ALTITUDE_ERROR_M
    return None if surface_m is None else ellipsoid_m - surface_m, ellipsoid_m, GEOID_ERROR_M


def _compute_camera_angles(values: dict[str, float]) -> tuple[float | None, float | None, float | None]:
    """Return heading, pitch and roll. The sensor's angles are relative to the airframe's attitude."""
    if "sensor_elevation" not in values:
        return None, None, None
    pitch_deg, roll_deg = (values.get(f"full_{name}", values.get(name, 0)) for name in ("pitch", "roll"))
    airframe = compute_camera_axes(values.get("heading", 0), -pitch_deg, roll_deg)[[2, 0, 1]]
    sensor = compute_camera_axes(
        values.get("sensor_azimuth", 0), -values["sensor_elevation"], values.get("sensor_roll", 0)
    )
    heading_deg, pitch_deg, roll_deg = compute_camera_angles(sensor @ _TO_BODY @ airframe)
    has_heading = "heading" in values and "sensor_azimuth" in values
    return heading_deg if has_heading else None, pitch_deg, roll_deg
