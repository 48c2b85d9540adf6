"""Topics, the registry, feeds and frames, on the real servers and without services."""

import statistics
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest
from kafka.errors import PolicyViolationError

from masthead.settings import Settings
from masthead_ingest.cluster.registry import NoSuchStreamError, StreamExistsError, StreamRegistry
from masthead_ingest.cluster.retained_frames import RetainedFrames
from masthead_shared.errors import MastheadError
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.kafka.clients import create_admin_client
from masthead_shared.kafka.feed import Feed
from masthead_shared.kafka.topics import Topics
from masthead_shared.v1.header_pb2 import Header
from masthead_shared.v1.segment_pb2 import FrameRef, Segment
from masthead_shared.v1.streams_pb2 import StreamRecord
from masthead_shared.v1.tracks_pb2 import TrackUpdate


@pytest.mark.parametrize(
    ("name", "existing_topic", "topic_settings", "expected_message"),
    [
        ("other", {}, {"create": False}, "tracks.*: no such topics"),
        ("streams", {"configs": {"cleanup.policy": "delete"}}, {}, "streams: cleanup.policy is delete"),
        ("tracks", {"configs": {"cleanup.policy": "compact"}}, {}, "tracks: cleanup.policy is compact"),
        ("alerts", {"configs": {"max.message.bytes": "1000"}}, {}, "alerts: max.message.bytes is 1000"),
        ("status", {"configs": {"compression.type": "lz4"}}, {}, "status: compression.type is lz4"),
        ("segments.fuser", {"num_partitions": 3}, {}, "checkpoints.fuser: is not partitioned like"),
    ],
)
def test_existing_topic_that_would_lose_data_is_rejected(
    broker, name, existing_topic, topic_settings, expected_message
):
    prefix = uuid.uuid4().hex
    settings = Settings.model_validate(
        {
            "cluster": {"prefix": prefix},
            "kafka": {"servers": broker.address},
            "topics": {"partitions": 1, **topic_settings},
        }
    )
    with closing(create_admin_client(settings)) as admin:
        admin.create_topics({f"{prefix}.{name}": existing_topic}, wait_for_metadata=True)
        with pytest.raises(MastheadError, match=expected_message):
            Topics(settings).ensure_topics(admin)


def test_topics_are_created_without_the_configuration_that_a_managed_service_rejects(broker, monkeypatch):
    settings = Settings(
        cluster={"prefix": uuid.uuid4().hex}, kafka={"servers": broker.address}, topics={"partitions": 1}
    )
    with closing(create_admin_client(settings)) as admin:
        create_topics, editable_configs = (
            admin.create_topics,
            {"cleanup.policy", "max.message.bytes", "retention.ms"},
        )

        def enforce_policy(request):
            accepted = {
                name: topic for name, topic in request.items() if topic["configs"].keys() <= editable_configs
            }
            if accepted != request:
                raise PolicyViolationError
            create_topics(accepted)

        monkeypatch.setattr(admin, "create_topics", enforce_policy)
        (topics := Topics(settings)).ensure_topics(admin)
        assert set(topics.list_names()) <= set(admin.list_topics())
    assert len(topics.list_names()) == 21  # as docs/topics.md states


def test_every_replica_sees_streams_added_and_removed(deploy):
    deployment = deploy()
    one = deployment.registry
    with closing(StreamRegistry(deployment.cluster)) as other:
        north = one.add_stream(StreamRecord(stream="north", location="a.mp4"))
        assert other.list_streams() == [north]
        with pytest.raises(StreamExistsError):
            other.add_stream(StreamRecord(stream="north", location="b.mp4"))
        assert other.remove_stream("north").run_id == north.run_id
        with pytest.raises(NoSuchStreamError):
            one.remove_stream("north")
        again = one.add_stream(StreamRecord(stream="north", location="a.mp4"))
        assert again.run_id != north.run_id
        other.delete_run(north.run_id)
        assert one.list_streams() == [again]

        with ThreadPoolExecutor() as pool:
            race = [
                pool.submit(each.add_stream, StreamRecord(stream="south", location="a"))
                for each in [one, other] * 3
            ]
        (winner,) = [attempt.result() for attempt in race if not attempt.exception()]
        assert one.list_streams() == [again, winner]

    for fields in {"stream": ""}, {"stream": "a\nb"}, {"fps": float("nan")}, {"location": "x" * 9000}:
        with pytest.raises(MastheadError):
            one.add_stream(StreamRecord(**{"stream": "east", "location": "a.mp4", **fields}))


