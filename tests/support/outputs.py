"""Builds the messages and frames of a small synthetic run, and reads its output files."""

import csv
import json
from dataclasses import dataclass

import numpy as np

from masthead.outputs.run_writer import RunWriter
from masthead.outputs.scan_writer import ScanWriter
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.geometry.boxes import to_message
from masthead_shared.v1 import alerts_pb2, header_pb2, segment_pb2, tracks_pb2

WIDTH, HEIGHT, FPS = 640, 360, 10
WATER_COLOR = (30, 90, 110)
BOX = (300, 200, 12, 12)


def make_point(frame, evidence="detected", box=BOX):
    evidence = f"EVIDENCE_{evidence.upper()}"
    return tracks_pb2.TrackPoint(frame=frame, time_s=frame / FPS, box=to_message(box), evidence=evidence)


def make_event(number, frames=(), label="swimmer", kind="update", evidence="detected", box=BOX, **fields):
    return tracks_pb2.TrackEvent(
        kind=f"TRACK_EVENT_KIND_{kind.upper()}",
        track_id=f"run-{number}",
        number=number,
        label=label,
        points=[make_point(frame, evidence, box) for frame in frames],
        **fields,
    )


def make_alert(number, reason="person_in_water", rank=3.0, label="swimmer", text="Person in the water"):
    return alerts_pb2.Alert(
        id=f"{number}-{reason}",
        reason=f"ALERT_REASON_{reason.upper()}",
        rank=rank,
        text=text,
        track_id=f"run-{number}",
        track_number=number,
        label=label,
        point=make_point(0),
    )


def make_gap(start_s, end_s, cause="outage", **fields):
    return header_pb2.Gap(cause=f"GAP_CAUSE_{cause.upper()}", start_s=start_s, end_s=end_s, **fields)


class UpdateFactory:
    """Assigns sequence numbers to updates as the fuser does."""

    def __init__(self, **header):
        self.header = {"stream": "bay", "width": WIDTH, "height": HEIGHT, "frame_rate": FPS, **header}
        self.sequence = self.keyframe = 0

    def make_update(self, keyframe, *events, **fields):
        header = header_pb2.Header(sequence=self.sequence, time_s=keyframe / FPS, **self.header)
        self.sequence, self.keyframe = self.sequence + 1, keyframe
        fields = {"settled_frame": keyframe + 1, "frames_analysed": keyframe + 1, **fields}
        return tracks_pb2.TrackUpdate(id=f"update-{self.sequence}", header=header, events=events, **fields)

    def make_end(self, *events, **fields):
        return self.make_update(self.keyframe, *events, end=header_pb2.End(**fields))


@dataclass
class FakeFrame:
    index: int
    time_s: float
    size: tuple[int, int] = (WIDTH, HEIGHT)

    def to_buffer(self):
        return FrameBuffer.from_rgb(np.full((self.size[1], self.size[0], 3), WATER_COLOR, np.uint8))


def make_frame_reader(indices, **fields):
    return lambda: (FakeFrame(index, index / FPS, **fields) for index in indices)


def write_run(directory, messages, **options):
    writer = RunWriter(directory, **{"source": "bay.mp4", **options})
    for message in messages:
        writer.write(message)
    return writer.close()


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def read_events(directory):
    return [json.loads(line) for line in (directory / "events.jsonl").read_text().splitlines()]


def make_image_segment(*labels, score=0.8, anomaly_scores=()):
    box = to_message((10, 20, 16, 24))
    return segment_pb2.Segment(
        detections=[{"box": box, "label": label, "score": score} for label in labels],
        regions=[
            {"box": box, "peak": {"x": 18, "y": 28}, "score": anomaly_score}
            for anomaly_score in anomaly_scores
        ],
    )


def write_scan(directory, segments_by_path, **options):
    writer = ScanWriter(directory, protect=segments_by_path, **options)
    for path, segment in segments_by_path.items():
        writer.add_image(path, FakeFrame(0, 0).to_buffer().rgb, segment)
    return writer.close()
