"""Groups the observations that several sources made of one object. An uncertain pair stays separate.

The sources are matched in order of time, each one-to-one against the groups so far. Two observations of one
source are never grouped: an image shows each object once, and a video's tracker has had more evidence.
"""

import math
from bisect import bisect, insort
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from masthead.outputs.labels import Priority
from masthead.outputs.observations import Fix, Observation, SearchObject
from masthead.outputs.settings import OutputSettings
from masthead_shared.geolocation.earth import RADIUS_M, compute_angle_difference_deg
from masthead_shared.geometry.assignment import solve_assignment
from masthead_shared.tracks.enum_names import UNKNOWN_LABEL

MAX_OWN_MOTION_M, OWN_SPEED_M_S = 5.0, 0.5
"""The motion that is accepted without the support of a common shift."""
MAX_SHIFT_M, MAX_CURRENT_M_S = 100.0, 1.5
"""Limits of a common shift, which a current or a source's position bias applies to all objects."""
MIN_SHIFT_SUPPORT = 3
MAX_SHIFT_HYPOTHESES = 256
MAX_COMPARED_FIXES = 8
SIMULTANEITY_TOLERANCE_S = 1.0

type _Cell = tuple[int, ...]


class _Comparison(NamedTuple):
    offset_m: complex
    """East + i north."""
    interval_s: float
    """0 if the clocks have no common time base."""
    radius_sum_m: float

    @property
    def shift_tolerance_m(self) -> float:
        """A common shift removes the position errors, and leaves the smaller ones of heading and scale."""
        return min(self.radius_sum_m / 3, MAX_OWN_MOTION_M)


class _Candidate(NamedTuple):
    row: int
    column: int
    comparison: _Comparison
    gate_m: float


@dataclass(eq=False)
class _Group:
    index: int
    observations: list[Observation] = field(default_factory=list)
    """In order of time."""
    sources: set[tuple[str, str]] = field(default_factory=set)
    class_name: str | None = None
    """The class of its first observation, or None for a person."""


def merge_observations(observations: Sequence[Observation], settings: OutputSettings) -> list[SearchObject]:
    """Return the objects, numbered from 1 in descending priority. Each observation is in exactly one."""
    groups = _Merger(observations, settings).build_groups()
    objects = [SearchObject(0, group) for group in groups]
    objects.sort(key=lambda item: (-item.best.priority, not item.best.is_confident))
    return [SearchObject(number, item.observations) for number, item in enumerate(objects, 1)]


