"""Collates crops into tensors, in the training process or in worker processes."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch.utils.data import DataLoader, Dataset

from masthead_detector.training.crops import Crop, Location
from masthead_detector.training.settings import RunSettings

_MAX_FALSE_POSITIVES = 6000
_FALSE_POSITIVES_PER_BATCH = 64


class Batch(NamedTuple):
    pixels: torch.Tensor
    """uint8 RGB, (batch, side, side, 3)."""
    annotations: torch.Tensor
    """(batch, annotation, 6): left, top, right, bottom, class index and `Role`. Padding has role 0."""
    masks: torch.Tensor
    """(batch, side, side) of `MaskValue`."""
    sources: torch.Tensor
    """(batch, row, column, 7) per crop of a mosaic: the image index and the transform to its pixels."""


type BatchSampler = Callable[[int, Generator, Sequence[Location]], Batch]
"""Takes the step, its random generator and some recent false positives."""


def collate_crops(crops: Sequence[Crop], mosaic_side_count: int = 1) -> Batch:
    """Stacks `crops`, joined into square mosaics of `mosaic_side_count` crops a side.

    Deep networks need mosaics: on one crop, their last feature maps are two or three cells wide, so most of
    their kernels and attention never train. Crops are grouped by brightness, so that mosaics differ overall.
    """
    if mosaic_side_count > 1:
        crops = sorted(crops, key=lambda crop: float(crop.pixels.mean()))
    side_px, cell_count = len(crops[0].pixels), mosaic_side_count**2
    rows: list[list[tuple[float, ...]]] = [[] for _ in range(len(crops) // cell_count)]
    for index, crop in enumerate(crops):
        row, column = divmod(index % cell_count, mosaic_side_count)
        offset = np.array([column, row, column, row]) * side_px
        rows[index // cell_count] += [(*item.corners + offset, *item[1:]) for item in crop.annotations]
    annotations = np.zeros((len(rows), max(1, *map(len, rows)), 6), np.float32)
    for index, values in enumerate(rows):
        annotations[index, : len(values)] = np.reshape(values, (-1, 6))
    sources = [(crop.image_index, *cv2.invertAffineTransform(crop.transform).ravel()) for crop in crops]

    def join_mosaics(planes: list[np.ndarray]) -> torch.Tensor:
        grid = torch.from_numpy(np.stack(planes)).reshape(
            -1, mosaic_side_count, mosaic_side_count, *planes[0].shape
        )
        return grid.transpose(2, 3).flatten(3, 4).flatten(1, 2)

    return Batch(
        join_mosaics([crop.pixels for crop in crops]),
        torch.from_numpy(annotations),
        join_mosaics([crop.mask for crop in crops]),
        torch.tensor(sources, dtype=torch.float64).reshape(-1, mosaic_side_count, mosaic_side_count, 7),
    )


class BatchLoader(Dataset[Batch]):
    """Samples the batch of each step, and feeds recent false positives back to the sampler."""

    def __init__(self, sample_batch: BatchSampler, settings: RunSettings) -> None:
        self.false_positives: deque[Location] = deque(maxlen=_MAX_FALSE_POSITIVES)
        self._sample_batch = sample_batch
        self._settings = settings

    def __getitem__(self, request: tuple[int, list[Location]]) -> Batch:
        step, false_positives = request
        return self._sample_batch(step, np.random.default_rng((self._settings.seed, step)), false_positives)

    def iterate_batches(self, first_step: int = 0) -> Iterator[Batch]:
        worker_count = self._settings.worker_count
        requests = ((step, self._sample_false_positives(step)) for step in itertools.count(first_step))
        # Forked workers share the memory-mapped images and the rendered shapes.
        context = "fork" if worker_count else None
        return iter(
            DataLoader(
                self, None, sampler=requests, num_workers=worker_count, multiprocessing_context=context
            )
        )

    def record_false_positives(self, batch: Batch, points: torch.Tensor) -> None:
        """Each row of `points` is an index into `batch`, then x and y in that image's pixels."""
        sources = batch.sources.numpy()
        side_px = batch.pixels.shape[1] // sources.shape[1]
        for index, x, y in points.tolist():
            source = sources[int(index), int(y // side_px), int(x // side_px)]
            transform = source[1:].reshape(2, 3)
            source_x, source_y = (transform @ (x % side_px, y % side_px, 1)).tolist()
            scale = float(1 / np.hypot(*transform[:, 1]))
            self.false_positives.append(Location(int(source[0]), source_x, source_y, scale))

    def _sample_false_positives(self, step: int) -> list[Location]:
        count = min(len(self.false_positives), _FALSE_POSITIVES_PER_BATCH)
        indices = np.random.default_rng(step).choice(len(self.false_positives), count, replace=False)
        return [self.false_positives[index] for index in indices]
