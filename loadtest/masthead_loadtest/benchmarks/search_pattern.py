"""A search pattern of any duration, as public messages and as telemetry logs."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import numpy as np

from masthead_ingest.telemetry.formats.klv import UNIVERSAL_KEY
from masthead_loadtest.scripted import HEIGHT, KEYFRAME_INTERVAL_S, WIDTH, ScriptedFlight, ScriptedTarget
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.tracks_pb2 import TrackUpdate

FPS = 30
TARGET_LIFETIME_S = 20
"""Each target is replaced by a new one after this time."""
_FRAMES_PER_SEGMENT = round(FPS * KEYFRAME_INTERVAL_S)
_SPEED_M_S, _LEG_M, _SPACING_M, _DRIFT_M = 10, 1000, 80, 0.5
_LABELS = ("swimmer", "unknown", "boat", "float")
_START = datetime(2026, 5, 17, 8)


def generate_messages(
    flight: ScriptedFlight, duration_s: int, target_count: int
) -> Iterator[TrackUpdate | Alert]:
    """The legs do not overlap and the aircraft drifts, so the coverage polygon keeps growing."""
    rng, targets = np.random.default_rng(0), list[ScriptedTarget]()
    for segment_index in range(round(duration_s / KEYFRAME_INTERVAL_S)):
        leg, along_m = divmod(segment_index * KEYFRAME_INTERVAL_S * _SPEED_M_S, _LEG_M)
        flight.east_m = _LEG_M - along_m if leg % 2 else along_m
        flight.north_m = leg * _SPACING_M + rng.normal(0, _DRIFT_M)
        generation, age = divmod(segment_index, round(TARGET_LIFETIME_S / KEYFRAME_INTERVAL_S))
        if target_count and not age:
            if targets:
                yield flight.lose_targets(*targets, is_ended=True)
            positions_px = rng.uniform(20, [WIDTH - 20, HEIGHT - 20], (target_count, 2)).tolist()
            targets = [
                ScriptedTarget(generation * target_count + index + 1, _LABELS[index % len(_LABELS)], x, y)
                for index, (x, y) in enumerate(positions_px)
            ]
            yield from (flight.create_alert(target) for target in targets if target.label in _LABELS[:2])
        yield _add_intermediate_frames(flight.observe_targets(*targets), segment_index)


def generate_subtitles(duration_s: int) -> str:
    cues = []
    for index, (time_s, latitude, longitude) in enumerate(_generate_gps_fixes(duration_s)):
        timestamp = _START + timedelta(seconds=time_s)
        timing = f"{timestamp.hour - _START.hour:02}:{timestamp:%M:%S,%f}"[:-3]
        cues.append(
            f'{index + 1}\n{timing} --> {timing}\n<font size="28">FrameCnt: {index + 1}, DiffTime: 33ms\n'
            f"{timestamp.isoformat(' ', 'milliseconds')}\n[iso: 100] [shutter: 1/1000.0] [fnum: 2.8] [ev: 0] "
            f"[focal_len: 24.00] [dzoom_ratio: 1.00], "
            f"[latitude: {latitude:.6f}] [longitude: {longitude:.6f}] "
            "[rel_alt: 90.000 abs_alt: 95.100] [gb_yaw: 10.0 gb_pitch: -80.0 gb_roll: 0.0] </font>\n\n"
        )
    return "".join(cues)


def generate_csv(duration_s: int) -> str:
    rows = (
        f"{time_s:.3f},{north:.7f},{east:.7f},90,10,80,0,70\n"
        for time_s, north, east in _generate_gps_fixes(duration_s)
    )
    header = "time_s,latitude,longitude,height_m,heading_deg,pitch_deg,roll_deg,horizontal_fov_deg\n"
    return header + "".join(rows)


def generate_klv(duration_s: int) -> bytes:
    def encode_angle(degrees: float, max_degrees: float) -> bytes:
        return round(degrees / max_degrees * (2**31 - 1)).to_bytes(4, signed=True)

    packets = []
    for time_s, latitude, longitude in _generate_gps_fixes(duration_s):
        items = {
            2: round((1.7e9 + time_s) * 1e6).to_bytes(8),
            13: encode_angle(latitude, 90),
            14: encode_angle(longitude, 180),
            19: encode_angle(-80, 180),
            **dict.fromkeys((5, 15, 16), b"\x20\x00"),  # heading, altitude and field of view
            18: bytes(4),
        }
        body = b"".join(bytes([tag, len(value)]) + value for tag, value in items.items())
        data = UNIVERSAL_KEY + bytes([len(body) + 4]) + body + b"\x01\x02"
        packets.append(data + ((256 * sum(data[::2]) + sum(data[1::2])) % 65_536).to_bytes(2))
    return b"".join(packets)


def _generate_gps_fixes(duration_s: int) -> Iterator[tuple[float, float, float]]:
    for index in range(duration_s * FPS):
        yield index / FPS, 54.3 + 1e-6 * index, 7.2 + 2e-6 * index


def _add_intermediate_frames(update: TrackUpdate, segment_index: int) -> TrackUpdate:
    """Expand each event's single keyframe point to one point per frame of the segment."""
    frames = range(segment_index * _FRAMES_PER_SEGMENT, (segment_index + 1) * _FRAMES_PER_SEGMENT)
    update.header.frame_rate, update.frames_analysed, update.settled_frame = FPS, frames.stop, frames.stop
    for event in update.events:
        point = event.points.pop()
        for frame in frames:
            point.frame, point.time_s = frame, point.time_s + 1 / FPS
            event.points.append(point)
    return update