def test_feed_starts_at_the_requested_position_and_drops_duplicates(deploy):
    cluster = deploy().cluster

    def publish_updates(stream, *ids):
        producer = cluster.create_producer()
        for each in ids:
            value = TrackUpdate(id=each).SerializeToString()
            producer.send(cluster.topics.get_partition(cluster.topics.tracks, stream), stream, value)
        producer.flush()

    def read_ids(start, stream="north"):
        with closing(Feed(cluster, [TrackUpdate], stream=stream, start=start)) as feed:
            return [update.id for update in feed.catch_up()], feed.position

    publish_updates("north", "a", "b", "a")
    _, position = read_ids("earliest")
    between = datetime.now(UTC)
    with closing(Feed(cluster, [TrackUpdate], stream="north")) as latest:
        publish_updates("north", "c")
        for stream in "stuvw":
            publish_updates(stream, stream)
        assert [update.id for update in latest.catch_up()] == ["c"]
    assert read_ids("earliest")[0] == ["a", "b", "c"]
    assert read_ids(position)[0] == read_ids(between)[0] == ["c"]
    assert sorted(read_ids(between, stream=None)[0]) == list("cstuvw")


def test_frames_round_trip_and_are_retained_while_referenced(deploy):
    cluster = deploy(redis={"cache_megabytes": 0}).cluster
    random = np.random.default_rng(0)
    frame_buffers = {
        key: FrameBuffer(random.integers(0, 256, (48, 70), np.uint8)[:, :64], has_color=key in "bdf")
        for key in "abcdef"
    }

    def get_stored_keys():
        return "".join(
            key
            for key, frame in zip(frame_buffers, cluster.frame_store.get(list(frame_buffers)), strict=True)
            if frame
        )

    held = RetainedFrames(cluster, "run")
    for sequence, (earlier, frames) in enumerate([("", "ab"), ("b", "cd"), ("d", "ef")]):
        segment = Segment(
            header=Header(sequence=sequence),
            earlier=[FrameRef(key=key) for key in earlier],
            frames=[FrameRef(key=key) for key in frames],
        )
        held.store_frames(segment, {key: frame_buffers[key] for key in frames})
    for stored, original in zip(
        cluster.frame_store.get(list(frame_buffers)), frame_buffers.values(), strict=True
    ):
        assert stored.has_color == original.has_color
        assert np.array_equal(stored.planes, original.planes)

    held.release_before(1)
    assert get_stored_keys() == "bcdef"
    held.release_before(3)
    assert get_stored_keys() == "def"
    held.detach_frames()
    RetainedFrames(cluster, "run").release_all()
    assert get_stored_keys() == ""


def test_partition_omitted_from_a_fetch_is_read_promptly(deploy):
    cluster = deploy().cluster
    busy, idle = cluster.topics.list_partitions(cluster.topics.tracks)
    producer, delays_s = cluster.create_producer(), []
    with closing(cluster.create_consumer()) as consumer:
        consumer.assign([busy, idle])
        for value in b"1", b"2", b"3", b"4", b"5":
            producer.send(busy, "key", b"warm-up")
            assert consumer.poll(10_000)
            # Reproduces the result of kafka-python's race: a pending fetch of only the idle partition.
            consumer.pause(busy)
            producer.send(busy, "key", value)
            producer.flush()
            time.sleep(0.15)  # any pending fetch returns
            consumer.poll(0)
            consumer.resume(busy)
            start_s = time.monotonic()
            assert [record.value for record in consumer.poll(5000)[busy]] == [value]
            delays_s.append(time.monotonic() - start_s)
    assert statistics.median(delays_s) < 0.3  # kafka-python's default would take 0.5 s
