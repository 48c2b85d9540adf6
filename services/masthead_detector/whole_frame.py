"""Detection as in the fusion paper: one letterboxed frame and per-class non-maximum suppression."""

import cv2
import numpy as np

from masthead_detector.crops import FrameSize
from masthead_detector.postprocessing import Candidates, build_candidates
from masthead_detector.settings import DetectorSettings
from masthead_shared.arrays import Array, Pixels
from masthead_shared.geometry import boxes

_PADDING_COLOR = (114, 114, 114)
_SIDE_MULTIPLE_PX = 32


class WholeFrameSearch:
    """Has the interface of `CropSearch`, and needs only the first pass."""

    def __init__(
        self, rgb: Pixels, side_px: int, canvas_size: FrameSize | None, settings: DetectorSettings
    ) -> None:
        """Resizes the longer side to `side_px`, unless the network has the fixed input size `canvas_size`."""
        self._settings = settings
        self._frame_size = rgb.shape[1], rgb.shape[0]
        max_size = np.array(canvas_size or (side_px, side_px))
        scale = (max_size / self._frame_size).min()
        self._resized_size = np.maximum(np.round(np.multiply(self._frame_size, scale)), 1).astype(int)
        padding = max_size - self._resized_size if canvas_size else -self._resized_size % _SIDE_MULTIPLE_PX
        self._offset = padding // 2
        (left, top), (right, bottom) = self._offset.tolist(), (padding - self._offset).tolist()
        resized = cv2.resize(rgb, self._resized_size.tolist())
        self._pending_inputs: list[Pixels] = [
            cv2.copyMakeBorder(resized, top, bottom, left, right, cv2.BORDER_CONSTANT, value=_PADDING_COLOR)
        ]
        self._output: Array = np.zeros((5, 0))

    def extract_inputs(self) -> list[Pixels]:
        return self._pending_inputs

    def accept_outputs(self, outputs: list[Array]) -> None:
        if self._pending_inputs:
            self._output, self._pending_inputs = outputs[0], []

    def finish(self) -> Candidates:
        return self.decode_output(self._output, self._settings.min_score)

    def decode_output(self, output: Array, min_score: float) -> Candidates:
        rows = output[:, output[4:].max(axis=0) >= min_score].T
        scale = np.divide(self._frame_size, self._resized_size)
        start = (rows[:, :2] - rows[:, 2:4] / 2 - self._offset) * scale
        candidates = build_candidates(np.hstack([start, rows[:, 2:4] * scale]), rows[:, 4:], self._frame_size)
        candidates = candidates[boxes.compute_areas(candidates["box"]) > 0]
        columns = (candidates[name].tolist() for name in ("box", "score", "class_index"))
        kept_indices = cv2.dnn.NMSBoxesBatched(*columns, 0.0, self._settings.merge_iou)  # type: ignore[call-arg]
        return candidates[np.array(kept_indices, np.intp)]
