"""Times the command on one machine, against the papers' pipelines."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import av

from masthead_loadtest import data_directory
from masthead_loadtest.benchmarks import commands, inputs
from masthead_loadtest.benchmarks.metrics import Metric
from masthead_loadtest.simulator.scenario import Scenario

SEARCH_STAGES = ("tiler", "encoder", "scorer")
KEYFRAME_STRIDE = 6
"""Frames per keyframe at 30 fps."""


def measure_simulated_minute() -> Iterator[Metric]:
    """A simulated minute of 1080p30 at 5 Mbit/s with 10 targets"""
    video = inputs.get_simulated_video(inputs.MINUTE_SCENARIO)
    run = _time_median_run(video)
    yield from _report_costs(run)
    with_video = commands.time_run_command(video)
    yield Metric("`run` with the marked-up video", f"{with_video.fps:.0f} fps", "30 fps")
    yield from _compare_with_fusion_paper(video, run)
    yolo26_fps = _measure_paper_fps(video, "--architecture", "yolo26n.yaml")
    yield Metric(
        "Against the paper's pipeline with YOLO26n", f"{run.fps / yolo26_fps:.1f}x ({yolo26_fps:.2f} fps)"
    )


def measure_real_minute() -> Iterator[Metric]:
    """Real video of ships and coast, encoded as a 5 Mbit/s downlink and looped to a minute"""
    video = inputs.get_looped_video(
        inputs.get_downlink_video(data_directory.get_data_path("measure-only/clips/tanker.mp4")), 6
    )
    run = _time_median_run(video)
    yield from _report_costs(run)
    yield from _compare_with_fusion_paper(video, run)


def measure_memory() -> Iterator[Metric]:
    """Peak memory of `run --no-video` at 1080p30"""
    minute = inputs.get_simulated_video(inputs.MINUTE_SCENARIO)
    for minutes, video in (1, minute), (10, inputs.get_looped_video(minute, 10)):
        run = commands.time_run_command(video, "--no-video")
        yield Metric(
            f"{minutes} min", f"{run.peak_megabytes:.0f} MB at {run.fps:.0f} fps", "under 1,000 MB, flat"
        )


def measure_sizes() -> Iterator[Metric]:
    """Larger frames and more targets, simulated, with `run --no-video`"""
    # From 250 m a swimmer treading water is about 10 px across.
    high = Scenario(
        seed=102,
        width=3840,
        height=2160,
        duration_s=8,
        height_m=250,
        swimmers=8,
        boats=0,
        floats=0,
        odd_objects=0,
        camera="hover",
    )
    run = commands.time_run_command(inputs.get_simulated_video(high), "--no-video")
    yield Metric("4K30", f"{run.fps:.0f} fps, {run.peak_megabytes:.0f} MB", "15 fps, 2,000 MB")
    yield Metric("Tracks of its 8 swimmers of about 10 px", str(run.summary["labels"]), "8")
    small_run, large_run = (
        commands.time_run_command(
            inputs.get_simulated_video(
                Scenario(
                    seed=103, duration_s=20, swimmers=count, boats=0, floats=0, odd_objects=0, camera="hover"
                )
            ),
            "--no-video",
        )
        for count in (10, 200)
    )
    tracks = f"{large_run.summary['tracks']} and {small_run.summary['tracks']} tracks"
    yield Metric(
        "Time for 200 targets over time for 10",
        f"{large_run.wall_s / small_run.wall_s:.1f}x ({tracks})",
        "at most 3x",
    )


def measure_search() -> Iterator[Metric]:
    """The anomaly search, tiler to scorer, on real 1080p frames"""
    sequence = data_directory.get_data_path("seadronessee/swimmers")
    summary = commands.time_run_command(sequence, "--no-video").summary
    search_s = sum(summary["timing"]["cpu_s"][stage] for stage in SEARCH_STAGES) / summary["frames"]
    images = sorted((sequence / "img1").iterdir())[::14]
    paper_s = float(commands.time_python("-m", "masthead_loadtest.baselines.tile_paper", *images).stdout)
    yield Metric("CPU per frame", f"{search_s * 1000:.1f} ms")
    yield Metric(
        "Against the tile paper's pipeline", f"{paper_s / search_s:.0f}x less ({paper_s:.2f} s)", "80x less"
    )


def measure_start_up() -> Iterator[Metric]:
    """Whole commands, median of five"""
    yield Metric("`masthead --help`", _time_median_command("--help"), "under 0.5 s")
    for photo in (
        data_directory.get_data_path("seadronessee/high/48.jpg"),
        data_directory.get_data_path("seadronessee/oblique/15971.jpg"),
    ):
        with tempfile.TemporaryDirectory() as output_directory:
            wall = _time_median_command("scan", photo, "--out", output_directory, "--overwrite")
        yield Metric(f"`scan` of one photo of {photo.stat().st_size / 1e6:.1f} MB", wall, "under 2 s")


def _time_median_command(*arguments: object) -> str:
    return f"{statistics.median(commands.time_masthead(*arguments).wall_s for _ in range(5)):.2f} s"


def _time_median_run(video: Path) -> commands.RunCommandResult:
    return sorted(
        (commands.time_run_command(video, "--no-video") for _ in range(3)), key=lambda run: run.wall_s
    )[1]


def _report_costs(run: commands.RunCommandResult) -> Iterator[Metric]:
    timing, frames = run.summary["timing"], run.summary["frames"]
    yield Metric("`run --no-video`, start-up included", f"{run.fps:.0f} fps")
    cpu_s = timing["cpu_s"] | {"start-up and files": run.cpu_s - sum(timing["cpu_s"].values())}
    yield Metric(
        "CPU ms a frame",
        ", ".join(f"{name} {1000 * stage_cpu_s / frames:.2f}" for name, stage_cpu_s in cpu_s.items()),
    )
    yield Metric(
        "Frame store writes", f"{timing['frame_store_bytes'] / run.summary['duration_s'] / 1e6:.1f} MB/s"
    )


def _compare_with_fusion_paper(video: Path, run: commands.RunCommandResult) -> Iterator[Metric]:
    paper_fps, decoding_fps = _measure_paper_fps(video), _measure_decoding_fps(video)
    yield Metric(
        "**Against the fusion paper's pipeline**",
        f"**{run.fps / paper_fps:.1f}x** ({paper_fps:.2f} fps)",
        "40x",
    )
    keyframe_fps = _measure_paper_fps(video, "--stride", str(KEYFRAME_STRIDE))
    yield Metric(
        "Against it at equal rates, 5 detector passes a second",
        f"{run.fps / keyframe_fps:.1f}x ({keyframe_fps:.1f} fps)",
    )
    yield Metric("Decoding alone, the limit", f"{decoding_fps / paper_fps:.0f}x ({decoding_fps:.0f} fps)")


def _measure_paper_fps(video: Path, *options: str) -> float:
    return float(
        commands.time_python("-m", "masthead_loadtest.baselines.fusion_paper", video, *options).stdout
    )


def _measure_decoding_fps(video: Path) -> float:
    start_s = time.perf_counter()
    with av.open(str(video)) as container:
        container.streams.video[0].cctx.thread_type = "AUTO"
        return sum(1 for _ in container.decode(video=0)) / (time.perf_counter() - start_s)
