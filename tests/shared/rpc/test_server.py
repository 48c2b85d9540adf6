"""The shared gRPC server: health, reflection, tokens and limits."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event
from types import SimpleNamespace

import numpy as np
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from masthead.client import Client, ClusterError
from masthead.settings import load_settings
from masthead_loadtest.polling import wait_until
from masthead_shared.errors import MastheadError
from masthead_shared.observability.metrics import serve_metrics
from masthead_shared.rpc.server import GrpcServer
from masthead_shared.rpc.settings import GrpcSettings
from masthead_shared.security.exposure import check_exposure, is_loopback
from masthead_shared.settings import ClusterSettings
from masthead_shared.stage import FrameRequirement
from tests.support.grpc_errors import expect_status
from tests.support.grpc_server import get_health, open_channel, run_server

GRAY_IMAGE = np.full((64, 64, 3), 90, np.uint8)


def create_tiler_stage(action):
    def process(jobs):
        action()
        return [job.segment for job in jobs]

    return {
        "tiler": SimpleNamespace(
            name="tiler", version="1", frame_requirement=FrameRequirement.NONE, process=process
        )
    }


def test_health_follows_each_services_worker_and_needs_no_token():
    worker = SimpleNamespace(name="tiler", healthy=True)
    with run_server(workers=[worker], token="5ecret", health_port=0) as rpc:
        assert get_health(rpc.port) == get_health(rpc.health_port, "masthead.v1.TilerService") == "SERVING"
        worker.healthy = False
        wait_until(lambda: get_health(rpc.health_port) == "NOT_SERVING")
        wait_until(lambda: get_health(rpc.port, "tiler") == "NOT_SERVING")
        assert get_health(rpc.port, "detector") == "SERVING"
        with Client(f"127.0.0.1:{rpc.health_port}") as client, expect_status("UNIMPLEMENTED"):
            client.tile(GRAY_IMAGE)


def test_reflection_lists_the_served_services():
    with run_server(["tiler", "scorer"]) as rpc, open_channel(rpc.port) as channel:
        get_health(rpc.port)
        database = ProtoReflectionDescriptorDatabase(channel)
        service_names = {name for name in database.get_services() if name.startswith("masthead")}
        assert service_names == {"masthead.v1.TilerService", "masthead.v1.ScorerService"}
        scorer = DescriptorPool(database).FindServiceByName("masthead.v1.ScorerService")
        assert scorer.methods_by_name["Search"].client_streaming


def test_every_call_needs_one_of_the_tokens():
    with run_server(token="new-5ecret", other_tokens=["old-5ecret"]) as rpc:
        for token in "new-5ecret", "old-5ecret":
            with rpc.create_client(token=token) as client:
                assert client.tile(GRAY_IMAGE).versions
        for token in None, "new-5ecre":
            with rpc.create_client(token=token) as client:
                with expect_status("UNAUTHENTICATED", "client.token"):
                    client.tile(GRAY_IMAGE)
                with expect_status("UNAUTHENTICATED"):
                    client.search([[1.0]])


@pytest.mark.parametrize("token", ["", "5ecret\n"])
def test_invalid_token_is_rejected_without_being_shown(token):
    with pytest.raises(MastheadError, match=r"grpc\.token") as raised:
        load_settings(overrides={"grpc": {"token": token}})
    assert "5ecret" not in str(raised.value)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "example.invalid"])
def test_no_listener_opens_beyond_loopback_without_authentication(host):
    with pytest.raises(MastheadError, match=r"grpc\.allow_unauthenticated"):
        GrpcServer(["tiler"], GrpcSettings(host=host, port=0))
    with pytest.raises(MastheadError, match="metrics_allow_unauthenticated"):
        serve_metrics(ClusterSettings(metrics_host=host))
    check_exposure("grpc.host", host, is_protected=True, resolution="")


def test_loopback_is_detected_by_address():
    assert all(map(is_loopback, ["127.0.0.1", "127.8.0.2", "::1", "[::1]", "localhost"]))
    assert not any(map(is_loopback, ["", "localhost.example.invalid", "127.0.0.1.example.invalid"]))


def test_port_in_use_is_not_shared():
    with run_server() as rpc, pytest.raises(MastheadError, match=r"grpc\.port: cannot listen"):
        GrpcServer(["tiler"], GrpcSettings(port=rpc.port))


def test_idle_streaming_calls_are_bounded_and_delay_nothing_else():
    with run_server(max_streaming_calls=2, max_busy_calls=1) as rpc, rpc.create_client() as client:

        def can_search():
            try:
                with client.search([[1.0]]):
                    return True
            except ClusterError:
                return False

        with ExitStack() as idle_calls:
            for _ in range(2):
                idle_calls.enter_context(client.search([[1.0]]))
            with expect_status("RESOURCE_EXHAUSTED", "max_streaming_calls"):
                client.search([[1.0]])
            assert client.tile(GRAY_IMAGE).versions
            assert get_health(rpc.port) == "SERVING"
        wait_until(can_search)


def test_call_whose_deadline_passes_while_it_waits_is_never_computed():
    started, release, calls = Event(), Event(), []
    blocking_stages = create_tiler_stage(lambda: (calls.append(1), started.set(), release.wait(60)))
    with (
        run_server(loaded_stages=blocking_stages, max_busy_calls=1) as rpc,
        ThreadPoolExecutor() as threads,
        rpc.create_client() as client,
    ):
        first = threads.submit(client.tile, GRAY_IMAGE)
        assert started.wait(60)
        with rpc.create_client(timeout_s=0.5) as short_timeout_client:
            with expect_status("DEADLINE_EXCEEDED"):
                short_timeout_client.tile(GRAY_IMAGE)
            with expect_status("DEADLINE_EXCEEDED"):
                short_timeout_client.search_picture(GRAY_IMAGE)
        Event().wait(0.5)
        release.set()
        assert first.result().versions
        client.tile(GRAY_IMAGE)
    assert len(calls) == 2


def test_stage_exception_is_logged_and_hidden_from_the_caller(caplog):
    with (
        run_server(loaded_stages=create_tiler_stage(lambda: {}["inner detail"])) as rpc,
        rpc.create_client() as client,
    ):
        with expect_status("INTERNAL") as raised:
            client.tile(GRAY_IMAGE)
        assert "inner detail" not in str(raised.value)
        assert "inner detail" in caplog.text


@pytest.mark.parametrize(
    "address", ["localhost", "http://127.0.0.1:1", "me:5ecret@127.0.0.1:1", "127.0.0.1:99999"]
)
def test_address_must_be_a_host_and_port(address):
    with pytest.raises(MastheadError, match="HOST:PORT") as raised:
        Client(address)
    assert "5ecret" not in str(raised.value)


def test_embedded_run_does_not_import_grpc():
    code = "import sys, masthead.cli.main, masthead.workflows.run, masthead.api; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not [name for name in modules.split() if "grpc" in name or name.startswith("masthead.remote")]
