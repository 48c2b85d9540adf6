"""Estimates the camera's heading: the angle between the GPS displacement and the image's motion."""

import cmath
import math
from itertools import pairwise
from typing import NamedTuple

from cachetools import LRUCache

from masthead_ingest.frame import SourceInfo
from masthead_ingest.settings import IngestSettings
from masthead_ingest.telemetry.conversion import MAX_HEADING_ERROR_DEG, populate_header
from masthead_ingest.telemetry.ground_motion import (
    SAMPLE_INTERVAL_S,
    FrameSampler,
    GroundMotion,
    ItemReader,
    measure_ground_motion,
)
from masthead_ingest.telemetry.reading import TelemetryLog
from masthead_ingest.telemetry.timeline import TelemetryTimeline
from masthead_shared.geolocation import earth
from masthead_shared.geolocation.camera import Camera
from masthead_shared.v1.header_pb2 import Header

SURFACE_SPEED_M_S = 0.8
"""Standard deviation, per axis, of the velocity of the water's texture. Waves 0.4 m long have this speed."""
MIN_SPEED_M_S = 2.0
_GPS_DISPLACEMENT_ERROR_M = 0.3
"""Over a few seconds. Most of a receiver's error is common to both ends."""
_HALF_WINDOW_S, _COARSE_GPS_HALF_WINDOW_S = 1.0, 3.0
_MAX_FRAME_INTERVAL_S = 0.6
_MIN_REFINED_ERROR_DEG, _MIN_UNRELIABLE_FRACTION, _MAX_INSPECTED_READING_COUNT = 10.0, 0.25, 200
_MIN_SPEED_RATIO = 0.25
"""Glint, reflections, overlays and frozen video do not move with the water."""


class HeadingEstimate(NamedTuple):
    heading_deg: float
    error_deg: float
    speed_m_s: float
    """From GPS."""
    speed_ratio: float
    """The speed measured in the image divided by `speed_m_s`."""


