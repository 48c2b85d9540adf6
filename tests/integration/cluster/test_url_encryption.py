"""Camera credentials in the streams topic."""

from contextlib import closing

import pytest

from masthead_ingest.cluster.url_cipher import UrlCipher
from masthead_shared.errors import MastheadError
from masthead_shared.kafka.clients import read_to_end
from masthead_shared.kafka.table import CompactedTable
from masthead_shared.v1.streams_pb2 import StreamRecord

URL = "rtsp://pilot:5ecret@camera.invalid:8554/5ecret-key?token=5ecret"


def read_stream_values(cluster):
    partitions = cluster.topics.list_partitions(cluster.topics.streams)
    with closing(cluster.create_consumer()) as consumer:
        consumer.assign(partitions)
        return [record.value for record in read_to_end(consumer, partitions)]


def start_replica(cluster):
    cipher = UrlCipher(cluster)
    cipher.synchronize_keys()
    return cipher


def test_url_is_encrypted_by_default_and_a_replica_restores_the_key_that_redis_lost(deploy):
    deployment = deploy()
    cluster, redis_key = deployment.cluster, f"{deployment.settings.cluster.prefix}:url-keys"
    record = deployment.registry.add_stream(StreamRecord(stream="north", location=URL))
    deployment.registry.remove_stream("north")
    assert [b"5ecret" in value for value in read_stream_values(cluster)] == [False, False]
    assert record.location == "rtsp://camera.invalid:8554/***"

    surviving_replica = start_replica(cluster)
    assert cluster.redis.delete(redis_key) == 1
    with pytest.raises(MastheadError, match=r"cluster\.encryption_key, and add the stream again"):
        start_replica(cluster).decrypt_location(record)
    surviving_replica.synchronize_keys()
    assert start_replica(cluster).decrypt_location(record) == URL


def test_configured_key_is_not_stored_in_redis(deploy):
    deployment = deploy(cluster={"encryption_key": "k" * 16})
    record = deployment.registry.add_stream(StreamRecord(stream="north", location=URL))
    assert start_replica(deployment.cluster).decrypt_location(record) == URL
    assert deployment.cluster.redis.keys(f"{deployment.settings.cluster.prefix}:*") == []


def test_unencrypted_record_of_version_1_is_read_and_redacted_on_removal(deploy):
    deployment = deploy()
    cluster = deployment.cluster
    with closing(CompactedTable(cluster, cluster.topics.streams, StreamRecord)) as table:
        table.write("run", StreamRecord(format_version=1, stream="north", run_id="run", location=URL))
    assert start_replica(cluster).decrypt_location(deployment.registry.find_stream("north")) == URL
    deployment.registry.remove_stream("north")
    assert b"5ecret" not in read_stream_values(cluster)[-1]
