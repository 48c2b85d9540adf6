"""Geographic positions as plain values, at the precision of the output files and the Python API."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from masthead.outputs.labels import LabelScheme
from masthead_shared.geolocation.coverage import COORDINATE_DECIMALS
from masthead_shared.geolocation.locate import locate_boxes
from masthead_shared.tracks.enum_names import POSITION_BASES
from masthead_shared.v1 import position_pb2
from masthead_shared.v1.header_pb2 import Header
from masthead_shared.v1.search_pb2 import Detection, Region


class Position(NamedTuple):
    """WGS84 coordinates. With 95% probability the object was within `error_radius_m` of them at `time_s`."""

    latitude: float
    longitude: float
    error_radius_m: float
    basis: str
    """`ray`: the object's position. `aircraft`: the aircraft's, with a radius that contains the object."""
    speed_m_s: float | None
    course_deg: float | None
    size_m: float | None
    time_s: float

    @classmethod
    def from_message(cls, message: position_pb2.Position) -> Self | None:
        """Return None for the default message that protobuf substitutes for an unset field."""
        if not message.basis:
            return None
        return cls(
            round(message.latitude, COORDINATE_DECIMALS),
            round(message.longitude, COORDINATE_DECIMALS),
            round(message.error_radius_m, 1),
            POSITION_BASES[message.basis],
            round(message.speed_m_s, 2) if message.HasField("speed_m_s") else None,
            round(message.course_deg, 1) % 360 if message.HasField("course_deg") else None,
            round(message.size_m, 2) if message.HasField("size_m") else None,
            round(message.time_s, 3),
        )


def geolocate_results(
    header: Header, results: Sequence[Region | Detection], label_scheme: LabelScheme
) -> list[Position | None]:
    """Return the position of each of `results` in the image that `header` describes."""
    is_person = [isinstance(result, Detection) and label_scheme.is_person(result.label) for result in results]
    located = locate_boxes(header, [result.box for result in results], is_person)
    return [Position.from_message(position) if position else None for position in located]


def to_json_fields(position: Position | None) -> dict[str, object]:
    """Return the `position` key of a JSON object, or no keys if `position` is None."""
    if position is None:
        return {}
    return {"position": {name: value for name, value in position._asdict().items() if value is not None}}
