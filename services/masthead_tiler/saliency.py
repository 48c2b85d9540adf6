"""The saliency map (the `gate` of the settings): each cell's distance from the local background.

Distances are in units of the background's standard deviation.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from masthead_shared.arrays import Array
from masthead_shared.frames.buffer import FrameBuffer, downsample_image
from masthead_tiler.blank import find_blank_area
from masthead_tiler.blocks import compute_local_median, compute_local_range, downsample, upsample
from masthead_tiler.monochrome import Clutter, compute_point_energy, estimate_clutter, is_monochrome
from masthead_tiler.sky import compute_sky_mask

FINEST_CELL_PX = 2
_MAX_SMALL_FRAME_PIXELS = 400_000
_BLOCK_SIDE_CELLS = 8
_WIDE_BLOCK_SIDE_BLOCKS = 4
_LARGE_OBJECT_LUMA = 20
"""A local background whose luma differs this much from the wide background is itself an object."""
_MULTICOLOR_VARIANCE_RATIO = 5
_NOISE_FLOOR = np.array([2.0, 0.5, 0.5], np.float32)
"""The minimum standard deviation of luma and of each chroma axis, so calm water amplifies no noise."""
_AXIS_INDICES = [0, 1, 2, 0]
"""The color axis of each energy. The fourth, which only monochrome frames have, is luma again."""
_LUMA_WEIGHT = 0.42
"""Luma has less weight than chroma, because waves, foam and glint vary mostly in luma."""
_MONOCHROME_LUMA_WEIGHT = 0.7
_EDGE_STD_FRACTION = 0.15
"""The fraction of a background step, such as a shore or horizon, added to the standard deviation."""
_SKY_STD_FACTOR = 8.0
_FRINGING_LUMA = 20.0
_SMOOTHING_SIGMA_CELLS = 0.7
_SAMPLE_CELL_COUNT = 4000
_MAX_SAMPLE_DISTANCE = 40.0


@dataclass(frozen=True)
class SaliencyMap:
    cell_px: int
    scores: Array
    """The saliency of each cell; 0 in blank areas."""
    planes: list[Array]
    """The Y, U and V planes at cell resolution."""
    background: Array
    """The background's Y, U and V for each block, along the last axis."""
    clutter: Clutter | None
    """None for a color frame, in which whiteness alone identifies glint and foam."""


