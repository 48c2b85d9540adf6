"""Writes a flight's video, ground truth, telemetry and scenario."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, fields
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace
from pydantic import ValidationError

from masthead_loadtest.simulator.flight import CameraTelemetry, Flight
from masthead_loadtest.simulator.output_directory import (
    FORMAT_VERSION,
    SIMULATION_MARKER,
    open_output_directory,
)
from masthead_loadtest.simulator.scenario import CLASS_IDS, Scenario
from masthead_shared.documents import read_json
from masthead_shared.errors import MastheadError

VIDEO_NAME = "flight.mp4"
_MAX_SCENARIO_BYTES = 5_000_000


def write_flight(
    flight: Flight,
    output_directory: Path,
    *,
    overwrite: bool = False,
    intra_interval_s: float = 2,
    on_frame: Callable[[], object] = lambda: None,
) -> Path:
    """Write the flight's files, calling `on_frame` after each frame, and return the video's path."""
    with open_output_directory(output_directory, overwrite) as staging_directory:
        _write_video(flight, staging_directory / VIDEO_NAME, intra_interval_s, on_frame)
        _write_sequence(flight, staging_directory)
        _write_positions(flight, staging_directory)
        record = {"format_version": FORMAT_VERSION, **flight.scenario.model_dump(mode="json")}
        (staging_directory / "scenario.json").write_text(
            json.dumps(record, indent=2) + "\n", encoding="utf-8"
        )
    return output_directory / VIDEO_NAME


def read_scenario(file: Path | None, **overrides: object) -> Scenario:
    """Read a `scenario.json`, or use the defaults if `file` is None, and apply `overrides`."""
    settings = {} if file is None else _read_settings(file)
    try:
        return Scenario.model_validate(settings | overrides)
    except ValidationError as error:
        first_error = error.errors()[0]
        setting = ".".join(str(part) for part in first_error["loc"]) or "scenario"
        location = "" if file is None or setting in overrides else f" in {file}"
        raise MastheadError(
            f"Invalid {setting}{location}: {first_error['msg'].removeprefix('Value error, ')}"
        ) from error


def _read_settings(file: Path) -> dict[str, object]:
    settings = read_json(file, max_bytes=_MAX_SCENARIO_BYTES, resolution="Give a scenario in JSON.")
    if not isinstance(settings, dict) or settings.pop("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise MastheadError(
            f"{file} is not a scenario: give a JSON object of format_version {FORMAT_VERSION}"
        )
    return settings


def _compute_bit_rate_kbit_s(scenario: Scenario) -> int:
    if scenario.bit_rate_mbit_s is not None:
        return round(scenario.bit_rate_mbit_s * 1000)
    # Video with a lower pixel rate needs more bits per pixel for the same quality.
    relative_pixel_rate = scenario.width * scenario.height * scenario.fps / (1920 * 1080 * 30)
    return max(10, round(5000 * float(relative_pixel_rate**0.75)))


def _render_frames(flight: Flight) -> Iterator[av.VideoFrame]:
    """Render each frame on a second thread while the previous frame is encoded."""

    def render_frame(index: int) -> av.VideoFrame:
        planes = cv2.cvtColor(flight.picture(index), cv2.COLOR_RGB2YUV_I420)
        frame = av.VideoFrame.from_numpy_buffer(np.asarray(planes, np.uint8), format="yuv420p")
        frame.pts = index
        return frame

    with ThreadPoolExecutor(max_workers=1) as executor:
        current = executor.submit(render_frame, 0)
        for index in range(1, len(flight)):
            upcoming = executor.submit(render_frame, index)
            yield current.result()
            current = upcoming
        yield current.result()


def _write_video(flight: Flight, file: Path, intra_interval_s: float, on_frame: Callable[[], object]) -> None:
    scenario = flight.scenario
    bit_rate_kbit_s = _compute_bit_rate_kbit_s(scenario)
    intra_interval_frames = max(1, round(intra_interval_s * scenario.fps))
    # The fastest preset, plus the High profile tools that drones use: CABAC, 8x8 transforms, deblocking.
    # Rate control depends on the thread count, so that is fixed.
    x264_parameters = (
        f"cabac=1:8x8dct=1:deblock=0,0:aq-mode=1:subme=1:keyint={intra_interval_frames}"
        f":bitrate={bit_rate_kbit_s}:vbv-maxrate={bit_rate_kbit_s}:vbv-bufsize={bit_rate_kbit_s}:threads=1"
    )
    with av.open(str(file.absolute()), "w") as container:
        container.metadata["comment"] = SIMULATION_MARKER
        fps = Fraction(scenario.fps).limit_denominator(1001)
        video = container.add_stream("libx264", fps, {"preset": "ultrafast", "x264-params": x264_parameters})
        encoder = video.cctx
        encoder.width, encoder.height, encoder.pix_fmt = scenario.width, scenario.height, "yuv420p"
        # OpenCV converts to limited-range BT.601. Without the tags, players assume BT.709 for HD video.
        encoder.colorspace, encoder.color_range = Colorspace.ITU601, ColorRange.MPEG
        for frame in _render_frames(flight):
            container.mux(video.encode(frame))
            on_frame()
        container.mux(video.encode())


def _write_sequence(flight: Flight, directory: Path) -> None:
    scenario = flight.scenario
    (directory / "seqinfo.ini").write_text(
        f"[Sequence]\nname=flight\nframeRate={scenario.fps:g}\nseqLength={len(flight)}\n"
        f"imWidth={scenario.width}\nimHeight={scenario.height}\n",
        encoding="utf-8",
    )
    (directory / "gt").mkdir()
    (directory / "gt" / "labels.txt").write_text("\n".join(CLASS_IDS) + "\n", encoding="utf-8")
    with (directory / "gt" / "gt.txt").open("w", encoding="utf-8") as file:
        for index in range(len(flight)):
            for truth in flight.truth(index):
                box = ",".join(f"{side:.2f}" for side in truth.box)
                class_id = CLASS_IDS[truth.label]
                file.write(f"{index + 1},{truth.target_id},{box},1,{class_id},{truth.visible_fraction:.2f}\n")


def _write_positions(flight: Flight, directory: Path) -> None:
    frame_indices = range(len(flight))
    _write_csv(
        directory / "flight.csv",
        [field.name for field in fields(CameraTelemetry)],
        (astuple(flight.telemetry(index)) for index in frame_indices),
    )
    _write_csv(
        directory / "gt" / "positions.csv",
        ["frame", "time_s", "target_id", "label", "latitude", "longitude"],
        (
            (index, index / flight.scenario.fps, *astuple(position))
            for index in frame_indices
            for position in flight.positions(index)
        ),
    )


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(
            [round(cell, 8) if isinstance(cell, float) else cell for cell in row] for row in rows
        )
