"""During an outage the gap is reported and memory stays bounded, and the streams resume afterward."""

import signal
import sys
from itertools import pairwise

import pytest

from masthead_shared.service_names import STAGES
from masthead_shared.v1.header_pb2 import GAP_CAUSE_LOST, GAP_CAUSE_OUTAGE, GAP_CAUSE_SHED
from masthead_shared.v1.streams_pb2 import STREAM_STATE_LOOKING, STREAM_STATE_NOT_LOOKING, StreamStatus
from masthead_shared.v1.tracks_pb2 import TrackUpdate
from tests.integration.cluster import crashing_ingest
from tests.integration.cluster.comparison import normalize_messages, wait_for_cleanup

NO_CACHE = {"cache_megabytes": 0}


def list_services_except(*names):
    return [name for name in ("ingest", *STAGES) if name not in names]


def wait_for_status(deployment, run, state, detail=""):
    deployment.catch_up()
    before = len(deployment.list_messages(StreamStatus, run))
    deployment.wait_until(
        lambda: (
            (state, detail)
            in [(s.state, s.detail) for s in deployment.list_messages(StreamStatus, run)[before:]]
        )
    )


def get_track_ids(updates):
    return {event.track_id for update in updates for event in update.events if event.points}


def get_stored_bytes(deployment, run):
    redis = deployment.cluster.redis
    return sum(redis.strlen(key) for key in redis.keys(f"*:frame:{run.run_id}/*"))


def assert_every_frame_is_accounted_for(updates):
    assert [update.header.sequence for update in updates] == list(range(len(updates)))
    frames_read = round(updates[-1].header.time_s * updates[-1].header.frame_rate) + 1
    assert updates[-1].frames_analysed + sum(update.gap.frames for update in updates) == frames_read


@pytest.mark.parametrize("loss", ["restart", "expiry"])
def test_frames_that_redis_loses_are_a_gap_and_tracks_keep_their_ids(deploy, redis_server, flight, loss):
    deployment = deploy(redis=NO_CACHE, player={"max_segments_ahead": 3})
    _, detector = deployment.start_services(list_services_except("detector"), ["detector"])
    run = deployment.add_stream(flight, "north")
    deployment.wait_until(lambda: len(get_track_ids(deployment.list_messages(TrackUpdate, run))) >= 2)
    detector.send_signal(signal.SIGSTOP)
    wait_for_status(deployment, run, STREAM_STATE_NOT_LOOKING, "waiting for the detector")
    if loss == "restart":
        redis_server.stop(signal.SIGKILL)
        wait_for_status(deployment, run, STREAM_STATE_NOT_LOOKING, "the frame store cannot be reached")
        redis_server.launch()
    else:
        for key in deployment.cluster.redis.keys(f"*:frame:{run.run_id}/*"):
            deployment.cluster.redis.pexpire(key, 1)
    detector.send_signal(signal.SIGCONT)

    assert not deployment.wait_for_end(run).end.partial
    updates = deployment.list_messages(TrackUpdate, run)
    lost = [number for number, update in enumerate(updates) if update.gap.cause == GAP_CAUSE_LOST]
    assert 1 <= len(lost) <= 4
    assert len(get_track_ids(updates[: lost[0]]) & get_track_ids(updates[lost[-1] + 5 :])) >= 2
    assert_every_frame_is_accounted_for(updates)


def test_blocked_recording_uses_bounded_memory_and_renews_its_frames(deploy, flight, embedded):
    deployment = deploy(redis=NO_CACHE | {"frame_ttl_s": 9}, player={"max_held_megabytes": 5})
    deployment.start_services(list_services_except("assist"))
    run = deployment.add_stream(flight, "north")
    wait_for_status(deployment, run, STREAM_STATE_NOT_LOOKING, "waiting for the assist")
    status_count = len(deployment.list_messages(StreamStatus, run))
    deployment.wait_until(lambda: len(deployment.list_messages(StreamStatus, run)) > status_count + 10)
    assert 3e6 < get_stored_bytes(deployment, run) <= 5.01e6

    deployment.start_services(["assist"])
    deployment.wait_until(lambda: len(deployment.list_messages(TrackUpdate, run)) >= 20)
    deployment.registry.remove_stream("north")
    assert deployment.wait_for_end(run).end.partial
    assert normalize_messages(deployment.messages)[0][:20] == embedded[0][:20]
    assert get_stored_bytes(deployment, run) == 0


