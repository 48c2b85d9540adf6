"""The frame store on several real Redis servers."""

import signal
from collections import Counter
from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead_loadtest.local_cluster.servers import RedisServer
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.redis import frame_servers
from masthead_shared.redis.frame_servers import select_server
from masthead_shared.service_names import STAGES
from tests.integration.cluster.comparison import normalize_messages


@pytest.fixture
def shards(programs, tmp_path):
    with ExitStack() as stack:
        servers = [RedisServer(programs, tmp_path / name) for name in "abc"]
        for server in servers:
            stack.callback(server.stop, signal.SIGKILL)
            server.launch()
        yield {f"127.0.0.1:{server.port}": server for server in servers}


@given(st.permutations(["a:1", "b:1", "c:1", "d:1"]), st.text())
def test_adding_a_server_moves_runs_only_to_it(addresses, run_id):
    before, after = (
        select_server(run_id, tuple(addresses[:3])),
        select_server(run_id, tuple(reversed(addresses))),
    )
    assert after in (before, addresses[3])


def test_runs_spread_evenly():
    counts = Counter(select_server(f"{number:032x}", ("a:1", "b:1", "c:1", "d:1")) for number in range(2000))
    assert 440 < min(counts.values()) <= max(counts.values()) < 560


def test_recording_gives_the_same_tracks_and_uses_one_frame_server(deploy, shards, flight, embedded):
    deployment = deploy(redis={"frame_servers": ",".join(shards), "cache_megabytes": 0})
    deployment.start_services(["ingest", *STAGES])
    run = deployment.add_stream(flight, "north")
    assert not deployment.wait_for_end(run).end.partial
    assert normalize_messages(deployment.messages) == embedded
    servers = deployment.cluster.frame_servers
    used = [name for name, client in servers.clients.items() if "cmdstat_set" in client.info("commandstats")]
    assert used == [servers.get_address(run.run_id)]
    assert not any(client.dbsize() for client in servers.clients.values())


def test_server_outage_affects_only_its_runs_and_is_recoverable(deploy, shards, monkeypatch):
    monkeypatch.setattr(frame_servers, "_OUTAGE_TIMEOUT_S", 0.3)
    cluster = deploy(redis={"frame_servers": ",".join(shards), "cache_megabytes": 0}).cluster
    frame_buffers = {
        f"run{each}/0/0": FrameBuffer(np.full((4, 4), each, np.uint8), has_color=False) for each in range(60)
    }
    cluster.frame_store.put(frame_buffers)
    assert all(client.dbsize() for client in cluster.frame_servers.clients.values())
    assert not cluster.redis.keys(f"{cluster.settings.cluster.prefix}:frame:*")

    killed_address, server = next(iter(shards.items()))
    server.stop(signal.SIGKILL)
    values = [frame and frame.planes[0, 0] for frame in cluster.frame_store.get(list(frame_buffers))]
    addresses = [cluster.frame_servers.get_address(f"run{each}") for each in range(60)]
    assert values == [None if address == killed_address else each for each, address in enumerate(addresses)]

    server.launch()
    cluster.frame_store.put(frame_buffers)
    assert all(cluster.frame_store.get(list(frame_buffers)))
