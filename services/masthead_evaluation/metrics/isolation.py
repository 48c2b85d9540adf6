"""Counts the queries that Farpoint needs for each object, with all other objects removed.

Every query before an object's first tile is a water tile, so objects with the same first query share one
farthest-first traversal of the water tiles.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np

from masthead_evaluation.metrics.first_occurrence import FirstHit
from masthead_shared.arrays import Floats
from masthead_shared.farpoint import Farpoint


def count_isolated_queries(
    water_tiles: Floats, objects: Sequence[Floats], max_queries: int
) -> tuple[list[FirstHit | None], Floats]:
    """`objects` holds the features of each object's tiles.

    Returns each object's first hit, or None if it takes more than `max_queries`, and the scores of the water
    queries. A query's score is its distance from the nearest earlier query.
    """
    center = water_tiles.mean(axis=0, dtype=np.float64).astype(np.float32)
    water_tiles = np.asarray(water_tiles - center, np.float32)
    objects = [np.asarray(tiles - center, np.float32) for tiles in objects]
    squared_norms = np.vecdot(water_tiles, water_tiles)
    first_hits: list[FirstHit | None] = [None] * len(objects)
    indices_by_start = defaultdict(list)
    for index, tiles in enumerate(objects):
        # The first query is the tile that is farthest from the mean of the water and this object.
        mean = tiles.sum(axis=0) / (len(water_tiles) + len(tiles))
        start = int((squared_norms - 2 * (water_tiles @ mean)).argmax())
        distance = float(_compute_distances(tiles, mean).max())
        if distance > _compute_distances(water_tiles[[start]], mean)[0]:
            first_hits[index] = FirstHit(1, distance)
        else:
            indices_by_start[start].append(index)

    water_scores: list[float] = []
    for start, indices in indices_by_start.items():
        pending = {index: np.full(len(objects[index]), np.inf) for index in indices}
        search, water_scores = Farpoint(water_tiles), []
        search.label(start, "")
        # The last entry stands for exhausted water tiles, after which any object's tile is next.
        queries = chain([(start, np.inf)], search.iterate_queries(max_queries), [(start, -1.0)])
        for query_count, (row, distance) in enumerate(queries, start=1):
            for index, distances in list(pending.items()):
                if distances.max() > distance:
                    first_hits[index] = FirstHit(query_count, float(distances.max()))
                    del pending[index]
                else:
                    np.minimum(distances, _compute_distances(objects[index], water_tiles[row]), out=distances)
            if not pending or query_count == max_queries:
                break
            water_scores.append(distance)
    return first_hits, np.array(water_scores[1:])


def _compute_distances(points: Floats, reference: Floats) -> Floats:
    offsets = points - reference
    distances: Floats = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    return distances
