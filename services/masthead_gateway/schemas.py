"""The JSON schemas of the HTTP API. Docstrings become the OpenAPI descriptions."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from masthead_gateway.timestamps import to_datetime
from masthead_shared.tracks.enum_names import POSITION_BASES
from masthead_shared.v1.geometry_pb2 import Box
from masthead_shared.v1.position_pb2 import Position

FORMAT_VERSION = 1

Decision = Literal["new", "acknowledged", "confirmed", "dismissed", "closed"]
Role = Literal["viewer", "operator"]
RunStatus = Literal["looking", "not_looking", "ended"]
TrackStatus = Literal["tracked", "lost", "ended"]
LonLat = tuple[float, float]
BoxSchema = tuple[float, float, float, float]
Label = Annotated[str, Field(max_length=64, pattern=r"^\P{C}+$")]
_DECIMAL = r"-?[0-9]{1,3}(\.[0-9]+)?(e-[0-9]+)?"


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class PositionSchema(Schema):
    latitude: float
    longitude: float
    error_radius_m: float
    """Radius of the 95% error circle at `time`."""
    basis: str
    """`ray`, or `aircraft` if only the aircraft's position was known."""
    time: datetime
    """Time of the observation. For a recording, the time at which that frame was played."""
    time_s: float
    """Stream time of the observation."""
    speed_m_s: float | None
    course_deg: float | None
    size_m: float | None


class AircraftSchema(Schema):
    latitude: float
    longitude: float
    height_m: float | None
    heading_deg: float | None


class RunSchema(Schema):
    id: str
    """The run id."""
    stream: str
    state: RunStatus
    """Unless this is `looking`, an absence of tracks does not mean that the water is empty."""
    detail: str
    """The reason why `state` is not `looking`."""
    partial: bool
    """True if the run ended before the end of its source."""
    looked_time: datetime | None
    """Time at which a frame was last analyzed."""
    replay: bool
    simulated: bool
    time_s: float
    """Stream time."""
    not_analysed_s: float
    """Total duration of the run's gaps."""
    delay_s: float | None
    """Latency from ingest to publication, for a real-time stream."""
    aircraft: AircraftSchema | None
    footprint: list[LonLat]
    """The area that is currently searched, as longitude and latitude pairs."""


class TrackSchema(Schema):
    id: str
    flight_id: str
    stream: str
    number: int
    label: str
    score: float
    person: bool
    """True if the detector or an operator classified it as a person. It is then retained until closed."""
    state: TrackStatus
    loss_cause: str | None
    """`vanished`, `left_view` or `not_looking`."""
    evidence: str | None
    """The source of the latest position: `detected`, `motion`, `stillness` or `predicted`."""
    decision: Decision | None
    """The decision on the track's primary alert."""
    replay: bool
    simulated: bool
    position: PositionSchema | None
    """Null if telemetry is insufficient."""
    drift_m_s: float
    """Growth rate of the error radius since `position.time`; 0 while the position is current."""
    trail: list[LonLat]
    """Earlier positions of a track that has an alert."""

    def compute_radius_m(self, now_s: float) -> float:
        if self.position is None:
            return 0
        return self.position.error_radius_m + self.drift_m_s * max(now_s - self.position.time.timestamp(), 0)


class VerdictSchema(Schema):
    decision: Decision
    person: bool
    """True if the operator classified the object as a person."""
    label: str | None
    """The class that the operator assigned."""
    operator: str
    time: datetime


class AlertSchema(Schema):
    id: str
    flight_id: str
    stream: str
    track_id: str
    track_number: int
    label: str
    operator_label: str | None
    """The class that an operator assigned instead of `label`."""
    reason: str
    """`person_in_water`, `person_lost`, `watched_class`, `zone_entered` or `unknown_object`."""
    text: str
    person: bool
    priority: float
    """Sort key, descending. It equals the alert's rank unless a verdict has changed it."""
    look_alike: bool
    """True for an unknown object that is similar to a dismissed one of the same run."""
    superseded: bool
    """True if the same object has a more urgent alert."""
    time: datetime
    """Publication time."""
    time_s: float
    """Stream time of the object's last observation before the alert."""
    replay: bool
    simulated: bool
    still: bool
    """True for a result of a scan."""
    position: PositionSchema | None
    """The position when the alert was raised."""
    last_position: PositionSchema | None
    """The object's last known position. In a snapshot, it is null while `tracks` lists the object."""
    has_picture: bool
    sequence: int
    """Identifies the frame in which the alert was raised, within its flight."""
    box: BoxSchema
    """The object's x, y, width and height in that frame, in source pixels."""
    decision: Decision
    operator: str | None
    decision_time: datetime | None
    verdict_id: str
    """Identifies the latest verdict. It is empty if there is none."""
    verdicts: list[VerdictSchema]
    """All verdicts, oldest first."""


