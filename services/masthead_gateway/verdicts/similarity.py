"""Lowers the priority of unknown objects that resemble dismissed ones. Verdicts are Farpoint's labels."""

import math
from collections.abc import Mapping

import numpy as np

from masthead_gateway.verdicts.decisions import get_decision, is_person
from masthead_gateway.verdicts.shape import measure_irregularity
from masthead_shared.arrays import Array, Floats
from masthead_shared.frames import color_histogram
from masthead_shared.v1.alerts_pb2 import ALERT_REASON_UNKNOWN_OBJECT, Alert
from masthead_shared.v1.console_pb2 import Verdict

WHITENESS_WEIGHT, SIZE_WEIGHT = 0.5, 0.2
"""Distance per full range of whiteness, and per doubling of size. Unrelated colors are 1.4 apart."""
IRREGULARITY_MARGIN = 0.05
"""An object whose irregularity exceeds a dismissed one's by more than this is not similar to it."""
_DISMISSED, _RELEVANT, _UNLABELED = range(3)
_REFERENCE_LABELS = _DISMISSED, _RELEVANT
_TIE_TOLERANCE = 1e-6
_NOT_LOWERED = -1.0


class SimilarityRanker:
    """Ranks the objects of one run. As in Farpoint, an object takes its nearest labeled object's label.

    People count as confirmed, so an object that is at least as similar to a person keeps its priority.
    Colors cannot separate a life jacket from a buoy, so an object with a more irregular shape keeps it too.
    """

    def __init__(self, max_distance: float) -> None:
        self.lowered_priorities: dict[str, float] = {}
        """The priority, from 0 to 1, of each deprioritized track."""
        self._max_distance = max_distance
        self._indexes: dict[int, _NearestLabelIndex] = {}
        """Keyed by feature count, which changes only if a service is upgraded during a run."""

    def update(self, primary_alerts: Mapping[str, Alert | None], verdicts: Mapping[str, Verdict]) -> set[str]:
        """Apply the primary alerts of changed tracks. Return the ids of tracks whose priority changed."""
        for track_id, alert in primary_alerts.items():
            for index in self._indexes.values():
                index.discard(track_id)
            if alert and (label := _get_label(alert, verdicts.get(alert.id))) is not None:
                point = _extract_features(alert)
                if len(point) not in self._indexes:
                    self._indexes[len(point)] = _NearestLabelIndex(len(point), self._max_distance)
                self._indexes[len(point)].add(
                    track_id, point, measure_irregularity(alert.picture_jpeg), label
                )
        priorities = dict.fromkeys(primary_alerts, _NOT_LOWERED)
        for index in self._indexes.values():
            priorities |= index.pop_changed_priorities()
        reranked_ids = {
            key
            for key, priority in priorities.items()
            if self.lowered_priorities.pop(key, _NOT_LOWERED) != priority
        }
        self.lowered_priorities |= {
            key: priority for key, priority in priorities.items() if priority != _NOT_LOWERED
        }
        return reranked_ids


class _PointTable:
    """A growable array of points, keyed by track id. Its rows stay contiguous, so reading copies nothing."""

    def __init__(self, feature_count: int) -> None:
        self.track_ids: list[str] = []
        self.indices: dict[str, int] = {}
        fields = [("features", float, (feature_count,)), ("irregularity", float), ("nearest", float, (2,))]
        self._rows = np.zeros(16, fields)

    @property
    def rows(self) -> Array:
        return self._rows[: len(self.track_ids)]

    def append(self, track_id: str, features: Floats, irregularity: float) -> None:
        if (index := len(self.track_ids)) == len(self._rows):
            self._rows = np.concatenate([self._rows, self._rows])
        self._rows[index] = features, irregularity, np.inf
        self.indices[track_id] = index
        self.track_ids.append(track_id)

    def pop(self, track_id: str) -> Array:
        """Remove a row by moving the last row to its index. Return it as an array of length 1."""
        index, last_id = self.indices.pop(track_id), self.track_ids.pop()
        removed = self._rows[[index]]
        if last_id != track_id:
            self._rows[index] = self._rows[len(self.track_ids)]
            self.track_ids[index], self.indices[last_id] = last_id, index
        return removed


