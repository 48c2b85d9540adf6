"""No message blocks a stage, and no late duplicate restarts a run."""

import signal
import sys

from google.protobuf.timestamp_pb2 import Timestamp
from PIL import Image

from masthead.client import Client
from masthead_shared.runners.kafka_processor import serialize_output
from masthead_shared.service_names import STAGES
from masthead_shared.v1.dead_letter_pb2 import (
    DEAD_LETTER_REASON_CRASHED,
    DEAD_LETTER_REASON_MALFORMED,
    DEAD_LETTER_REASON_OVERSIZED,
    DeadLetter,
)
from masthead_shared.v1.header_pb2 import GAP_CAUSE_FAILED, End, Header
from masthead_shared.v1.segment_pb2 import FrameRef, Segment
from masthead_shared.v1.tracks_pb2 import TrackEvent, TrackUpdate
from tests.integration.cluster import crashing_tiler


def serialize_segment(sequence, run_id="run", format_version=1, ingest_time=None, **fields):
    header = Header(
        format_version=format_version,
        stream="north",
        run_id=run_id,
        sequence=sequence,
        time_s=sequence,
        replay=True,
        ingest_time=ingest_time,
        width=640,
        height=360,
    )
    return Segment(header=header, **fields).SerializeToString()


def send_to_fuser(deployment, *values):
    topics, producer = deployment.cluster.topics, deployment.cluster.create_producer()
    for value in values:
        producer.send(topics.get_partition(topics.get_segment_topic("fuser"), "north"), "north", value)
    producer.flush()


def test_malformed_and_oversized_messages_become_dead_letters_and_block_nothing(deploy):
    deployment = deploy()
    deployment.start_services(["fuser"], settings={"topics": {"max_message_bytes": 20_000}})
    malformed = [
        b"\xff\xff not protobuf",
        b"",
        None,
        serialize_segment(0, format_version=2),
        serialize_segment(0, run_id=""),
    ]
    malformed.append(serialize_segment(0, ingest_time=Timestamp(nanos=-1)))
    oversized = serialize_segment(1, frames=[FrameRef(key="k" * 30_000)])
    send_to_fuser(deployment, *malformed, serialize_segment(0), oversized, serialize_segment(2, end=End()))

    deployment.wait_until(
        lambda: (
            len(deployment.list_messages(TrackUpdate)) == 3 and len(deployment.list_messages(DeadLetter)) == 7
        )
    )
    *malformed_letters, too_large = deployment.list_messages(DeadLetter)
    assert [letter.payload for letter in malformed_letters] == [value or b"" for value in malformed]
    assert {letter.reason for letter in malformed_letters} == {DEAD_LETTER_REASON_MALFORMED}
    assert malformed_letters[3].detail == "format_version is 2; expected 1"
    assert (too_large.reason, too_large.sequence) == (DEAD_LETTER_REASON_OVERSIZED, 1)
    assert (len(too_large.payload), too_large.payload_bytes) == (10_000, len(oversized))
    gap = deployment.list_messages(TrackUpdate)[1].gap
    assert (gap.cause, gap.start_s, gap.end_s, gap.frames) == (GAP_CAUSE_FAILED, 0, 1, 1)


def test_segments_that_crash_a_stage_become_dead_letters_and_gaps(deploy, flight):
    deployment = deploy(worker={"max_attempts": 2})
    deployment.start_services(["ingest", *STAGES[1:]])
    tiler = deployment.create_process("tiler")
    tiler.command = [sys.executable, crashing_tiler.__file__, "serve", "tiler"]
    run = deployment.add_stream(flight, "north")
    start_count = 0
    while len(deployment.list_messages(TrackUpdate, run)) < 20:
        tiler.launch(wait=False)
        start_count += 1
        deployment.wait_until(
            lambda: tiler.process is None or len(deployment.list_messages(TrackUpdate, run)) >= 20
        )
        assert start_count <= 3
    deployment.catch_up()

    letters = [
        (letter.sequence, letter.reason, letter.detail)
        for letter in deployment.list_messages(DeadLetter, run)
    ]
    assert [letter[:2] for letter in letters] == [
        (crashing_tiler.EXCEPTION_SEQUENCE, DEAD_LETTER_REASON_CRASHED),
        (crashing_tiler.KILL_SEQUENCE, DEAD_LETTER_REASON_CRASHED),
        (crashing_tiler.OVERSIZED_SEQUENCE, DEAD_LETTER_REASON_OVERSIZED),
    ]
    assert "injected failure" in letters[0][2]
    assert "the process exited" in letters[1][2]
    updates = deployment.list_messages(TrackUpdate, run)
    gaps = {update.header.sequence: update.gap.cause for update in updates if update.HasField("gap")}
    assert gaps == {sequence: GAP_CAUSE_FAILED for sequence, *_ in letters}


def test_oversized_segment_becomes_a_gap_without_stopping_ingest(deploy, tmp_path):
    (frames := tmp_path / "frames").mkdir()
    for number in range(3):
        Image.effect_noise((320, 180), 20).save(frames / f"{number}.png")
    (detections := tmp_path / "det.txt").write_text("2,-1,10,10,20,20,1\n" * 1000)
    deployment = deploy(topics={"max_message_bytes": 20_000})
    (process,) = deployment.start_services(["ingest", *STAGES])
    with Client(process.address) as client, client.upload(frames, detections=detections) as upload_id:
        run = client.add_stream("north", upload_id=upload_id, fps=10).record

    assert not deployment.wait_for_end(run, timeout_s=60).end.partial
    updates = deployment.list_messages(TrackUpdate, run)
    assert [update.gap.cause for update in updates] == [0, GAP_CAUSE_FAILED, 0, 0]
    assert "topics.max_message_bytes" in updates[1].gap.detail


def test_oversized_update_drops_thumbnails_and_keeps_tracks():
    def get_thumbnail_sizes(track_count):
        events = [TrackEvent(number=number, picture_jpeg=bytes(4000)) for number in range(track_count)]
        update = TrackUpdate.FromString(serialize_output(TrackUpdate(events=events), 1_000_000))
        return [len(event.picture_jpeg) for event in update.events]

    assert get_thumbnail_sizes(100) == [4000] * 100
    assert get_thumbnail_sizes(300) == [0] * 300


def test_late_duplicates_do_not_restart_an_ended_run(deploy):
    deployment = deploy()
    (fuser,) = deployment.start_services(["fuser"])
    send_to_fuser(deployment, serialize_segment(0), serialize_segment(1, end=End()))
    deployment.wait_until(lambda: deployment.cluster.progress_store.get_progress("run").saved["fuser"].ended)
    fuser.stop(signal.SIGKILL)
    send_to_fuser(
        deployment,
        serialize_segment(0),
        serialize_segment(1),
        serialize_segment(2),
        serialize_segment(0, run_id="next", end=End()),
    )
    fuser.launch()
    deployment.wait_until(lambda: deployment.cluster.progress_store.get_progress("next").saved["fuser"].ended)

    topics = deployment.cluster.topics
    consumer = deployment.cluster.create_consumer()
    assert sum(consumer.end_offsets(topics.list_partitions(topics.tracks)).values()) == 3
    consumer.close()
