"""Interpolates telemetry at any stream time, from readings that come from a file or are pushed."""

import math
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable
from threading import Lock

from masthead_ingest.settings import IngestSettings
from masthead_ingest.telemetry.conversion import populate_header
from masthead_ingest.telemetry.reading import Reading
from masthead_shared.geolocation.earth import compute_angle_difference_deg, convert_to_distance_m
from masthead_shared.v1.header_pb2 import Header

MAX_EXTRAPOLATION_S = 1.0
"""Maximum age at which the nearest reading is used where interpolation is not possible."""
POSITION_DRIFT_M_S, ANGLE_DRIFT_DEG_S = 5.0, 5.0
"""Growth rates of the errors of an extrapolated reading."""
_GPS_INTERVAL_S = 0.1
_ANGLE_FIELDS = ("longitude", "heading_deg", "roll_deg", "aircraft_heading_deg")
_TIMESTAMP_FIELDS = ("utc_s", "local_s")


class _Series:
    """The time series of one field. Each has its own timestamps, because sources omit unknown values."""

    def __init__(self, name: str, max_gap_s: float) -> None:
        self._name, self._max_gap_s = name, max_gap_s
        self.times_s, self.values = array("d"), array("d")

    def add(self, time_s: float, value: float) -> None:
        if not self.times_s or time_s > self.times_s[-1]:
            self.times_s.append(time_s)
            self.values.append(value)
            return
        index = bisect_left(self.times_s, time_s)
        if self.times_s[index] == time_s:
            self.values[index] = value
        else:
            self.times_s.insert(index, time_s)
            self.values.insert(index, value)

    def interpolate(self, time_s: float) -> tuple[float | None, float]:
        """Return the value at `time_s` and its age, which is 0 if it was interpolated."""
        times_s, values = self.times_s, self.values
        after = bisect_left(times_s, time_s)
        if 0 < after < len(times_s) and times_s[after] - times_s[after - 1] <= self._max_gap_s:
            weight = (times_s[after] - time_s) / (times_s[after] - times_s[after - 1])
            if self._name in _ANGLE_FIELDS:
                return compute_angle_difference_deg(
                    0, values[after] + weight * compute_angle_difference_deg(values[after], values[after - 1])
                ), 0
            return values[after] + weight * (values[after - 1] - values[after]), 0
        neighbors = [index for index in (after - 1, after) if 0 <= index < len(times_s)]
        nearest = min(neighbors, key=lambda index: abs(time_s - times_s[index]), default=None)
        if nearest is None or abs(age_s := time_s - times_s[nearest]) > MAX_EXTRAPOLATION_S:
            return None, 0
        return values[nearest] + (age_s if self._name in _TIMESTAMP_FIELDS else 0), abs(age_s)


class TelemetryTimeline:
    """Thread-safe: one thread may add readings while another reads."""

    def __init__(
        self,
        settings: IngestSettings,
        readings: Iterable[Reading] = (),
        refine_header: Callable[[Header], None] | None = None,
    ) -> None:
        """`refine_header` is called on each stamped header that has telemetry."""
        self._refine_header = refine_header
        self._settings, self._lock = settings, Lock()
        self._series = {name: _Series(name, settings.telemetry_max_gap_s) for name in Reading._fields[1:]}
        for reading in readings:
            self.add(reading)

    def add(self, reading: Reading) -> None:
        """Order is irrelevant. Invalid values are dropped; a repeated time overwrites the fields it has."""
        if math.isfinite(reading.time_s):
            with self._lock:
                for series, value in zip(
                    self._series.values(), reading.drop_invalid_values()[1:], strict=True
                ):
                    if value is not None:
                        series.add(reading.time_s, value)

    def evict_before(self, time_s: float) -> None:
        """Bound a live stream's memory. Readings needed to interpolate at `time_s` or later are retained."""
        with self._lock:
            for series in self._series.values():
                count = bisect_left(
                    series.times_s, time_s - self._settings.telemetry_max_gap_s - MAX_EXTRAPOLATION_S
                )
                del series.times_s[:count], series.values[:count]

    def interpolate(self, time_s: float) -> Reading:
        with self._lock:
            return Reading(time_s, *(series.interpolate(time_s)[0] for series in self._series.values()))

    def sample(self, time_s: float) -> Reading:
        """Like `interpolate`, but omit the values that would be extrapolated by more than a GPS interval."""
        with self._lock:
            results = [series.interpolate(time_s) for series in self._series.values()]
        return Reading(time_s, *(value if age_s <= _GPS_INTERVAL_S else None for value, age_s in results))

    def stamp_header(self, header: Header) -> None:
        """Set the header's telemetry and capture time for `header.time_s`, where they are known."""
        reading = self.interpolate(header.time_s)
        if all(value is None for value in reading[1:]):
            return
        populate_header(header, reading, self._settings)
        if not header.HasField("telemetry"):
            return
        with self._lock:
            north_deg, age_s = self._estimate_timing_error("latitude", header.time_s)
            east_deg = self._estimate_timing_error("longitude", header.time_s)[0]
            heading_deg, heading_age_s = self._estimate_timing_error("heading_deg", header.time_s)
            pitch_deg, pitch_age_s = self._estimate_timing_error("pitch_deg", header.time_s)
        timing_error_m = convert_to_distance_m(header.telemetry.latitude, north_deg, east_deg)
        errors = header.telemetry.errors
        errors.position_m = math.hypot(errors.position_m, timing_error_m, POSITION_DRIFT_M_S * age_s)
        errors.heading_deg = math.hypot(errors.heading_deg, heading_deg, ANGLE_DRIFT_DEG_S * heading_age_s)
        errors.tilt_deg = math.hypot(errors.tilt_deg, pitch_deg, ANGLE_DRIFT_DEG_S * pitch_age_s)
        if self._refine_header:
            self._refine_header(header)

    def _estimate_timing_error(self, name: str, time_s: float) -> tuple[float, float]:
        """Return the angle's change within `ingest.timing_error_s`, in degrees, and the value's age."""
        series, step_s = self._series[name], self._settings.timing_error_s
        (before, _), (_, age_s), (after, _) = (
            series.interpolate(time_s + step) for step in (-step_s, 0, step_s)
        )
        return 0 if before is None or after is None else abs(
            compute_angle_difference_deg(before, after)
        ) / 2, age_s
