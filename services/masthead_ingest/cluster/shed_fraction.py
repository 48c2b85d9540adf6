"""The fraction of a live stream's recent frames that ingest or a stage shed or lost."""

from collections import deque

from masthead_shared.v1.checkpoint_pb2 import Progress
from masthead_shared.v1.header_pb2 import GAP_CAUSE_SHED
from masthead_shared.v1.segment_pb2 import Segment

_WINDOW_S = 10


class ShedFractionWindow:
    """A segment is counted once the fuser has published it, so that in-flight frames do not count as shed."""

    def __init__(self) -> None:
        self._in_flight: deque[tuple[int, int]] = deque()
        """Each segment's sequence number, and the number of frames that it contains or reports as shed."""
        self._samples: deque[tuple[float, int, int]] = deque()
        """For each poll that found published segments: its time, their frame count and the analyzed count."""
        self._analyzed_count: int | None = None

    def record_segment(self, segment: Segment) -> None:
        shed_count = segment.gap.frames if segment.gap.cause == GAP_CAUSE_SHED else 0
        self._in_flight.append((segment.header.sequence, len(segment.frames) + shed_count))

    def compute_fraction(self, published: Progress, now_s: float) -> float:
        frame_count = 0
        while self._in_flight and self._in_flight[0][0] < published.next_sequence:
            frame_count += self._in_flight.popleft()[1]
        if frame_count and self._analyzed_count is not None:
            self._samples.append(
                (now_s, frame_count, min(frame_count, max(0, published.frames - self._analyzed_count)))
            )
        self._analyzed_count = max(
            published.frames, self._analyzed_count or 0
        )  # Briefly 0 after Redis loses its data.
        while self._samples and self._samples[0][0] < now_s - _WINDOW_S:
            self._samples.popleft()
        total_count = sum(count for _, count, _ in self._samples)
        return 1 - sum(count for _, _, count in self._samples) / total_count if total_count else 0