class _Merger:
    def __init__(self, observations: Sequence[Observation], settings: OutputSettings) -> None:
        self._settings = settings
        self._observations_by_source: dict[tuple[str, str], list[Observation]] = defaultdict(list)
        for observation in observations:
            self._observations_by_source[_get_source_key(observation)].append(observation)
        self._source_indices = {key: index for index, key in enumerate(self._observations_by_source)}
        self._is_utc = all(item.clock.utc_s is not None for item in observations if item.clock.is_known)
        self._groups: list[_Group] = []
        self._groups_by_cell: dict[_Cell, set[_Group]] = defaultdict(set)

    def build_groups(self) -> list[list[Observation]]:
        sources = sorted(self._observations_by_source.values(), key=lambda items: self._get_order(items[0]))
        # Weak evidence is matched last, so that it cannot displace a confident observation from its group.
        for is_weak, observations in product((False, True), sources):
            self._add_source([item for item in observations if _is_weak(item) == is_weak])
        return [group.observations for group in self._groups]

    def _get_order(self, observation: Observation) -> tuple[float, int]:
        """Sources without a clock are ordered as they were given, before all others."""
        utc_s, local_s = observation.clock
        start_s = utc_s if self._is_utc or local_s is None else local_s
        time_s = -math.inf if start_s is None else start_s + observation.time_s
        return time_s, self._source_indices[_get_source_key(observation)]

    def _add_source(self, observations: Sequence[Observation]) -> None:
        cells = [{_get_cell(fix) for fix in _get_fixes(observation)} for observation in observations]
        candidates = [
            candidate
            for row, observation in enumerate(observations)
            for group in self._find_nearby_groups(cells[row])
            if (candidate := self._create_candidate(row, observation, group))
        ]
        matches = _select_matches(candidates)
        for row, observation in enumerate(observations):
            if row not in matches:
                class_name = None if observation.is_person else observation.label
                self._groups.append(_Group(len(self._groups), class_name=class_name))
            group = self._groups[matches.get(row, -1)]
            insort(group.observations, observation, key=self._get_order)
            group.sources.add(_get_source_key(observation))
            for cell in cells[row]:
                self._groups_by_cell[cell].add(group)

    def _find_nearby_groups(self, cells: Iterable[_Cell]) -> list[_Group]:
        neighbors = {neighbor for cell in cells for neighbor in _list_neighbors(cell)}
        groups = {group for cell in neighbors for group in self._groups_by_cell.get(cell, ())}
        return sorted(groups, key=lambda group: group.index)

    def _create_candidate(self, row: int, observation: Observation, group: _Group) -> _Candidate | None:
        if _get_source_key(observation) in group.sources or not _is_compatible(observation, group):
            return None
        index = bisect(group.observations, self._get_order(observation), key=self._get_order)
        neighbors = group.observations[max(index - 1, 0) : index + 1]
        comparison = min(
            (_compare_observations(observation, neighbor) for neighbor in neighbors),
            key=lambda item: (item.interval_s, abs(item.offset_m)),
        )
        offset_m, interval_s, radius_sum_m = comparison
        size_m = (observation.position and observation.position.size_m) or 0
        motion_m = min(OWN_SPEED_M_S * interval_s, MAX_OWN_MOTION_M)
        gate_m = min(max(radius_sum_m, size_m / 2) + motion_m, self._settings.merge_max_distance_m)
        max_offset_m = min(max(gate_m, radius_sum_m + MAX_CURRENT_M_S * interval_s), MAX_SHIFT_M)
        if interval_s > self._settings.merge_max_interval_s or abs(offset_m) > max_offset_m:
            return None
        return _Candidate(row, group.index, comparison, gate_m)


def _select_matches(candidates: Sequence[_Candidate]) -> dict[int, int]:
    """Return the group index of each matched row."""
    if not candidates:
        return {}
    rows, row_indices = np.unique([candidate.row for candidate in candidates], return_inverse=True)
    columns, column_indices = np.unique([candidate.column for candidate in candidates], return_inverse=True)
    shift_m = _estimate_common_shift(candidates, min(len(rows), len(columns)))
    costs = np.full((len(rows), len(columns)), np.inf)
    for row, column, (*_, comparison, gate_m) in zip(row_indices, column_indices, candidates, strict=True):
        # A pair that the common shift explains costs less than 1, and any other pair more.
        if shift_m is not None and abs(comparison.offset_m - shift_m) < comparison.shift_tolerance_m:
            costs[row, column] = abs(comparison.offset_m - shift_m) / comparison.shift_tolerance_m
        elif abs(comparison.offset_m) < gate_m:
            costs[row, column] = 1 + abs(comparison.offset_m)
    return {int(rows[row]): int(columns[column]) for row, column in solve_assignment(costs)}


