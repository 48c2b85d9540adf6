"""The state of one run of a stream (a `flight` in the HTTP API): its analysis status and coverage."""

from masthead_gateway.schemas import AircraftSchema, RunSchema, RunStatus
from masthead_gateway.state.coverage import ChunkedCoverage
from masthead_gateway.timestamps import to_datetime, to_epoch_s
from masthead_gateway.verdicts.similarity import SimilarityRanker
from masthead_shared.stage import is_source_gap
from masthead_shared.v1.header_pb2 import End, Header
from masthead_shared.v1.streams_pb2 import STREAM_STATE_NOT_LOOKING, StreamStatus
from masthead_shared.v1.tracks_pb2 import TrackUpdate


class RunState:
    def __init__(self, run_id: str, stream: str, similarity_ranker: SimilarityRanker) -> None:
        self.id, self.stream, self.similarity_ranker = run_id, stream, similarity_ranker
        self.last_message_s = 0.0
        """0 for a run that is known only from alerts and journal entries."""
        self.end: End | None = None
        self.coverage = ChunkedCoverage(run_id, stream)
        self._stream_status = StreamStatus()
        self._update = TrackUpdate()
        self._analyzed_update = TrackUpdate()
        """The latest update in which a frame was analyzed."""
        self._analyzing_until_s = self._status_until_s = 0.0
        self._gap_duration_s = self._gaps_end_s = 0.0

    @property
    def time_s(self) -> float:
        return self._update.header.time_s

    def apply_update(self, update: TrackUpdate, now_s: float) -> None:
        if self._update.id and update.header.sequence <= self._update.header.sequence:
            return
        if update.frames_analysed > self._update.frames_analysed:
            self._analyzed_update, self._analyzing_until_s = update, _compute_expiry_s(update, now_s)
        elif is_source_gap(update.gap):
            self._analyzing_until_s = 0
        # An ongoing outage is published repeatedly, so overlapping gaps are counted once.
        self._gap_duration_s += max(update.gap.end_s - max(update.gap.start_s, self._gaps_end_s), 0)
        self._gaps_end_s = max(self._gaps_end_s, update.gap.end_s)
        if update.HasField("end"):
            self.end = update.end
        if update.HasField("searched"):
            self.coverage.add(update.searched)
        self._update, self.last_message_s = update, max(self.last_message_s, to_epoch_s(update.publish_time))

    def apply_status(self, status: StreamStatus, now_s: float) -> None:
        self._stream_status, self._status_until_s = status, _compute_expiry_s(status, now_s)
        self.last_message_s = max(self.last_message_s, to_epoch_s(status.publish_time))
        if status.HasField("end"):
            self.end = status.end

    def get_status(self, now_s: float) -> RunStatus:
        """Return `looking` only while frames are being analyzed. Any timeout gives `not_looking`."""
        if self.end is not None:
            return "ended"
        return "looking" if now_s < self._analyzing_until_s else "not_looking"

    def to_schema(self, now_s: float) -> RunSchema:
        status, header, analyzed_update = self.get_status(now_s), self._update.header, self._analyzed_update
        is_analyzing = status == "looking"
        delay_s = None
        if (
            is_analyzing
            and (header.paced or not header.replay)
            and analyzed_update.header.HasField("ingest_time")
        ):
            delay_s = round(
                max(
                    to_epoch_s(analyzed_update.publish_time) - to_epoch_s(analyzed_update.header.ingest_time),
                    0,
                ),
                1,
            )
        return RunSchema(
            id=self.id,
            stream=self.stream,
            state=status,
            detail="" if is_analyzing else self._describe_inactivity(now_s),
            partial=self.end is not None and self.end.partial,
            looked_time=to_datetime(to_epoch_s(analyzed_update.publish_time)) if analyzed_update.id else None,
            replay=header.replay or self._stream_status.replay,
            simulated=header.simulated or self._stream_status.simulated,
            time_s=round(header.time_s, 1),
            not_analysed_s=round(self._gap_duration_s, 1),
            delay_s=delay_s,
            aircraft=_to_aircraft_schema(analyzed_update.header) if is_analyzing else None,
            footprint=[
                (round(corner.longitude, 7), round(corner.latitude, 7))
                for corner in (analyzed_update.searched.corners if is_analyzing else [])
            ],
        )

    def _describe_inactivity(self, now_s: float) -> str:
        if self.end is not None:
            return self.end.detail
        if self._update.gap.detail and self._update is not self._analyzed_update:
            return self._update.gap.detail
        if self._stream_status.state == STREAM_STATE_NOT_LOOKING and now_s < self._status_until_s:
            return self._stream_status.detail
        return "no pictures are coming through"


def _compute_expiry_s(message: TrackUpdate | StreamStatus, now_s: float) -> float:
    """Return `valid_until`, reduced by the time by which the publisher's clock is ahead of `now_s`."""
    return to_epoch_s(message.valid_until) - max(to_epoch_s(message.publish_time) - now_s, 0)


def _to_aircraft_schema(header: Header) -> AircraftSchema | None:
    telemetry = header.telemetry
    if not (telemetry.HasField("latitude") and telemetry.HasField("longitude")):
        return None
    return AircraftSchema(
        latitude=round(telemetry.latitude, 7),
        longitude=round(telemetry.longitude, 7),
        height_m=round(telemetry.height_m, 1) if telemetry.HasField("height_m") else None,
        heading_deg=round(telemetry.heading_deg, 1) % 360 if telemetry.HasField("heading_deg") else None,
    )
