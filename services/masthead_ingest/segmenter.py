"""Divides a source into segments and stores their pixels."""

import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from threading import Event
from typing import Protocol

from masthead_ingest.frame import Frame, FrameNotDecodedError, SkippedFrame, Source, SourceInfo, SourceItem
from masthead_ingest.load_shedding import FrameDemand, LoadShedder
from masthead_ingest.settings import IngestSettings
from masthead_ingest.signal_loss.gaps import BlindGapBuilder
from masthead_ingest.signal_loss.monitor import SignalMonitor, SignalState
from masthead_ingest.sources.detections import SuppliedDetections
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.store import FrameStore
from masthead_shared.settings import PlayerSettings
from masthead_shared.stage import EARLIER_FRAME_COUNT, FORMAT_VERSION, compute_version
from masthead_shared.v1.header_pb2 import GAP_CAUSE_SHED, End, Gap, Header
from masthead_shared.v1.segment_pb2 import FrameRef, Segment

STOPPED_DETAIL = "stopped before the end of the source"
MAX_SEGMENT_FRAMES = 60
"""Bounds a segment's memory regardless of the timestamps."""


def create_run_header(stream: str) -> Header:
    """Return a header template with a new run ID."""
    name = stream.encode(errors="replace").decode()  # A file name need not be valid Unicode.
    return Header(format_version=FORMAT_VERSION, stream=name, run_id=uuid.uuid4().hex)


@dataclass(frozen=True)
class ResumePoint:
    """Where to resume a recording. With `sequence` alone, all earlier frames are decoded again."""

    sequence: int = 0
    next_frame_index: int = 0
    """The index after the last keyframe that was sent."""
    time_s: float = 0
    """Stream time of that keyframe."""


class RealTimeSource(Protocol):
    """A live stream, or a recording that is replayed in real time."""

    info: SourceInfo
    demand: FrameDemand
    start_utc_s: float
    """Unix time of stream time 0."""
    received_s: float
    """Monotonic time at which the latest frame was received."""

    def read_until(self, is_stopped: Callable[[], bool]) -> Generator[SourceItem]: ...

    def annotate_header(self, header: Header) -> None:
        """Add the source's metadata for `header.time_s`."""


def segment_recording(
    source: Source,
    template: Header,
    store: FrameStore,
    settings: IngestSettings,
    *,
    detections: SuppliedDetections | None = None,
    resume: ResumePoint | None = None,
    stop: Event | None = None,
) -> Generator[Segment]:
    """Yield a recording's segments, deterministically. Setting `stop` ends the run as partial.

    Every frame that a segment references is in `store` when the segment is yielded.
    """
    resume = resume or ResumePoint()

    def segment_from(skip_before_s: float) -> Generator[Segment]:
        segmenter = Segmenter(source.info, template, store, settings, detections, resume.sequence)
        with closing(source.read(skip_before_s)) as items:
            for item in items:
                if stop and stop.is_set() and not isinstance(item, End):
                    yield from segmenter.add_item(End(partial=True, detail=STOPPED_DETAIL))
                    return
                yield from segmenter.add_item(item)

    if resume.next_frame_index:
        lead_s = EARLIER_FRAME_COUNT * (2 * settings.keyframe_interval_s + 2 / source.info.frame_rate)
        with closing(segment_from(resume.time_s - lead_s)) as segments:
            if first := _read_resumed_segment(segments, resume, store):
                yield first
                yield from segments
                return
    yield from segment_from(0)


def _read_resumed_segment(
    segments: Iterator[Segment], resume: ResumePoint, store: FrameStore
) -> Segment | None:
    """Return the first segment if it follows `resume`. Corruption in the skipped part shifts the sequence."""
    try:
        first = next(segments)
    except FrameNotDecodedError, StopIteration:
        return None
    if [(ref.index + 1, ref.time_s) for ref in first.earlier[-1:]] == [
        (resume.next_frame_index, resume.time_s)
    ]:
        return first
    store.release(ref.key for ref in [*first.earlier, *first.frames])
    return None


