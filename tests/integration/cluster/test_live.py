import signal
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from itertools import pairwise

import pytest
from grpc import StatusCode

from masthead.client import Client, ClusterError
from masthead_loadtest.local_cluster.media_server import SimulatedCamera
from masthead_shared.service_names import STAGES
from masthead_shared.v1.header_pb2 import GAP_CAUSE_OUTAGE
from masthead_shared.v1.streams_pb2 import STREAM_STATE_LOOKING, StreamStatus
from masthead_shared.v1.tracks_pb2 import TrackUpdate
from tests.support.flights import create_looping_image_source
from tests.support.live_sources import build_media_server

pytestmark = pytest.mark.slow
SETTINGS = {
    "sources": {"allowed_url_schemes": ["rtsp"], "allowed_hosts": ["127.0.0.1"]},
    "player": {"max_listed_streams": 1, "lease_s": 3},
}
HOVER_TELEMETRY = {"latitude": 54.5, "longitude": 10.25, "height_m": 30, "pitch_deg": 90}


def test_live_stream_survives_server_and_ingest_crashes_and_accepts_telemetry(deploy, tmp_path):
    deployment, server = deploy(**SETTINGS), build_media_server(tmp_path / "mediamtx", login="pilot:5ecret")
    *ingests, _ = deployment.start_services(["ingest"], ["ingest"], STAGES)
    url = server.get_url("rtsp", "5ecret-key")
    with ExitStack() as cleanup:
        cleanup.callback(server.stop, signal.SIGKILL)
        camera = cleanup.enter_context(closing(SimulatedCamera(url, create_looping_image_source(), fps=10)))
        clients = [cleanup.enter_context(Client(ingest.address)) for ingest in ingests]
        run = clients[0].add_stream("drone", location=url.replace("//", "//pilot:5ecret@")).record

        def get_updates():
            return deployment.list_messages(TrackUpdate, run)

        def get_statuses():
            return deployment.list_messages(StreamStatus, run)

        def get_swimmer_ids(since=0):
            events = [event for update in get_updates()[since:] for event in update.events if event.points]
            return {event.track_id for event in events if abs(event.points[-1].box.x - 212) < 25}

        def has_telemetry():
            non_owner_client.push_telemetry("drone", time=datetime.now(UTC), **HOVER_TELEMETRY)
            return get_updates()[-1].header.telemetry.latitude == HOVER_TELEMETRY["latitude"]

        deployment.wait_until(lambda: len(get_updates()) > 1 and "refused" in get_statuses()[-1].detail)
        server.launch()
        deployment.wait_until(lambda: get_swimmer_ids() and get_statuses()[-1].state == STREAM_STATE_LOOKING)
        owner_index = next(
            number for number, ingest in enumerate(ingests) if "playing from" in ingest.read_output()
        )
        non_owner_client = clients[1 - owner_index]
        deployment.wait_until(has_telemetry)

        for code, call in [
            (StatusCode.RESOURCE_EXHAUSTED, lambda: non_owner_client.add_stream("more", location=url)),
            (StatusCode.NOT_FOUND, lambda: non_owner_client.push_telemetry("other", **HOVER_TELEMETRY)),
            (
                StatusCode.INVALID_ARGUMENT,
                lambda: non_owner_client.push_telemetry("drone", latitude=float("nan")),
            ),
            (
                StatusCode.INVALID_ARGUMENT,
                lambda: non_owner_client.push_telemetry("drone", time=datetime(2001, 1, 1)),
            ),
        ]:
            with pytest.raises(ClusterError) as raised:
                call()
            assert raised.value.code is code

        camera.size = 960, 540
        server.stop(signal.SIGKILL)
        deployment.wait_until(lambda: "connection" in get_statuses()[-1].detail)
        ingests[owner_index].stop(signal.SIGKILL)
        server.launch()
        deployment.wait_until(lambda: get_updates()[-1].header.epoch == 1)
        failover_index = len(get_updates())
        deployment.wait_until(lambda: get_swimmer_ids(failover_index))
        non_owner_client.remove_stream("drone")
        final_status = deployment.wait_for_end(run)

    assert len(get_swimmer_ids()) == 1
    assert [update.header.sequence for update in get_updates()] == list(range(len(get_updates())))
    assert all(earlier.header.time_s <= later.header.time_s for earlier, later in pairwise(get_updates()))
    first = next(update for update in get_updates() if update.header.epoch == 1)
    assert (first.gap.cause, first.gap.start_s) == (GAP_CAUSE_OUTAGE, first.header.time_s)
    last = get_updates()[-1].header
    assert last.width == 640
    assert abs((last.ingest_time - last.capture_time).total_seconds()) < 5
    assert not any([final_status.replay, *(update.header.replay for update in get_updates())])
    published = [message.SerializeToString() for message in [run, *deployment.messages]]
    logs = [process.read_output().encode() for process in deployment.processes]
    assert not any(b"5ecret" in content for content in published + logs)
