"""Times the fusion paper's per-frame work: decoding, YOLO at 1280 px and the motion mask of its Table 6.

Tracking, drawing, output and start-up are not timed, which favors this baseline. Random weights cost the same
as trained ones. Prints frames per second.
"""

import os
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import cv2
import typer

import masthead_detector.yolo  # noqa: F401 (configures ultralytics to stay offline)
from masthead_shared.arrays import Array

# isort: split
import torch
from ultralytics import YOLO

_MOG2_HISTORY, _MOG2_THRESHOLD = 300, 16.0
_DIFFERENCE_THRESHOLD = 20
_MIN_BLOB_AREA_PX, _MAX_BLOB_AREA_PX = 80, 20_000


class FusionPipeline:
    def __init__(self, architecture: str) -> None:
        self._detector = YOLO(architecture)
        self._background = cv2.createBackgroundSubtractorMOG2(_MOG2_HISTORY, _MOG2_THRESHOLD, False)
        self._previous_gray: Array | None = None

    def process_frame(self, bgr: Array) -> int:
        """Return the number of detections and motion blobs."""
        (detections,) = self._detector.predict(bgr, imgsz=1280, conf=0.5, iou=0.45, device="cpu")
        gray = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
        difference = cv2.absdiff(gray, gray if self._previous_gray is None else self._previous_gray)
        self._previous_gray = gray
        changed = cv2.threshold(difference, _DIFFERENCE_THRESHOLD, 255, cv2.THRESH_BINARY)[1]
        kernel = cv2.getStructuringElement(cv2.MORPH_RECT, (5, 5))
        mask = cv2.dilate(cv2.bitwise_or(changed, self._background.apply(bgr)), kernel)
        areas = map(cv2.contourArea, cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
        return len(detections) + sum(_MIN_BLOB_AREA_PX <= area <= _MAX_BLOB_AREA_PX for area in areas)


def read_frames(video: Path, stride: int) -> Iterator[Array]:
    """Decode every frame, and convert each `stride`th to BGR."""
    capture = cv2.VideoCapture(str(video))
    while all(capture.grab() for _ in range(stride)):
        yield capture.retrieve()[1]


def measure_frame_rate(
    video: Path, architecture: str = "yolo12n.yaml", stride: int = 1, pass_count: int = 30
) -> None:
    """Time `pass_count` detector passes, one on each `stride`th frame of VIDEO."""
    pipeline, frames = FusionPipeline(architecture), read_frames(video, stride)
    if (first_frame := next(frames, None)) is None:
        raise typer.BadParameter(f"{video} has fewer than {stride} decodable frames.")
    pipeline.process_frame(first_frame)
    torch.set_num_threads(os.process_cpu_count() or 1)  # the first `predict` reserves one core
    start_s = time.perf_counter()
    results = [pipeline.process_frame(frame) for frame in islice(frames, pass_count)]
    print(len(results) * stride / (time.perf_counter() - start_s))


if __name__ == "__main__":
    typer.run(measure_frame_rate)
