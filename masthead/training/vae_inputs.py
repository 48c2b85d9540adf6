"""Reads and tiles unlabeled videos and images as input for `masthead_encoder.training`.

This step needs ingest and the tiler, which the encoder service may not import.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from masthead.settings import Settings
from masthead_encoder.training.settings import TILER_OVERRIDES
from masthead_ingest.sources.factory import iterate_frames, open_source
from masthead_ingest.sources.images import find_images, is_image_file, load_image
from masthead_shared.errors import MastheadError
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.v1.search_pb2 import Tiles
from masthead_tiler.stage import Tiler


def read_tiled_frames(
    sources: Sequence[Path], settings: Settings, interval_s: float, seed: int
) -> Iterator[tuple[FrameBuffer, Tiles]]:
    """Yield each image, and one frame per `interval_s` of each video, with tiles selected by `settings`."""
    for source in sources:
        if not source.exists():
            raise MastheadError(f"{source}: no such file or directory. Check the path.")
    tiler, rng = Tiler(settings.tiler.model_copy(update=TILER_OVERRIDES)), np.random.default_rng(seed)
    for source in sources:
        for frame in _read_frames(source, settings, interval_s):
            yield frame, tiler.select_tiles(frame, rng)


def _read_frames(source: Path, settings: Settings, interval_s: float) -> Iterator[FrameBuffer]:
    is_sequence = (source / "seqinfo.ini").is_file()
    if (source.is_dir() and not is_sequence) or is_image_file(source):
        for path in find_images(source):
            yield FrameBuffer.from_rgb(load_image(path, settings.ingest.max_still_megapixels))
        return
    next_time_s = 0.0
    for decoded in iterate_frames(open_source(source, settings.ingest)):
        if decoded.time_s >= next_time_s:
            next_time_s = decoded.time_s + interval_s
            yield decoded.to_buffer()
