"""Decodes the images of gRPC requests into segments."""

import io
import math
from collections.abc import Callable

import numpy as np

from masthead_ingest.frame import SourceInfo, check_size
from masthead_ingest.segmenter import Segmenter, create_run_header
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.detections import SuppliedDetections
from masthead_ingest.sources.directory import RgbFrame
from masthead_ingest.sources.images import create_image_segment, decode_image
from masthead_shared.arrays import Pixels
from masthead_shared.errors import MastheadError
from masthead_shared.frames.store import FrameStore
from masthead_shared.v1.image_pb2 import Image
from masthead_shared.v1.segment_pb2 import Segment

_STREAM_NAME = "direct call"
_MIN_STEP_S, _MAX_STEP_S = 1e-4, 3600


class RequestDecoder:
    def __init__(self, settings: IngestSettings, max_megapixels: float) -> None:
        self._settings, self._max_megapixels = settings, max_megapixels

    def decode_image(self, image: Image, store: FrameStore) -> Segment:
        return create_image_segment(self._to_rgb(image), create_run_header(_STREAM_NAME), store)

    def create_video_decoder(self, store: FrameStore) -> Callable[[Image, float], Segment]:
        video = _VideoRequest(store, self._settings)
        return lambda image, time_s: video.add_frame(self._to_rgb(image), time_s)

    def _to_rgb(self, image: Image) -> Pixels:
        if not image.HasField("rgb"):
            return decode_image(io.BytesIO(image.encoded), "image", self._max_megapixels)
        width, height, pixels = image.rgb.width, image.rgb.height, image.rgb.pixels
        check_size("image", width, height, self._max_megapixels)
        if len(pixels) != 3 * width * height:
            raise MastheadError(
                f"image: has {len(pixels)} bytes for {width}x{height}. Send 3 bytes per pixel."
            )
        return np.frombuffer(pixels, np.uint8).reshape(height, width, 3)


class _VideoRequest:
    def __init__(self, store: FrameStore, settings: IngestSettings) -> None:
        self._store, self._settings = store, settings
        self._segmenter: Segmenter | None = None
        self._frame_count, self._time_s = 0, 0.0

    def add_frame(self, rgb: Pixels, time_s: float) -> Segment:
        is_in_order = not self._frame_count or _MIN_STEP_S <= time_s - self._time_s <= _MAX_STEP_S
        if not (math.isfinite(time_s) and is_in_order):
            raise MastheadError(
                f"time_s: frame {self._frame_count} is at {time_s:g} s. Set each frame's time_s to "
                f"{_MIN_STEP_S:g} to {_MAX_STEP_S} s after the previous one."
            )
        if self._segmenter is None:
            self._shape = height, width, _ = rgb.shape
            info = SourceInfo(_STREAM_NAME, width - width % 2, height - height % 2, 0, None)
            no_detections = SuppliedDetections(np.empty((0, 6)))  # Makes every frame a keyframe.
            self._segmenter = Segmenter(
                info, create_run_header(_STREAM_NAME), self._store, self._settings, no_detections
            )
        if rgb.shape != self._shape:
            raise MastheadError(
                f"image: frame {self._frame_count} has another size than frame 0. Start a new call for it."
            )
        (segment,) = self._segmenter.add_single_frame(RgbFrame(self._frame_count, time_s, rgb))
        self._frame_count, self._time_s = self._frame_count + 1, time_s
        return segment