def compute_saliency_map(
    frame: FrameBuffer, *, may_contain_sky: bool = True, use_finest_cells: bool = False
) -> SaliencyMap:
    cell_px = (
        4 if frame.width * frame.height > _MAX_SMALL_FRAME_PIXELS and not use_finest_cells else FINEST_CELL_PX
    )
    fine_luma = downsample_image(frame.luma, cell_px // 2)
    luma = downsample_image(fine_luma, 2)
    # Opening removes bright structures thinner than 1.5 cells: most glint, and no objects.
    opened = cv2.morphologyEx(fine_luma, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8), borderValue=0)
    opened_luma = downsample_image(opened, 2)
    u, v = (downsample_image(plane, cell_px // 2) for plane in frame.chroma)
    blank_area = find_blank_area(frame.luma, luma, u, v)
    if blank_area:
        luma, opened_luma, u, v = (blank_area.fill(plane) for plane in (luma, opened_luma, u, v))

    # Subtract the background from the opened luma, the luma, U and V.
    residuals: list[Array] = [plane.astype(np.float32) for plane in (opened_luma, luma, u, v)]
    blocks = cv2.merge([downsample(plane, _BLOCK_SIDE_CELLS) for plane in residuals])
    background, in_large_object = _estimate_background(blocks)
    for plane, background_plane in zip(residuals, cv2.split(background), strict=True):
        plane -= upsample(background_plane, plane)
    background = np.ascontiguousarray(background[..., 1:])

    fringing = _compute_fringing_factor(luma, opened_luma, residuals[0])
    axis_matrix = _compute_decorrelating_axes(residuals[1:])
    axes = [residuals[0], *(_compute_weighted_sum(residuals[1:], row) for row in axis_matrix[1:])]
    energies = [np.square(_smooth_in_place(axis), out=axis) for axis in axes]
    for energy in energies[1:]:
        energy /= fringing

    axis_backgrounds = background @ axis_matrix.T
    lacks_color = is_monochrome(u, v)
    if lacks_color:
        energies.append(compute_point_energy(fine_luma, background[..., 0], cell_px))
        axis_backgrounds = axis_backgrounds[..., _AXIS_INDICES]

    variance = _estimate_background_variance(energies, axis_backgrounds, in_large_object)
    if may_contain_sky:
        variance[compute_sky_mask(blocks[..., 1], blocks[..., 1] - blocks[..., 0])] *= _SKY_STD_FACTOR**2
    variance[..., ::3] /= (_MONOCHROME_LUMA_WEIGHT if lacks_color else _LUMA_WEIGHT) ** 2
    for energy, precision in zip(energies, cv2.split(1 / variance), strict=True):
        energy *= upsample(precision, energy)
    total, clutter = energies[0], None
    if lacks_color:
        clutter = estimate_clutter(energies[3], residuals[1])
        np.maximum(total, energies[3] / clutter.variance_factor, out=total)
    total += energies[1]
    total += energies[2]
    if blank_area:
        total[blank_area.mask] = 0
    return SaliencyMap(cell_px, np.sqrt(total, out=total), [luma, u, v], background, clutter)


def _compute_fringing_factor(luma: Array, opened_luma: Array, opened_residual: Array) -> Array:
    """Return the factor by which lens and codec fringing raise the chroma variance near glint."""
    positive_residual = cv2.threshold(opened_residual, 0, 0, cv2.THRESH_TOZERO)[1]
    glare = cv2.threshold(positive_residual, _FRINGING_LUMA, 0, cv2.THRESH_TRUNC, dst=positive_residual)[1]
    _smooth_in_place(cv2.accumulate(cv2.subtract(luma, opened_luma), glare))
    cv2.multiply(glare, glare, glare, _FRINGING_LUMA**-2)
    glare += 1
    return glare


def _estimate_background(blocks: Array) -> tuple[Array, Array]:
    """Return the background of each block, and the mask of blocks inside large objects.

    The background is the local median, or the wide median where an object dominates the local one.
    """
    local = compute_local_median(blocks)
    wide = compute_local_median(downsample(blocks, _WIDE_BLOCK_SIDE_BLOCKS))
    wide_min, wide_max = (upsample(bound, local) for bound in compute_local_range(wide))
    # At the frame's edges a luma gradient exceeds the wide range by about the width of that range.
    excess = np.maximum(local - wide_max, wide_min - local) - (wide_max - wide_min)
    is_outlier = (excess > _LARGE_OBJECT_LUMA).any(axis=-1)
    in_large_object = _dilate_mask(is_outlier)
    return np.where(in_large_object[..., None], upsample(wide, local), local), in_large_object


def _compute_decorrelating_axes(residuals: list[Array]) -> Array:
    """Return the matrix that maps Y, U, V to luma and two chroma axes uncorrelated on the background."""
    step = max(1, round((residuals[0].size / _SAMPLE_CELL_COUNT) ** 0.5))
    sample = np.array([plane[::step, ::step].ravel() for plane in residuals], np.float64)
    distance = (np.abs(sample) / _NOISE_FLOOR[:, None]).sum(axis=0)
    sample /= np.maximum(distance / _MAX_SAMPLE_DISTANCE, 1)  # limits the influence of objects
    covariance = sample @ sample.T / sample.shape[1] + np.diag(_NOISE_FLOOR**2)
    chroma_slope = covariance[1:, 0] / covariance[0, 0]
    chroma_axes = np.column_stack([-chroma_slope, np.eye(2)])
    _, eigenvectors = np.linalg.eigh(chroma_axes @ covariance @ chroma_axes.T)
    return np.vstack([(1, 0, 0), eigenvectors.T @ chroma_axes]).astype(np.float32)


def _estimate_background_variance(energies: list[Array], background: Array, in_large_object: Array) -> Array:
    """Return the variance for each block and axis. Medians exclude objects, even in large numbers."""
    blocks = cv2.merge([downsample(energy, _BLOCK_SIDE_CELLS) for energy in energies])
    local = compute_local_median(blocks)
    coarse = compute_local_median(downsample(local, _WIDE_BLOCK_SIDE_BLOCKS))
    wide, wide_max = upsample(coarse, local), upsample(compute_local_range(coarse)[1], local)
    min_variance = _NOISE_FLOOR[_AXIS_INDICES[: len(energies)]] ** 2
    # A multicolored boat can have the background's mean color, but its chroma variance is much higher.
    is_outlier = local > _MULTICOLOR_VARIANCE_RATIO * (wide_max + min_variance)
    is_multicolored = is_outlier[..., 1] | is_outlier[..., 2]
    in_large_object = in_large_object | _dilate_mask(is_multicolored)
    local_min, local_max = compute_local_range(background)
    variance: Array = np.where(in_large_object[..., None], wide, local)
    variance += np.square(_EDGE_STD_FRACTION * (local_max - local_min)) + min_variance
    return variance


def _dilate_mask(blocks: Array) -> Array:
    """Dilate `blocks` by the radius of the local median."""
    return cv2.dilate(blocks.view(np.uint8), np.ones((5, 5), np.uint8)).astype(bool)


def _compute_weighted_sum(planes: list[Array], weights: Array) -> Array:
    total: Array = planes[0] * weights[0]
    for plane, weight in zip(planes[1:], weights[1:].tolist(), strict=True):
        cv2.scaleAdd(plane, weight, total, total)
    return total


def _smooth_in_place(plane: Array) -> Array:
    """The border is zero (background): with mirroring, glint at the edge would count twice."""
    return cv2.GaussianBlur(plane, (3, 3), _SMOOTHING_SIGMA_CELLS, dst=plane, borderType=cv2.BORDER_CONSTANT)