def test_live_stream_reports_a_stalled_stage_and_counts_shed_frames(deploy, long_flight):
    deployment = deploy(player={"max_held_megabytes": 4})
    _, detector, fuser = deployment.start_services(
        list_services_except("detector", "fuser"), ["detector"], ["fuser"]
    )
    run = deployment.add_stream(long_flight, "north", paced=True)
    for process in detector, fuser:
        wait_for_status(deployment, run, STREAM_STATE_LOOKING)
        process.send_signal(signal.SIGSTOP)
        for _ in range(3):
            wait_for_status(
                deployment, run, STREAM_STATE_NOT_LOOKING, f"waiting for the {process.services[0]}"
            )
            assert 0 < get_stored_bytes(deployment, run) <= 4.01e6
        process.send_signal(signal.SIGCONT)
    wait_for_status(deployment, run, STREAM_STATE_LOOKING)

    deployment.registry.remove_stream("north")
    assert deployment.wait_for_end(run).end.partial
    updates = deployment.list_messages(TrackUpdate, run)
    assert_every_frame_is_accounted_for(updates)
    shed = [
        update.frames_analysed - before.frames_analysed
        for before, update in pairwise(updates)
        if update.gap.cause == GAP_CAUSE_SHED
    ]
    assert 1 in shed, "all but the keyframe"
    assert all(update.header.paced and update.header.replay for update in updates)
    wait_for_cleanup(deployment, run)


def test_ingest_replicas_share_live_streams_and_take_over_after_redis_was_emptied(
    deploy, redis_server, long_flight
):
    deployment = deploy()
    first, second, _ = deployment.start_services(["ingest"], ["ingest"], STAGES)
    runs = [deployment.add_stream(long_flight, name, paced=True) for name in ("north", "south")]
    deployment.wait_until(lambda: all(deployment.list_messages(TrackUpdate, run) for run in runs))
    (failed_over_run,) = [run for run in runs if run.run_id in first.read_output()]

    first.stop(signal.SIGKILL)
    redis_server.stop(signal.SIGKILL)
    redis_server.launch()
    deployment.wait_until(
        lambda: deployment.list_messages(TrackUpdate, failed_over_run)[-1].header.epoch >= 1
    )
    wait_for_status(deployment, failed_over_run, STREAM_STATE_LOOKING)
    assert failed_over_run.run_id in second.read_output()

    for run in runs:
        deployment.registry.remove_stream(run.stream)
    for run in runs:
        deployment.wait_for_end(run)
        assert_every_frame_is_accounted_for(deployment.list_messages(TrackUpdate, run))
    assert GAP_CAUSE_OUTAGE in {
        update.gap.cause for update in deployment.list_messages(TrackUpdate, failed_over_run)
    }


def test_streams_that_cannot_start_report_the_reason(deploy, long_flight, tmp_path):
    deployment = deploy(player={"max_streams": 1})
    deployment.start_services(list_services_except())
    deployment.add_stream(long_flight, "north", paced=True)
    missing = deployment.add_stream(tmp_path / "missing.mp4", "south")
    wait_for_status(deployment, missing, STREAM_STATE_NOT_LOOKING, "waiting for an ingest replica with room")

    deployment.registry.remove_stream("north")
    end = deployment.wait_for_end(missing).end
    assert end.partial
    assert "missing.mp4: no such file" in end.detail
    assert [update.end for update in deployment.list_messages(TrackUpdate, missing)] == [end]


def test_stream_removed_while_its_ingest_is_dead_still_ends(deploy, long_flight):
    deployment = deploy()
    deployment.start_services(STAGES)
    (ingest,) = deployment.start_services(["ingest"], settings={"worker": {"checkpoint_interval_s": 30}})
    run = deployment.add_stream(long_flight, "north")
    deployment.wait_until(lambda: len(deployment.list_messages(TrackUpdate, run)) >= 10)
    ingest.stop(signal.SIGKILL)  # well ahead of its checkpoint
    deployment.registry.remove_stream("north")
    ingest.launch()

    assert deployment.wait_for_end(run).end.detail == "the stream was removed"
    updates = deployment.list_messages(TrackUpdate, run)
    assert [update.header.sequence for update in updates] == list(range(len(updates)))
    assert updates[-1].end.partial
    wait_for_cleanup(deployment, run)


def test_source_that_crashes_ingest_is_ended_and_other_streams_continue(deploy, long_flight, tmp_path):
    deployment = deploy()
    deployment.start_services(STAGES)
    ingest = deployment.create_process("ingest")
    ingest.command = [sys.executable, crashing_ingest.__file__, "serve", "ingest"]
    poison = deployment.add_stream(tmp_path / "poison.mp4", "poison", paced=True)
    other_run = deployment.add_stream(long_flight, "north", paced=True)
    redis, prefix, start_count = deployment.cluster.redis, deployment.settings.cluster.prefix, 0
    while not deployment.list_messages(TrackUpdate, poison):
        redis.delete(f"{prefix}:ingests", *redis.keys(f"{prefix}:lease:*"))  # instead of waiting for expiry
        ingest.launch(wait=False)
        start_count += 1
        deployment.wait_until(lambda: ingest.process is None or deployment.list_messages(TrackUpdate, poison))

    assert start_count == 5
    assert "ingest died 4 times" in deployment.wait_for_end(poison).end.detail
    wait_for_status(deployment, other_run, STREAM_STATE_LOOKING)