def _estimate_common_shift(candidates: Sequence[_Candidate], max_match_count: int) -> complex | None:
    """Return the offset that a majority of the possible matches share, if there is one."""
    offsets_m = np.array([candidate.comparison.offset_m for candidate in candidates])
    tolerances_m = np.array([candidate.comparison.shift_tolerance_m for candidate in candidates])
    best_shift_m, best_support = 0j, 0
    for hypothesis_m in offsets_m[np.argsort(np.abs(offsets_m), kind="stable")[:MAX_SHIFT_HYPOTHESES]]:
        inliers = np.flatnonzero(np.abs(offsets_m - hypothesis_m) < tolerances_m)
        if len(inliers) > best_support:
            pairs = [candidates[index] for index in inliers.tolist()]
            support = min(len({pair.row for pair in pairs}), len({pair.column for pair in pairs}))
            # A regular pattern also fits itself when it is displaced by one period, so a different
            # shift must explain two more matches than a smaller one.
            is_refinement = abs(hypothesis_m - best_shift_m) < tolerances_m[inliers].mean()
            if support > best_support + (not is_refinement):
                best_shift_m, best_support = complex(offsets_m[inliers].mean()), support
    return best_shift_m if best_support >= max(MIN_SHIFT_SUPPORT, max_match_count // 2 + 1) else None


def _compare_observations(observation: Observation, reference: Observation) -> _Comparison:
    """Compare the fixes that are closest in time or, without a common time base, closest in space."""
    fixes, reference_fixes = _get_fixes(observation), _get_fixes(reference)
    clock_offset_s = observation.clock.compute_offset_s(reference.clock)
    if clock_offset_s is None:
        pairs = product(_sample_fixes(fixes), _sample_fixes(reference_fixes))
        return min((_compare_fixes(*pair, 0) for pair in pairs), key=lambda item: abs(item.offset_m))
    timed_pairs = [
        (fix, _find_nearest_fix(reference_fixes, fix.time_s + clock_offset_s)) for fix in _sample_fixes(fixes)
    ]
    if len(fixes) > 1:
        timed_pairs += [
            (_find_nearest_fix(fixes, fix.time_s - clock_offset_s), fix)
            for fix in _sample_fixes(reference_fixes)
        ]
    comparisons = [
        _compare_fixes(fix, other, abs(fix.time_s + clock_offset_s - other.time_s))
        for fix, other in timed_pairs
    ]
    max_interval_s = min(item.interval_s for item in comparisons) + SIMULTANEITY_TOLERANCE_S
    closest = [item for item in comparisons if item.interval_s <= max_interval_s]
    return sorted(closest, key=lambda item: abs(item.offset_m))[len(closest) // 2]


def _compare_fixes(fix: Fix, reference: Fix, interval_s: float) -> _Comparison:
    east_deg = compute_angle_difference_deg(reference.longitude, fix.longitude)
    offset_deg = complex(east_deg * math.cos(math.radians(fix.latitude)), fix.latitude - reference.latitude)
    radius_sum_m = fix.error_radius_m + reference.error_radius_m
    return _Comparison(offset_deg * math.radians(RADIUS_M), interval_s, radius_sum_m)


def _find_nearest_fix(fixes: Sequence[Fix], time_s: float) -> Fix:
    index = bisect(fixes, time_s, key=lambda fix: fix.time_s)
    return min(fixes[max(index - 1, 0) : index + 1], key=lambda fix: abs(fix.time_s - time_s))


def _sample_fixes(fixes: Sequence[Fix]) -> Sequence[Fix]:
    if len(fixes) <= MAX_COMPARED_FIXES:
        return fixes
    return [fixes[step * (len(fixes) - 1) // (MAX_COMPARED_FIXES - 1)] for step in range(MAX_COMPARED_FIXES)]


def _get_fixes(observation: Observation) -> Sequence[Fix]:
    """Return no fix if the last position is the aircraft's, which cannot identify an object."""
    position = observation.position
    if position is None or position.basis != "ray":
        return ()
    return observation.path or [Fix.from_position(position)]


def _get_cell(fix: Fix) -> _Cell:
    """The grid is Earth-centered, so it is continuous at the poles and the antimeridian."""
    latitude, longitude = math.radians(fix.latitude), math.radians(fix.longitude)
    parallel = math.cos(latitude)
    direction = parallel * math.cos(longitude), parallel * math.sin(longitude), math.sin(latitude)
    return tuple(math.floor(component * RADIUS_M / MAX_SHIFT_M) for component in direction)


@lru_cache(maxsize=256)
def _list_neighbors(cell: _Cell) -> list[_Cell]:
    return list(product(*((index - 1, index, index + 1) for index in cell)))


def _get_source_key(observation: Observation) -> tuple[str, str]:
    return observation.directory, observation.source


def _is_weak(observation: Observation) -> bool:
    return not observation.is_confident or (observation.label == UNKNOWN_LABEL and not observation.is_person)


def _is_compatible(observation: Observation, group: _Group) -> bool:
    """An unknown object may be a person, so it is never listed as part of another class's object."""
    if group.class_name is None:
        return observation.is_person or observation.priority == Priority.UNKNOWN
    return not observation.is_person and observation.label == group.class_name
