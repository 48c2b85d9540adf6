"""Checkpoints and segments that are malformed, of a newer format or missing."""

import math
import signal
import time
from contextlib import closing

import pytest

from masthead_shared.errors import MastheadError
from masthead_shared.kafka.checkpoints import check_format, read_checkpoints
from masthead_shared.kafka.clients import create_admin_client, create_producer
from masthead_shared.service_names import STAGES
from masthead_shared.v1.checkpoint_pb2 import Checkpoint
from masthead_shared.v1.header_pb2 import GAP_CAUSE_LOST, End
from masthead_shared.v1.state_pb2 import StageState
from masthead_shared.v1.streams_pb2 import StreamStatus
from masthead_shared.v1.tracks_pb2 import TrackUpdate
from tests.integration.cluster.comparison import normalize_messages


def get_checkpoint_partition(deployment, service):
    topics = deployment.cluster.topics
    return topics.get_partition(topics.get_checkpoint_topic(service), "north")


def write_records(deployment, partition, records):
    with closing(create_producer(deployment.settings)) as producer:
        for key, value in records:
            value = value.SerializeToString() if isinstance(value, Checkpoint) else value
            producer.send(partition.topic, value, key, partition=partition.partition).get(30)


def delete_records(deployment, partition):
    """Truncate the partition, as its retention period would."""
    with closing(deployment.cluster.create_consumer()) as consumer:
        end_offsets = consumer.end_offsets([partition])
    with closing(create_admin_client(deployment.settings)) as admin:
        admin.delete_records(end_offsets)


def test_malformed_checkpoints_are_skipped_with_a_warning(deploy, caplog):
    deployment = deploy()
    partition = get_checkpoint_partition(deployment, "fuser")
    valid = Checkpoint(format_version=1, run_id="run", state=StageState(next_sequence=3))
    malformed_records = [
        (b"run", b"\xff\xff"),
        (b"run", b""),
        (b"\xff", b"\x08\x02"),
        (b"other", Checkpoint(format_version=1, run_id="run", state=StageState(epoch=9))),
        (b"run", Checkpoint(format_version=1, run_id="run", state=StageState(epoch=9, time_s=math.nan))),
        (b"late", Checkpoint(format_version=1, run_id="late", update_time={"seconds": 2**60})),
    ]
    write_records(deployment, partition, [(b"run", valid), *malformed_records, (b"\xfe", None)])
    assert read_checkpoints(deployment.cluster, [partition])[partition] == {"run": valid}
    assert caplog.text.count("is not a checkpoint") == len(malformed_records)


def test_checkpoint_of_a_newer_format_stops_the_stage_unless_its_run_has_ended(deploy):
    deployment = deploy()
    newer = Checkpoint(format_version=2, run_id="run")
    older = Checkpoint(format_version=1, run_id="run", state=StageState(next_sequence=3))
    write_records(
        deployment, get_checkpoint_partition(deployment, "tiler"), [(b"run", newer), (b"run", older)]
    )
    with pytest.raises(MastheadError, match="run run has format 2; expected 1"):
        deployment.start_services(["tiler"])
    check_format(Checkpoint(format_version=2, run_id="run", end=End()), "topic")


def test_unfinished_run_keeps_its_checkpoint_through_a_long_outage(deploy):
    deployment = deploy()
    partition = get_checkpoint_partition(deployment, "tiler")
    records = []
    for run_id, age_days, end in [("ended", 3, End()), ("waiting", 3, None), ("abandoned", 31, None)]:
        update_time = {"seconds": int(time.time()) - age_days * 86_400}
        records.append(
            (run_id.encode(), Checkpoint(format_version=1, run_id=run_id, end=end, update_time=update_time))
        )
    write_records(deployment, partition, records)
    deployment.start_services(["tiler"])
    deployment.wait_until(lambda: len(read_checkpoints(deployment.cluster, [partition])[partition]) < 2)
    assert list(read_checkpoints(deployment.cluster, [partition])[partition]) == ["waiting"]


def test_recording_loses_nothing_after_ingests_checkpoint_is_overwritten(deploy, flight, embedded):
    deployment = deploy(player={"lease_s": 2, "max_segments_ahead": 3})
    for service in "ingest", "fuser":
        write_records(deployment, get_checkpoint_partition(deployment, service), [(b"other", b"\xff")])
    ingest, _ = deployment.start_services(["ingest"], STAGES)
    run = deployment.add_stream(flight, "north")
    deployment.wait_until(lambda: deployment.list_messages(TrackUpdate, run))
    ingest.stop(signal.SIGKILL)
    key = run.run_id.encode()  # The tombstone has the effect of compaction.
    write_records(deployment, get_checkpoint_partition(deployment, "ingest"), [(key, None), (key, b"\xff")])
    ingest.launch()

    deployment.wait_until(lambda: len(deployment.list_messages(TrackUpdate, run)) >= 15)
    assert deployment.list_messages(TrackUpdate, run)[14].header.epoch == 1
    assert normalize_messages(deployment.messages)[0][:15] == embedded[0][:15]


def test_recordings_continue_with_a_gap_after_their_queued_segments_expire(deploy, flight):
    deployment = deploy(player={"max_segments_ahead": 3})
    deployment.start_services(["ingest", *(stage for stage in STAGES if stage != "assist")])
    run, removed_run = deployment.add_stream(flight, "north"), deployment.add_stream(flight, "south")

    def count_queued_segments(each):
        statuses = deployment.list_messages(StreamStatus, each)
        return statuses[-1].waiting_segments.get("assist", 0) if statuses else 0

    deployment.wait_until(lambda: count_queued_segments(run) == count_queued_segments(removed_run) == 3)
    deployment.registry.remove_stream("south")
    progress_store, topics = deployment.cluster.progress_store, deployment.cluster.topics
    deployment.wait_until(lambda: progress_store.get_progress(removed_run.run_id).saved["detector"].ended)
    for partition in topics.list_partitions(topics.get_segment_topic("assist")):
        delete_records(deployment, partition)
    deployment.start_services(["assist"])

    deployment.wait_until(lambda: len(deployment.list_messages(TrackUpdate, run)) >= 6)
    first, *others = deployment.list_messages(TrackUpdate, run)
    assert (first.gap.cause, first.gap.start_s, first.gap.end_s) == (GAP_CAUSE_LOST, 0, pytest.approx(0.4))
    assert [update.header.sequence for update in others] == list(range(3, 3 + len(others)))
    assert [update.frames_analysed for update in others[:5]] == [3, 6, 9, 12, 15]
    assert "stalled" not in deployment.wait_for_end(removed_run).end.detail
    (final_update,) = deployment.list_messages(TrackUpdate, removed_run)
    assert (final_update.gap.cause, final_update.end.partial) == (GAP_CAUSE_LOST, True)
