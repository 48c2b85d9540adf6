"""Raises each alert once per track, and the lost-person alert once per loss."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from masthead_fuser.geolocator import get_position, is_geolocated
from masthead_fuser.predictor import predict_box
from masthead_fuser.settings import FuserSettings
from masthead_fuser.thumbnails import ThumbnailRenderer
from masthead_fuser.track_score import compute_confidence
from masthead_shared.frames.thumbnails import compute_thumbnail_window
from masthead_shared.tracks.enum_names import UNKNOWN_LABEL
from masthead_shared.v1.alerts_pb2 import (
    ALERT_REASON_PERSON_IN_WATER,
    ALERT_REASON_PERSON_LOST,
    ALERT_REASON_UNKNOWN_OBJECT,
    ALERT_REASON_WATCHED_CLASS,
    ALERT_REASON_ZONE_ENTERED,
    Alert,
    AlertReason,
    Appearance,
)
from masthead_shared.v1.header_pb2 import Header
from masthead_shared.v1.state_pb2 import FuserTrack

if TYPE_CHECKING:
    from masthead_shared.geolocation.zones import Zone

PRIORITY_BY_REASON = {
    ALERT_REASON_UNKNOWN_OBJECT: 1,
    ALERT_REASON_WATCHED_CLASS: 2,
    ALERT_REASON_ZONE_ENTERED: 2,
    ALERT_REASON_PERSON_IN_WATER: 3,
    ALERT_REASON_PERSON_LOST: 4,
}
MAX_DECISIVE_RADIUS_M = 50.0
"""With a larger error radius, a position outside a zone does not show that the object is outside it."""


def create_alerts(
    track: FuserTrack,
    header: Header,
    thumbnails: ThumbnailRenderer,
    settings: FuserSettings,
    zones: Sequence[Zone],
) -> Iterator[Alert]:
    """Yield the alerts that are newly due, and record them in `track`."""

    def create_alert(id_suffix: str, reason: AlertReason.ValueType, text: str, zone_name: str = "") -> Alert:
        confidence = compute_confidence(track, settings)
        box = predict_box(track, header.time_s).to_message()
        return Alert(
            id=f"{track.id}.{id_suffix}",
            header=header,
            reason=reason,
            text=text,
            rank=PRIORITY_BY_REASON[reason] + 0.99 * confidence,
            track_id=track.id,
            track_number=track.number,
            label=track.label,
            point=track.last_seen,
            position=get_position(track),
            picture_jpeg=thumbnails.render_jpeg(box),
            picture_window=compute_thumbnail_window(box),
            appearance=Appearance(signature=track.histogram, whiteness=track.whiteness),
            zone=zone_name,
        )

    _rearm_loss_alert(track)
    for reason, text in _list_reasons(track, header, settings):
        if reason not in track.alerted_reasons:
            track.alerted_reasons.append(reason)
            is_repeated = reason == ALERT_REASON_PERSON_LOST and track.recovery_count
            yield create_alert(
                f"{reason}.{track.recovery_count}" if is_repeated else str(reason), reason, text
            )
    for zone in zones:
        if zone.name not in track.entered_zones and (text := _describe_zone_entry(track, zone)):
            track.entered_zones.append(zone.name)
            id_suffix = f"{ALERT_REASON_ZONE_ENTERED}.{len(track.entered_zones)}"
            yield create_alert(id_suffix, ALERT_REASON_ZONE_ENTERED, text, zone.name)


def _rearm_loss_alert(track: FuserTrack) -> None:
    """Let the next loss of a person who has been seen again raise another alert."""
    if ALERT_REASON_PERSON_LOST in track.alerted_reasons and not track.vanished_duration_s:
        track.alerted_reasons.remove(ALERT_REASON_PERSON_LOST)
        track.recovery_count += 1


def _describe_zone_entry(track: FuserTrack, zone: Zone) -> str:
    """Return the alert text if the track is in `zone`, or if its position is too coarse to exclude that."""
    position = get_position(track)
    if position is None or track.loss_cause or not zone.is_watching(track.label):
        return ""
    if is_geolocated(track) and position.error_radius_m <= MAX_DECISIVE_RADIUS_M:
        return f"In zone {zone.name}: {track.label}" if zone.matches_target(track.label, position) else ""
    if zone.may_contain(position):
        return f"Possibly in zone {zone.name}: {track.label}, located within {position.error_radius_m:.0f} m"
    return ""


def _list_reasons(
    track: FuserTrack, header: Header, settings: FuserSettings
) -> Iterator[tuple[AlertReason.ValueType, str]]:
    """Yield each reason that currently applies, with its alert text."""
    if track.label in settings.person_labels:
        yield ALERT_REASON_PERSON_IN_WATER, "Person in the water"
    elif track.label in settings.watched_labels:
        yield ALERT_REASON_WATCHED_CLASS, f"Watched class: {track.label}"
    elif track.label == UNKNOWN_LABEL:
        yield ALERT_REASON_UNKNOWN_OBJECT, "Persistent object that the detector cannot name"
    # The earlier alert decides, not the current label: a swimmer low in the water can be labeled a float.
    was_person = ALERT_REASON_PERSON_IN_WATER in track.alerted_reasons
    if was_person and track.vanished_duration_s >= settings.person_lost_s:
        lost_s = header.time_s - track.last_seen.time_s
        yield ALERT_REASON_PERSON_LOST, f"Person not seen for {lost_s:.0f} s, with their place still in view"
