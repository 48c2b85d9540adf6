"""Searches a single image at every scale, and rescores its best candidates with the crop classifier."""

import numpy as np

from masthead_detector.crops import plan_pyramid_tiles
from masthead_detector.postprocessing import (
    CANDIDATE_DTYPE,
    Candidates,
    decode_outputs,
    penalize_aboard,
    suppress_with_voting,
)
from masthead_detector.search import select_reported
from masthead_detector.settings import DetectorSettings
from masthead_shared.arrays import Array, Floats, Pixels
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.surface import Surface
from masthead_shared.geometry import boxes
from masthead_shared.geometry.boxes import Box
from masthead_shared.geometry.suppression import suppress_non_maxima
from masthead_shared.models.crop_classifier import MIN_OBJECT_PX, CropClassifier
from masthead_shared.stage import Job

_PERSON, _CLASS_COUNT = 0, 3
"""The bundled detector's classes correspond to the classifier's first three, in order."""
_MIN_CANDIDATE_SCORE = 0.05
_REFINED_BOX_WEIGHT = 0.7
_DETECTOR_EXPONENTS = np.array([0.5, 0.35, 0.5])
_CLASSIFIER_EXPONENTS = np.array([1.25, 0.35, 1.0])
"""By class, a candidate is ranked by the product of the two networks' scores raised to these powers."""
_PRODUCT_KNOTS = ((0, 0.3, 0.53, 1), (0, 0.3, 0.72, 1), (0, 0.3, 0.6, 1))
_SCORE_KNOTS = (0, 0.3, 0.45, 1)
"""A piecewise-linear map by class, which keeps the precision at a score of 0.45 near the detector's own."""
_WATER_PROBABILITY_RANGE, _MIN_LAND_FACTOR = (0.7, 0.94), 0.45
_SPECK_FACTOR = 0.6
_TAIL_SCORE = 0.3
_MIN_DUPLICATE_COVERAGE = 0.9
_MAX_MONOCHROME_CHROMA = 1.5


class StillSearch:
    """Has the methods of `CropSearch`, and needs only one pass."""

    def __init__(self, job: Job, settings: DetectorSettings, classifier: CropClassifier) -> None:
        self._job = job
        self._settings = settings
        self._classifier = classifier
        self._frame_size = (job.keyframe.width, job.keyframe.height)
        self._tiles = plan_pyramid_tiles(self._frame_size)
        self._candidates: Candidates = np.zeros(0, CANDIDATE_DTYPE)

    def extract_inputs(self) -> list[Pixels]:
        return [tile.extract_pixels(self._job.keyframe) for tile in self._tiles]

    def accept_outputs(self, outputs: list[Array]) -> None:
        if self._tiles:
            self._candidates = decode_outputs(outputs, self._tiles, self._frame_size, _MIN_CANDIDATE_SCORE)
            self._tiles = []

    def finish(self) -> Candidates:
        candidates = suppress_with_voting(self._candidates, self._settings.merge_iou)
        if self._job.segment.HasField("surface"):
            surface = Surface(self._job.segment.surface, Box.from_frame_size(*self._frame_size))
            is_inland = [
                surface.is_inland(Box.from_message(boxes.to_message(box))) for box in candidates["box"]
            ]
            candidates = candidates[~np.array(is_inland, bool)]
        self._rescore_candidates(candidates[: self._settings.max_classified_count])
        is_person = candidates["class_index"] == _PERSON
        candidates["score"][is_person] *= self._compute_person_priors(candidates["box"][is_person])
        # A product of factors falls quickly, and would put uncertain objects below `min_score`.
        candidates["score"] = np.maximum(
            candidates["score"], np.sqrt(_TAIL_SCORE * candidates["score"].clip(max=_TAIL_SCORE))
        )
        candidates = self._suppress_duplicates(candidates[candidates["score"] >= self._settings.min_score])
        return select_reported(penalize_aboard(candidates), self._job.segment, self._settings)

    def _suppress_duplicates(self, candidates: Candidates) -> Candidates:
        """Unlike in video, a box suppresses a larger one of its class if it scores higher."""
        candidates = candidates[np.argsort(-candidates["score"], kind="stable")]
        box, classes = candidates["box"], candidates["class_index"]
        is_nested = (boxes.compute_coverage(box, box) > _MIN_DUPLICATE_COVERAGE) & (
            classes[:, None] == classes
        )
        conflicts = (boxes.compute_iou(box, box) > self._settings.merge_iou) | is_nested | is_nested.T
        return candidates.compress(suppress_non_maxima(conflicts))

    def _rescore_candidates(self, candidates: Candidates) -> None:
        """Updates the class, score and box of `candidates` in place."""
        probabilities, refined_boxes = self._classifier.classify_and_refine(
            self._job.keyframe, candidates["box"]
        )
        classes = probabilities[:, :_CLASS_COUNT].argmax(axis=1)
        candidates["class_index"] = classes
        products = candidates["score"] ** _DETECTOR_EXPONENTS[classes]
        products *= probabilities[:, :_CLASS_COUNT].max(axis=1) ** _CLASSIFIER_EXPONENTS[classes]
        candidates["score"] = [
            np.interp(product, _PRODUCT_KNOTS[index], _SCORE_KNOTS)
            for product, index in zip(products, classes, strict=True)
        ]
        blended = _REFINED_BOX_WEIGHT * refined_boxes + (1 - _REFINED_BOX_WEIGHT) * candidates["box"]
        clipped = boxes.clip_to_frame(blended, *self._frame_size)
        is_valid = clipped[:, 2:].min(axis=1) >= 1
        candidates["box"][is_valid] = clipped[is_valid]

    def _compute_person_priors(self, person_boxes: Floats) -> Floats:
        """Returns a factor for each score, which ranks people on quays and specks of foam lower."""
        priors = np.ones(len(person_boxes))
        if not _is_monochrome(self._job.keyframe):  # in a thermal image, a speck may be a head
            priors[person_boxes[:, 2:].max(axis=1) < MIN_OBJECT_PX] = _SPECK_FACTOR
        if self._job.segment.HasField("surface"):
            mask = self._job.segment.surface
            cells = boxes.compute_centers(person_boxes) / self._frame_size * (mask.width, mask.height)
            columns, rows = cells.astype(int).T
            water = np.frombuffer(mask.water, np.uint8).reshape(mask.height, mask.width)[rows, columns] / 255
            priors *= np.interp(water, _WATER_PROBABILITY_RANGE, (_MIN_LAND_FACTOR, 1))
        return priors


def _is_monochrome(frame: FrameBuffer) -> bool:
    return bool(np.abs(frame.chroma[:, ::8, ::8] - 128.0).mean() < _MAX_MONOCHROME_CHROMA)
