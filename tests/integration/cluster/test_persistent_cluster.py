"""`make up`, `make down` and `make delete-cluster`."""

import signal
from contextlib import closing

import pytest

from masthead.settings import Settings
from masthead_ingest.cluster.registry import StreamRegistry
from masthead_loadtest.local_cluster.persistent_cluster import PersistentCluster
from masthead_loadtest.local_cluster.process import find_free_port
from masthead_shared.connection import ClusterConnection
from masthead_shared.v1.streams_pb2 import StreamRecord


@pytest.mark.slow
def test_data_and_logs_are_kept_until_the_cluster_is_deleted(programs, tmp_path):
    directory, kafka_port, redis_port = tmp_path / "cluster", find_free_port(), find_free_port()
    cluster = PersistentCluster(
        directory, kafka_port, redis_port, ["tiler"], {"grpc": {"port": 0}, "kafka": {"session_timeout_s": 2}}
    )
    settings = Settings(
        kafka={"servers": f"127.0.0.1:{kafka_port}"}, redis={"port": redis_port}, topics={"partitions": 1}
    )

    def call_registry(request):
        with (
            closing(ClusterConnection(settings)) as connection,
            closing(StreamRegistry(connection)) as registry,
        ):
            return request(registry)

    try:
        broker, _, services = cluster.start_processes(programs)
        record = call_registry(
            lambda registry: registry.add_stream(StreamRecord(stream="a", location="a.mp4"))
        )
        broker_pid, key = broker.process.pid, (directory / "encryption-key").read_text()
        cluster.stop_processes()
        broker, redis, services = cluster.start_processes(programs)
        assert broker.process.pid != broker_pid

        server_pids = broker.process.pid, redis.process.pid
        services.stop(signal.SIGKILL)
        crash_log = services.log_path.read_text()
        broker, redis, services = cluster.start_processes(programs)
        assert (broker.process.pid, redis.process.pid) == server_pids
        assert call_registry(StreamRegistry.list_streams) == [record]
        assert services.log_path.read_text().startswith(crash_log)
        assert (directory / "encryption-key").read_text() == key
    finally:
        cluster.delete_data()
    assert not directory.exists()
