"""Writes the results of a small search from synthetic messages: two flights and some photos."""

from pathlib import Path

import cv2
import numpy as np

from masthead.outputs.search_writer import SearchWriter
from masthead.outputs.source_record import read_record
from masthead_shared.geometry.boxes import to_message
from masthead_shared.v1.position_pb2 import POSITION_BASIS_RAY, Position
from masthead_shared.v1.segment_pb2 import Segment
from tests.support import outputs
from tests.support.observations import START_S, make_position

THUMBNAIL_JPEG = cv2.imencode(".jpg", np.full((64, 64, 3), 120, np.uint8))[1].tobytes()
PHOTO_M_PER_PX = 0.1


def make_flight_messages(objects, stream="bay", start_s=START_S, clock="capture_time", lost_numbers=()):
    """Return 4 s in which each of `objects`, a label and a first offset in meters, moves 1 m/s east."""
    factory, messages = outputs.UpdateFactory(stream=stream), []
    for frame in range(0, 41, 10):
        events = []
        for number, (label, offset_m) in enumerate(objects, 1):
            time_s = frame / outputs.FPS
            latitude, longitude, radius_m, *_ = make_position(offset_m + time_s)
            position = Position(
                latitude=latitude,
                longitude=longitude,
                error_radius_m=radius_m,
                basis=POSITION_BASIS_RAY,
                time_s=time_s,
            )
            fields = {"box": (100 * number + frame, 200, 12, 12), "picture_jpeg": THUMBNAIL_JPEG}
            events.append(outputs.make_event(number, [frame], label, position=position, score=0.8, **fields))
        messages.append(update := factory.make_update(frame, *events))
        getattr(update.header, clock).FromSeconds(start_s + frame // outputs.FPS)
    for number in lost_numbers:
        messages.append(alert := outputs.make_alert(number, "person_lost", text="Person not seen for 4 s"))
        alert.point.frame = 40
    return [*messages, factory.make_end()]


def make_photo_segment(camera_m, objects, time_s=0, anomaly_count=0):
    """Return a north-up nadir photo from `camera_m` of `objects`, each a label and an offset in meters."""
    latitude, longitude, *_ = make_position(camera_m)
    pose = {"height_m": 32, "heading_deg": 0, "pitch_deg": 90, "horizontal_fov_deg": 90}
    segment = Segment(header={"width": outputs.WIDTH, "height": outputs.HEIGHT, "telemetry": pose})
    segment.header.telemetry.latitude, segment.header.telemetry.longitude = latitude, longitude
    segment.header.local_time.FromSeconds(START_S + time_s)
    for label, offset_m in objects:
        offset_px = complex(offset_m - camera_m) / PHOTO_M_PER_PX
        box = outputs.WIDTH / 2 + offset_px.real - 6, outputs.HEIGHT / 2 - offset_px.imag - 6, 12, 12
        segment.detections.add(box=to_message(box), label=label, score=0.8)
    for index in range(anomaly_count):
        segment.regions.add(box=to_message((20 + 40 * index, 20, 10, 10)), score=9 - index)
    return segment


def write_merged_report(directory, names, skipped=(), **options):
    writer = SearchWriter(directory, **options)
    try:
        for name in names:
            writer.add_record(read_record(directory / name))
        return writer.save(skipped)
    finally:
        writer.close()


def write_search(directory, other_label="boat", second_name="south", **options):
    """Person 1 is in both flights and the photo. Person 2 is lost in the first flight."""
    first = make_flight_messages(
        [("swimmer", 0), ("swimmer", 40j), (other_label, 90)], "north", lost_numbers=[2]
    )
    second = make_flight_messages([("swimmer", 5)], second_name, START_S + 10)
    outputs.write_run(directory / "north", first, fingerprint="", **options)
    outputs.write_run(directory / second_name, second, fingerprint="", **options)
    photos = {Path("1.jpg"): make_photo_segment(0, [("swimmer", 1j)])}
    outputs.write_scan(directory / "photos", photos, fingerprint="", searched_m_per_px=0.15, **options)
    return write_merged_report(directory, ["north", second_name, "photos"], **options)