def segment_real_time_source(
    source: RealTimeSource,
    template: Header,
    store: FrameStore,
    settings: IngestSettings,
    limits: PlayerSettings,
    *,
    is_stopped: Callable[[], bool],
    get_published_count: Callable[[], int],
    detections: SuppliedDetections | None = None,
) -> Generator[Segment]:
    """Yield segments from the sequence number and time of `template` onward, shedding under overload.

    `get_published_count` returns the number of segments that the fuser has published.
    """
    segmenter = Segmenter(source.info, template, store, settings, detections, annotate=source.annotate_header)
    shedder = LoadShedder(limits, settings.keyframe_interval_s, source.demand)
    with closing(source.read_until(is_stopped)) as items:
        for item in items:
            segmenter.set_source_info(source.info)  # Gaps can precede the first frame, which sets the size.
            for kept_item, shed_gap in shedder.filter_item(item):
                for segment in segmenter.add_item(kept_item, shed_gap):
                    shedder.record_segment(
                        segment,
                        received_s=source.received_s,
                        published_count=get_published_count(),
                        now_s=time.monotonic(),
                    )
                    yield segment


class Segmenter:
    """Has no lookahead: a segment is emitted as soon as its keyframe is added."""

    def __init__(
        self,
        info: SourceInfo,
        template: Header,
        store: FrameStore,
        settings: IngestSettings,
        detections: SuppliedDetections | None = None,
        resume_sequence: int = 0,
        annotate: Callable[[Header], None] | None = None,
    ) -> None:
        self._header = Header(
            format_version=FORMAT_VERSION, versions={"ingest": compute_version(settings)}, replay=True
        )
        self._header.MergeFrom(template)
        self._settings, self._store, self._detections = settings, store, detections
        self._resume_sequence = resume_sequence
        self._interval_s = settings.keyframe_interval_s if detections is None else 0
        self._frames: list[FrameRef] = []
        self._earlier: deque[FrameRef] = deque(maxlen=EARLIER_FRAME_COUNT)
        self._unstored: dict[str, FrameBuffer] = {}
        self._latest: Frame | None = None
        self._annotate = annotate
        self._monitor = SignalMonitor(settings.frozen_after_s if detections is None else None)
        self._blind_gaps = BlindGapBuilder()
        self._inspected_s = self._covered_until_s = self._header.time_s
        """Times of the latest frame that was due to be a keyframe, and of the end of the last segment."""
        self.set_source_info(info)

    def set_source_info(self, info: SourceInfo) -> None:
        header, self._telemetry = self._header, info.telemetry
        header.width, header.height, header.frame_rate = info.width, info.height, info.frame_rate
        header.simulated |= info.simulated
        self._reduction = 1 if max(info.width, info.height) <= self._settings.full_luma_up_to_px else 2

    def add_item(self, item: SourceItem, shed_gap: Gap | None = None) -> Iterator[Segment]:
        """`shed_gap` precedes a frame and shares its segment, which saves a message at every stage."""
        if shed_gap and self._blind_gaps.is_open:
            self._blind_gaps.add_frames(shed_gap.frames, shed_gap.end_s)
            shed_gap = None
        if shed_gap or isinstance(item, Gap | End):
            if self._frames and self._latest:
                yield from self._close_segment(self._latest)
            yield from self._emit_gap(self._blind_gaps.close_gap())
            self._earlier.clear()
            self._latest = None
        if isinstance(item, End):
            yield from self._emit_segment(Segment(end=item))
        elif isinstance(item, Gap):
            yield from self._emit_gap(item)
        else:
            is_due, self._latest = self._is_keyframe_due(item), item
            if is_due:
                yield from self._add_keyframe_candidate(item, shed_gap)
            elif self._blind_gaps.is_open:
                self._blind_gaps.add_frames(1, item.time_s)
            else:
                self._append_frame(item, is_keyframe=False)

    def add_single_frame(self, frame: Frame) -> Iterator[Segment]:
        """With supplied detections, yield exactly one segment: the frame, or its gap."""
        yield from self.add_item(frame)
        self._blind_gaps.close_gap()

    def _is_keyframe_due(self, frame: Frame) -> bool:
        """True for the first frame, and for the frame nearest to one interval after the last one due."""
        if self._latest is None or len(self._frames) + 1 >= MAX_SEGMENT_FRAMES:
            return True
        half_step_s = (frame.time_s - self._latest.time_s) / 2
        return frame.time_s + half_step_s - self._inspected_s >= self._interval_s

    def _add_keyframe_candidate(self, frame: Frame, shed_gap: Gap | None) -> Iterator[Segment]:
        """A frame without a signal is a gap. A briefly repeated one waits as an intermediate frame."""
        self._inspected_s, buffer, signal = frame.time_s, None, SignalState()
        has_detections = self._detections is not None and self._detections.get_detections(frame.index)
        if not (isinstance(frame, SkippedFrame) or has_detections):
            buffer = frame.to_buffer()
            signal = self._monitor.inspect_frame(buffer, frame.time_s)
        if signal.loss_detail:
            yield from self._emit_gap(shed_gap)
            if not self._blind_gaps.is_open:
                self._blind_gaps.open_gap(self._covered_until_s, len(self._frames))
                self._frames, self._unstored = [], {}
                self._earlier.clear()
            self._blind_gaps.add_frames(1, frame.time_s)
            yield from self._emit_gap(self._blind_gaps.report_gap(signal.loss_detail))
        elif signal.is_paused and len(self._frames) + 1 < MAX_SEGMENT_FRAMES:
            yield from self._emit_gap(shed_gap)
            self._append_frame(frame, is_keyframe=False)
        else:
            yield from self._emit_gap(self._blind_gaps.close_gap(frame.time_s))
            self._append_frame(frame, is_keyframe=True)
            yield from self._close_segment(frame, shed_gap, buffer)

    def _append_frame(self, frame: Frame, *, is_keyframe: bool) -> None:
        key = f"{self._header.run_id}/{self._header.epoch}/{frame.index}"
        self._frames.append(FrameRef(index=frame.index, time_s=frame.time_s, key=key))
        if not is_keyframe and self._needs_pixels():
            self._unstored[key] = FrameBuffer(frame.get_luma(self._reduction), has_color=False)

    def _needs_pixels(self) -> bool:
        """A resumed run also stores the frames that its first segment lists in `earlier`."""
        return self._header.sequence + EARLIER_FRAME_COUNT >= self._resume_sequence

    def _close_segment(
        self, keyframe: Frame, gap: Gap | None = None, buffer: FrameBuffer | None = None
    ) -> Iterator[Segment]:
        segment = Segment(frames=self._frames, earlier=self._earlier, luma_reduction=self._reduction, gap=gap)
        exposure_s = None
        if self._needs_pixels():
            exposure_s = self._find_exposure_time_s(keyframe)
            self._unstored[self._frames[-1].key] = buffer or keyframe.to_buffer()
        if self._detections is not None:
            segment.detections_supplied = True
            segment.detections.extend(self._detections.get_detections(keyframe.index))
        self._header.time_s = self._covered_until_s = keyframe.time_s
        self._earlier.extend(self._frames)
        self._frames = []
        yield from self._emit_segment(segment, exposure_s)

    def _find_exposure_time_s(self, keyframe: Frame) -> float:
        """Return when the keyframe's image first appeared, which is earlier if it is a repeat."""
        if not (freezes := self._monitor.freezes):
            return keyframe.time_s
        if freezes.changed_s < self._inspected_s:
            return freezes.changed_s
        exposure_s, luma = keyframe.time_s, None
        for reference in reversed(self._frames[:-1]):
            luma = keyframe.get_luma(self._reduction) if luma is None else luma
            if not freezes.is_repeat(self._unstored[reference.key].luma, luma):
                break
            exposure_s = reference.time_s
        return exposure_s

    def _emit_gap(self, gap: Gap | None) -> Iterator[Segment]:
        if gap is not None:
            if gap.cause == GAP_CAUSE_SHED and gap.frames:
                self._header.time_s = max(self._header.time_s, gap.end_s)
            self._covered_until_s = max(self._covered_until_s, gap.end_s)
            yield from self._emit_segment(Segment(gap=gap))

    def _emit_segment(self, segment: Segment, exposure_s: float | None = None) -> Iterator[Segment]:
        segment.header.CopyFrom(self._header)
        self._header.sequence += 1
        if segment.header.sequence >= self._resume_sequence:
            self._stamp_header(segment.header)
            if exposure_s is not None and exposure_s < self._header.time_s:
                # The aircraft may have moved since, and the newer pose would displace every position.
                exposure = deepcopy(self._header)
                exposure.time_s = exposure_s
                self._stamp_header(exposure)
                segment.header.ClearField("telemetry")
                if exposure.HasField("telemetry"):
                    segment.header.telemetry.CopyFrom(exposure.telemetry)
            keys = {ref.key for ref in [*segment.earlier, *segment.frames]}
            if buffers := {key: buffer for key, buffer in self._unstored.items() if key in keys}:
                self._store.put(buffers)
            self._unstored = {}
            yield segment

    def _stamp_header(self, header: Header) -> None:
        if self._telemetry:
            self._telemetry.stamp_header(header)
        if self._annotate:
            self._annotate(header)