class AreaSchema(Schema):
    id: str
    kind: Literal["searched", "zone"]
    flight_id: str | None = None
    """The run that searched the area. A run's coverage consists of many overlapping areas."""
    name: str
    """The name of the stream or the zone."""
    geometry: dict[str, Any]
    """A GeoJSON Polygon or MultiPolygon."""


EntitySchema = RunSchema | TrackSchema | AlertSchema | AreaSchema


class ChangesSchema(Schema):
    """A state update. Each item replaces the one with its id. A slow client receives fewer updates, but
    converges to the same state."""

    format_version: int = FORMAT_VERSION
    time: datetime
    reset: bool
    """True if this is a full snapshot, which replaces all earlier state."""
    catching_up: bool
    """True while the gateway is reading the messages published before it started."""
    cot_fault: str | None
    """The connection error of the Cursor-on-Target receiver."""
    webhook_fault: str | None
    """The reason why an alert could not be delivered to the webhook."""
    flights: list[RunSchema]
    tracks: list[TrackSchema]
    alerts: list[AlertSchema]
    areas: list[AreaSchema]
    removed: dict[str, list[str]]
    """The ids of removed items, keyed by the names of the lists above."""


class VerdictRequest(Schema):
    decision: Decision
    """`new` reverts a decision."""
    person: bool = False
    """Classifies the object as a person, whatever its label. It is then retained like one."""
    label: Label | None = None
    """Assigns a class. The object is a person only if this is one of `fuser.person_labels`."""
    expected_verdict_id: str | None = None
    """If set, the request fails with 409 unless this is the alert's `verdict_id`."""


class ObjectRequest(Schema):
    label: Label
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] | None = None
    """x, y, width and height in source pixels, for an object that has no track."""
    track_id: str = ""

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        if bool(self.box) == bool(self.track_id):
            raise ValueError("set either `box` or `track_id`")
        return self


class AlertQuery(Schema):
    since: AwareDatetime | None = None
    """The earliest publication time, with a time zone."""
    until: AwareDatetime | None = None
    """Alerts published at or after this time are excluded."""
    bbox: str | None = Field(None, pattern=f"^{_DECIMAL}(,{_DECIMAL}){{3}}$")
    """WEST,SOUTH,EAST,NORTH in degrees. The alert's position or its last known position must be inside."""
    label: str | None = None
    """The class. An operator's overrides the detector's."""
    limit: int = Field(100, ge=1, le=10_000)

    def get_bounds(self) -> list[float] | None:
        return [float(value) for value in self.bbox.split(",")] if self.bbox else None


class WebhookSchema(Schema):
    format_version: int = FORMAT_VERSION
    alert: AlertSchema


class SessionSchema(Schema):
    name: str
    role: Role
    tile_url: str | None = None
    tile_credit: str = ""
    drift_m_s: float = 0
    """Growth rate of error radii, for a client that has lost its connection."""
    person_labels: list[str] = []
    labels: list[str] = []
    """The other classes that the page offers."""
    review: bool = False
    """True if the gateway shows finished results."""


class PreviewBoxSchema(Schema):
    track_id: str
    number: int
    label: str
    box: BoxSchema
    """x, y, width, height in source pixels."""
    evidence: str


class PreviewSchema(Schema):
    flight_id: str
    sequence: int
    time_s: float
    """Stream time. The first preview after a pause in polling can be stale."""
    width: int
    """Width of the source frame, which is the coordinate system of the boxes."""
    height: int
    jpeg: str
    """Base64."""
    marks: list[PreviewBoxSchema]


class PreviewOptions(Schema):
    large: bool = False
    after: int = -1
    """The sequence number of the preview that the client already has."""


class PreviewsRequest(Schema):
    flights: dict[str, PreviewOptions] = Field(max_length=64)


def to_box_schema(box: Box) -> BoxSchema:
    return round(box.x, 1), round(box.y, 1), round(box.width, 1), round(box.height, 1)


def to_position_schema(position: Position, time_s: float) -> PositionSchema:
    return PositionSchema(
        latitude=round(position.latitude, 7),
        longitude=round(position.longitude, 7),
        error_radius_m=round(position.error_radius_m, 1),
        basis=POSITION_BASES[position.basis],
        time=to_datetime(time_s),
        time_s=round(position.time_s, 2),
        speed_m_s=round(position.speed_m_s, 2) if position.HasField("speed_m_s") else None,
        course_deg=round(position.course_deg, 1) % 360 if position.HasField("course_deg") else None,
        size_m=round(position.size_m, 1) if position.HasField("size_m") else None,
    )
