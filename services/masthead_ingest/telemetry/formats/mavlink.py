"""MAVLink 1 and 2, and the `.tlog` files in which ground stations record them.

Importing this module loads pymavlink's message definitions, which takes about half a second.
"""

import math
import re
import statistics
from collections.abc import Iterator

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as dialect

from masthead_ingest.telemetry.reading import Reading, TelemetryLog, compute_covering_sigma
from masthead_shared.geolocation.camera import compute_camera_angles

_RECORD_START = re.compile(rb"(?=\x00[\x03-\x0f].{6}[\xfd\xfe].{7})", re.DOTALL)
"""A record is a big-endian timestamp in microseconds (1996 to 2112), then a MAVLink frame."""
_MESSAGE_IDS = {
    dialect.MAVLINK_MSG_ID_SYSTEM_TIME,
    dialect.MAVLINK_MSG_ID_GPS_RAW_INT,
    dialect.MAVLINK_MSG_ID_ATTITUDE,
    dialect.MAVLINK_MSG_ID_GLOBAL_POSITION_INT,
    dialect.MAVLINK_MSG_ID_MOUNT_STATUS,
    dialect.MAVLINK_MSG_ID_MOUNT_ORIENTATION,
    dialect.MAVLINK_MSG_ID_GIMBAL_DEVICE_ATTITUDE_STATUS,
}
_UNKNOWN_HEADING = 65_535
_MAX_GIMBAL_AGE_S = 1.0


class MavlinkReader:
    """Combines one vehicle's messages, in order, into one reading per position message."""

    def __init__(self) -> None:
        self._has_fix, self._airframe_tilt_deg = True, 0.0
        self._gimbal, self._is_yaw_relative = Reading(-math.inf), True

    def read_message(self, time_s: float, message: dialect.MAVLink_message) -> Reading | None:
        match message:
            case dialect.MAVLink_global_position_int_message():
                return self._create_reading(time_s, message)
            case dialect.MAVLink_gps_raw_int_message():
                self._has_fix = message.fix_type >= dialect.GPS_FIX_TYPE_2D_FIX
            case dialect.MAVLink_attitude_message():
                self._airframe_tilt_deg = math.degrees(math.hypot(message.roll, message.pitch))
            case dialect.MAVLink_mount_status_message():
                pitch, roll, yaw = message.pointing_a, message.pointing_b, message.pointing_c
                if pitch or roll or yaw:  # an autopilot without a gimbal sends zeros
                    self._set_gimbal(time_s, yaw / 100, pitch / 100, roll / 100)
            case dialect.MAVLink_mount_orientation_message():
                self._set_gimbal(time_s, message.yaw, message.pitch, message.roll)
            case dialect.MAVLink_gimbal_device_attitude_status_message():
                self._set_gimbal(time_s, *_convert_to_euler_deg(*message.q))
                self._is_yaw_relative = bool(
                    message.flags & dialect.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME
                ) or not message.flags & (
                    dialect.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME | dialect.GIMBAL_DEVICE_FLAGS_YAW_LOCK
                )
        return None

    def _set_gimbal(self, time_s: float, yaw_deg: float, pitch_deg: float, roll_deg: float) -> None:
        gimbal = Reading(time_s, heading_deg=yaw_deg, pitch_deg=0 - pitch_deg, roll_deg=roll_deg)
        self._gimbal, self._is_yaw_relative = gimbal.drop_invalid_values(), True

    def _create_reading(self, time_s: float, message: dialect.MAVLink_global_position_int_message) -> Reading:
        aircraft_deg = None if message.hdg == _UNKNOWN_HEADING else message.hdg / 100
        if time_s - self._gimbal.time_s <= _MAX_GIMBAL_AGE_S:
            reading = self._gimbal._replace(time_s=time_s)
            if self._is_yaw_relative and reading.heading_deg is not None:
                heading_deg = None if aircraft_deg is None else (aircraft_deg + reading.heading_deg) % 360
                reading = reading._replace(heading_deg=heading_deg)
        elif math.isfinite(self._gimbal.time_s):  # the gimbal's messages were lost, and it may have turned
            reading = Reading(time_s)
        else:  # the camera may be fixed to the airframe, and tilt with it
            tilt_error_deg = compute_covering_sigma(self._airframe_tilt_deg)
            reading = Reading(time_s, aircraft_heading_deg=aircraft_deg, tilt_error_deg=tilt_error_deg)
        if self._has_fix:
            reading = reading._replace(latitude=message.lat / 1e7, longitude=message.lon / 1e7)
        return reading._replace(above_takeoff_m=message.relative_alt / 1000).drop_invalid_values()


