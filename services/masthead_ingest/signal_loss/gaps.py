"""Describes a loss of signal as consecutive gaps, so that it is reported while it lasts."""

from masthead_shared.v1.header_pb2 import GAP_CAUSE_DAMAGED, Gap

_REPORT_INTERVAL_S = 0.9


class BlindGapBuilder:
    def __init__(self) -> None:
        self.is_open = False
        self._unreported = Gap()

    def open_gap(self, start_s: float, frame_count: int) -> None:
        self.is_open = True
        self._unreported = Gap(cause=GAP_CAUSE_DAMAGED, start_s=start_s, end_s=start_s, frames=frame_count)

    def add_frames(self, frame_count: int, end_s: float) -> None:
        self._unreported.frames += frame_count
        self._unreported.end_s = end_s

    def report_gap(self, detail: str) -> Gap | None:
        """Return the unreported part if `detail` is new, and otherwise once per report interval."""
        gap = self._unreported
        if gap.detail == detail and gap.end_s - gap.start_s < _REPORT_INTERVAL_S:
            return None
        self.open_gap(gap.end_s, 0)
        gap.detail = self._unreported.detail = detail
        return gap

    def close_gap(self, end_s: float = 0) -> Gap | None:
        """Return the unreported part, if any, extended to `end_s`."""
        gap, was_open, self.is_open = self._unreported, self.is_open, False
        gap.end_s = max(gap.end_s, end_s)
        return gap if was_open and gap.end_s > gap.start_s else None
