"""Accumulates which intervals of a stream were analyzed and which were gaps."""

from datetime import timedelta

from masthead.outputs.clock import Clock
from masthead.outputs.summary import GapSummary, RunSummary
from masthead_shared.tracks.enum_names import GAP_CAUSES
from masthead_shared.v1.header_pb2 import End, Gap, Header
from masthead_shared.v1.tracks_pb2 import TrackUpdate

GAP_MERGE_TOLERANCE_S = 0.001


class StreamCoverage:
    def __init__(self) -> None:
        self.gaps: list[GapSummary] = []
        self.end: End | None = None
        self.time_s = 0.0
        """The latest stream time that any update has covered."""
        self.clock = Clock()
        """From the latest update that had a time of day."""
        self._header = Header()
        self._versions: dict[str, str] = {}
        self._frame_count = 0
        self._gap_start_s = -1.0
        self._gap_frame_count = 0

    def add_update(self, update: TrackUpdate) -> None:
        header = update.header
        if header.width or not self._header.width:  # A segment without frames may have no frame size.
            self._header = header
        if (clock := Clock.from_header(header)).is_known:
            self.clock = clock
        self._versions.update(header.versions)
        self._frame_count = max(self._frame_count, update.frames_analysed)
        self.time_s = max(self.time_s, header.time_s, update.gap.end_s)
        if update.HasField("gap"):
            self._add_gap(update.gap)
        if update.HasField("end"):
            self.end = update.end

    def update_summary(self, summary: RunSummary) -> None:
        header = self._header
        summary.stream, summary.run_id = header.stream, header.run_id
        summary.simulated, summary.replay = header.simulated, header.replay
        summary.width, summary.height, summary.frame_rate = header.width, header.height, header.frame_rate
        summary.versions = dict(sorted(self._versions.items()))
        summary.frames, summary.gaps = self._frame_count, self.gaps
        last_frame_s = 1 / header.frame_rate if header.frame_rate and self._frame_count else 0
        summary.duration_s = round(self.time_s + last_frame_s, 3)
        summary.not_analysed_s = round(sum(gap.end_s - gap.start_s for gap in self.gaps), 3)
        if header.HasField("capture_time"):
            start = header.capture_time.ToDatetime() - timedelta(seconds=header.time_s)
            summary.capture_time = start.isoformat(timespec="milliseconds") + "Z"

    def _add_gap(self, gap: Gap) -> None:
        """Merge repeated reports of an ongoing outage, and consecutive shed segments, into one gap."""
        is_repeated = gap.start_s == self._gap_start_s
        new_frame_count = max(gap.frames - self._gap_frame_count, 0) if is_repeated else gap.frames
        self._gap_start_s, self._gap_frame_count = gap.start_s, gap.frames

        start_s, end_s, cause = round(gap.start_s, 4), round(gap.end_s, 4), GAP_CAUSES[gap.cause]
        if self.gaps and start_s <= self.gaps[-1].end_s + GAP_MERGE_TOLERANCE_S:
            last = self.gaps[-1]
            if last.cause == cause:
                last.end_s = max(last.end_s, end_s)
                last.frames += new_frame_count
                return
            start_s = last.end_s
        end_s = max(start_s, end_s)
        self.gaps.append(
            GapSummary(start_s=start_s, end_s=end_s, frames=new_frame_count, cause=cause, detail=gap.detail)
        )