def parse_tlog(data: bytes) -> TelemetryLog:
    """Times are relative to the first reading. Of several vehicles, the one with most readings is used."""
    readers: dict[int, MavlinkReader] = {}
    readings: dict[int, list[Reading]] = {}
    clock_errors_s = []
    for received_s, message in _decode_records(data):
        system_id = message.get_srcSystem()
        if isinstance(message, dialect.MAVLink_system_time_message) and message.time_unix_usec:
            clock_errors_s.append(received_s - message.time_unix_usec / 1e6)
        elif reading := readers.setdefault(system_id, MavlinkReader()).read_message(received_s, message):
            readings.setdefault(system_id, []).append(reading)
    log = TelemetryLog("MAVLink log", is_flight_log=True)
    if not readings:
        return log
    system_id = max(readings, key=lambda key: len(readings[key]))
    if len(readings) > 1:
        log.warnings.append(f"has the vehicles {sorted(readings)}. Only system {system_id} is used.")
    # The timestamps are the ground station's, and the vehicle's clock is set by GPS.
    clock_error_s = statistics.median(clock_errors_s or [0])
    ordered = sorted(readings[system_id], key=lambda reading: reading.time_s)
    log.readings = [
        each._replace(time_s=each.time_s - ordered[0].time_s, utc_s=each.time_s - clock_error_s)
        for each in ordered
    ]
    return log


def _decode_records(data: bytes) -> Iterator[tuple[float, dialect.MAVLink_message]]:
    """Yield the messages in _MESSAGE_IDS that have a valid checksum. Corrupt bytes lose no other record."""
    decoder = dialect.MAVLink(None)
    for match in _RECORD_START.finditer(data):
        start = match.start() + 8
        if data[start] == dialect.PROTOCOL_MARKER_V1:
            message_id, overhead = data[start + 5], dialect.HEADER_LEN_V1 + 2
        else:
            signature_size = dialect.MAVLINK_SIGNATURE_BLOCK_LEN * (
                data[start + 2] & dialect.MAVLINK_IFLAG_SIGNED
            )
            message_id = int.from_bytes(data[start + 7 : start + 10], "little")
            overhead = dialect.HEADER_LEN_V2 + 2 + signature_size
        if message_id in _MESSAGE_IDS:
            try:
                message = decoder.decode(bytearray(data[start : start + overhead + data[start + 1]]))
            except dialect.MAVError:
                continue
            yield int.from_bytes(data[start - 8 : start]) / 1e6, message


def _convert_to_euler_deg(w: float, x: float, y: float, z: float) -> tuple[float, float, float]:
    """Return the yaw, pitch (positive upward) and roll of a quaternion in a north-east-down frame."""
    forward = 2 * (x * y + w * z), 1 - 2 * (y * y + z * z), 2 * (w * y - x * z)
    right = 2 * (w * w + y * y) - 1, 2 * (x * y - w * z), -2 * (y * z + w * x)
    heading_deg, pitch_deg, roll_deg = compute_camera_angles(
        np.array([right, np.cross(forward, right), forward])
    )
    return heading_deg, -pitch_deg, roll_deg
