"""Formats WGS84 coordinates for people to read."""

from typing import Literal

type CoordinateFormat = Literal["ddm", "dd", "dms"]

FORMAT_NAMES: dict[CoordinateFormat, str] = {
    "ddm": "Degrees, decimal minutes",
    "dd": "Decimal degrees",
    "dms": "Degrees, minutes, seconds",
}


def format_coordinates(latitude: float, longitude: float, coordinate_format: CoordinateFormat = "ddm") -> str:
    return (
        f"{_format_angle(abs(latitude), 2, coordinate_format)} {'S' if latitude < 0 else 'N'}, "
        f"{_format_angle(abs(longitude), 3, coordinate_format)} {'W' if longitude < 0 else 'E'}"
    )


def _format_angle(angle_deg: float, degree_width: int, coordinate_format: CoordinateFormat) -> str:
    """The angle is rounded before it is split, so that minutes and seconds never read 60."""
    if coordinate_format == "dd":
        return f"{angle_deg:.5f}°"
    if coordinate_format == "ddm":
        degrees, thousandths = divmod(round(angle_deg * 60_000), 60_000)
        return f"{degrees:0{degree_width}}° {thousandths / 1000:06.3f}'"
    total_minutes, tenths = divmod(round(angle_deg * 36_000), 600)
    degrees, minutes = divmod(total_minutes, 60)
    return f"{degrees:0{degree_width}}° {minutes:02}' {tenths / 10:04.1f}\""
