"""The one place that decides whether a decoded frame shows a camera's current image."""

import math
from typing import NamedTuple

from masthead_ingest.signal_loss.blank_screens import describe_blank_screen
from masthead_ingest.signal_loss.freezes import FROZEN_DETAIL, FreezeDetector, FreezeState
from masthead_shared.frames.buffer import FrameBuffer, downsample_image

_MAX_SIDE_PX = 1000


class SignalState(NamedTuple):
    loss_detail: str = ""
    """Why the frame is part of a gap, or empty."""
    is_paused: bool = False
    """True if the frame repeats the last keyframe, for too short a time to be a gap."""


class SignalMonitor:
    def __init__(self, frozen_after_s: float | None) -> None:
        """Without `frozen_after_s`, only blank screens are detected."""
        self.freezes = FreezeDetector(frozen_after_s) if frozen_after_s else None

    def inspect_frame(self, buffer: FrameBuffer, time_s: float) -> SignalState:
        reduction = 2 ** max(math.ceil(math.log2(max(buffer.width, buffer.height) / _MAX_SIDE_PX)), 0)
        luma = downsample_image(buffer.luma, min(reduction, min(buffer.width, buffer.height) // 16 or 1))
        if detail := describe_blank_screen(luma, buffer.chroma):
            if self.freezes:
                self.freezes.reset()
            return SignalState(detail)
        state = self.freezes.classify_frame(luma, time_s) if self.freezes else FreezeState.LIVE
        return SignalState(FROZEN_DETAIL if state is FreezeState.FROZEN else "", state is FreezeState.PAUSED)
