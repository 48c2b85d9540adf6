"""The tile paper's experiment: five methods rank every tile of some frames, with object isolation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from masthead.evaluation.document import Evaluation
from masthead.evaluation.tracks import ProgressCallback, ignore_progress
from masthead.settings import Settings
from masthead_encoder.stage import Encoder
from masthead_evaluation.metrics.first_occurrence import (
    FirstHit,
    Occurrence,
    build_occurrence,
    find_first_hit,
    summarize_occurrences,
)
from masthead_evaluation.metrics.isolation import count_isolated_queries
from masthead_evaluation.report.variant import Variant
from masthead_ingest.sources.images import load_image
from masthead_scorer.paper import extract_paper_features, paper_scores
from masthead_scorer.settings import PaperMethod
from masthead_shared.arrays import Array, Floats
from masthead_shared.datasets.labels import LabeledFrame, stack_object_boxes
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.tiles import get_tile_boxes
from masthead_shared.geometry import boxes
from masthead_shared.v1.search_pb2 import Encodings, Tiles
from masthead_tiler.stage import Tiler

METHODS: dict[PaperMethod, str] = {
    "farpoint_latents": "Farpoint, latents",
    "forest_latents": "Forest, latents",
    "farpoint_raw": "Farpoint, raw tiles",
    "forest_raw": "Forest, raw tiles",
    "reconstruction": "Reconstruction error",
}
_MAX_POOL_TILES = 110_000
"""Frames are ranked together up to this many tiles. The paper pools six frames, of 104,880 tiles."""


@dataclass(frozen=True)
class _TiledFrame:
    frame: LabeledFrame
    buffer: FrameBuffer
    tiles: Tiles
    encodings: Encodings
    overlaps: Array
    """Whether each object's box (rows) overlaps each tile (columns)."""


def evaluate_tile_methods(
    labels: Path,
    frames: Sequence[LabeledFrame],
    settings: Settings,
    *,
    max_queries: int,
    pooled: bool = True,
    on_progress: ProgressCallback = ignore_progress,
) -> Evaluation:
    """`settings` must use the paper profile. Farpoint misses an object that needs over `max_queries`."""
    tiler, encoder = Tiler(settings.tiler), Encoder(settings.encoder, settings.runtime)
    results: dict[PaperMethod, list[Occurrence]] = {method: [] for method in METHODS}
    water_scores: dict[PaperMethod, list[Floats]] = {method: [np.empty(0)] for method in METHODS}
    completed = 0
    for pool in _iterate_pools(frames, tiler, encoder, settings, _MAX_POOL_TILES if pooled else 0):
        is_water = np.concatenate([~tiled.overlaps.any(axis=0) for tiled in pool])
        objects = list(_iterate_objects(pool, settings))
        object_rows, water_count = [rows for *_, rows in objects], int(is_water.sum())
        for method in METHODS:
            if objects and water_count:
                first_hits, scores = _rank_tiles(method, pool, is_water, object_rows, max_queries)
                water_scores[method].append(scores)
                for (file, label, box, rows), hit in zip(objects, first_hits, strict=True):
                    results[method].append(build_occurrence(file, label, box, hit, (water_count, len(rows))))
            completed += len(pool)
            on_progress(completed, len(frames) * len(METHODS))
    return Evaluation(
        kind="tiles",
        labels=str(labels),
        result="the tile paper's five methods",
        versions={stage.name: stage.version for stage in (tiler, encoder)},
        variants=[
            Variant(
                name=name,
                anomalies=summarize_occurrences(results[method], np.concatenate(water_scores[method])),
            )
            for method, name in METHODS.items()
        ],
    )


def _iterate_pools(
    frames: Sequence[LabeledFrame], tiler: Tiler, encoder: Encoder, settings: Settings, max_tiles: int
) -> Iterator[list[_TiledFrame]]:
    pool: list[_TiledFrame] = []
    for frame in frames:
        buffer = FrameBuffer.from_rgb(load_image(frame.path, settings.ingest.max_still_megapixels))
        tiles = tiler.select_tiles(buffer, np.random.default_rng(0))
        if pool and len(tiles.x) + sum(len(tiled.tiles.x) for tiled in pool) > max_tiles:
            yield pool
            pool = []
        overlaps = (
            boxes.compute_intersection_areas(stack_object_boxes(frame.objects), get_tile_boxes(tiles)) > 0
        )
        pool.append(_TiledFrame(frame, buffer, tiles, encoder.encode(buffer, tiles), overlaps))
    if pool:
        yield pool


def _iterate_objects(
    pool: Sequence[_TiledFrame], settings: Settings
) -> Iterator[tuple[str, str, boxes.BoxTuple, Array]]:
    """Yields the file, class, box and tile indices in `pool` of each object that overlaps a tile."""
    offset = 0
    for tiled in pool:
        for item, overlaps in zip(tiled.frame.objects, tiled.overlaps, strict=True):
            label = settings.evaluation.resolve_class(item.label)
            if label and not item.is_crowd and overlaps.any():
                yield tiled.frame.path.name, label, item.box, offset + np.flatnonzero(overlaps)
        offset += len(tiled.tiles.x)


def _rank_tiles(
    method: PaperMethod,
    pool: Sequence[_TiledFrame],
    is_water: Array,
    objects: Sequence[Array],
    max_queries: int,
) -> tuple[list[FirstHit | None], Floats]:
    """Returns each object's first hit, and the scores of the water tiles."""
    features = np.concatenate(
        [extract_paper_features(method, tiled.tiles, tiled.encodings, tiled.buffer) for tiled in pool]
    )
    positives = [features[rows] for rows in objects]
    water_count = int(is_water.sum())
    # Spare rows after the water tiles take each object in turn, which avoids copying the water per object.
    features = features[np.concatenate([np.flatnonzero(is_water), max(objects, key=len)])]
    if method.startswith("farpoint"):
        return count_isolated_queries(features[:water_count], positives, max_queries)
    first_hits: list[FirstHit | None] = []
    for tiles in positives:
        features[water_count : water_count + len(tiles)] = tiles
        scores = paper_scores(method, features[: water_count + len(tiles)], max_queries)
        first_hits.append(find_first_hit(scores[water_count:], scores[:water_count]))
    return first_hits, scores[:water_count]
