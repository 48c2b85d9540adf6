"""Removes invalid numbers from incoming messages, so that none reaches the state, a feed or the journal."""

import logging
from collections.abc import Iterator

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from masthead_shared.v1.header_pb2 import Telemetry
from masthead_shared.v1.position_pb2 import Footprint, Position
from masthead_shared.v1.tracks_pb2 import TrackEvent

_MAX_MAGNITUDE = 1e9
"""Larger stream times would overflow `datetime`. A comparison with NaN is false, so NaN exceeds it too."""
_MAX_EPOCH_S = 1e11
_FLOAT_TYPES = FieldDescriptor.TYPE_DOUBLE, FieldDescriptor.TYPE_FLOAT
_log = logging.getLogger(__name__)
_reported_fields: set[str] = set()


def remove_invalid_fields[M: Message](message: M) -> M:
    """Return `message`, or a copy without its invalid fields. An object is kept, without its position."""
    if next(_find_invalid_fields(message), None) is None:
        return message
    copy = type(message)()
    copy.CopyFrom(message)
    for owner, field in list(_find_invalid_fields(copy)):
        owner.ClearField(field.name)
        if field.full_name not in _reported_fields:
            _reported_fields.add(field.full_name)
            _log.warning("%s is not finite or is out of range. Such values are ignored.", field.full_name)
    return copy


def _find_invalid_fields(message: Message) -> Iterator[tuple[Message, FieldDescriptor]]:
    for field, value in message.ListFields():
        if field.type in _FLOAT_TYPES:
            if not abs(value) < _MAX_MAGNITUDE:
                yield message, field
        elif field.message_type and not field.message_type.GetOptions().map_entry:
            for child in value if field.is_repeated else [value]:
                if not _is_usable(child):
                    yield message, field
                elif not (isinstance(child, TrackEvent) and _is_valid_event(child)):
                    yield from _find_invalid_fields(child)


def _is_usable(message: Message) -> bool:
    """Return False if `message` must be removed whole, because a default of 0 would be a false value."""
    match message:
        case Position():
            has_radius = 0 <= message.error_radius_m < _MAX_MAGNITUDE
            return has_radius and _are_valid_coordinates(message.latitude, message.longitude)
        case Telemetry():
            return _are_valid_coordinates(message.latitude, message.longitude)
        case Footprint():
            return all(_are_valid_coordinates(point.latitude, point.longitude) for point in message.corners)
        case Timestamp():
            return 0 <= message.seconds < _MAX_EPOCH_S
    return True


def _is_valid_event(event: TrackEvent) -> bool:
    """Check only the values that the gateway reads, since events are too frequent for reflection."""
    position = event.position
    values = [event.score, position.time_s, position.speed_m_s, position.course_deg, position.size_m]
    if event.points:
        box = event.points[-1].box
        values += box.x, box.y, box.width, box.height
    return sum(map(abs, values)) < _MAX_MAGNITUDE and _is_usable(position)


def _are_valid_coordinates(latitude: float, longitude: float) -> bool:
    return abs(latitude) <= 90 and abs(longitude) <= 360
