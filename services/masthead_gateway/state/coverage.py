"""The area that a run has searched, in chunks, so that the cost of an update is independent of run length."""

from collections.abc import Iterator

import shapely

from masthead_gateway.schemas import AreaSchema
from masthead_shared.geolocation.coverage import CoverageArea, to_geojson_geometry
from masthead_shared.v1.position_pb2 import Footprint

CHUNK_KEYFRAME_COUNT = 300
PUBLISH_INTERVAL_S = 2.0
TOLERANCE_DEG = 5e-6
"""Simplification tolerance; about 0.5 m."""


class ChunkedCoverage:
    """Only the latest chunk changes. Each chunk overlaps the previous one by one footprint."""

    def __init__(self, run_id: str, stream: str) -> None:
        self._run_id, self._stream = run_id, stream
        self._keyframe_count = 0
        self._chunk = CoverageArea()
        self._dirty_chunks: dict[int, CoverageArea] = {}
        """Keyed by chunk index."""
        self._published_ids: set[str] = set()
        self._next_publish_s = 0.0

    def add(self, footprint: Footprint) -> None:
        self._chunk.add_footprint(footprint)
        self._dirty_chunks[self._keyframe_count // CHUNK_KEYFRAME_COUNT] = self._chunk
        self._keyframe_count += 1
        if self._keyframe_count % CHUNK_KEYFRAME_COUNT == 0:
            self._chunk = CoverageArea()
            self._chunk.add_footprint(footprint)

    def pop_updated_areas(self, now_s: float) -> Iterator[AreaSchema]:
        """Yield the chunks that have changed, at most once per PUBLISH_INTERVAL_S."""
        if not self._dirty_chunks or now_s < self._next_publish_s:
            return
        dirty_chunks, self._dirty_chunks = self._dirty_chunks, {}
        for index, chunk in dirty_chunks.items():
            if (shape := chunk.compute_geometry()) is not None:
                area = AreaSchema(
                    id=f"{self._run_id}.{index}",
                    kind="searched",
                    flight_id=self._run_id,
                    name=self._stream,
                    geometry=to_geojson_geometry(shapely.simplify(shape, TOLERANCE_DEG)),
                )
                self._published_ids.add(area.id)
                self._next_publish_s = now_s + PUBLISH_INTERVAL_S
                yield area

    def pop_published_ids(self) -> set[str]:
        """Return and clear the ids of the published areas."""
        published_ids, self._published_ids = self._published_ids, set()
        return published_ids
