"""Replays a recording in real time, regardless of whether the pipeline keeps up.

A video is read by the same FrameReader as a live stream, so its packets are deferred and dropped alike.
"""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace

from masthead_ingest.frame import Source, SourceItem
from masthead_ingest.load_shedding import FrameDemand
from masthead_ingest.segmenter import STOPPED_DETAIL
from masthead_ingest.sources.live import ResumeState
from masthead_ingest.sources.video_file import VideoFile
from masthead_ingest.video.live_clock import NO_OWNER
from masthead_shared.pacing import Pacer
from masthead_shared.v1.header_pb2 import End, Gap, Header

_MAX_SLEEP_S = 0.5
_TIME_TOLERANCE_S = 1e-6


def compute_loop_period_s(last_frame_s: float, frame_rate: float) -> float:
    """Round to whole frame periods, because millisecond timestamps would make a loop drift."""
    return (round(last_frame_s * frame_rate) + 1) / frame_rate


class ReplaySource:
    def __init__(
        self, source: Source, loop_s: float, resume_state: ResumeState | None, sleep: Callable[[float], None]
    ) -> None:
        """A nonzero `loop_s` repeats `source` for that duration. `sleep` may raise to abort the run."""
        self.info, self.demand = replace(source.info, telemetry=None), FrameDemand()
        if loop_s:
            self.info = replace(self.info, expected_frame_count=round(loop_s * source.info.frame_rate))
        self.start_utc_s = self.received_s = self._period_s = self._read_until_s = 0.0
        self._source, self._loop_s, self._resume_state, self._sleep = source, loop_s, resume_state, sleep
        self._next_frame_index = 0

    def read_until(self, is_stopped: Callable[[], bool]) -> Generator[SourceItem]:
        pacer = None
        if state := self._resume_state:
            self.start_utc_s, pacer = state.start_utc_s, Pacer(time.time() - state.start_utc_s)
            self.demand.stale_until_s = self.demand.from_s = max(pacer.media_time_s, state.time_s)
        with closing(self._read_loop()) as items:
            for item in items:
                is_end, is_frame = isinstance(item, End), not isinstance(item, Gap | End)
                if is_stopped() and not is_end:
                    yield End(partial=True, detail=STOPPED_DETAIL)
                    return
                if state:
                    if not is_end and not (is_frame and self._read_until_s > self.demand.from_s):
                        continue
                    if (missed_count := self._next_frame_index - is_frame - state.next_frame_index) > 0:
                        (cause, detail), start_s, end_s = NO_OWNER, state.time_s, self._read_until_s
                        yield Gap(
                            cause=cause, detail=detail, start_s=start_s, end_s=end_s, frames=missed_count
                        )
                    state = None
                if (
                    pacer is None
                ):  # Started at the first item, so that opening the file does not count as delay.
                    self.start_utc_s, pacer = time.time(), Pacer()
                self.received_s = pacer.get_deadline_s(self._read_until_s)
                while (delay_s := pacer.get_delay_s(self._read_until_s)) and not is_stopped():
                    self._sleep(min(delay_s, _MAX_SLEEP_S))
                yield item

    def annotate_header(self, header: Header) -> None:
        if telemetry := self._source.info.telemetry:
            time_s = header.time_s
            header.time_s = (time_s + _TIME_TOLERANCE_S) % self._period_s if self._period_s else time_s
            telemetry.stamp_header(header)
            header.time_s = time_s

    def _read_loop(self) -> Generator[SourceItem]:
        """Frame indices and times keep increasing across iterations."""
        iteration = frames_per_iteration = 0
        while True:
            self._next_frame_index = index_offset = iteration * frames_per_iteration
            offset_s = iteration * self._period_s
            with closing(self._read_iteration(offset_s)) as items:
                for item in items:
                    if isinstance(item, End):
                        # A partial end does not stop a loop: under overload, corrupt packets may be shed
                        # undetected, so the run's length would depend on the load.
                        if not self._loop_s or self._next_frame_index == index_offset:
                            yield item
                            return
                    elif isinstance(item, Gap):
                        item.start_s, item.end_s = item.start_s + offset_s, item.end_s + offset_s
                        self._next_frame_index += item.frames
                        self._read_until_s = item.end_s
                        yield item
                    elif self._loop_s and item.time_s + offset_s >= self._loop_s - _TIME_TOLERANCE_S:
                        yield End()
                        return
                    else:
                        item.index, item.time_s = item.index + index_offset, item.time_s + offset_s
                        self._next_frame_index, self._read_until_s = item.index + 1, item.time_s
                        yield item
            if not iteration:
                frames_per_iteration = self._next_frame_index
                self._period_s = compute_loop_period_s(self._read_until_s, self.info.frame_rate)
            iteration += 1
            if self._resume_state:  # Whole iterations may have elapsed while the run had no owner.
                iteration = max(
                    iteration, int(min(self.demand.stale_until_s, self._loop_s) // self._period_s)
                )

    def _read_iteration(self, offset_s: float) -> Generator[SourceItem]:
        if isinstance(self._source, VideoFile):
            return self._source.read(demand=self.demand, offset_s=offset_s)
        return self._source.read(self.demand.from_s - offset_s - _TIME_TOLERANCE_S)
