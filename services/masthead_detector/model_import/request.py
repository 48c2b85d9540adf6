"""A file to import and the user's options, which override the file's metadata."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from masthead_shared.errors import MastheadError
from masthead_shared.models.directory import ModelCard

_MAX_INPUT_PX = 4096


@dataclass(frozen=True)
class ImportRequest:
    file: Path
    classes: tuple[str, ...]
    input_px: int | None

    def resolve_class_names(self, declared: Sequence[str], class_count: int | None) -> list[str]:
        """`class_count` is the network's number of classes, or None if its output shape does not show it."""
        names = list(self.classes or declared)
        if not names:
            raise MastheadError(
                f"{self.file}: declares no class names. Pass --class for each class, in the model's order."
            )
        if class_count is not None and len(names) != class_count:
            raise MastheadError(
                f"{self.file}: its number of classes is {class_count}, but {len(names)} are named. "
                "Pass --class for each class, in the model's order."
            )
        return names

    def resolve_input_px(self, declared: int | Sequence[int] | None, stride_px: int) -> int:
        """Returns the longer input side, rounded up to a multiple of `stride_px` as ultralytics does."""
        side_px = self.input_px or (max(declared) if isinstance(declared, Sequence) else declared)
        if not side_px or not 0 < side_px <= _MAX_INPUT_PX:
            raise MastheadError(
                f"{self.file}: declares no input size up to {_MAX_INPUT_PX} px. Pass --input-size."
            )
        return math.ceil(side_px / stride_px) * stride_px

    def check_task(self, task: str, head: str) -> None:
        if task != "detect" or "rtdetr" in head.lower():
            raise MastheadError(
                f"{self.file}: is not a YOLO box detector (task {task}, head {head}). Import a box detector."
            )

    def build_card(
        self, classes: list[str], architecture: dict[str, Any], license_name: str | None
    ) -> ModelCard:
        return ModelCard(
            kind="detector",
            classes=classes,
            architecture=architecture,
            data=[f"Imported from {self.file.name}"],
            licence=license_name or "unspecified",
        )
