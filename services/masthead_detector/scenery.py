"""Scenery classes, such as sky, land and coast, which are never reported and only rescore anomalies.

The object search receives the network's output with these classes masked, and finishes before they are used.
Scenery therefore cannot change its crops or suppress its detections.
"""

from collections.abc import Sequence
from copy import copy

import cv2
import numpy as np
from numpy.typing import NDArray

from masthead_detector.crops import Crop, plan_overviews
from masthead_detector.postprocessing import Candidates, decode_outputs, merge_candidates
from masthead_detector.search import CropSearch
from masthead_detector.settings import DetectorSettings
from masthead_detector.whole_frame import WholeFrameSearch
from masthead_shared.arrays import Array, Floats, Pixels
from masthead_shared.errors import MastheadError
from masthead_shared.geometry import boxes
from masthead_shared.stage import Job
from masthead_shared.v1.search_pb2 import Region

_OVERVIEW_SIDES_PX = (64, 128, 256)
"""Overview sizes at which scenery is as small as the objects that a crop-trained model has learned."""
_INTERIOR_MARGIN_FRACTION = 0.25
_MAP_SIDE_PX = 160
_SHORE_CELLS = 2
_NEIGHBORHOOD_CELLS = 5
_COLOR_LEVELS = 16
_MIN_OUTSIDE_FRACTION = 0.1
_MIN_WATER_COLOR_FRACTION = 0.002
_MAX_INLAND_WATER_FRACTION = 0.1


def build_scenery_mask(classes: Sequence[str], settings: DetectorSettings) -> NDArray[np.bool_]:
    for label in settings.scenery_labels:
        if label not in classes:
            raise MastheadError(
                f"detector.scenery_labels: {label!r} is not a class. Choose from {', '.join(classes)}."
            )
    return np.isin(classes, settings.scenery_labels)


class SearchWithScenery:
    """Wraps a search and has the same interface. `finish` also rescores the segment's anomalies."""

    def __init__(
        self,
        search: CropSearch | WholeFrameSearch,
        job: Job,
        is_scenery: NDArray[np.bool_],
        settings: DetectorSettings,
    ) -> None:
        self._search = search
        self._job = job
        self._is_scenery = is_scenery
        self._settings = settings
        self._frame_size = (job.keyframe.width, job.keyframe.height)
        self._scenery_boxes: Floats = np.zeros((0, 4))
        self._overviews: list[Crop] = []
        if isinstance(search, CropSearch):
            self._overviews = [
                crop
                for side_px in _OVERVIEW_SIDES_PX
                for crop in plan_overviews(self._frame_size, side_px)[:1]
            ]

    def extract_inputs(self) -> list[Pixels]:
        return [
            crop.extract_pixels(self._job.keyframe) for crop in self._overviews
        ] + self._search.extract_inputs()

    def accept_outputs(self, outputs: list[Array]) -> None:
        overview_outputs, search_outputs = outputs[: len(self._overviews)], outputs[len(self._overviews) :]
        min_score = self._settings.scenery_min_score
        if overview_outputs:
            candidates = decode_outputs(
                [_mask_classes(output, self._is_scenery) for output in overview_outputs],
                self._overviews,
                self._frame_size,
                min_score,
            )
            candidates = merge_candidates(
                candidates[candidates["score"] >= min_score], self._settings.merge_iou
            )
            self._scenery_boxes, self._overviews = candidates["box"], []
        elif search_outputs and isinstance(self._search, WholeFrameSearch):
            self._scenery_boxes = self._search.decode_output(
                _mask_classes(search_outputs[0], self._is_scenery), min_score
            )["box"]
        self._search.accept_outputs([_mask_classes(output, ~self._is_scenery) for output in search_outputs])

    def finish(self) -> Candidates:
        candidates, regions = self._search.finish(), self._job.segment.regions
        if len(self._scenery_boxes) and regions:
            factor = self._settings.shore_score_factor
            kept = rescore_anomalies(
                regions, self._job.keyframe.rgb, self._scenery_boxes, candidates["box"], factor
            )
            del regions[:]
            regions.extend(kept)
        return candidates


