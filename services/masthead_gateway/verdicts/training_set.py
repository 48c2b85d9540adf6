"""Exports the thumbnails of assessed objects as a COCO training set, with one image for each object."""

import io
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from zipfile import ZipFile

import numpy as np
from PIL import Image

from masthead_gateway.schemas import FORMAT_VERSION
from masthead_gateway.state.archive import TrackRecord
from masthead_gateway.timestamps import to_epoch_s
from masthead_gateway.verdicts.decisions import compute_frame_box, find_assessment, get_decision, is_person
from masthead_gateway.verdicts.table import export_verdict_table
from masthead_shared.geometry.boxes import Box
from masthead_shared.v1.alerts_pb2 import (
    ALERT_REASON_PERSON_IN_WATER,
    ALERT_REASON_PERSON_LOST,
    ALERT_REASON_UNKNOWN_OBJECT,
    Alert,
)
from masthead_shared.v1.console_pb2 import Verdict

_BACKGROUND_REASONS = ALERT_REASON_UNKNOWN_OBJECT, ALERT_REASON_PERSON_IN_WATER
"""A dismissed alert of another reason can still show a real object, such as a boat in a zone."""
_NEIGHBOR_SCALE = 1.2
"""Enlarges a neighbor's mask, because the tracker's box can be smaller than the object."""


@dataclass
class _Example:
    alert: Alert
    label: str | None
    """None for background."""


def export_training_set(records: Sequence[TrackRecord], person_label: str) -> bytes:
    """Return a zip file. The image of a confirmed object has its box; that of a dismissed one has none."""
    coco: dict[str, Any] = {"info": {"format_version": FORMAT_VERSION}, "images": [], "annotations": []}
    categories: dict[str, int] = {}
    content = io.BytesIO()
    examples = filter(None, (_select_example(record, person_label) for record in records))
    with ZipFile(content, "w") as archive:
        for image_id, example in enumerate(examples, start=1):
            alert, header, file_name = example.alert, example.alert.header, f"images/{image_id:06}.jpg"
            image = _render_image(example)
            with archive.open(file_name, "w") as file:
                image.save(file, "JPEG", quality=95)
            size = {"width": image.width, "height": image.height}
            origin = {"alert_id": alert.id, "run_id": header.run_id, "simulated": header.simulated}
            coco["images"].append({"id": image_id, "file_name": file_name, **size, **origin})
            if example.label is not None:
                width, height = (round(side, 1) for side in (alert.point.box.width, alert.point.box.height))
                annotation = {
                    "id": image_id,
                    "image_id": image_id,
                    "category_id": categories.setdefault(example.label, len(categories) + 1),
                    "bbox": [(image.width - width) / 2, (image.height - height) / 2, width, height],
                    "area": width * height,
                    "iscrowd": 0,
                }
                coco["annotations"].append(annotation)
        coco["categories"] = [{"id": category_id, "name": label} for label, category_id in categories.items()]
        archive.writestr("annotations.json", json.dumps(coco))
        archive.writestr("verdicts.csv", export_verdict_table(records))
    return content.getvalue()


def _select_example(record: TrackRecord, person_label: str) -> _Example | None:
    """Verdicts on any of a track's alerts apply to the object. The latest assessment decides."""
    assessments = [
        (alert, verdict)
        for alert in record.alerts
        if (verdict := _find_class_verdict(alert, record.verdicts.get(alert.id)))
    ]
    # The thumbnail of a PERSON_LOST alert shows only water.
    candidates = [
        alert
        for alert in record.alerts
        if alert.reason != ALERT_REASON_PERSON_LOST and alert.picture_jpeg and alert.picture_window.width
    ]
    if not assessments or not candidates:
        return None
    assessments.sort(key=lambda assessment: to_epoch_s(assessment[1].time), reverse=True)
    alert, verdict = assessments[0]
    if get_decision(verdict) == "dismissed":
        # Dismissing one alert does not make background of an object that another alert reports as a person.
        is_disputed = any(
            other is not alert
            and is_person(other, other_verdict)
            and get_decision(other_verdict) != "dismissed"
            for other in record.alerts
            for other_verdict in [record.verdicts.get(other.id)]
        )
        return _Example(alert, None) if alert in candidates and not is_disputed else None
    # Confirming a zone alert does not override a confirmed person or an assigned class.
    alert, verdict = max(
        (assessment for assessment in assessments if get_decision(assessment[1]) != "dismissed"),
        key=lambda assessment: bool(assessment[1].label) or is_person(*assessment),
    )
    has_person_label = alert.reason == ALERT_REASON_PERSON_IN_WATER
    label = verdict.label or (
        person_label if is_person(alert, verdict) and not has_person_label else alert.label
    )
    return _Example(max(candidates, key=_rank_thumbnail), label)


def _find_class_verdict(alert: Alert, verdict: Verdict | None) -> Verdict | None:
    """Return the verdict that states the object's class, or that it is background."""
    if verdict and (verdict.person or verdict.label):
        return verdict
    assessment = find_assessment(verdict)
    decision = get_decision(assessment)
    is_background = decision == "dismissed" and alert.reason in _BACKGROUND_REASONS
    return assessment if decision == "confirmed" or is_background else None


def _rank_thumbnail(alert: Alert) -> tuple[float, float]:
    """Prefer the thumbnail that the frame's edge cuts least, and then the most urgent alert's."""
    frame_bounds = Box.from_frame_size(alert.header.width, alert.header.height)
    return round(Box.from_message(alert.picture_window).compute_fraction_inside(frame_bounds), 1), alert.rank


def _render_image(example: _Example) -> Image.Image:
    """Return the thumbnail at source scale. Neighbors are masked, so that none is learned as background."""
    alert, window = example.alert, example.alert.picture_window
    size = round(window.width), round(window.height)
    image = Image.open(io.BytesIO(alert.picture_jpeg)).convert("RGB").resize(size, Image.Resampling.LANCZOS)

    def to_slices(box: Box) -> tuple[slice, slice]:
        start = box.top_left - complex(window.x, window.y)
        rows, columns = (start.imag, box.size.imag), (start.real, box.size.real)
        row_slice, column_slice = (
            slice(max(math.floor(offset), 0), max(math.ceil(offset + length), 0))
            for offset, length in (rows, columns)
        )
        return row_slice, column_slice

    pixels, is_masked = np.array(image), np.zeros(size[::-1], bool)
    for neighbor in alert.neighbor_boxes:
        is_masked[to_slices(Box.from_message(neighbor).scale(_NEIGHBOR_SCALE))] = True
    if example.label is not None:
        is_masked[to_slices(compute_frame_box(alert))] = False
    pixels[is_masked] = 0 if is_masked.all() else np.median(pixels[~is_masked], axis=0)
    return Image.fromarray(pixels)
