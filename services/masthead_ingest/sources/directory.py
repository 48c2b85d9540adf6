"""A directory of frames, or a MOTChallenge sequence."""

from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

import cv2

from masthead_ingest.frame import SkippedFrame, SourceInfo, SourceItem
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.images import list_images, load_image
from masthead_ingest.sources.skipped_media import format_names, list_videos
from masthead_ingest.telemetry.attach import attach_telemetry
from masthead_ingest.telemetry.discovery import read_image_metadata
from masthead_shared.arrays import Pixels
from masthead_shared.datasets.seqinfo import SEQINFO_FILENAME, SequenceInfo, read_seqinfo
from masthead_shared.errors import MastheadError
from masthead_shared.frames.buffer import FrameBuffer, downsample_image
from masthead_shared.v1.header_pb2 import GAP_CAUSE_DAMAGED, End, Gap

ASSUMED_FPS = 5.0
"""Low enough that every frame is a keyframe."""


@dataclass
class RgbFrame:
    index: int
    time_s: float
    rgb: Pixels

    def to_buffer(self) -> FrameBuffer:
        return FrameBuffer.from_rgb(self.rgb)

    def get_luma(self, reduction: int) -> Pixels:
        return downsample_image(self.to_buffer().luma, reduction).copy()


class FrameDirectory:
    """A frame's index is its index in the sorted files, so a corrupt file shifts no later frame."""

    def __init__(self, directory: Path, settings: IngestSettings, telemetry: Path | None = None) -> None:
        self._max_megapixels = settings.max_frame_megapixels
        sequence_info = read_seqinfo(directory)
        self.paths, self._declared_frame_count = (
            _list_frame_files(directory, sequence_info),
            sequence_info.frame_count,
        )
        if not self.paths:
            raise MastheadError(
                f"{directory}: contains no images. Pass a directory of frames, or each video file."
            )
        height, width = self._load_first_image().shape[:2]
        fps = settings.fps or sequence_info.frame_rate
        warnings = []
        if videos := list_videos(directory):
            if not fps:  # Probably a camera's memory card, whose photos are not a sequence.
                raise MastheadError(
                    f"{directory}: contains both images and {format_names(videos)}. Pass each video, "
                    "`masthead scan` the photos, or set --fps if they are frames."
                )
            warnings.append(f"{directory}: only its images are read, and not {format_names(videos)}.")
        if not fps:
            warnings.append(
                f"{directory}: the frame rate is unknown, so {ASSUMED_FPS:g} fps is assumed. Set --fps."
            )
        self.info = SourceInfo(
            name=directory.resolve().name,
            width=width - width % 2,
            height=height - height % 2,
            frame_rate=fps or ASSUMED_FPS,
            expected_frame_count=len(self.paths),
            warnings=tuple(warnings),
        )
        self.info = attach_telemetry(
            self.info,
            directory,
            lambda: read_image_metadata(self.paths, self.info.frame_rate),
            self.read,
            settings,
            telemetry,
        )

    def read(self, skip_before_s: float = 0) -> Generator[SourceItem]:
        fps = self.info.frame_rate
        gap = None
        for index, path in enumerate(self.paths):
            if index / fps < skip_before_s:
                yield SkippedFrame(index, index / fps)
                continue
            try:
                rgb = self._resize_to_source(load_image(path, self._max_megapixels))
            except MastheadError:
                detail = f"{path.name!a} could not be read"
                gap = gap or Gap(cause=GAP_CAUSE_DAMAGED, start_s=max(index - 1, 0) / fps, detail=detail)
                gap.end_s, gap.frames = (index + 1) / fps, gap.frames + 1
                continue
            if gap:
                yield gap
                gap = None
            yield RgbFrame(index, index / fps, rgb)
        if gap:
            yield gap
            yield End(partial=True, detail=gap.detail)
        elif len(self.paths) < self._declared_frame_count:
            detail = f"the sequence has {len(self.paths)} of its {self._declared_frame_count} frames"
            yield End(partial=True, detail=detail)
        else:
            yield End()

    def _load_first_image(self) -> Pixels:
        errors = []
        for path in self.paths:
            try:
                return load_image(path, self._max_megapixels)
            except MastheadError as error:
                errors.append(error)
        raise errors[0]

    def _resize_to_source(self, rgb: Pixels) -> Pixels:
        width, height = self.info.width, self.info.height
        if rgb.shape[0] - height in (0, 1) and rgb.shape[1] - width in (0, 1):
            return rgb
        return cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)


def list_sequence_files(directory: Path) -> list[Path]:
    """Return every file that a FrameDirectory reads."""
    metadata_files = [path for path in [directory / SEQINFO_FILENAME] if path.is_file()]
    return metadata_files + _list_frame_files(directory, read_seqinfo(directory))


def _list_frame_files(directory: Path, sequence_info: SequenceInfo) -> list[Path]:
    return list_images(sequence_info.image_directory if sequence_info.image_directory.is_dir() else directory)