def rescore_anomalies(
    regions: Sequence[Region],
    rgb: Pixels,
    scenery_boxes: Floats,
    detection_boxes: Floats,
    shore_factor: float,
) -> list[Region]:
    """Drops anomalies deep inside scenery, penalizes the others that touch it, and sorts them by score.

    A diagonal coast's box is half water, so an anomaly is dropped only if its neighborhood's color also
    differs from the water outside the boxes. An anomaly that overlaps `detection_boxes` is unchanged, because
    it supports a low-score detection.
    """
    size = np.array(rgb.shape[1::-1])
    cell_px = max(1.0, size.max() / _MAP_SIDE_PX)
    region_boxes = boxes.to_array(region.box for region in regions)
    is_detected = boxes.compute_intersection_areas(region_boxes, detection_boxes).any(axis=1)
    shores = _expand_boxes(scenery_boxes, _SHORE_CELLS * cell_px)
    near_mask = (boxes.compute_intersection_areas(region_boxes, shores).sum(axis=1) > 0) & ~is_detected
    interior_mask = near_mask & (
        boxes.compute_coverage(region_boxes, _compute_interiors(scenery_boxes, size)).max(axis=1) > 0.99
    )
    water_mask = _compute_water_mask(rgb, scenery_boxes / cell_px, cell_px)
    neighborhoods = _expand_boxes(region_boxes / cell_px, _NEIGHBORHOOD_CELLS)

    kept = []
    for region, is_near, is_interior, neighborhood in zip(
        regions, near_mask.tolist(), interior_mask.tolist(), neighborhoods, strict=True
    ):
        if not (
            is_interior and water_mask[_to_cell_slices(neighborhood)].mean() <= _MAX_INLAND_WATER_FRACTION
        ):
            kept.append(copy(region))
            kept[-1].score *= shore_factor if is_near else 1
    return sorted(kept, key=lambda region: -region.score)


def _mask_classes(output: Array, classes: NDArray[np.bool_]) -> Array:
    """Returns `output` with the scores of the classes that are false in `classes` set to 0."""
    return np.vstack([output[:4], output[4:] * classes[:, None]])


def _expand_boxes(box_array: Floats, margin: float) -> Floats:
    return np.hstack([box_array[:, :2] - margin, box_array[:, 2:] + 2 * margin])


def _compute_interiors(scenery_boxes: Floats, size: Array) -> Floats:
    """Shrinks each box by a margin, except on sides that reach the frame border."""
    start, stop = scenery_boxes[:, :2], scenery_boxes[:, :2] + scenery_boxes[:, 2:]
    margins, edge_px = _INTERIOR_MARGIN_FRACTION * scenery_boxes[:, 2:], 0.02 * size
    start = np.where(start <= edge_px, 0, start + margins)
    stop = np.where(stop >= size - edge_px, size, stop - margins)
    return np.hstack([start, stop - start])


def _to_cell_slices(box: Floats) -> tuple[slice, slice]:
    x, y, width, height = box
    return np.s_[max(0, int(y)) : int(y + height) + 1, max(0, int(x)) : int(x + width) + 1]


def _compute_water_mask(rgb: Pixels, scenery_cells: Floats, cell_px: float) -> NDArray[np.bool_]:
    """Marks cells whose color is common outside the boxes. Marks all if too few cells are outside."""
    shape = [max(1, round(side_px / cell_px)) for side_px in rgb.shape[1::-1]]
    levels = cv2.resize(rgb, shape, interpolation=cv2.INTER_AREA).astype(int) * _COLOR_LEVELS // 256
    is_outside = np.ones(levels.shape[:2], bool)
    for box in _expand_boxes(scenery_cells, _SHORE_CELLS):
        is_outside[_to_cell_slices(box)] = False
    if is_outside.mean() < _MIN_OUTSIDE_FRACTION:
        return np.ones_like(is_outside)
    colors, counts = np.unique(levels[is_outside], axis=0, return_counts=True)
    is_water = np.zeros((_COLOR_LEVELS,) * 3, bool)
    for color in colors[counts >= _MIN_WATER_COLOR_FRACTION * is_outside.sum()]:
        is_water[tuple(slice(max(0, level - 1), level + 2) for level in color)] = True
    return np.asarray(is_water[levels[..., 0], levels[..., 1], levels[..., 2]])
