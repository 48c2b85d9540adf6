"""The format-independent representation of telemetry."""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple, Self

from masthead_shared.v1.header_pb2 import Telemetry

VALUE_RANGES = {
    "time_s": (-1e7, 1e7),
    "latitude": (-90, 90),
    "longitude": (-180, 180),
    "height_m": (-1000, 30_000),
    "above_takeoff_m": (-5000, 30_000),
    "altitude_m": (-1000, 30_000),
    "heading_deg": (-360, 360),
    "pitch_deg": (-90, 180),
    "roll_deg": (-360, 360),
    "horizontal_fov_deg": (0.01, 179),
    "focal_length_mm": (5, 20_000),
    "zoom": (1, 500),
    "utc_s": (0, 7e9),
    "local_s": (0, 7e9),
    "position_error_m": (0, 1e5),
    "height_error_m": (0, 1e5),
    "lens_error_fraction": (0, 500),
    "heading_error_deg": (0, 360),
    "tilt_error_deg": (0, 360),
    "aircraft_heading_deg": (-360, 360),
}
ERROR_FIELDS = {
    # The field of `Reading`, and the corresponding field of the `TelemetryErrors` message.
    "position_error_m": "position_m",
    "height_error_m": "height_m",
    "heading_error_deg": "heading_deg",
    "tilt_error_deg": "tilt_deg",
    "lens_error_fraction": "lens_share",
}
MIN_PITCH_DEG = -45
"""No gimbal that searches water tilts further up."""
METERS_PER_FOOT = 0.3048
MESSAGE_FIELDS = (
    "latitude",
    "longitude",
    "height_m",
    "heading_deg",
    "pitch_deg",
    "roll_deg",
    "horizontal_fov_deg",
)


class Reading(NamedTuple):
    """One telemetry sample, in the conventions of the `Telemetry` message. None means absent."""

    time_s: float
    latitude: float | None = None
    longitude: float | None = None
    height_m: float | None = None
    """Above the water."""
    above_takeoff_m: float | None = None
    altitude_m: float | None = None
    """Above sea level."""
    heading_deg: float | None = None
    pitch_deg: float | None = None
    roll_deg: float | None = None
    horizontal_fov_deg: float | None = None
    focal_length_mm: float | None = None
    """The 35 mm equivalent."""
    zoom: float | None = None
    """Digital zoom factor, applied in addition to the focal length."""
    utc_s: float | None = None
    local_s: float | None = None
    """A timestamp with an unknown UTC offset, encoded as if it were UTC."""
    position_error_m: float | None = None
    """This and the next four fields are standard deviations, in addition to the errors in the settings."""
    height_error_m: float | None = None
    lens_error_fraction: float | None = None
    heading_error_deg: float | None = None
    tilt_error_deg: float | None = None
    aircraft_heading_deg: float | None = None
    """Of the airframe, where the format has it independently of the camera's heading."""

    @classmethod
    def from_message(cls, time_s: float, telemetry: Telemetry, utc_s: float | None = None) -> Self:
        errors = {name: getattr(telemetry.errors, field) or None for name, field in ERROR_FIELDS.items()}
        return cls(time_s, utc_s=utc_s, **get_present_values(telemetry), **errors)

    def add_errors(self, **sigmas: float) -> Reading:
        """Add independent errors to the fields named by the keywords."""
        totals = {name: math.hypot(getattr(self, name) or 0, sigma) for name, sigma in sigmas.items()}
        return self._replace(**totals)

    def drop_invalid_values(self) -> Reading:
        """Clear out-of-range values, a partial position, and (0, 0), which receivers report without a fix."""
        reading = self
        for index, name, minimum, maximum in _RANGE_CHECKS:
            if (value := self[index]) is not None and not minimum <= value <= maximum:
                reading = reading._replace(**{name: None})  # type: ignore[arg-type]
        coordinates = reading.latitude, reading.longitude
        if coordinates.count(None) == 1 or coordinates == (0, 0):
            return reading._replace(latitude=None, longitude=None)
        return reading


_RANGE_CHECKS = [
    (Reading._fields.index(name), name, *VALUE_RANGES[name]) for name in VALUE_RANGES if name != "time_s"
]


@dataclass
class TelemetryLog:
    format_name: str
    """The format's display name."""
    readings: list[Reading] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """What the parser skipped or assumed. Each is printed after the file's path."""
    is_flight_log: bool = False
    """Whether its times count from the start of the log, so that it must be aligned with the video."""
    recordings_s: list[tuple[float, float]] = field(default_factory=list)
    """The start and end of each interval in which a flight log says that the camera was recording."""

    def list_present_fields(self) -> set[str]:
        """Return the names of the fields that at least one reading has."""
        columns = zip(Reading._fields, zip(*self.readings, strict=True), strict=False)
        return {name for name, values in columns if values.count(None) < len(values)}


def compute_covering_sigma(difference: float) -> float:
    """Return a standard deviation whose 95% interval contains an alternative value `difference` away.

    The interval is 1.3 times `difference`, which leaves a margin for the alternative's own error.
    """
    return abs(difference) / 1.5


def get_present_values(telemetry: Telemetry) -> dict[str, float]:
    return {
        descriptor.name: value
        for descriptor, value in telemetry.ListFields()
        if descriptor.name in MESSAGE_FIELDS
    }


def to_timestamp_s(value: datetime) -> float:
    """A naive `value` is interpreted as UTC, not in the system's time zone."""
    return value.replace(tzinfo=value.tzinfo or UTC).timestamp()


def parse_iso_timestamp_s(text: object) -> float | None:
    """Return None unless `text` is in ISO 8601."""
    try:
        return to_timestamp_s(datetime.fromisoformat(str(text)))
    except ValueError, OverflowError:
        return None
