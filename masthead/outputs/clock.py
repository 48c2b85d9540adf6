"""Converts stream times to times of day."""

from datetime import UTC, datetime
from typing import NamedTuple, Self

from masthead_shared.v1.header_pb2 import Header


class Clock(NamedTuple):
    """The POSIX timestamps of stream time 0. None means unknown."""

    utc_s: float | None = None
    local_s: float | None = None
    """By the aircraft's clock, whose UTC offset may be unknown."""

    @classmethod
    def from_header(cls, header: Header) -> Self:
        utc_s = header.capture_time.ToMilliseconds() / 1000 - header.time_s
        local_s = header.local_time.ToMilliseconds() / 1000 - header.time_s
        return cls(
            utc_s if header.HasField("capture_time") else None,
            local_s if header.HasField("local_time") else None,
        )

    @property
    def is_known(self) -> bool:
        return self != (None, None)

    @property
    def zone_name(self) -> str:
        return "aircraft clock" if self.utc_s is None else "UTC"

    def advance_origin(self, time_s: float) -> Clock:
        """Return the clock whose time 0 is this clock's `time_s`."""
        return Clock(*(None if start_s is None else start_s + time_s for start_s in self))

    def compute_offset_s(self, other: Clock) -> float | None:
        """Return how much later this clock's time 0 is than `other`'s, or None without a common time base."""
        pairs = zip(self, other, strict=True)
        return next((own - base for own, base in pairs if own is not None and base is not None), None)

    def to_datetime(self, time_s: float) -> datetime | None:
        """Return the time in whole seconds. It is naive if only the aircraft's clock is known."""
        start_s = self.local_s if self.utc_s is None else self.utc_s
        if start_s is None:
            return None
        value = datetime.fromtimestamp(round(start_s + time_s, 3), UTC).replace(microsecond=0)
        return value.replace(tzinfo=None) if self.utc_s is None else value

    def format_iso(self, time_s: float) -> str:
        """Return ISO 8601 with `Z` for UTC and no zone for the aircraft's clock, or "" if unknown."""
        value = self.to_datetime(time_s)
        return value.isoformat().replace("+00:00", "Z") if value else ""

    def format_time(self, time_s: float) -> str:
        """Return the date, the time and the zone's name, or "" if unknown."""
        value = self.to_datetime(time_s)
        return f"{value:%Y-%m-%d %H:%M:%S} {self.zone_name}" if value else ""