class _NearestLabelIndex:
    """Caches each unlabeled point's distance to the nearest point of each label.

    Adding an unlabeled point reads only the labeled points, and the reverse.
    """

    def __init__(self, feature_count: int, max_distance: float) -> None:
        self._max_distance = max_distance
        self._tables = {label: _PointTable(feature_count) for label in (*_REFERENCE_LABELS, _UNLABELED)}
        self._unlabeled = self._tables[_UNLABELED]
        self._changed_ids: set[str] = set()

    def add(self, track_id: str, features: Floats, irregularity: float, label: int) -> None:
        table = self._tables[label]
        table.append(track_id, features, irregularity)
        if label == _UNLABELED:
            for reference_label in _REFERENCE_LABELS:
                self._update_nearest_distances([table.indices[track_id]], reference_label)
        else:
            self._update_affected_points(table.rows[-1:], label)

    def discard(self, track_id: str) -> None:
        self._changed_ids.discard(track_id)
        for label, table in self._tables.items():
            if track_id in table.indices:
                removed = table.pop(track_id)
                if label != _UNLABELED:
                    self._update_affected_points(removed, label)

    def pop_changed_priorities(self) -> dict[str, float]:
        """Return the priorities that may have changed since the previous call."""
        priorities, nearest_distances = {}, self._unlabeled.rows["nearest"]
        while self._changed_ids:
            track_id = self._changed_ids.pop()
            dismissed, relevant = nearest_distances[self._unlabeled.indices[track_id]].tolist()
            is_lowered = dismissed < relevant - _TIE_TOLERANCE
            priorities[track_id] = round(dismissed / self._max_distance, 3) if is_lowered else _NOT_LOWERED
        return priorities

    def _update_affected_points(self, reference: Array, label: int) -> None:
        """Update the points whose nearest point of `label` is or was `reference`."""
        points = self._unlabeled.rows
        distances = self._compute_distances(points, reference, label)[:, 0]
        is_affected = np.isfinite(distances) & (distances <= points["nearest"][:, label] + _TIE_TOLERANCE)
        self._update_nearest_distances(np.flatnonzero(is_affected).tolist(), label)

    def _update_nearest_distances(self, indices: list[int], label: int) -> None:
        points, references = self._unlabeled.rows, self._tables[label].rows
        distances = self._compute_distances(points[indices], references, label)
        points["nearest"][indices, label] = distances.min(axis=1, initial=np.inf)
        self._changed_ids.update(self._unlabeled.track_ids[index] for index in indices)

    def _compute_distances(self, points: Array, references: Array, label: int) -> Floats:
        """Return a matrix in which dissimilar pairs are infinitely far apart."""
        first, second = points["features"], references["features"]
        squared = np.vecdot(first, first)[:, None] + np.vecdot(second, second) - 2 * (first @ second.T)
        distances: Floats = np.sqrt(np.maximum(squared, 0))
        is_similar = distances < self._max_distance
        if label == _DISMISSED:
            # This is false if either irregularity is NaN.
            is_similar &= points["irregularity"][:, None] <= references["irregularity"] + IRREGULARITY_MARGIN
        distances[~is_similar] = np.inf
        return distances


def _get_label(alert: Alert, verdict: Verdict | None) -> int | None:
    """Return None for an alert that is neither deprioritized nor a reference for others."""
    if not alert.appearance.signature:
        return None
    decision, is_unknown = get_decision(verdict), alert.reason == ALERT_REASON_UNKNOWN_OBJECT
    if decision == "dismissed":
        # A dismissed person is no reference: one wrong verdict would deprioritize objects that resemble
        # people.
        return _DISMISSED if is_unknown else None
    if decision in ("confirmed", "closed") or is_person(alert, verdict):
        return _RELEVANT
    return _UNLABELED if is_unknown else None


def _extract_features(alert: Alert) -> Floats:
    box, appearance = alert.point.box, alert.appearance
    size = math.log2(max(math.sqrt(box.width * box.height), 1))
    others = np.array([WHITENESS_WEIGHT * appearance.whiteness, SIZE_WEIGHT * size])
    return np.concatenate([color_histogram.decode_histogram(appearance.signature), others])
