"""`annotated.mp4`: decodes the source a second time and annotates each frame once it is settled."""

import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, takewhile
from pathlib import Path

from masthead.outputs.canvas import Canvas
from masthead.outputs.formatting import format_timestamp
from masthead.outputs.frame_ordering import SettledFrames, TrackedBox
from masthead.outputs.labels import LabelScheme
from masthead.outputs.mp4 import Mp4Writer
from masthead.outputs.overlay import Annotation, Overlay
from masthead.outputs.settings import OutputSettings
from masthead_ingest.frame import Frame
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.v1.header_pb2 import Header
from masthead_shared.v1.tracks_pb2 import TrackUpdate

VIDEO_FILE = "annotated.mp4"
MAX_QUEUED_UPDATES = 150
"""The run blocks when the video writer lags by this many updates."""
TIME_TOLERANCE_S = 0.001

FrameReader = Callable[[], Iterable[Frame | None]]
"""Decodes the source again, with the same frame indices and times as the run.

A live source may skip frames, and yields None when no frame is available yet.
"""


@dataclass
class VideoUpdate:
    """A track update with the boxes that it settled and the stream time that it covers."""

    update: TrackUpdate
    boxes: SettledFrames
    time_s: float


class AnnotatedVideoWriter:
    def __init__(
        self, path: Path, frames: FrameReader, settings: OutputSettings, label_scheme: LabelScheme
    ) -> None:
        self._label_scheme = label_scheme
        self.written_frame_count = 0
        self.error = ""
        self._path, self._read_frames, self._settings = path, frames, settings
        self._queue: queue.Queue[VideoUpdate | None] = queue.Queue(MAX_QUEUED_UPDATES)
        self._updates = iter(self._queue.get, None)
        self._is_aborted = False
        self._done = threading.Event()
        self._header = Header()
        self._analyzed_frame_count = 0
        self._gaps_s: deque[tuple[float, float]] = deque()
        threading.Thread(target=self._run_writer, name="annotated-video", daemon=True).start()

    def enqueue_update(self, video_update: VideoUpdate) -> None:
        self._queue.put(video_update)

    def finish_video(self, boxes: SettledFrames, time_s: float) -> None:
        """Block until the video reaches `time_s`. KeyboardInterrupt truncates it but leaves it playable."""
        last = VideoUpdate(TrackUpdate(settled_frame=sys.maxsize), boxes, time_s)
        try:
            self._queue.put(last)
            self._queue.put(None)
            self._done.wait()
        except KeyboardInterrupt:
            self._is_aborted = True
            self._queue.put(None)
            self._done.wait()

    def _run_writer(self) -> None:
        try:
            self._write_frames()
        except Exception as error:  # A video failure must not abort the run.
            self.error = str(error) or type(error).__name__
        finally:
            deque(self._updates, maxlen=0)  # Drain the queue, or the run would block on it.
            self._done.set()

    def _write_frames(self) -> None:
        frames = self._iterate_settled_frames()
        first = next(frames, None)
        if first is None:
            return
        header = self._header
        period_s = 1 / header.frame_rate
        previous, _ = first
        with closing(Mp4Writer(self._path, header, self._settings)) as mp4:
            overlay = Overlay(mp4.width, mp4.height, (mp4.width / header.width, mp4.height / header.height))
            for frame, boxes in chain([first], frames):
                # Players show a frame until the next one, so its boxes would persist through an outage.
                due_s = previous.time_s + period_s
                is_discontinuity = self._is_in_gap(due_s) or frame.index > previous.index + 1
                if frame.time_s - due_s > period_s / 2 and is_discontinuity:
                    gap_frame = mp4.resize_frame(previous.to_buffer())
                    Canvas(gap_frame).dim_frame()
                    self._annotate_frame(overlay, gap_frame, due_s, [])
                    mp4.write_frame(gap_frame, due_s)
                buffer = mp4.resize_frame(frame.to_buffer())
                self._annotate_frame(overlay, buffer, frame.time_s, boxes)
                mp4.write_frame(buffer, frame.time_s)
                previous = frame
                self.written_frame_count += 1

    def _iterate_settled_frames(self) -> Iterator[tuple[Frame, list[TrackedBox]]]:
        """Yield each source frame with its boxes once it is settled, up to the last analyzed frame."""
        boxes: SettledFrames = {}
        settled_frame, covered_until_s = 0, 0.0
        for frame in self._read_frames():
            while (
                frame is None
                or frame.index >= settled_frame
                or frame.time_s > covered_until_s + TIME_TOLERANCE_S
            ):
                video_update = next(self._updates, None)
                if video_update is None:
                    return
                settled_frame, covered_until_s = video_update.update.settled_frame, video_update.time_s
                boxes |= video_update.boxes
                self._record_update(video_update.update)
                if frame is None:
                    break
            if frame is None:
                continue
            for skipped in list(takewhile(frame.index.__gt__, boxes)):
                del boxes[skipped]
            if self._is_aborted:
                self.error = f"interrupted at {format_timestamp(frame.time_s)}"
                return
            yield frame, boxes.pop(frame.index, [])
        if boxes or any(remaining.boxes for remaining in self._updates):
            self.error = "the source ended sooner when it was read again"

    def _record_update(self, update: TrackUpdate) -> None:
        if update.header.width:
            self._header = update.header
        if update.HasField("gap"):
            # A gap excludes its endpoints, unless it starts the run or includes its own keyframe.
            gap = update.gap
            includes_keyframe = (
                gap.end_s == update.header.time_s and update.frames_analysed == self._analyzed_frame_count
            )
            start_s = gap.start_s + (TIME_TOLERANCE_S if self._analyzed_frame_count else -TIME_TOLERANCE_S)
            end_s = gap.end_s + (TIME_TOLERANCE_S if includes_keyframe else -TIME_TOLERANCE_S)
            self._gaps_s.append((start_s, end_s))
        self._analyzed_frame_count = update.frames_analysed

    def _is_in_gap(self, time_s: float) -> bool:
        """`time_s` must not decrease between calls."""
        gaps = self._gaps_s
        while gaps and gaps[0][1] < time_s:
            gaps.popleft()
        return bool(gaps) and gaps[0][0] < time_s

    def _annotate_frame(
        self, overlay: Overlay, buffer: FrameBuffer, time_s: float, boxes: list[TrackedBox]
    ) -> None:
        canvas = Canvas(buffer)
        if self._is_in_gap(time_s):
            overlay.draw_gap_banner(canvas)
        overlay.draw_status(canvas, timestamp=format_timestamp(time_s), is_simulated=self._header.simulated)
        by_priority = sorted(boxes, key=lambda box: -self._label_scheme.get_priority(box.label))
        overlay.draw_annotations(canvas, [self._to_annotation(box) for box in by_priority])

    def _to_annotation(self, box: TrackedBox) -> Annotation:
        is_predicted = box.evidence == "predicted"
        captions = f"{box.number} {'predicted' if is_predicted else box.label}", str(box.number)
        color = self._label_scheme.get_color(box.label)
        return Annotation(box.number, box.box, color, captions, is_tentative=is_predicted)
