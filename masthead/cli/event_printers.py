"""Formats the public messages as lines of text for an operator."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from threading import Event, Lock, Thread

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from masthead.cli.exits import print_warning
from masthead.outputs.formatting import format_timestamp
from masthead.status.streams import NO_STATUS_STATE, describe_state
from masthead.terminal import sanitize_text
from masthead_shared.tracks.enum_names import LOSS_CAUSES
from masthead_shared.tracks.state import TrackState
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.header_pb2 import GAP_CAUSE_SHED
from masthead_shared.v1.position_pb2 import Position
from masthead_shared.v1.streams_pb2 import STREAM_STATE_ENDED, StreamStatus
from masthead_shared.v1.tracks_pb2 import (
    TRACK_EVENT_KIND_LOST,
    TRACK_EVENT_KIND_START,
    TRACK_EVENT_KIND_UPDATE,
    TrackUpdate,
)

_STATUS_TIMEOUT_S = 4
_SHED_WARNING = "frames are being skipped to keep up"
_SHED_WARNING_INTERVAL_S = 60


def format_json_line(message: Message) -> str:
    fields = MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
    return json.dumps({"type": message.DESCRIPTOR.name, **fields})


class LiveRunPrinter:
    """Prints a local live run's alerts, and each change between analyzing and not analyzing."""

    def __init__(self, stream: str) -> None:
        self._stream = stream
        self._is_analyzing, self._frame_count = False, 0
        self._reported_gap_details: set[str] = set()
        self._shed_warning_s = float("-inf")

    def print_message(self, message: TrackUpdate | Alert) -> None:
        time_s = message.header.time_s
        if isinstance(message, Alert):
            print(self._format_line(time_s, _format_alert(message)), flush=True)
            return
        gap = message.gap
        if gap.cause == GAP_CAUSE_SHED:
            if time_s - self._shed_warning_s > _SHED_WARNING_INTERVAL_S:
                self._shed_warning_s = time_s
                print_warning(self._format_line(time_s, _SHED_WARNING))
        elif message.HasField("gap") and gap.detail not in self._reported_gap_details:
            self._is_analyzing = False
            self._reported_gap_details.add(gap.detail)
            print_warning(self._format_line(gap.start_s, f"NOT LOOKING: {gap.detail}"))
        if message.frames_analysed > self._frame_count and not self._is_analyzing:
            self._is_analyzing = True
            self._reported_gap_details.clear()
            print(self._format_line(time_s, "looking"), flush=True)
        self._frame_count = message.frames_analysed

    def _format_line(self, time_s: float, text: str) -> str:
        return sanitize_text(f"{self._stream} {format_timestamp(time_s)}: {text}")


class ClusterEventPrinter:
    """Prints the changes in a cluster's messages, and status timeouts: a dead ingest sends nothing."""

    def __init__(self, print_line: Callable[[str], None], subject: str) -> None:
        """`subject` names the watched streams in the line that is printed if no status ever arrives."""
        self._print_line = print_line
        self._pending_subject: tuple[str, float] | None = subject, time.monotonic()
        self._states: dict[str, str] = {}
        self._last_status_s: dict[str, float] = {}
        self._shed_warning_s: dict[str, float] = {}
        self._tracks = defaultdict[str, TrackState](TrackState)
        self._lock, self._closed = Lock(), Event()
        Thread(target=self._report_timeouts, daemon=True).start()

    def print_message(self, message: TrackUpdate | Alert | StreamStatus) -> None:
        with self._lock:
            if isinstance(message, StreamStatus):
                self._pending_subject, self._last_status_s[message.stream] = None, time.monotonic()
                self._print_state_change(message.stream, describe_state(message))
                if message.state == STREAM_STATE_ENDED:
                    del self._last_status_s[message.stream], self._states[message.stream]
                return
            header = message.header
            name = f"{header.stream} (replay)" if header.replay else header.stream
            prefix = f"{name} {format_timestamp(header.time_s)}: "
            if isinstance(message, Alert):
                self._print_line(prefix + _format_alert(message) + _format_position(message.position))
            else:
                for line in self._describe_update(message):
                    self._print_line(prefix + line)

    def close(self) -> None:
        self._closed.set()

    def _describe_update(self, update: TrackUpdate) -> Iterator[str]:
        gap, stream, now_s = update.gap, update.header.stream, time.monotonic()
        if gap.cause == GAP_CAUSE_SHED:
            if now_s - self._shed_warning_s.get(stream, float("-inf")) > _SHED_WARNING_INTERVAL_S:
                self._shed_warning_s[stream] = now_s
                yield _SHED_WARNING
        elif update.HasField("gap"):
            yield f"not analysed since {format_timestamp(gap.start_s)}: {gap.detail}"
        for event in update.events:
            transitions = self._tracks[event.track_id].apply_event(event)
            track, position = f"track {event.number} ({event.label})", _format_position(event.position)
            if event.kind == TRACK_EVENT_KIND_START:
                yield f"{track} started{position}"
            elif event.kind == TRACK_EVENT_KIND_UPDATE and "found" in transitions:
                yield f"{track} found again{position}"
            elif event.kind == TRACK_EVENT_KIND_LOST:
                yield f"{track} lost: {LOSS_CAUSES[event.loss_cause].replace('_', ' ')}{position}"
            elif "end" in transitions:
                del self._tracks[event.track_id]

    def _print_state_change(self, stream: str, state: str) -> None:
        if self._states.get(stream) != state:
            self._states[stream] = state
            self._print_line(f"{stream}: {state}")

    def _report_timeouts(self) -> None:
        while not self._closed.wait(0.5):
            with self._lock:
                cutoff_s = time.monotonic() - _STATUS_TIMEOUT_S
                if self._pending_subject and self._pending_subject[1] < cutoff_s:
                    self._print_line(f"{self._pending_subject[0]}: {NO_STATUS_STATE}")
                    self._pending_subject = None
                for stream, last_status_s in self._last_status_s.items():
                    if last_status_s < cutoff_s:
                        self._print_state_change(stream, NO_STATUS_STATE)


def _format_alert(alert: Alert) -> str:
    return f"ALERT, track {alert.track_number}: {alert.text}"


def _format_position(position: Position) -> str:
    if not position.basis:
        return ""
    return f", within {position.error_radius_m:.0f} m of {position.latitude:.6f}, {position.longitude:.6f}"
