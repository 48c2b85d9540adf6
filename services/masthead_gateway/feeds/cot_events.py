"""Encodes Cursor-on-Target 2.0 events for TAK."""

import re
from xml.etree.ElementTree import Element, SubElement, tostring

from masthead_gateway.schemas import TrackSchema
from masthead_gateway.settings import CotSettings
from masthead_gateway.timestamps import to_datetime

UNKNOWN_M = "9999999"
"""CoT's value for an unknown height or error."""
_INVALID_XML_CHARACTERS = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_LOSS_DESCRIPTIONS = {
    "vanished": "lost from a place still in view",
    "left_view": "left the picture",
    "not_looking": "nobody is looking",
}


def encode_marker_event(track: TrackSchema, now_s: float, settings: CotSettings) -> bytes:
    position = track.position
    assert position is not None
    is_last_known = track.state != "tracked"
    stale_s = settings.last_known_stale_s if track.person and is_last_known else settings.stale_s
    event_type = settings.person_type if track.person else settings.object_type
    event = _create_event(_format_uid(track), event_type, "m-f", track, now_s, stale_s)
    _add_point(event, position.latitude, position.longitude, f"{track.compute_radius_m(now_s):.1f}")

    detail = SubElement(event, "detail")
    name = f"{'PERSON' if track.person else track.label} {track.number} {track.stream}"
    prefixes = ["EXERCISE"] * _is_exercise(track) + ["LAST KNOWN"] * is_last_known
    SubElement(detail, "contact", callsign=_sanitize_text(" ".join([*prefixes, name])))
    if not is_last_known and position.speed_m_s is not None and position.course_deg is not None:
        SubElement(detail, "track", course=f"{position.course_deg:.1f}", speed=f"{position.speed_m_s:.2f}")
    SubElement(detail, "remarks").text = _sanitize_text(_format_remarks(track))
    return _serialize_event(event)


def encode_removal_event(track: TrackSchema, now_s: float, settings: CotSettings) -> bytes:
    event = _create_event(f"{_format_uid(track)}.removal", "t-x-d-d", "m-g", track, now_s, settings.stale_s)
    _add_point(event, 0, 0, UNKNOWN_M)
    detail = SubElement(event, "detail")
    SubElement(detail, "link", uid=_format_uid(track), relation="none", type="none")
    SubElement(detail, "__forcedelete")
    return _serialize_event(event)


def _format_uid(track: TrackSchema) -> str:
    return _sanitize_text(f"masthead.{track.id}")


def _is_exercise(track: TrackSchema) -> bool:
    return track.replay or track.simulated


def _create_event(
    uid: str, event_type: str, how: str, track: TrackSchema, now_s: float, stale_s: float
) -> Element:
    times = {
        "time": _format_time(now_s),
        "start": _format_time(now_s),
        "stale": _format_time(now_s + stale_s),
    }
    opex = "e-masthead" if _is_exercise(track) else "o-masthead"
    return Element(
        "event", {"version": "2.0", "uid": uid, "type": event_type, "how": how, **times, "opex": opex}
    )


def _add_point(event: Element, latitude: float, longitude: float, circular_error: str) -> None:
    coordinates = {"lat": f"{latitude:.7f}", "lon": f"{longitude:.7f}"}
    SubElement(event, "point", coordinates, hae=UNKNOWN_M, ce=circular_error, le=UNKNOWN_M)


def _format_remarks(track: TrackSchema) -> str:
    assert track.position is not None
    parts = [f"Masthead track {track.number} ({track.label}) of {track.stream}"]
    if _is_exercise(track):
        parts.append("Simulated" if track.simulated else "From a recording")
    parts.append(f"Seen here {track.position.time:%Y-%m-%d %H:%M:%S} UTC")
    if track.loss_cause:
        parts.append(f"Out of sight: {_LOSS_DESCRIPTIONS.get(track.loss_cause, 'no cause given')}")
    if track.position.basis == "aircraft":
        parts.append("The position is the aircraft's")
    if track.decision not in (None, "new"):
        parts.append(f"An operator has {track.decision} it")
    return ". ".join(parts) + "."


def _format_time(time_s: float) -> str:
    return to_datetime(time_s).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _sanitize_text(text: str) -> str:
    """Replace the control characters that XML cannot represent, even when escaped."""
    return _INVALID_XML_CHARACTERS.sub("\ufffd", text)


def _serialize_event(event: Element) -> bytes:
    return b'<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(event, encoding="unicode").encode()
