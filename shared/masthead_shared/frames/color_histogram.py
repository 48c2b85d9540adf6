"""Histograms of an object's colors minus the water's, encoded as one byte per bin."""

import numpy as np

from masthead_shared.arrays import Floats


def encode_histogram(histogram: Floats) -> bytes:
    """Stores the square roots of the normalized bins, so a dot product is the Bhattacharyya coefficient."""
    square_roots = np.sqrt(histogram / max(float(histogram.sum()), 1e-9))
    return bytes(np.rint(square_roots * 255).astype(np.uint8))


def compute_similarity(first: bytes, second: bytes) -> float:
    """Returns 0 for disjoint or empty histograms, up to 1 for identical ones."""
    return min(float(decode_histogram(first) @ decode_histogram(second)), 1.0) if first and second else 0.0


def blend_histograms(old: bytes, new: bytes, weight: float) -> bytes:
    if not old or not new:
        return old or new
    return encode_histogram((1 - weight) * decode_histogram(old) ** 2 + weight * decode_histogram(new) ** 2)


def decode_histogram(encoded: bytes) -> Floats:
    """Returns the square roots of the normalized bins."""
    square_roots: Floats = np.frombuffer(encoded, np.uint8) * np.float32(1 / 255)
    return square_roots
