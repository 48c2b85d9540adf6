"""DJI's subtitles, in the dialects from the Phantom 3 to the Air 3S, and Autel's."""

import math
import re
from collections.abc import Iterable
from datetime import datetime

from masthead_ingest.telemetry.reading import (
    METERS_PER_FOOT,
    Reading,
    TelemetryLog,
    compute_covering_sigma,
    to_timestamp_s,
)

_NUMBER = r"([-+]?\d{1,9}(?:\.\d{1,15})?)"
_TIMING = re.compile(r"(\d{1,3}):(\d\d):(\d\d)[,.](\d{1,3}) *-->")
_TIMESTAMP = re.compile(r"(\d{4})[-.](\d\d?)[-.](\d\d?) +(\d\d?):(\d\d):(\d\d)(?:[,.](\d{3}))?")
# A value needs a terminator, so that a file truncated within a number yields no wrong value.
_PAIR = re.compile(
    "(?=[lragfd])"  # an optimization only
    r"\b(latitude|longt?itude|rel_alt|abs_alt|altitude|gb_[a-z]+|drone_yaw|focal_len|dzoom(?:_ratio)?)"
    rf" *: *{_NUMBER}[]\s,]"
)
_GPS = re.compile(rf"\b(?:GPS|RTK) ?\( *{_NUMBER} *, *{_NUMBER} *(?:, *[-+.\d]+ *(M?))?\)")
_AUTEL_GPS = re.compile(
    rf"\bGPS ?\( *([NSEW]): *{_NUMBER} *, *([NSEW]): *{_NUMBER} *(?:, *{_NUMBER} *(m|ft) *)?\)"
)
_HEIGHT = re.compile(r"\b(?:BAROMETER *[:(]|Hb *:|H ) *([-+]?\d{1,5}\.\d+)")
_ATTITUDE = re.compile(
    rf"([FG])\.PRY *\( *{_NUMBER}[^,()]{{0,3}}, *{_NUMBER}[^,()]{{0,3}}, *{_NUMBER}[^,()]{{0,3}}\)"
)
_ATTITUDE_KEYS = {"F": ("drone_pitch", "drone_roll", "drone_yaw"), "G": ("gb_pitch", "gb_roll", "gb_yaw")}
_POSITION_KEY = re.compile(r"\b(?:latitude|GPS|RTK)\b")
_ZOOM = re.compile(rf"DZOOM {_NUMBER},")
_CUE_BREAK = re.compile(r"\n[ \t]*\n|\n(?=\d+[ \t]*\n\d+:\d\d:)")

_MIN_ZOOM_CHANGE = 1.05
METERS_PER_DEGREE = 111_200
ALTITUDE_ERROR_M = 20.0
"""DJI's altitude above sea level comes from a barometer that is not calibrated to the local pressure."""


