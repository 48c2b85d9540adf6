"""Model-labels water, land and sky in aerial images that have no masks, with a linear probe on DINOv2."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from masthead_detector.training.dataset import MaskValue, read_mask
from masthead_detector.training.dinov2 import PATCH_PX, Dinov2

_SEEDS_FILE = Path(__file__).with_name("surface-seeds.json")
_GRID_SHAPE = (20, 28)
_SURFACES = (MaskValue.WATER, MaskValue.SKY, MaskValue.LAND)
_ATLANTIS_STRIDE = 12
_SEED_WEIGHT = 3.0
_MIN_PROBABILITY = 0.7
_MASK_REDUCTION = 4

type FeatureReader = Callable[[Path], NDArray[np.float32]]


def write_surface_masks(data: Path, images: Sequence[Path], dinov2_weights: Path, output: Path) -> None:
    """Writes a mask for each of `images`, at its path relative to `data` under `output`.

    The probe is fitted to ATLANTIS's masks and to the seed rectangles. Uncertain pixels stay unlabeled.
    """
    network = Dinov2(_GRID_SHAPE).eval()
    network.load_pretrained(dinov2_weights)

    @cache
    def read_features(path: Path) -> NDArray[np.float32]:
        size = [side * PATCH_PX for side in _GRID_SHAPE[::-1]]
        rgb = cv2.resize(
            np.asarray(cv2.imread(path, cv2.IMREAD_COLOR_RGB)), size, interpolation=cv2.INTER_AREA
        )
        with torch.inference_mode():
            return np.asarray(network(torch.from_numpy(rgb)[None])[0][0, 1:], np.float32)

    probe = _fit_probe(data, read_features)
    for path in images:
        logits = probe.decision_function(read_features(path)).reshape(*_GRID_SHAPE, -1)
        size = [side * PATCH_PX // _MASK_REDUCTION for side in _GRID_SHAPE[::-1]]
        probabilities = torch.from_numpy(cv2.resize(logits, size)).softmax(dim=2).numpy()
        mask = probe.classes_[probabilities.argmax(axis=2)].astype(np.uint8)
        mask[probabilities.max(axis=2) < _MIN_PROBABILITY] = MaskValue.UNLABELED
        target = output / path.relative_to(data).with_suffix(".png")
        target.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(target, mask)


def _fit_probe(data: Path, read_features: FeatureReader) -> LogisticRegression:
    examples = []
    for path in sorted((data / "atlantis/images").glob("*.jpg"))[::_ATLANTIS_STRIDE]:
        mask = read_mask(data / "atlantis/masks" / f"{path.stem}.png", _GRID_SHAPE)
        examples.append((read_features(path), mask.ravel(), np.ones(mask.size)))
    for name, rectangles in json.loads(_SEEDS_FILE.read_bytes())["images"].items():
        mask = np.zeros(_GRID_SHAPE, np.uint8)
        for surface, fractions in rectangles.items():
            left, top, right, bottom = np.round(np.multiply(fractions, _GRID_SHAPE[::-1] * 2)).astype(int)
            mask[top:bottom, left:right] = MaskValue[surface.upper()]
        examples.append((read_features(data / name), mask.ravel(), np.full(mask.size, _SEED_WEIGHT)))
    features, labels, weights = (np.concatenate(column) for column in zip(*examples, strict=True))
    is_surface = np.isin(labels, _SURFACES)
    probe = LogisticRegression(alpha=500, max_iter=300, tol=1e-3)
    return probe.fit(features[is_surface], labels[is_surface], weights[is_surface])
