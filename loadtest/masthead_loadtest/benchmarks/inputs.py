"""The benchmarks' videos, generated on first use and cached. No parameter was tuned on their seeds."""

import hashlib
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer, OutputContainer
from av.video.frame import PictureType

from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.recording import VIDEO_NAME, write_flight
from masthead_loadtest.simulator.scenario import Scenario

CACHE_DIRECTORY = Path(".cache/benchmarks")
MINUTE_SCENARIO = Scenario(seed=101, duration_s=60, swimmers=6, weaving=1)


def get_simulated_video(scenario: Scenario) -> Path:
    directory = CACHE_DIRECTORY / hashlib.sha256(scenario.model_dump_json().encode()).hexdigest()[:12]
    video = directory / VIDEO_NAME
    return video if video.exists() else write_flight(Flight(scenario), directory)


def get_downlink_video(video: Path) -> Path:
    """Re-encode `video` at 5 Mbit/s with B-frames and small blocks, which the simulator's video lacks."""

    def transcode(source: InputContainer, output: OutputContainer) -> None:
        input_stream = source.streams.video[0]
        stream = output.add_stream("libx264", 30, {"preset": "veryfast", "b": "5M", "g": "60"})
        stream.cctx.width, stream.cctx.height = input_stream.cctx.width, input_stream.cctx.height
        for index, frame in enumerate(source.decode(input_stream)):
            frame.pts, frame.time_base, frame.pict_type = index, Fraction(1, 30), PictureType.NONE
            output.mux(stream.encode(frame))
        output.mux(stream.encode())

    return _convert_once(video, CACHE_DIRECTORY / f"{video.stem}-downlink.mp4", transcode)


def get_looped_video(video: Path, loop_count: int) -> Path:
    """Remux the packets of `video` `loop_count` times, so that a long flight needs no encoding."""

    def remux(source: InputContainer, output: OutputContainer) -> None:
        input_stream = source.streams.video[0]
        stream = output.add_stream_from_template(input_stream)
        for iteration in range(loop_count):
            source.seek(0)
            offset = iteration * (input_stream.duration or 0)
            for packet in source.demux(input_stream):
                if packet.pts is not None and packet.dts is not None:
                    packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, stream
                    output.mux(packet)

    return _convert_once(video, video.with_stem(f"{video.stem}-x{loop_count}"), remux)


def _convert_once(
    video: Path, output_path: Path, convert: Callable[[InputContainer, OutputContainer], None]
) -> Path:
    if not output_path.exists():
        output_path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = output_path.with_suffix(".draft")
        with av.open(str(video)) as source, av.open(str(temporary_path), "w", "mp4") as output:
            convert(source, output)
        temporary_path.rename(output_path)
    return output_path
