"""Simulates a detector that misses each object a third of the time, from a sequence's ground truth."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from masthead_evaluation.sequences import LabeledSequence
from masthead_shared.arrays import Floats

_MEAN_DURATION_S = {True: 2.0, False: 1.0}
"""Of an object's two Markov states, keyed by whether it is detected."""
_BOX_NOISE_FRACTION = 0.04
_TRUE_SCORES, _FALSE_SCORES = (0.65, 0.95), (0.5, 0.8)
_FALSE_BOXES_PER_FRAME = 0.2
_MIN_FALSE_SIDE_PX, _MAX_FALSE_SIDE_PX = 15, 50


def simulate_detections(flight: LabeledSequence, seed: int) -> Floats:
    """Return rows of frame number (from 1), -1, x, y, width, height and score, rounded as in a `det.txt`."""
    generator, truth = np.random.default_rng(seed), flight.truth
    is_detected: defaultdict[int, bool] = defaultdict(lambda: True)
    rows = []
    for index in range(flight.frame_count):
        in_frame = truth.frames == index
        for object_id, box in zip(truth.ids[in_frame], truth.boxes[in_frame], strict=True):
            if is_detected[object_id]:
                noisy_box = box + generator.normal(0, _BOX_NOISE_FRACTION, 4) * box[[2, 3, 2, 3]]
                rows.append([index + 1, -1, *noisy_box, generator.uniform(*_TRUE_SCORES)])
            transition_probability = 1 / (flight.frame_rate * _MEAN_DURATION_S[is_detected[object_id]])
            is_detected[object_id] ^= generator.random() < transition_probability
        for _ in range(generator.poisson(_FALSE_BOXES_PER_FRAME)):
            origin = generator.uniform(0, np.array(flight.size) - _MAX_FALSE_SIDE_PX)
            size = generator.uniform(_MIN_FALSE_SIDE_PX, _MAX_FALSE_SIDE_PX, 2)
            rows.append([index + 1, -1, *origin, *size, generator.uniform(*_FALSE_SCORES)])
    return np.array(rows).reshape(-1, 7).round(2)


def read_detections(flight: LabeledSequence) -> Floats:
    """Return the rows of the sequence's own `det/det.txt`."""
    return np.loadtxt(flight.truth_file.parents[1] / "det/det.txt", delimiter=",")[:, :7]


def write_detections(path: Path, detections: Floats) -> Path:
    np.savetxt(path, detections, fmt="%.10g", delimiter=",")
    return path
