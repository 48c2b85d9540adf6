"""Downscaled keyframes for the console, and their store."""

import time
from collections.abc import Mapping
from typing import Protocol

import cv2

from masthead_shared.arrays import Pixels
from masthead_shared.frames.buffer import FrameBuffer, downsample_image
from masthead_shared.v1.console_pb2 import Preview

SMALL_PX, LARGE_PX = 480, 1280
MIN_INTERVAL_S = {SMALL_PX: 0.35, LARGE_PX: 0.1}
"""By width, in wall-clock time, so that a recording analyzed faster than real time adds no previews."""
REQUEST_TTL_S = 3
UNREQUESTED_INTERVAL_S = 2
_PREVIEW_QUALITY, _EVIDENCE_QUALITY = 75, 85


class PreviewStore(Protocol):
    """The latest preview and the requested width of each run. Its methods never raise."""

    def request_previews(self, widths_px: Mapping[str, int]) -> list[Preview]:
        """Return the latest previews of these runs, and request new ones for `REQUEST_TTL_S`."""

    def get_requested_width_px(self, run_id: str) -> int:
        """Return 0 if no preview is requested."""

    def put(self, preview: Preview) -> None: ...


class MemoryPreviewStore:
    """Also requests a preview every `UNREQUESTED_INTERVAL_S`, for a page opened after a run has ended."""

    def __init__(self) -> None:
        self._previews: dict[str, Preview] = {}
        self._due_s: dict[str, float] = {}
        self._request_expiry_s: dict[tuple[str, int], float] = {}

    def request_previews(self, widths_px: Mapping[str, int]) -> list[Preview]:
        now_s = time.monotonic()
        active = {key: expiry_s for key, expiry_s in self._request_expiry_s.items() if expiry_s > now_s}
        self._request_expiry_s = active | dict.fromkeys(widths_px.items(), now_s + REQUEST_TTL_S)
        return [self._previews[run_id] for run_id in widths_px if run_id in self._previews]

    def get_requested_width_px(self, run_id: str) -> int:
        now_s = time.monotonic()
        widths_px = [
            width for width in MIN_INTERVAL_S if self._request_expiry_s.get((run_id, width), 0) > now_s
        ]
        return max(widths_px, default=SMALL_PX if now_s >= self._due_s.get(run_id, 0) else 0)

    def put(self, preview: Preview) -> None:
        self._previews[preview.update.header.run_id] = preview
        self._due_s[preview.update.header.run_id] = time.monotonic() + UNREQUESTED_INTERVAL_S


def encode_preview(keyframe: FrameBuffer, width_px: int) -> bytes:
    """Downscale by the integer factor that comes closest to `width_px`, since other factors are slow."""
    factor = max(round(max(keyframe.width, keyframe.height) / width_px), 1)
    rgb = downsample_image(keyframe.rgb, min(factor, keyframe.width, keyframe.height))
    return _encode_jpeg(rgb, _PREVIEW_QUALITY)


def encode_evidence(rgb: Pixels) -> bytes:
    """Encode at source resolution."""
    return _encode_jpeg(rgb, _EVIDENCE_QUALITY)


def _encode_jpeg(rgb: Pixels, quality: int) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
