"""Planning and evaluation of a load test, on synthetic records."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from masthead.cli.main import app
from masthead_ingest.frame import SourceInfo
from masthead_loadtest.replay import report
from masthead_loadtest.replay.clip import Clip
from masthead_loadtest.replay.evaluation import evaluate_record
from masthead_loadtest.replay.generator import LoadTestRecord, StepLog
from masthead_loadtest.replay.plan import OVERLOAD_OBJECTIVE, Objective, create_plan
from masthead_loadtest.replay.results import ClusterSample
from masthead_loadtest.replay.stream_log import StreamLog
from masthead_shared.errors import MastheadError
from masthead_shared.v1.header_pb2 import GAP_CAUSE_SHED
from masthead_shared.v1.streams_pb2 import StreamStatus
from masthead_shared.v1.tracks_pb2 import TrackUpdate

START_S, CLUSTER_CLOCK_OFFSET_S = 1.8e9, 500
CLIP = Clip(Path("<b>.mp4"), SourceInfo("b", 64, 64, 30, 90), [index / 30 for index in range(90)], None)


def create_stream_log(
    name,
    duration_s,
    *,
    keyframe_interval=6,
    shed_count=0,
    unreported_count=0,
    latency_s=lambda time_s: 0.1,
    silent_seconds=(),
):
    """Create a log with a keyframe every `keyframe_interval` frames, on a cluster with a clock offset."""
    log, status = StreamLog(name), StreamStatus()
    status.start_time.FromSeconds(int(START_S + CLUSTER_CLOCK_OFFSET_S))
    log.add(status, 0)
    analyzed_count = 0
    for sequence, index in enumerate(range(0, duration_s * 30 + 1, keyframe_interval)):
        time_s, update = index / 30, TrackUpdate()
        skipped_count = keyframe_interval if int(time_s) in silent_seconds else shed_count if index else 0
        analyzed_count += keyframe_interval - skipped_count if index else 1
        update.header.sequence, update.header.time_s, update.frames_analysed = (
            sequence,
            time_s,
            analyzed_count,
        )
        if skipped_count:
            update.gap.cause, update.gap.frames = GAP_CAUSE_SHED, skipped_count - unreported_count
        update.header.ingest_time.FromMilliseconds(round(1000 * (START_S + CLUSTER_CLOCK_OFFSET_S + time_s)))
        published_s = START_S + time_s + latency_s(time_s)
        update.publish_time.FromMilliseconds(round(1000 * (published_s + CLUSTER_CLOCK_OFFSET_S)))
        if index == duration_s * 30:
            update.end.partial = True
        log.add(update, published_s)
        log.add(update, published_s + 5)
    return log


def evaluate_logs(plan, logs, memory_megabytes=lambda time_s: 1000):
    record, duration_s = (
        LoadTestRecord(START_S, {log.name: log for log in logs}),
        plan.settle_s + plan.duration_s,
    )
    for index, step in enumerate(plan.steps):
        end_s = START_S + (index + 1) * duration_s
        record.steps.append(StepLog(step, logs[: step.streams], end_s - plan.duration_s, end_s))
    for time_s in range(int(plan.total_duration_s)):
        sample = ClusterSample(time_s=time_s, streams=1, waiting_segments={}, frame_store_megabytes=0)
        sample.memory_megabytes, sample.cpu_s = memory_megabytes(time_s), time_s % 10 / 2
        sample.replicas, sample.replicas_wanted = {"detector": 1}, {"detector": 2}
        record.samples.append(sample)
    return evaluate_record(record, plan, CLIP, "here:1")


def list_failed_checks(results):
    return [check.what.partition(",")[0] for check in results.checks if not check.passed]


@given(st.integers(1, 50), st.integers(0, 1000), st.integers(2, 100))
def test_ramp_increases_from_min_to_max_stream_count(min_count, extra_count, step_count):
    streams = [
        step.streams
        for step in create_plan(
            "ramp", min_count, min_count + extra_count, Objective(), 0, 1, step_count
        ).steps
    ]
    assert (streams[0], streams[-1]) == (min_count, min_count + extra_count)
    assert len(set(streams)) == len(streams) == min(step_count, extra_count + 1)
    assert streams == sorted(streams)


def test_ramp_finds_max_stream_count_despite_clock_offset(tmp_path):
    logs = [
        create_stream_log(name, 45, latency_s=lambda time_s: 0.1 if time_s < 30 else 0.4) for name in "abcd"
    ]
    results = evaluate_logs(create_plan("ramp", 1, 4, Objective(), 2, 8), logs)
    assert (results.passed, results.most_streams) == (True, 3)
    assert [round(step.traffic.latency_p95_ms) for step in results.steps] == [100, 100, 100, 400]
    assert results.steps[0].traffic.analysed_fps == pytest.approx(120)
    assert results.steps[0].cores == pytest.approx(0.5)

    with report.open_report_directory(tmp_path, overwrite=False) as directory:
        report.write_results(results, directory)
    page = (tmp_path / "report.html").read_text()
    assert "3 streams meet the objective" in page
    assert "&lt;b&gt;.mp4" in page
    assert page.count("data:image/svg+xml") == 6


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, []),
        ({"latency_s": lambda time_s: time_s / 10}, ["Latency at p95"]),
        ({"silent_seconds": (20, 21)}, ["Keyframes of the worst stream"]),
        ({"keyframe_interval": 45, "shed_count": 44}, ["Keyframes of the worst stream"]),
        ({"unreported_count": 1}, ["Frames neither analysed nor in a published gap"]),
    ],
)
def test_overload_fails_only_the_violated_check(overrides, expected):
    shedding = {"keyframe_interval": 30, "shed_count": 29}
    logs = [create_stream_log("a", 60, **shedding), create_stream_log("b", 60, **shedding | overrides)]
    results = evaluate_logs(create_plan("soak", 1, 2, OVERLOAD_OBJECTIVE, 5, 50), logs)
    assert list_failed_checks(results) == expected
    assert results.passed == (not expected)


def test_memory_leak_shedding_and_unstarted_stream_each_fail():
    soak = create_plan("soak", 1, 1, Objective(), 5, 50)
    assert list_failed_checks(
        evaluate_logs(soak, [create_stream_log("a", 60)], lambda time_s: 1000 + 5 * time_s)
    ) == ["Memory of the services"]
    assert list_failed_checks(evaluate_logs(soak, [create_stream_log("a", 60, shed_count=1)])) == [
        "Frames shed or lost"
    ]
    results = evaluate_logs(
        create_plan("steady", 1, 2, Objective(), 5, 50), [create_stream_log("a", 60), StreamLog("b")]
    )
    assert not results.passed
    assert "never started" in results.warnings[0]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--start-streams", "5"], "is more than --streams"),
        (["--duration", "inf"], "Give a number"),
        (["--truth", "gt.txt"], "--truth"),
        (["--metrics", "file:///metrics"], "not an HTTP address"),
    ],
)
def test_invalid_options_are_rejected_before_any_output_is_written(arguments, expected, tmp_path):
    error = CliRunner().invoke(app, ["loadtest", "--out", str(tmp_path / "out"), *arguments]).exception
    assert isinstance(error, MastheadError)
    assert expected in str(error)
    assert not (tmp_path / "out").exists()
