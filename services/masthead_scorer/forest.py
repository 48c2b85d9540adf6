"""An isolation forest (Liu, Ting and Zhou, 2008), vectorized over all trees one level at a time."""

import math

import numpy as np

from masthead_shared.arrays import Array, Floats


def compute_isolation_scores(points: Floats, tree_count: int, rng: np.random.Generator) -> Floats:
    """Fit on `points` and score them from 0 to 1. The result is scikit-learn's `score_samples`, negated.

    The input is the few hundred tiles of one keyframe, so trees are neither subsampled nor stored.
    """
    point_count, feature_count = points.shape
    if point_count < 2:
        return np.full(point_count, 0.5)
    flat_points = np.ascontiguousarray(points, np.float32).ravel()
    row_offsets = np.tile(np.arange(point_count) * feature_count, tree_count)
    nodes = np.repeat(np.arange(tree_count), point_count)
    depths = np.zeros(tree_count * point_count, np.float32)
    level_count = math.ceil(math.log2(point_count))
    for level in range(level_count):
        node_count = tree_count << level
        values = flat_points[row_offsets + rng.integers(feature_count, size=node_count)[nodes]]
        node_min = np.full(node_count, np.finfo(np.float32).max / 4, np.float32)
        node_max = -node_min
        np.minimum.at(node_min, nodes, values)
        np.maximum.at(node_max, nodes, values)
        thresholds = node_min + rng.random(node_count, np.float32) * (node_max - node_min)
        depths += (node_max > node_min)[nodes]
        nodes = 2 * nodes + (values > thresholds[nodes])
    leaf_path_lengths = compute_average_path_length(np.arange(point_count + 1))[np.bincount(nodes)[nodes]]
    mean_depth = (depths + leaf_path_lengths).reshape(tree_count, point_count).mean(axis=0)
    scores: Floats = 2 ** (-mean_depth / compute_average_path_length(np.array(point_count)))
    return scores


def compute_average_path_length(counts: Array) -> Floats:
    """Return c(N) of Sime and Loveland's equation 11, with the missing parentheses restored."""
    clamped_counts = np.maximum(counts, 2)
    length = 2 * (np.log(clamped_counts - 1) + np.euler_gamma) - 2 * (clamped_counts - 1) / clamped_counts
    lengths: Floats = np.where(counts > 2, length, counts == 2)
    return lengths