def is_estimation_useful(log: TelemetryLog, settings: IngestSettings) -> bool:
    """Whether many readings have a position and a camera model, but no heading or an inaccurate one."""
    if settings.heading_source != "auto":
        return False
    readings = log.readings[:: max(1, len(log.readings) // _MAX_INSPECTED_READING_COUNT)]
    count = 0
    for reading in readings:
        if reading.heading_deg is None or (reading.heading_error_deg or 0) > _MIN_REFINED_ERROR_DEG:
            populate_header(header := Header(width=1, height=1), reading, settings)
            count += reading.latitude is not None and Camera.from_header(header) is not None
    return count > _MIN_UNRELIABLE_FRACTION * len(readings)


class HeadingEstimator:
    """`timeline` supplies the position, height, pitch and lens. Its heading is not used."""

    def __init__(self, timeline: TelemetryTimeline, info: SourceInfo, read_items: ItemReader) -> None:
        self._timeline, self._info = timeline, info
        self._sampler = FrameSampler(read_items, info.width)
        self._motions: LRUCache[tuple[float, float], GroundMotion | None] = LRUCache(64)

    def refine_heading(self, header: Header) -> None:
        """Replace the header's heading by the estimate, if there is one and it is more accurate."""
        telemetry = header.telemetry
        max_error_deg = telemetry.errors.heading_deg if telemetry.HasField("heading_deg") else math.inf
        estimate = self.estimate_heading(header.time_s)
        if estimate and estimate.error_deg < min(max_error_deg, MAX_HEADING_ERROR_DEG):
            telemetry.heading_deg, telemetry.errors.heading_deg = estimate.heading_deg, estimate.error_deg

    def is_measurable(self, time_s: float) -> bool:
        """Whether the telemetry permits an estimate at `time_s`. No frame is decoded."""
        if self._create_camera(time_s) is None:
            return False
        half_window_s = self._get_half_window_s(time_s)
        return any(
            abs(self._get_displacement_m(time_s, time_s + step_s)) >= MIN_SPEED_M_S * half_window_s
            for step_s in (-half_window_s, half_window_s)
        )

    def estimate_heading(self, time_s: float) -> HeadingEstimate | None:
        """Return None in a hover, and where the water has no texture that can be tracked."""
        steps = self._measure_steps(time_s) if self.is_measurable(time_s) else []
        if not steps:
            return None
        duration_s = steps[-1][1] - steps[0][0]
        gps_m = self._get_displacement_m(steps[0][0], steps[-1][1])
        image_m, rotation, rotation_at_time = 0j, 0.0, 0.0
        for start_s, end_s, motion in steps:
            image_m += motion.displacement_m * cmath.rect(1, -rotation)
            rotation += motion.rotation
            rotation_at_time += motion.rotation * min(max((time_s - start_s) / (end_s - start_s), 0), 1)
        if abs(gps_m) < MIN_SPEED_M_S * duration_s or abs(image_m) < _MIN_SPEED_RATIO * abs(gps_m):
            return None

        ratio = abs(image_m / gps_m)
        rounding_m = math.sqrt(2) * (self._timeline.interpolate(time_s).position_error_m or 0)
        lateral_m = math.hypot(SURFACE_SPEED_M_S * duration_s, _GPS_DISPLACEMENT_ERROR_M, rounding_m)
        # A speed mismatch shows faster waves. An excess may be entirely across the track.
        mismatch = math.sqrt(ratio**2 - 1) / 2 if ratio > 1 else 1 / ratio - 1
        return HeadingEstimate(
            math.degrees(cmath.phase(image_m / gps_m) + rotation_at_time) % 360,
            math.degrees(math.hypot(lateral_m / abs(gps_m), mismatch)),
            abs(gps_m) / duration_s,
            ratio,
        )

    def close(self) -> None:
        """Release the decoder. A later estimate reopens it."""
        self._sampler.close()

    def _measure_steps(self, time_s: float) -> list[tuple[float, float, GroundMotion]]:
        """Return the start, end and motion of the consecutive measurable intervals around `time_s`."""
        half_window_s = self._get_half_window_s(time_s)
        first, last = (round((time_s + sign * half_window_s) / SAMPLE_INTERVAL_S) for sign in (-1, 1))
        samples = filter(None, map(self._sampler.read_sample, range(max(first, 0), last + 1)))
        steps: list[tuple[float, float, GroundMotion]] = []
        for (start_s, before), (end_s, after) in pairwise(dict(samples).items()):
            if (start_s, end_s) not in self._motions:
                has_positions = all(self._timeline.sample(each).latitude for each in (start_s, end_s))
                start_camera, end_camera = self._create_camera(start_s), self._create_camera(end_s)
                self._motions[start_s, end_s] = (
                    measure_ground_motion(before, after, start_camera, end_camera)
                    if has_positions
                    and start_camera
                    and end_camera
                    and end_s - start_s <= _MAX_FRAME_INTERVAL_S
                    else None
                )
            if motion := self._motions[start_s, end_s]:
                steps.append((start_s, end_s, motion))
            elif start_s < time_s:
                steps.clear()
            else:
                break
        is_covered = steps and steps[0][0] - SAMPLE_INTERVAL_S < time_s < steps[-1][1] + SAMPLE_INTERVAL_S
        return steps if is_covered else []

    def _get_half_window_s(self, time_s: float) -> float:
        is_coarse = (self._timeline.interpolate(time_s).position_error_m or 0) > 1
        return _COARSE_GPS_HALF_WINDOW_S if is_coarse else _HALF_WINDOW_S

    def _get_displacement_m(self, start_s: float, end_s: float) -> complex:
        """Return 0 if either position is unknown."""
        start, end = self._timeline.sample(start_s), self._timeline.sample(end_s)
        if start.latitude is None or start.longitude is None or end.latitude is None or end.longitude is None:
            return 0
        return complex(earth.compute_offsets(start.latitude, start.longitude, end.latitude, end.longitude)[0])

    def _create_camera(self, time_s: float) -> Camera | None:
        header = Header(time_s=time_s, width=self._info.width, height=self._info.height)
        self._timeline.stamp_header(header)
        header.telemetry.heading_deg = 0
        return Camera.from_header(header)
