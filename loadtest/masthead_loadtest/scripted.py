"""Scripted public messages of a flight, without video, to test or load their consumers."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from masthead_shared.frames import color_histogram
from masthead_shared.runners.timestamps import VALID_FOR_S
from masthead_shared.stage import FORMAT_VERSION
from masthead_shared.v1 import alerts_pb2, tracks_pb2
from masthead_shared.v1.alerts_pb2 import Alert, AlertReason, Appearance
from masthead_shared.v1.geometry_pb2 import Box
from masthead_shared.v1.header_pb2 import End, Gap, Header, Telemetry
from masthead_shared.v1.position_pb2 import POSITION_BASIS_RAY, Coordinates, Footprint, Position
from masthead_shared.v1.tracks_pb2 import TrackEvent, TrackPoint, TrackUpdate

WIDTH, HEIGHT, PX_PER_M = 1280, 720, 10
KEYFRAME_INTERVAL_S = 0.2
_M_PER_DEG = 111_200 * np.array([np.cos(np.radians(54.3)), 1])
_RANK_AND_TEXT_BY_REASON = {
    alerts_pb2.ALERT_REASON_UNKNOWN_OBJECT: (1.5, "Persistent object that the detector cannot name"),
    alerts_pb2.ALERT_REASON_WATCHED_CLASS: (2.5, "Watched class"),
    alerts_pb2.ALERT_REASON_ZONE_ENTERED: (2.5, "In a zone"),
    alerts_pb2.ALERT_REASON_PERSON_IN_WATER: (3.5, "Person in the water"),
    alerts_pb2.ALERT_REASON_PERSON_LOST: (4.5, "Person not seen for 4 s, with their place still in view"),
}


@dataclass
class ScriptedTarget:
    number: int
    label: str = "swimmer"
    x: float = WIDTH / 2
    y: float = HEIGHT / 2
    color: int = 0
    """Targets with equal `color` have equal color histograms."""


class ScriptedFlight:
    """Builds the messages of a flight with a north-up nadir camera."""

    def __init__(
        self,
        stream: str = "flight",
        *,
        replay: bool = False,
        telemetry: bool = True,
        north_m: float = 0,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.stream, self.run_id = stream, uuid.uuid4().hex
        self.east_m, self.north_m = 0.0, north_m
        self._is_replay, self._has_telemetry, self._clock = replay, telemetry, clock
        self._sequence = self._frame_count = 0
        self._positions: dict[int, Position] = {}

    def get_track_id(self, target: ScriptedTarget) -> str:
        return f"{self.run_id}.{target.number}"

    def observe_targets(self, *targets: ScriptedTarget) -> TrackUpdate:
        self._frame_count += 1
        events = [
            self._create_event(target, tracks_pb2.TRACK_EVENT_KIND_UPDATE, self._create_point(target))
            for target in targets
        ]
        corners = [self._to_coordinates(x, y) for x, y in [(0, HEIGHT), (WIDTH, HEIGHT), (WIDTH, 0), (0, 0)]]
        searched = Footprint(corners=corners) if self._has_telemetry else None
        return self._complete_update(TrackUpdate(events=events, searched=searched))

    def lose_targets(self, *targets: ScriptedTarget, is_ended: bool = False) -> TrackUpdate:
        self._frame_count += 1
        kind = tracks_pb2.TRACK_EVENT_KIND_END if is_ended else tracks_pb2.TRACK_EVENT_KIND_LOST
        return self._complete_update(
            TrackUpdate(events=[self._create_event(target, kind, None) for target in targets])
        )

    def report_gap(self, gap: Gap) -> TrackUpdate:
        return self._complete_update(TrackUpdate(gap=gap))

    def end_run(self) -> TrackUpdate:
        return self._complete_update(TrackUpdate(end=End()))

    def create_alert(
        self, target: ScriptedTarget, reason: AlertReason.ValueType | None = None, text: str = ""
    ) -> Alert:
        """`reason` defaults to PERSON_IN_WATER for a swimmer, and to UNKNOWN_OBJECT otherwise."""
        is_person = target.label == "swimmer"
        if not reason:
            reason = (
                alerts_pb2.ALERT_REASON_PERSON_IN_WATER
                if is_person
                else alerts_pb2.ALERT_REASON_UNKNOWN_OBJECT
            )
        rank, default_text = _RANK_AND_TEXT_BY_REASON[reason]
        thumbnail = np.full((128, 128, 3), (120, 100, 30), np.uint8)
        cv2.circle(thumbnail, (64, 64), 20, (0, 140, 255) if is_person else (235, 235, 235), -1)
        alert = Alert(
            id=f"{self.get_track_id(target)}.{reason}",
            header=self._create_header(),
            reason=reason,
            text=text or default_text,
            rank=rank,
            track_id=self.get_track_id(target),
            track_number=target.number,
            label=target.label,
            point=self._create_point(target),
            position=self._positions.get(target.number) or self._create_position(target),
            picture_jpeg=cv2.imencode(".jpg", thumbnail)[1].tobytes(),
            picture_window=Box(x=target.x - 32, y=target.y - 32, width=64, height=64),
            appearance=Appearance(
                signature=color_histogram.encode_histogram(np.eye(96, dtype=np.float32)[target.color])
            ),
        )
        alert.publish_time.FromNanoseconds(round(self._clock() * 1e9))
        return alert

    def _create_header(self) -> Header:
        center = self._to_coordinates(WIDTH / 2, HEIGHT / 2)
        telemetry = Telemetry(
            latitude=center.latitude, longitude=center.longitude, height_m=90, heading_deg=0
        )
        return Header(
            format_version=FORMAT_VERSION,
            stream=self.stream,
            run_id=self.run_id,
            sequence=self._sequence,
            time_s=self._sequence * KEYFRAME_INTERVAL_S,
            replay=self._is_replay,
            width=WIDTH,
            height=HEIGHT,
            telemetry=telemetry if self._has_telemetry else None,
        )

    def _complete_update(self, update: TrackUpdate) -> TrackUpdate:
        update.id, update.frames_analysed = f"{self.run_id}.{self._sequence}", self._frame_count
        update.header.CopyFrom(self._create_header())
        update.publish_time.FromNanoseconds(round(self._clock() * 1e9))
        update.valid_until.FromNanoseconds(round((self._clock() + VALID_FOR_S) * 1e9))
        self._sequence += 1
        return update

    def _create_event(
        self, target: ScriptedTarget, kind: tracks_pb2.TrackEventKind.ValueType, point: TrackPoint | None
    ) -> TrackEvent:
        if point and (position := self._create_position(target)):
            self._positions[target.number] = position
        return TrackEvent(
            kind=kind,
            track_id=self.get_track_id(target),
            number=target.number,
            label=target.label,
            points=[point] if point else [],
            loss_cause=tracks_pb2.LOSS_CAUSE_UNSPECIFIED if point else tracks_pb2.LOSS_CAUSE_VANISHED,
            position=self._positions.get(target.number),
        )

    def _create_point(self, target: ScriptedTarget) -> TrackPoint:
        box = Box(x=target.x - 10, y=target.y - 10, width=20, height=20)
        time_s = self._sequence * KEYFRAME_INTERVAL_S
        return TrackPoint(
            frame=self._frame_count, time_s=time_s, box=box, evidence=tracks_pb2.EVIDENCE_DETECTED
        )

    def _create_position(self, target: ScriptedTarget) -> Position | None:
        coordinates = self._to_coordinates(target.x, target.y)
        position = Position(
            latitude=coordinates.latitude, longitude=coordinates.longitude, basis=POSITION_BASIS_RAY
        )
        position.error_radius_m, position.time_s = 5, self._sequence * KEYFRAME_INTERVAL_S
        return position if self._has_telemetry else None

    def _to_coordinates(self, x: float, y: float) -> Coordinates:
        east_m = self.east_m + (x - WIDTH / 2) / PX_PER_M
        north_m = self.north_m - (y - HEIGHT / 2) / PX_PER_M
        return Coordinates(longitude=7.2 + east_m / _M_PER_DEG[0], latitude=54.3 + north_m / _M_PER_DEG[1])
