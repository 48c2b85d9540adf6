"""JPEG thumbnails of objects, for operators to review."""

from collections.abc import Iterable

import cv2
import numpy as np

from masthead_shared.arrays import Pixels
from masthead_shared.geometry.boxes import Box
from masthead_shared.v1 import geometry_pb2
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.tracks_pb2 import TrackEvent

THUMBNAIL_SIDE_PX, MIN_WINDOW_SIDE_PX = 128, 64
PADDING_COLOR = 96, 96, 96


def compute_thumbnail_window(box: geometry_pb2.Box) -> geometry_pb2.Box:
    """Return the square, in whole source pixels, that the thumbnail of `box` shows."""
    side = max(round(1.8 * max(box.width, box.height)), MIN_WINDOW_SIDE_PX)
    top_left = Box.from_message(box).center - complex(side, side) / 2
    return geometry_pb2.Box(x=round(top_left.real), y=round(top_left.imag), width=side, height=side)


def render_thumbnail(rgb: Pixels, box: geometry_pb2.Box) -> bytes:
    window = compute_thumbnail_window(box)
    side = int(window.width)
    translation = np.array([[1, 0, -window.x], [0, 1, -window.y]])
    crop = cv2.warpAffine(rgb, translation, (side, side), borderValue=PADDING_COLOR)
    interpolation = cv2.INTER_AREA if side > THUMBNAIL_SIDE_PX else cv2.INTER_CUBIC
    thumbnail = cv2.resize(crop, (THUMBNAIL_SIDE_PX, THUMBNAIL_SIDE_PX), interpolation=interpolation)
    return cv2.imencode(".jpg", thumbnail[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def add_neighbor_boxes(alert: Alert, other_boxes: Iterable[Box]) -> None:
    """Record those of `other_boxes` that are visible in the thumbnail of `alert`."""
    window = Box.from_message(alert.picture_window)
    alert.neighbor_boxes.extend(
        box.to_message() for box in other_boxes if box.compute_fraction_inside(window) > 0
    )


def attach_thumbnail(alert: Alert, rgb: Pixels, events: Iterable[TrackEvent]) -> None:
    """Set the thumbnail fields of `alert` from the frame of `alert.point` and that frame's `events`."""
    alert.picture_jpeg = render_thumbnail(rgb, alert.point.box)
    alert.picture_window.CopyFrom(compute_thumbnail_window(alert.point.box))
    other_events = (event for event in events if event.points and event.track_id != alert.track_id)
    add_neighbor_boxes(alert, (Box.from_message(event.points[-1].box) for event in other_events))
