"""Creates an alert for an object that an operator found in a frame."""

import io
from collections.abc import Collection

import numpy as np
from PIL import Image

from masthead_shared.frames.thumbnails import attach_thumbnail
from masthead_shared.geolocation.locate import locate_boxes
from masthead_shared.tracks.enum_names import UNKNOWN_LABEL
from masthead_shared.v1.alerts_pb2 import ALERT_REASON_WATCHED_CLASS, Alert
from masthead_shared.v1.console_pb2 import LastKnown, Preview
from masthead_shared.v1.geometry_pb2 import Box
from masthead_shared.v1.tracks_pb2 import TRACK_EVENT_KIND_END, TrackEvent, TrackPoint, TrackUpdate

FIRST_DRAWN_NUMBER = 9001
"""Drawn objects are numbered from here, apart from the fuser's tracks."""
_RANK = 2.0


def create_drawn_event(
    frame: Preview, box: Box, used_numbers: Collection[int], *, is_person: bool
) -> TrackEvent:
    """Return the only event of a drawn object, which is not tracked. Its id depends only on its box."""
    header = frame.update.header
    corners = ".".join(str(round(value)) for value in (box.x, box.y, box.width, box.height))
    return TrackEvent(
        kind=TRACK_EVENT_KIND_END,
        track_id=f"{header.run_id}.drawn.{header.sequence}.{corners}",
        number=max([FIRST_DRAWN_NUMBER - 1, *used_numbers]) + 1,
        label=UNKNOWN_LABEL,
        points=[TrackPoint(time_s=header.time_s, box=box)],
        position=locate_boxes(header, [box], [is_person])[0],
    )


def create_operator_alert(frame: Preview, event: TrackEvent) -> Alert:
    """The verdict that accompanies the alert states the object's class."""
    header = frame.update.header
    alert = Alert(
        id=f"{event.track_id}.operator",
        header=header,
        publish_time=frame.update.publish_time,
        reason=ALERT_REASON_WATCHED_CLASS,
        text="Reported by an operator",
        rank=_RANK,
        track_id=event.track_id,
        track_number=event.number,
        label=event.label,
        point=event.points[-1],
        position=event.position if event.HasField("position") else None,
    )
    image = Image.open(io.BytesIO(frame.jpeg)).convert("RGB").resize((header.width, header.height))
    attach_thumbnail(alert, np.asarray(image), frame.update.events)
    return alert


def to_last_known(frame: Preview, event: TrackEvent) -> LastKnown:
    header, publish_time = frame.update.header, frame.update.publish_time
    update = TrackUpdate(header=header, publish_time=publish_time, events=[event])
    return LastKnown(update=update, position_time=publish_time)
