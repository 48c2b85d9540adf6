"""Renders a scanned image's annotated copy, preview and thumbnails."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from masthead.outputs.canvas import Canvas
from masthead.outputs.labels import Color, LabelScheme
from masthead.outputs.overlay import Annotation, Overlay
from masthead.outputs.settings import OutputSettings
from masthead.positions import Position
from masthead_shared.arrays import Pixels
from masthead_shared.frames.buffer import FrameBuffer, crop_image, downsample_image
from masthead_shared.geometry import boxes
from masthead_shared.geometry.boxes import BoxTuple, to_tuple
from masthead_shared.tracks.enum_names import UNKNOWN_LABEL
from masthead_shared.v1.search_pb2 import Detection, Region

PREVIEW_SIDE_PX = 720
THUMBNAIL_SIDE_PX = 112
THUMBNAIL_MIN_SOURCE_PX = 40
THUMBNAIL_CONTEXT_FACTOR = 1.6
MIN_DUPLICATE_COVERAGE = 0.5
"""An anomaly is not drawn if this fraction of its box lies inside a detection."""


@dataclass
class ScanResult:
    label: str
    name: str
    """The label of a detection, or `A` and the rank of an anomaly."""
    score: float
    box: BoxTuple
    is_confident: bool
    color: Color
    position: Position | None = None


def select_results(
    detections: Sequence[Detection],
    anomalies: Sequence[Region],
    settings: OutputSettings,
    label_scheme: LabelScheme,
) -> list[ScanResult]:
    """Return all people, other confident detections, then the top anomalies that neither covers."""
    results = []
    for detection in sorted(
        detections, key=lambda item: (-label_scheme.get_priority(item.label), -item.score)
    ):
        label, score = detection.label, detection.score
        is_confident, color = score >= settings.scan_firm_score, label_scheme.get_color(label)
        if is_confident or label_scheme.is_person(label):
            name = label if is_confident else f"{label}?"
            results.append(ScanResult(label, name, score, to_tuple(detection.box), is_confident, color))
    detected_boxes = np.array([result.box for result in results]).reshape(-1, 4)
    anomaly_boxes = boxes.to_array(region.box for region in anomalies)
    covered = boxes.compute_coverage(anomaly_boxes, detected_boxes)
    unclassified = [
        ScanResult(
            UNKNOWN_LABEL,
            f"A{index + 1}",
            region.score,
            to_tuple(region.box),
            False,
            label_scheme.get_color(UNKNOWN_LABEL),
        )
        for index, region in enumerate(anomalies)
        if not (covered[index] >= MIN_DUPLICATE_COVERAGE).any()
    ]
    return results + unclassified[: settings.scan_marked_anomalies]


def render_annotated_jpeg(
    rgb: Pixels,
    results: Sequence[ScanResult],
    quality: int,
    *,
    is_simulated: bool,
    max_side_px: int | None = None,
) -> bytes:
    source_height, source_width = rgb.shape[:2]
    scale = min(max_side_px / max(source_width, source_height), 1) if max_side_px else 1
    width, height = max(round(source_width * scale), 1), max(round(source_height * scale), 1)
    if scale < 1:
        # Reducing by a power of two first is much faster than one INTER_AREA resize.
        reduced = downsample_image(rgb, 1 << int(-math.log2(scale))) if min(width, height) > 1 else rgb
        rgb = cv2.resize(reduced, (width, height), interpolation=cv2.INTER_AREA)
    frame = FrameBuffer.from_rgb(crop_image(rgb, 0, 0, width + width % 2, height + height % 2))
    canvas, overlay = Canvas(frame), Overlay(frame.width, frame.height, (scale, scale))
    overlay.draw_status(canvas, is_simulated=is_simulated)
    overlay.draw_annotations(canvas, [_to_annotation(index, result) for index, result in enumerate(results)])
    return _encode_jpeg(cv2.cvtColor(frame.planes, cv2.COLOR_YUV2BGR_I420)[:height, :width], quality)


def render_thumbnail_jpeg(rgb: Pixels, box: BoxTuple) -> bytes:
    x, y, width, height = box
    side = round(max(THUMBNAIL_CONTEXT_FACTOR * max(width, height), THUMBNAIL_MIN_SOURCE_PX))
    left = max(min(round(x + (width - side) / 2), rgb.shape[1] - side), 0)
    top = max(min(round(y + (height - side) / 2), rgb.shape[0] - side), 0)
    window = crop_image(rgb, left, top, side, side)
    interpolation = cv2.INTER_AREA if side > THUMBNAIL_SIDE_PX else cv2.INTER_CUBIC
    thumbnail = cv2.resize(window, (THUMBNAIL_SIDE_PX, THUMBNAIL_SIDE_PX), interpolation=interpolation)
    return _encode_jpeg(cv2.cvtColor(thumbnail, cv2.COLOR_RGB2BGR), quality=85)


def _encode_jpeg(bgr: Pixels, quality: int) -> bytes:
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def _to_annotation(key: int, result: ScanResult) -> Annotation:
    score = f"{result.score:.2f}"
    captions = (result.name,) if result.label == UNKNOWN_LABEL else (f"{result.name} {score}", score)
    return Annotation(key, result.box, result.color, captions, is_tentative=not result.is_confident)
