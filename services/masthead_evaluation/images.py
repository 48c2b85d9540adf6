"""The input of the image metrics: an image's ground truth and the pipeline's results for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from masthead_evaluation.settings import EvaluationSettings
from masthead_shared.datasets.labels import LabeledObject, stack_object_boxes
from masthead_shared.errors import MastheadError
from masthead_shared.geometry import boxes
from masthead_shared.v1.search_pb2 import Detection, Region


@dataclass(frozen=True)
class EvaluatedImage:
    name: str
    objects: Sequence[LabeledObject]
    detections: Sequence[Detection] = ()
    anomalies: Sequence[Region] = ()
    """Among equal scores, the earlier anomaly ranks higher."""
    size: tuple[int, int] | None = None
    """Width and height. Only the random baseline needs them."""


def check_images(images: Sequence[EvaluatedImage], settings: EvaluationSettings) -> None:
    settings.check_box_pair_count(
        sum(len(image.objects) * max(len(image.detections), len(image.anomalies)) for image in images)
    )
    for image in images:
        results: list[Detection | Region] = [*image.detections, *image.anomalies]
        all_boxes = np.vstack(
            [stack_object_boxes(image.objects), boxes.to_array(item.box for item in results)]
        )
        is_finite = np.isfinite(all_boxes).all() and np.isfinite([result.score for result in results]).all()
        if not is_finite or (all_boxes[:, 2:] < 0).any():
            raise MastheadError(
                f"{image.name}: a box has a negative size, or a coordinate or score is not finite. "
                "Specify x, y, width and height in pixels."
            )
