"""Workloads that merge geotagged photos and recordings, from synthetic detections."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from masthead.outputs.run_writer import RunWriter
from masthead.outputs.scan_writer import ScanWriter
from masthead.outputs.search_writer import SearchWriter
from masthead.outputs.source_record import read_record
from masthead_loadtest.benchmarks.workloads import TimedCall
from masthead_loadtest.scripted import ScriptedFlight, ScriptedTarget
from masthead_shared.geolocation import earth
from masthead_shared.geometry.boxes import to_message
from masthead_shared.v1.segment_pb2 import Segment

_WIDTH_PX, _HEIGHT_PX, _M_PER_PX = 320, 180, 0.2
_PHOTO_STEP_M, _PERSON_STEP_M = 10, 15


@contextmanager
def prepare_photo_merge(photo_count: int) -> Iterator[TimedCall]:
    """A straight survey line, on which each person is in about six photos."""
    rgb = np.zeros((_HEIGHT_PX, _WIDTH_PX, 3), np.uint8)
    segments = {Path(f"{index}.jpg"): _create_photo_segment(index) for index in range(photo_count)}

    def write_scan() -> None:
        with closing(ScanWriter(Path(directory), protect=segments, searched_m_per_px=1)) as writer:
            for path, segment in segments.items():
                writer.add_image(path, rgb, segment)

    with TemporaryDirectory() as directory:
        yield write_scan


@contextmanager
def prepare_recording_merge(recording_count: int) -> Iterator[TimedCall]:
    """Each recording has 20 people, and half of them are also in the next recording."""
    targets = [ScriptedTarget(n + 1, x=200 + 200 * (n % 5), y=60 + 200 * (n // 5)) for n in range(20)]

    def write_merged_report() -> None:
        with closing(SearchWriter(Path(directory))) as writer:
            for path in sorted(Path(directory).iterdir()):
                if record := read_record(path):
                    writer.add_record(record)
            writer.save()

    with TemporaryDirectory() as directory:
        for index in range(recording_count):
            flight = ScriptedFlight(f"flight-{index:03}", north_m=40 * index)
            with closing(RunWriter(Path(directory, flight.stream), source="", fingerprint="")) as writer:
                for _ in range(20):
                    writer.write(flight.observe_targets(*targets))
                writer.write(flight.end_run())
        yield write_merged_report


def _create_photo_segment(index: int) -> Segment:
    camera_m, half_width_m = _PHOTO_STEP_M * index, _WIDTH_PX * _M_PER_PX / 2
    (latitude,), (longitude,) = earth.apply_offsets(54.3, 7.2, np.array([complex(camera_m)]))
    segment = Segment()
    header, telemetry = segment.header, segment.header.telemetry
    header.width, header.height = _WIDTH_PX, _HEIGHT_PX
    header.local_time.FromSeconds(2 * index)
    telemetry.latitude, telemetry.longitude, telemetry.height_m = latitude, longitude, half_width_m
    telemetry.heading_deg, telemetry.pitch_deg, telemetry.horizontal_fov_deg = 0, 90, 90
    for east_m in range(-camera_m % _PERSON_STEP_M - 30, 30, _PERSON_STEP_M):
        box = to_message((_WIDTH_PX / 2 + east_m / _M_PER_PX - 3, _HEIGHT_PX / 2, 6, 6))
        segment.detections.add(box=box, label="swimmer", score=0.8)
    return segment
