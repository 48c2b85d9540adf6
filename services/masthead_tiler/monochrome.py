"""Thermal and other monochrome frames, in which an object may be only a few pixels of either polarity."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from masthead_shared.arrays import Array, Pixels
from masthead_tiler.blocks import upsample

_NEUTRAL_CHROMA_RANGE = 127, 129
_MIN_NEUTRAL_FRACTION = 0.95
"""Below 1, because a thermal camera may draw colored text and markers over its image."""
_POINT_SIGMA_PX = 1.3
"""Matches a head of 3 to 5 px."""
_MIN_PEAK_SALIENCY, _MAX_FAINT_SALIENCY = 2.5, 7.0
_MAX_OBJECT_COUNT = 60
"""Peaks beyond this many count as faint, whatever their saliency."""
_CLUTTER_Z_SCORE_RAMP = 2.5, 4.0
"""Of the sign test on the faint peaks: 6 peaks of one sign are no evidence of clutter, and 16 are proof."""
_CLUTTER_RANK = 24
_MAX_POINT_SIDE_PX = 8
_POINT_SALIENCY_RATIO_RAMP = 2.0, 3.5


class Clutter(NamedTuple):
    """The glint and foam of a monochrome frame."""

    evidence: float
    """From 0, for a frame without any, to 1."""
    polarity: int
    """1 if it is brighter than the water, and -1 if it is darker, as in black-hot video."""
    variance_factor: float
    """Dividing the point energy by this leaves about `_CLUTTER_RANK` peaks of clutter."""

    def compute_foam_weights(self, saliencies: Array, blob_sides_px: Array) -> Array:
        """Return how far each blob's polarity counts as evidence of foam, from 0 to 1.

        A point that is far more salient than the clutter is exempt. If it is glint, it does not persist.
        """
        ratios = saliencies / (_MIN_PEAK_SALIENCY * math.sqrt(self.variance_factor))
        point_weights = np.interp(ratios, _POINT_SALIENCY_RATIO_RAMP, (1, 0))
        weights: Array = self.evidence * np.where(blob_sides_px <= _MAX_POINT_SIDE_PX, point_weights, 1)
        return weights


def is_monochrome(u: Pixels, v: Pixels) -> bool:
    return all(
        cv2.countNonZero(cv2.inRange(plane, *_NEUTRAL_CHROMA_RANGE)) >= _MIN_NEUTRAL_FRACTION * plane.size
        for plane in (u, v)
    )


def compute_point_energy(fine_luma: Pixels, background_luma: Array, cell_px: int) -> Array:
    """Return each cell's highest squared difference from the background, at half the cell size.

    Nothing is removed as glint and the sign is ignored, so white-hot and black-hot video give equal results.
    """
    residual = cv2.GaussianBlur(fine_luma.astype(np.float32), (0, 0), _POINT_SIGMA_PX * 2 / cell_px)
    residual -= upsample(background_luma, residual)
    maxima = cv2.dilate(np.square(residual, out=residual), np.ones((2, 2), np.uint8))
    return np.ascontiguousarray(maxima[1::2, 1::2])


def estimate_clutter(point_energy: Array, luma_residual: Array) -> Clutter:
    """Measure glint and foam from the peaks of `point_energy`, which is in units of the local variance.

    They come with many faint peaks of one sign. Noise has both signs, and objects are few or not faint.
    """
    is_peak = (point_energy >= _MIN_PEAK_SALIENCY**2) & (
        point_energy >= cv2.dilate(point_energy, np.ones((5, 5), np.uint8))
    )
    order = np.argsort(-point_energy[is_peak], kind="stable")
    energies, signs = point_energy[is_peak][order], np.sign(luma_residual[is_peak][order])
    faint_signs = signs[min(int((energies >= _MAX_FAINT_SALIENCY**2).sum()), _MAX_OBJECT_COUNT) :]
    z_score = float(faint_signs.sum()) / math.sqrt(max(len(faint_signs), 1))
    evidence = float(np.interp(abs(z_score), _CLUTTER_Z_SCORE_RAMP, (0, 1)))
    level = energies[_CLUTTER_RANK - 1] if len(energies) >= _CLUTTER_RANK else _MIN_PEAK_SALIENCY**2
    return Clutter(evidence, 1 if z_score >= 0 else -1, float(level / _MIN_PEAK_SALIENCY**2) ** evidence)
