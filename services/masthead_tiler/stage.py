"""The tiler stage: selects the tiles of a keyframe that the encoder processes."""

from collections.abc import Sequence

import numpy as np

from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.geolocation.camera import compute_finest_m_per_px
from masthead_shared.stage import FrameRequirement, Job, Output, compute_version
from masthead_shared.v1.search_pb2 import Tiles
from masthead_tiler.saliency import FINEST_CELL_PX, compute_saliency_map
from masthead_tiler.selection import create_grid_tiles, merge_fine_tiles, select_salient_tiles
from masthead_tiler.settings import TilerSettings
from masthead_tiler.sky import may_contain_sky

_MIN_SIDE_PX = 16


class Tiler:
    name = "tiler"
    frame_requirement = FrameRequirement.KEYFRAME

    def __init__(self, settings: TilerSettings) -> None:
        self.version = compute_version(settings)
        self._settings = settings

    def process(self, jobs: Sequence[Job]) -> Sequence[Output]:
        for job in jobs:
            if job.is_searchable:
                header = job.segment.header
                tiles = self.select_tiles(
                    job.keyframe,
                    job.create_rng(),
                    may_contain_sky=may_contain_sky(header),
                    m_per_px=compute_finest_m_per_px(header),
                )
                job.segment.tiles.CopyFrom(tiles)
        return [job.segment for job in jobs]

    def select_tiles(
        self,
        frame: FrameBuffer,
        rng: np.random.Generator,
        *,
        may_contain_sky: bool = True,
        m_per_px: float | None = None,
    ) -> Tiles:
        """Return the tiles of `frame`. Telemetry may be wrong, so `m_per_px` only ever adds tiles."""
        if min(frame.width, frame.height) < _MIN_SIDE_PX:
            return Tiles()
        if self._settings.selection == "grid":
            return create_grid_tiles(frame, self._settings)
        saliency_map = compute_saliency_map(frame, may_contain_sky=may_contain_sky)
        tiles = select_salient_tiles(saliency_map, self._settings, rng)
        if saliency_map.cell_px > FINEST_CELL_PX and (m_per_px or 0) > self._settings.fine_above_m_per_px:
            fine_map = compute_saliency_map(frame, may_contain_sky=may_contain_sky, use_finest_cells=True)
            return merge_fine_tiles(tiles, select_salient_tiles(fine_map, self._settings, rng))
        return tiles
