"""Formats times, counts and distances for reports, the annotated video and the terminal."""

import math


def format_timestamp(time_s: float) -> str:
    """Format a stream time as 1:02.5, or as 1:01:02.5 from one hour on."""
    minutes, tenths = divmod(round(time_s * 10), 600)
    hours, minutes = divmod(minutes, 60)
    prefix = f"{hours}:{minutes:02}" if hours else str(minutes)
    return f"{prefix}:{tenths / 10:04.1f}"


def format_duration(duration_s: float) -> str:
    if 0 < duration_s < 0.1:
        return f"{duration_s:.2f} s"
    if duration_s < 60:
        return f"{duration_s:.1f} s"
    minutes, seconds = divmod(round(duration_s), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s"


def format_count(count: int, noun: str, number_format: str = ",") -> str:
    return f"{count:{number_format}} {noun}{'' if count == 1 else 's'}"


def format_distance(distance_m: float) -> str:
    """Rounds up, because the value is a search radius."""
    return f"{math.ceil(distance_m)} m" if distance_m < 1000 else f"{math.ceil(distance_m / 100) / 10} km"


def format_area(area_m2: int) -> str:
    return f"{area_m2:,} m²" if area_m2 < 100_000 else f"{area_m2 / 1e6:.2f} km²"
