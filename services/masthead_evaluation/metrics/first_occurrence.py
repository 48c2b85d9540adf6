"""First-occurrence efficiency, with object isolation and the random baseline (Sime and Loveland, 2025)."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from masthead_evaluation.images import EvaluatedImage, check_images
from masthead_evaluation.metrics.hits import compute_hits
from masthead_evaluation.settings import EvaluationSettings
from masthead_shared.arrays import Array, Floats
from masthead_shared.datasets.labels import stack_object_boxes
from masthead_shared.geometry import boxes

_TILE_PX, _STRIDE_PX = 16, 8
_HISTOGRAM_BIN_COUNT = 40


class FirstHit(NamedTuple):
    """The first query that hits an object."""

    query_count: int
    """Including this query."""
    score: float


class Occurrence(BaseModel):
    file: str
    label: str
    box: boxes.BoxTuple
    queries: int | None
    """Queries up to and including the first hit, with the other objects removed. None if never hit."""
    score: float | None
    """Score of the first hit."""
    positive_tiles: int | None = None
    random_queries: float | None = None
    efficiency: float | None = None
    """Equation 12: `random_queries` / `queries`."""


class Histogram(BaseModel):
    edges: list[float]
    counts: list[int]


class OccurrenceScores(BaseModel):
    objects: list[Occurrence]
    found_first: int
    found_first_share: float | None
    found: int
    median_queries: float | None
    """Over all objects. None if at least half of them were never hit."""
    median_efficiency: float | None
    """An object that was never hit counts as 0."""
    water_scores: Histogram
    """Scores of the queries that hit no object."""


def compute_random_baseline(water_tile_count: int, positive_tile_count: int) -> float:
    """Equation 1: the expected number of tiles drawn, without replacement, up to the first positive one."""
    return water_tile_count / (positive_tile_count + 1) + 1


def find_first_hit(positive_scores: Floats, water_scores: Floats) -> FirstHit:
    """Water wins ties, so that a constant score gets the worst rank."""
    best_score = positive_scores.max()
    return FirstHit(1 + int((water_scores >= best_score).sum()), float(best_score))


def build_occurrence(
    file: str, label: str, box: boxes.BoxTuple, hit: FirstHit | None, tile_counts: tuple[int, int] | None
) -> Occurrence:
    """`tile_counts` holds the number of water tiles and the number of the object's tiles."""
    query_count, score = hit or (None, None)
    result = Occurrence(file=file, label=label, box=box, queries=query_count, score=score)
    if tile_counts:
        result.positive_tiles, result.random_queries = tile_counts[1], compute_random_baseline(*tile_counts)
        result.efficiency = result.random_queries / query_count if query_count else 0.0
    return result


def summarize_occurrences(objects: list[Occurrence], water_scores: Floats) -> OccurrenceScores:
    found_first_count = sum(item.queries == 1 for item in objects)
    median_queries = median([item.queries or np.inf for item in objects] or [np.inf])
    efficiencies = [item.efficiency for item in objects if item.efficiency is not None]
    counts, edges = np.histogram(water_scores.astype(np.float64), _HISTOGRAM_BIN_COUNT)
    return OccurrenceScores(
        objects=objects,
        found_first=found_first_count,
        found_first_share=found_first_count / len(objects) if objects else None,
        found=sum(item.queries is not None for item in objects),
        median_queries=median_queries if np.isfinite(median_queries) else None,
        median_efficiency=median(efficiencies) if efficiencies else None,
        water_scores=Histogram(edges=edges.tolist(), counts=counts.tolist()),
    )


def score_anomalies(
    images: Sequence[EvaluatedImage], settings: EvaluationSettings | None = None
) -> OccurrenceScores:
    """Each image's anomalies are queried by descending score. The baseline draws from its 16 px tiles."""
    settings = settings or EvaluationSettings()
    check_images(images, settings)
    occurrences, water_scores = [], []
    for image in images:
        ranked = sorted(image.anomalies, key=lambda region: -region.score)
        peaks = np.array([(region.peak.x, region.peak.y) for region in ranked]).reshape(-1, 2)
        truth_boxes = stack_object_boxes(image.objects)
        hits = compute_hits(boxes.to_array(region.box for region in ranked), peaks, truth_boxes)
        is_water = ~hits.any(axis=1)
        water_scores += [ranked[row].score for row in np.flatnonzero(is_water)]
        water_query_counts = np.cumsum(is_water)
        water_tile_count, positive_tile_counts = _count_tiles(truth_boxes, image.size or (0, 0))
        for column, item in enumerate(image.objects):
            if (label := settings.resolve_class(item.label)) and not item.is_crowd:
                rows = np.flatnonzero(hits[:, column]).tolist()
                hit = FirstHit(int(water_query_counts[rows[0]]) + 1, ranked[rows[0]].score) if rows else None
                tile_counts = (water_tile_count, positive_tile_counts[column]) if image.size else None
                occurrences.append(build_occurrence(image.name, label, item.box, hit, tile_counts))
    return summarize_occurrences(occurrences, np.array(water_scores))


def _count_tiles(truth_boxes: Floats, image_size: tuple[int, int]) -> tuple[int, list[int]]:
    """Returns the number of tiles that overlap no box, and the number that overlap each box."""
    lefts, tops = (np.arange(0, side - _TILE_PX + 1, _STRIDE_PX) for side in image_size)
    is_water = np.ones((len(tops), len(lefts)), bool)
    counts = []
    for x, y, width, height in truth_boxes:
        rows, columns = _find_overlapping_tiles(tops, y, height), _find_overlapping_tiles(lefts, x, width)
        is_water[np.ix_(rows, columns)] = False
        counts.append(len(rows) * len(columns))
    return int(is_water.sum()), counts


def _find_overlapping_tiles(tile_starts: Array, start: float, length: float) -> Array:
    return np.flatnonzero((tile_starts + _TILE_PX > start) & (tile_starts < start + length))
