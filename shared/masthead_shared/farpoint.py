"""Farpoint (Loveland and Amdahl, 2019), reconstructed from its summary in Sime and Loveland, section 4.4."""

from collections.abc import Iterator

import numpy as np

from masthead_shared.arrays import Array, Floats
from masthead_shared.errors import MastheadError

_CANDIDATE_COUNT = 2048
_BLOCK_ROWS = 8192
_LABELED = -1
"""The squared distance of a labeled point. It is below its duplicates' 0, so it is never queried again."""


class Farpoint:
    """A farthest-first active search: each query is the point that is farthest from all labeled points.

    Each point takes the label of its nearest labeled point, and a cluster is all points with one label.
    A label that disagrees with its cluster therefore splits the cluster.
    """

    def __init__(self, points: Floats) -> None:
        self._points = np.asarray(points, np.float32)
        if self._points.ndim != 2 or not self._points.size or not np.isfinite(self._points).all():
            raise MastheadError(
                f"Farpoint's points must be one or more rows of finite numbers (shape: {self._points.shape})."
            )
        self._labels: dict[int, str] = {}
        self._nearest_indices = np.zeros(len(self._points), np.intp)
        self._squared_distances = _compute_squared_distances(self._points, self._points.mean(axis=0))

    @property
    def distances(self) -> Floats:
        """The distance from each point to its nearest labeled point, or to the mean if none is labeled."""
        distances: Floats = np.sqrt(self._squared_distances.clip(0))
        return distances

    def next_query(self) -> int | None:
        """Return the index of the point to label next, or None if all points are labeled."""
        return int(self._squared_distances.argmax()) if len(self._labels) < len(self._points) else None

    def label(self, index: int, label: str) -> None:
        """Set the label of point `index`, whether or not it was queried or is already labeled."""
        if not 0 <= index < len(self._points):
            raise MastheadError(f"There is no point {index}. Use an index from 0 to {len(self._points) - 1}.")
        self._add_labels([index], label)

    def iterate_queries(self, max_queries: int) -> Iterator[tuple[int, float]]:
        """Yield the index and distance of up to `max_queries` queries, and label each with "".

        The order is that of `next_query` and `label`, but each step measures only the points that can still
        be the next query, which makes thousands of queries among 100,000 points practical. Exhaust the
        iterator before using any other member.
        """
        remaining_count = min(max_queries, len(self._points) - len(self._labels))
        while remaining_count > 0:
            order = np.argsort(-self._squared_distances, kind="stable")
            indices = np.sort(order[:_CANDIDATE_COUNT])
            candidates, squared = self._points[indices], self._squared_distances[indices]
            # After the first label distances only decrease, so a candidate above this bound is the farthest.
            bound = self._squared_distances[order[_CANDIDATE_COUNT:]].max(initial=_LABELED)
            max_batch_size = remaining_count if self._labels else 1
            batch: list[int] = []
            while len(batch) < max_batch_size:
                best = squared.argmax()
                if batch and squared[best] <= bound:
                    break
                batch.append(int(indices[best]))
                yield batch[-1], float(np.sqrt(squared[best]))
                np.minimum(squared, _compute_squared_distances(candidates, candidates[best]), out=squared)
                squared[best] = _LABELED
            self._add_labels(batch, "")
            remaining_count -= len(batch)

    def clusters(self) -> dict[str, Array]:
        """Return the point indices of each label's cluster."""
        labeled_indices: dict[str, list[int]] = {}
        for index, label in self._labels.items():
            labeled_indices.setdefault(label, []).append(index)
        return {
            label: np.flatnonzero(np.isin(self._nearest_indices, indices))
            for label, indices in labeled_indices.items()
        }

    def classify(self, points: Floats) -> list[str]:
        """Return the label of the nearest labeled point for each row of `points`."""
        if not self._labels:
            raise MastheadError("Farpoint has no labels to classify by. Label a query first.")
        if np.ndim(points) != 2 or np.shape(points)[1] != self._points.shape[1]:
            raise MastheadError(
                f"Points to classify must be rows of {self._points.shape[1]} numbers, "
                f"but their shape is {np.shape(points)}."
            )
        labeled_points, labels = self._points[list(self._labels)], list(self._labels.values())
        return [labels[_compute_squared_distances(labeled_points, point).argmin()] for point in points]

    def _add_labels(self, indices: list[int], label: str) -> None:
        nearest: int | Array = indices[0]
        if len(indices) > 1:
            nearest = np.take(indices, _find_nearest(self._points, self._points[indices]))
        squared = _compute_squared_distances(self._points, self._points[nearest])
        squared[indices] = _LABELED
        is_closer = squared < (self._squared_distances if self._labels else np.inf)
        np.copyto(self._squared_distances, squared, where=is_closer)
        np.copyto(self._nearest_indices, nearest, where=is_closer)
        self._labels |= dict.fromkeys(indices, label)


def _compute_squared_distances(points: Floats, references: Floats) -> Floats:
    """`references` is one point, or one row for each row of `points`."""
    difference = points - references
    squared: Floats = np.einsum("ij,ij->i", difference, difference)
    return squared


def _find_nearest(points: Floats, references: Floats) -> Array:
    """Return the index of the nearest row of `references` for each row of `points`."""
    center = references.mean(axis=0)  # centering reduces the rounding error of the matrix product
    offsets = references - center
    bias = np.vecdot(offsets, offsets) / 2 + offsets @ center
    blocks = (points[start : start + _BLOCK_ROWS] for start in range(0, len(points), _BLOCK_ROWS))
    return np.concatenate([(bias - block @ offsets.T).argmin(axis=1) for block in blocks])