def parse_subtitles(text: str) -> TelemetryLog:
    """If no cue has a timing line, times are relative to the first cue's timestamp."""
    cues: list[tuple[float | None, str]] = []
    for cue in _CUE_BREAK.split(text.replace("\N{NO-BREAK SPACE}", " ")):
        if timing := _TIMING.search(cue):
            hours, minutes, seconds, fraction = timing.groups()
            cues.append((int(hours) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction}"), cue))
        elif cues and not (_POSITION_KEY.search(cue) and _POSITION_KEY.search(cues[-1][1])):
            cues[-1] = cues[-1][0], f"{cues[-1][1]}\n{cue}"  # a blank line within a cue
        elif cue.strip():
            cues.append((None, cue))
    if all(time_s is None for time_s, _ in cues):
        timestamps_s = [_parse_local_time_s(cue) for _, cue in cues]
        first_s = next(filter(None, timestamps_s), 0)
        cues = [
            (timestamp_s and timestamp_s - first_s, cue)
            for timestamp_s, (_, cue) in zip(timestamps_s, cues, strict=True)
        ]
    return parse_cues(cues)


def parse_cues(cues: Iterable[tuple[float | None, str]]) -> TelemetryLog:
    log, unparsed_count = TelemetryLog("DJI subtitles"), 0
    for time_s, text in cues:
        if time_s is not None and (reading := parse_cue(time_s, text)):
            if not log.readings and _AUTEL_GPS.search(text):
                log.format_name = "Autel subtitles"
            log.readings.append(reading)
        else:
            unparsed_count += 1
    if unparsed_count:
        log.warnings.append(
            f"{unparsed_count} of its {unparsed_count + len(log.readings)} subtitles could not be parsed."
        )
    _resolve_zoom_ambiguity(log)
    return log


def parse_cue(time_s: float, text: str) -> Reading | None:
    """Return None if `text` contains no telemetry."""
    raw_values = dict(_PAIR.findall(text))
    numbers = {name: float(value) for name, value in raw_values.items()}
    latitude, longitude = (
        raw_values.get("latitude"),
        raw_values.get("longitude", raw_values.get("longtitude")),
    )
    if latitude is None and (gps := _GPS.search(text)):
        longitude, latitude, unit = gps.groups()
        # The Matrice 300 puts latitude first, and is the only model that appends an altitude in M.
        if abs(float(latitude)) > 90 or (unit and abs(float(longitude)) <= 90):
            latitude, longitude = longitude, latitude
    elif latitude is None and (gps := _AUTEL_GPS.search(text)):
        degrees = {gps[1]: gps[2], gps[3]: gps[4]}
        latitude, longitude = (_get_signed_degrees(degrees, letters) for letters in ("NS", "EW"))
        if gps[5]:
            numbers["altitude"] = float(gps[5]) * (METERS_PER_FOOT if gps[6] == "ft" else 1)
    if "rel_alt" not in numbers and (height := _HEIGHT.search(text)):
        numbers["rel_alt"] = float(height[1])
    for prefix, *angles in _ATTITUDE.findall(text):
        numbers.update(zip(_ATTITUDE_KEYS[prefix], map(float, angles), strict=True))
    if zoom := _ZOOM.search(text):
        numbers["dzoom_ratio"] = float(zoom[1])
    if latitude is None and not numbers:
        return None

    # Without a decimal point, focal lengths are in tenths and zoom in ten-thousandths.
    if "." not in raw_values.get("focal_len", ".") and numbers["focal_len"] >= 100:
        numbers["focal_len"] /= 10
    if numbers.get("dzoom_ratio", 0) >= 10_000:
        numbers["dzoom_ratio"] /= 10_000
    zooms = [numbers[key] for key in ("dzoom", "dzoom_ratio") if key in numbers]
    altitude_m = None if "rel_alt" in numbers else numbers.get("altitude", numbers.get("abs_alt"))
    return Reading(
        time_s,
        latitude=None if latitude is None else float(latitude),
        longitude=None if longitude is None else float(longitude),
        above_takeoff_m=numbers.get("rel_alt"),
        altitude_m=altitude_m,
        heading_deg=numbers.get("gb_yaw"),
        pitch_deg=0 - numbers["gb_pitch"] if "gb_pitch" in numbers else None,
        roll_deg=numbers.get("gb_roll"),
        focal_length_mm=numbers.get("focal_len"),
        zoom=max(zooms, default=None),
        aircraft_heading_deg=numbers.get("drone_yaw"),
        local_s=_parse_local_time_s(text),
        position_error_m=None if latitude is None else _compute_quantization_error_m(latitude),
        height_error_m=None if altitude_m is None else ALTITUDE_ERROR_M,
    ).drop_invalid_values()


def _get_signed_degrees(degrees: dict[str, str], letters: str) -> str | None:
    """`degrees` is keyed by hemisphere. `letters` are the positive and the negative hemisphere."""
    positive, negative = map(degrees.get, letters)
    return positive if negative is None else f"-{negative.lstrip('+-')}"


def _parse_local_time_s(text: str) -> float | None:
    if timestamp := _TIMESTAMP.search(text):
        year, month, day, hour, minute, second, millisecond = map(int, timestamp.groups("0"))
        try:
            return to_timestamp_s(datetime(year, month, day, hour, minute, second, 1000 * millisecond))
        except ValueError:
            return None
    return None


def _compute_quantization_error_m(degrees: str) -> float:
    """Older aircraft write four decimals, which is a quantization step of 11 m."""
    decimals = len(degrees.partition(".")[2])
    return METERS_PER_DEGREE / math.pow(10, decimals) / math.sqrt(12)


def add_zoom_ambiguity(reading: Reading) -> Reading:
    """Widen the lens error to cover a focal length that already includes the digital zoom."""
    if reading.zoom is None or reading.zoom <= 1:
        return reading
    return reading._replace(lens_error_fraction=compute_covering_sigma(reading.zoom - 1))


def _resolve_zoom_ambiguity(log: TelemetryLog) -> None:
    """Whether the focal length includes the digital zoom can be determined only if the zoom changes."""
    lenses = {
        (each.zoom, each.focal_length_mm) for each in log.readings if each.zoom and each.focal_length_mm
    }
    if not lenses or max(lenses)[0] == 1:
        return
    (min_zoom, shortest_mm), (max_zoom, longest_mm) = min(lenses), max(lenses)
    if max_zoom < _MIN_ZOOM_CHANGE * min_zoom:
        log.readings = [add_zoom_ambiguity(reading) for reading in log.readings]
    elif longest_mm / shortest_mm > math.sqrt(max_zoom / min_zoom):
        log.readings = [
            each._replace(focal_length_mm=each.focal_length_mm and each.focal_length_mm / (each.zoom or 1))
            for each in log.readings
        ]
