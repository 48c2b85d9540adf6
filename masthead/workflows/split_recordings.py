"""Finds the files that are consecutive parts of one recording."""

import math
import re
from collections import deque
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from masthead.outputs.clock import Clock
from masthead_ingest.frame import Frame, FrameNotDecodedError, Source
from masthead_ingest.sources.joined import compute_duration_s
from masthead_shared.arrays import Pixels
from masthead_shared.errors import MastheadError
from masthead_shared.geolocation import earth
from masthead_shared.v1.header_pb2 import End, Gap, Header

MAX_CLOCK_ERROR_S = 1.1
"""Some aircraft log the time in whole seconds."""
MAX_POSITION_STEP_M = 40
"""The travel of a fast aircraft within MAX_CLOCK_ERROR_S, plus the rounding of its coordinates."""
COMPARED_SIDE_PX = 320
MIN_CORRELATION, MIN_CORRELATION_RATIO = 0.15, 0.85


@dataclass
class VideoPart:
    path: Path
    source: Source

    @cached_property
    def first_header(self) -> Header:
        return self._create_header(0)

    @cached_property
    def last_header(self) -> Header:
        info = self.source.info
        return self._create_header(compute_duration_s(info) - 1 / info.frame_rate)

    @cached_property
    def camera_key(self) -> tuple[object, ...]:
        """Equal for the files of one camera. A card's numbered directories are siblings."""
        info, name_pattern = self.source.info, re.sub(r"\d+", "", self.path.name.lower())
        return self.path.parent.parent, name_pattern, info.width, info.height, round(info.frame_rate)

    def _create_header(self, time_s: float) -> Header:
        info = self.source.info
        header = Header(time_s=time_s, width=info.width, height=info.height)
        if info.telemetry:
            info.telemetry.stamp_header(header)
        return header


def group_parts(parts: Sequence[VideoPart]) -> list[list[VideoPart]]:
    """Return the recordings, each as its parts in order. `parts` must be in order of name."""
    recordings: list[list[VideoPart]] = []
    previous_by_camera: dict[tuple[object, ...], VideoPart] = {}
    for part in parts:
        previous = previous_by_camera.get(part.camera_key)
        previous_by_camera[part.camera_key] = part
        for recording in reversed(recordings):
            if _is_continuation(recording[-1], part, is_next_file=recording[-1] is previous):
                recording.append(part)
                break
        else:
            recordings.append([part])
    return recordings


def _is_continuation(earlier: VideoPart, later: VideoPart, *, is_next_file: bool) -> bool:
    """The clocks decide if both parts have one. Otherwise the frames at the boundary do."""
    duration_s = compute_duration_s(earlier.source.info)
    if earlier.camera_key != later.camera_key or not duration_s or not compute_duration_s(later.source.info):
        return False
    offset_s = Clock.from_header(later.first_header).compute_offset_s(Clock.from_header(earlier.last_header))
    if offset_s is not None and abs(offset_s - duration_s) > min(MAX_CLOCK_ERROR_S, duration_s / 2):
        return False
    last, first = earlier.last_header.telemetry, later.first_header.telemetry
    if last.HasField("latitude") and first.HasField("latitude"):
        (step_m,) = earth.compute_offsets(last.latitude, last.longitude, first.latitude, first.longitude)
        if abs(step_m) > MAX_POSITION_STEP_M:
            return False
    return offset_s is not None or (is_next_file and _is_image_continuous(earlier.source, later.source))


def _is_image_continuous(earlier: Source, later: Source) -> bool:
    """Waves decorrelate within seconds, so only adjacent frames correlate as well as the last two do."""
    reduction = 1 << max(int(math.log2(earlier.info.width / COMPARED_SIDE_PX)), 0)
    skip_before_s = compute_duration_s(earlier.info) - 3 / earlier.info.frame_rate
    with suppress(MastheadError, FrameNotDecodedError, OSError):
        with closing(earlier.read(skip_before_s)) as items:
            tail = deque[Frame]((item for item in items if not isinstance(item, Gap | End)), maxlen=2)
        with closing(later.read()) as items:
            first = next(items)
        if len(tail) == 2 and not isinstance(first, Gap | End):
            images = [frame.get_luma(reduction) for frame in (*tail, first)]
            threshold = max(MIN_CORRELATION_RATIO * _correlate_images(*images[:2]), MIN_CORRELATION)
            return _correlate_images(*images[1:]) >= threshold
    return False


def _correlate_images(first: Pixels, second: Pixels) -> float:
    """Return the peak of the phase correlation, which a translation does not affect."""
    window = cv2.createHanningWindow((first.shape[1], first.shape[0]), cv2.CV_32F)
    return float(cv2.phaseCorrelate(first.astype(np.float32), second.astype(np.float32), window)[1])
