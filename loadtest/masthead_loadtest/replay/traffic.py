"""The updates of all streams on one time axis."""

from collections.abc import Iterable

import numpy as np

from masthead_loadtest.replay.results import TrafficStatistics
from masthead_loadtest.replay.stream_log import FRAME_KINDS, ROW_DTYPE, StreamLog
from masthead_shared.arrays import Floats

_MIN_SPAN_S = 1e-3


class TrafficTimeline:
    """Latency is measured between two cluster clocks. The local clock only positions the time axis."""

    def __init__(
        self, logs: Iterable[StreamLog], start_utc_s: float, *, has_shared_clock: bool = False
    ) -> None:
        """With `has_shared_clock`, latency ends when an update is received, not when it is published."""
        self._latency_end_field = "received_utc_s" if has_shared_clock else "published_utc_s"
        started_logs = [(log, log.get_rows()) for log in logs if log.start_utc_s]
        rows = np.concatenate([np.empty(0, ROW_DTYPE), *(rows for _, rows in started_logs)])
        transit_times_s = rows["received_utc_s"] - rows["published_utc_s"]
        clock_offset_s = transit_times_s.min() if len(rows) and not has_shared_clock else 0
        self.delivery_delays_s: Floats = transit_times_s - clock_offset_s
        self._origin_utc_s = start_utc_s - clock_offset_s
        capture_times_by_log_s = [
            log.start_utc_s - self._origin_utc_s + log_rows["time_s"] for log, log_rows in started_logs
        ]
        self._keyframe_times_s: dict[str, Floats] = {
            log.name: times_s[log_rows["analysed"] > 0]
            for (log, log_rows), times_s in zip(started_logs, capture_times_by_log_s, strict=True)
        }
        capture_times_s = np.concatenate([np.empty(0), *capture_times_by_log_s])
        spans_s = np.concatenate(
            [np.empty(0), *(np.diff(times_s, prepend=times_s[:1]) for times_s in capture_times_by_log_s)]
        )
        order = np.argsort(capture_times_s)
        self._rows, self._capture_times_s = rows[order], capture_times_s[order]
        self._spans_s = np.maximum(spans_s[order], _MIN_SPAN_S)
        self._max_span_s = self._spans_s.max(initial=0)

    def compute_statistics(self, start_s: float, end_s: float) -> TrafficStatistics:
        """A frame is counted at its capture time, however late its result arrived."""
        window = slice(*np.searchsorted(self._capture_times_s, [start_s, end_s + self._max_span_s]))
        rows, times_s, spans_s = self._rows[window], self._capture_times_s[window], self._spans_s[window]
        overlap_fractions = (np.minimum(times_s, end_s) - np.maximum(times_s - spans_s, start_s)).clip(
            0
        ) / spans_s
        is_measured = (rows["analysed"] > 0) & (times_s < end_s)
        analyzed_fps, shed_fps, lost_fps = (
            overlap_fractions @ rows[kind] / (end_s - start_s) for kind in FRAME_KINDS
        )

        def compute_delays_ms(end_field: str, percentiles: list[int]) -> list[float | None]:
            if not is_measured.any():
                return [None] * len(percentiles)
            delays_s = (rows[end_field] - self._origin_utc_s - times_s)[is_measured]
            return list(1000 * np.percentile(delays_s, percentiles))

        p50, p95, p99, maximum = compute_delays_ms(self._latency_end_field, [50, 95, 99, 100])
        return TrafficStatistics(
            start_s=start_s,
            end_s=end_s,
            analysed_fps=analyzed_fps,
            shed_fps=shed_fps,
            lost_fps=lost_fps,
            latency_p50_ms=p50,
            latency_p95_ms=p95,
            latency_p99_ms=p99,
            latency_max_ms=maximum,
            ingest_p95_ms=compute_delays_ms("ingested_utc_s", [95])[0],
        )

    def get_keyframe_times_s(self, log: StreamLog, start_s: float, end_s: float) -> Floats:
        """Return the capture times of the stream's analyzed keyframes."""
        times_s = self._keyframe_times_s.get(log.name, np.empty(0))
        return times_s[(times_s >= start_s) & (times_s < end_s)]
