"""Ultralytics' detection loss on training crops, with ignored boxes and false-positive mining."""

from types import SimpleNamespace
from typing import Any

import torch
from torch.nn import functional

from masthead_detector.training.batches import Batch
from masthead_detector.training.crops import Role
from masthead_detector.yolo import Yolo, v8DetectionLoss

_MASKED_LOGIT = -20.0
_FALSE_POSITIVE_LOGIT = -1.2  # a score of 0.23
_MIN_ASSIGNED_PX = 16


class CropLoss:
    def __init__(self, model: Yolo) -> None:
        # Twice ultralytics' class gain: here classification is harder than localization.
        model.detection.args = SimpleNamespace(box=7.5, cls=1.0, dfl=1.5)
        self._loss = v8DetectionLoss(model.detection, tal_topk=8)
        self._loss.assigner.stride_val = _MIN_ASSIGNED_PX
        self._strides = [int(stride) for stride in model.detection.stride]

    def __call__(self, raw: dict[str, Any], batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the mean loss, and (index, x, y) of the worst false positive of each image that has one."""
        scores = raw["scores"].float()
        side_px = batch.pixels.shape[1]
        anchors = torch.cat(
            [self._compute_anchors(side_px, stride, scores.device) for stride in self._strides]
        )
        annotations = batch.annotations.to(scores.device)
        roles = annotations[..., 5, None]
        margin_px = _MIN_ASSIGNED_PX / 2 - 1
        low, high = annotations[..., None, :2] - margin_px, annotations[..., None, 2:4] + margin_px
        is_near = ((anchors > low) & (anchors < high)).all(dim=3)
        classes = functional.one_hot(annotations[..., 4].long(), scores.shape[1]).transpose(1, 2).float()
        near_target, near_ignored = (
            classes @ (is_near & (roles == role)).float() > 0 for role in (Role.TARGET, Role.IGNORED)
        )

        is_target = batch.annotations[..., 5] == Role.TARGET
        targets = batch.annotations[is_target]
        centers, sizes = (targets[:, :2] + targets[:, 2:4]) / 2, targets[:, 2:4] - targets[:, :2]
        labels = {
            "batch_idx": is_target.nonzero()[:, 0].float(),
            "cls": targets[:, 4],
            "bboxes": torch.cat([centers, sizes], dim=1) / side_px,
        }
        counted = scores.masked_fill(near_ignored & ~near_target, _MASKED_LOGIT)
        parts, _ = self._loss({**raw, "boxes": raw["boxes"].float(), "scores": counted}, labels)

        is_annotated = (is_near & (roles > 0)).any(dim=1)
        logits, worst = scores.detach().amax(dim=1).masked_fill(is_annotated, _MASKED_LOGIT).max(dim=1)
        indices = (logits > _FALSE_POSITIVE_LOGIT).nonzero()
        return parts.sum() / len(scores), torch.cat([indices, anchors[worst[indices[:, 0]]]], dim=1)

    @staticmethod
    def _compute_anchors(side_px: int, stride: int, device: torch.device) -> torch.Tensor:
        centers = torch.arange(stride / 2, side_px, stride, device=device)
        return torch.cartesian_prod(centers, centers).flip(1)
