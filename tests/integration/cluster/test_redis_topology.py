"""Redis servers that are not, or stop being, a standalone primary."""

import socket
from contextlib import ExitStack

import pytest
from redis import Redis, RedisError

from masthead_loadtest.local_cluster.process import find_free_port
from masthead_loadtest.local_cluster.servers import RedisServer
from masthead_shared.errors import MastheadError
from masthead_shared.redis.client import connect_redis
from masthead_shared.redis.settings import RedisSettings


@pytest.fixture
def start_redis(programs, tmp_path_factory):
    with ExitStack() as cleanup:

        def start_server(*options):
            server = RedisServer(programs, tmp_path_factory.mktemp("redis"), options=options)
            cleanup.callback(server.stop, timeout_s=0)
            server.launch()
            return server

        yield start_server


WRITES = {
    "command": lambda client: client.set("key", 1),
    "pipeline": lambda client: client.pipeline(transaction=False).set("key", 1).get("key").execute(),
    "transaction": lambda client: client.pipeline().set("key", 1).execute(),
    "script": lambda client: client.register_script("redis.call('SET', KEYS[1], 1)")(["key"]),
}


@pytest.mark.parametrize("write_key", WRITES.values(), ids=WRITES)
def test_client_reconnects_to_the_new_primary_after_a_failover(start_redis, monkeypatch, write_key):
    old, new = start_redis(), start_redis()
    primary, resolve_address = old, socket.getaddrinfo
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, port, *rest: resolve_address(
            "127.0.0.1", primary.port if host == "redis" else port, *rest
        ),
    )
    with connect_redis(RedisSettings(host="redis"), timeout_s=5) as client:
        pool = client.connection_pool
        connections = [pool.get_connection() for _ in range(3)]
        for connection in connections:
            pool.release(connection)
        client.replicaof("127.0.0.1", new.port)
        primary = new
        with pytest.raises(RedisError, match="read-only replica"):
            write_key(client)
        assert [connection.is_connected for connection in connections] == [False] * 3
        write_key(client)
    with Redis("127.0.0.1", new.port) as direct_client:
        assert direct_client.get("key") == b"1"


def test_cluster_mode_is_rejected_without_waiting(start_redis):
    server = start_redis("--cluster-enabled", "yes", "--cluster-port", str(find_free_port()))
    with pytest.raises(MastheadError, match="runs in cluster mode"):
        connect_redis(RedisSettings(port=server.port), timeout_s=600)


def test_replica_is_rejected(start_redis):
    server = start_redis("--replicaof", "127.0.0.1", str(start_redis().port))
    with pytest.raises(MastheadError, match="is a read-only replica"):
        connect_redis(RedisSettings(port=server.port), timeout_s=0)
