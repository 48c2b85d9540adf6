"""A recording produces the same tracks as an embedded run, despite crashes, stalls and rebalances."""

import signal

from masthead_loadtest.local_cluster.services import ALL_SERVICES
from masthead_shared.service_names import STAGES
from masthead_shared.v1.dead_letter_pb2 import DeadLetter
from masthead_shared.v1.streams_pb2 import STREAM_STATE_LOOKING, StreamStatus
from masthead_shared.v1.tracks_pb2 import TrackUpdate
from tests.integration.cluster.comparison import normalize_messages, wait_for_cleanup

SHORT_LOOKAHEAD = {"max_segments_ahead": 2}


def wait_for_segments(deployment, run, segments):
    """`segments` exceeds SHORT_LOOKAHEAD, so this returns only if every service is running."""
    deployment.catch_up()
    target_count = len(deployment.list_messages(TrackUpdate, run)) + segments
    deployment.wait_until(lambda: len(deployment.list_messages(TrackUpdate, run)) >= target_count)
    assert not deployment.list_messages(TrackUpdate, run)[-1].HasField("end")


def assert_complete(deployment, run, embedded):
    status = deployment.wait_for_end(run)
    assert (status.frames_analysed, status.end.partial) == (300, False)
    assert normalize_messages(deployment.messages, run.run_id) == embedded
    assert not deployment.list_messages(DeadLetter)
    wait_for_cleanup(deployment, run)


def test_recordings_give_the_same_tracks_embedded_and_over_kafka(deploy, flight, embedded):
    deployment = deploy()
    (process,) = deployment.start_services(ALL_SERVICES)
    runs = [deployment.add_stream(flight, name) for name in ("north", "south")]
    for run in runs:
        assert_complete(deployment, run, embedded)
        assert STREAM_STATE_LOOKING in {
            status.state for status in deployment.list_messages(StreamStatus, run)
        }
    for update in deployment.list_messages(TrackUpdate):
        assert update.header.replay
        times = [update.header.ingest_time, update.publish_time, update.valid_until]
        assert 0 < times[0].ToNanoseconds() < times[1].ToNanoseconds() < times[2].ToNanoseconds()
    deployment.wait_until(lambda: not deployment.registry.list_streams())
    process.stop()
    assert process.exit_code == 0


def test_killing_each_service_in_turn_changes_no_track(deploy, flight, embedded):
    deployment = deploy(player=SHORT_LOOKAHEAD, worker={"checkpoint_interval_s": 2})
    processes = deployment.start_services(*([name] for name in ("ingest", *STAGES)))
    run = deployment.add_stream(flight, "north")
    wait_for_segments(deployment, run, 10)
    for process in processes:
        process.stop(signal.SIGKILL)
        process.launch(wait=False)
        wait_for_segments(deployment, run, 6)
    assert_complete(deployment, run, embedded)
    assert deployment.list_messages(TrackUpdate, run)[-1].header.epoch >= 1


def test_replicas_that_join_freeze_and_leave_change_no_track(deploy, flight, embedded):
    deployment = deploy(player=SHORT_LOOKAHEAD)
    first_ingest, first_stages = deployment.start_services(["ingest"], STAGES)
    topics = deployment.cluster.topics
    names = {topics.get_partition(topics.tracks, name).partition: name for name in "abcdefgh"}
    runs = [deployment.add_stream(flight, name) for name in names.values()]
    assert len(runs) == 2
    for run in runs:
        wait_for_segments(deployment, run, 5)

    first_ingest.send_signal(signal.SIGSTOP)
    (second,) = deployment.start_services(ALL_SERVICES)
    wait_for_segments(deployment, runs[0], 5)
    assert "owns partitions [0, 1]" not in second.read_output()

    first_ingest.send_signal(signal.SIGCONT)
    first_stages.send_signal(signal.SIGSTOP)
    deployment.wait_until(lambda: second.read_output().count("owns partitions [0, 1]") >= len(STAGES))
    first_stages.send_signal(signal.SIGCONT)  # it resumes with partitions that were reassigned
    wait_for_segments(deployment, runs[0], 5)

    second.stop()
    assert second.exit_code == 0
    for run in runs:
        assert_complete(deployment, run, embedded)
        assert deployment.list_messages(TrackUpdate, run)[-1].header.epoch >= 1


def test_broker_restart_changes_no_track(deploy, broker, flight, embedded):
    deployment = deploy(player=SHORT_LOOKAHEAD)
    deployment.start_services(ALL_SERVICES)
    run = deployment.add_stream(flight, "north")
    wait_for_segments(deployment, run, 20)
    broker.stop(signal.SIGKILL)
    broker.launch()
    assert_complete(deployment, run, embedded)
