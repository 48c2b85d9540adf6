"""Adapts an ONNX file exported by ultralytics to the input and output layout of Masthead's networks."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from masthead_shared.arrays import Array
from masthead_shared.models.network import Network

OutputLayout = Literal["anchors", "end-to-end", "objectness"]


class ExportFormat(BaseModel):
    """The file's input and output format, stored as `architecture.export` in the model card."""

    layout: OutputLayout
    """`anchors` is (4 + classes, anchors), as since YOLOv8. `end-to-end` is a row of corners, score and
    class per detection. `objectness` is YOLOv5's (anchors, 5 + classes)."""
    precision: Literal["float32", "float16"] = "float32"
    batch: int = Field(1, ge=1)

    def prepare_batch(self, rgb: Array) -> Array:
        """Converts one image to the file's input, repeated to fill its fixed batch size."""
        planes = np.ascontiguousarray(rgb.transpose(2, 0, 1), self.precision)
        planes /= 255
        return np.repeat(planes[None], self.batch, axis=0)


class ExportedNetwork:
    on_gpu = False

    def __init__(self, network: Network, export_format: ExportFormat, class_count: int) -> None:
        self._network = network
        self._format = export_format
        self._class_count = class_count

    def __call__(self, batch: Array) -> list[Array]:
        outputs = [self._network(self._format.prepare_batch(rgb))[0][0] for rgb in batch]
        return [np.stack([self._to_anchor_layout(output.astype(np.float32)) for output in outputs])]

    def _to_anchor_layout(self, output: Array) -> Array:
        match self._format.layout:
            case "anchors":
                return output
            case "objectness":
                return np.hstack([output[:, :4], output[:, 4:5] * output[:, 5:]]).T
            case "end-to-end":
                start, stop = output[:, :2], output[:, 2:4]
                scores = output[:, 4:5] * (output[:, 5:] == np.arange(self._class_count))
                return np.hstack([(start + stop) / 2, stop - start, scores]).T
