from importlib import import_module
from threading import Event, Thread

import grpc
import pytest

from masthead_shared.rpc.server import GrpcServer
from masthead_shared.rpc.settings import GRPC_SERVICE_NAMES, GrpcSettings
from tests.support.grpc_server import open_channel

SERVICES = [
    service
    for name in GRPC_SERVICE_NAMES
    for service in import_module(
        f"masthead_shared.v1.{name}_service_pb2"
    ).DESCRIPTOR.services_by_name.values()
]
METHOD_NAMES = [method.name for service in SERVICES for method in service.methods]


def call_every_method(sent_token, **grpc_settings):
    """Return the status code of each method, on a server whose handlers always succeed."""
    rpc, stop = GrpcServer(GRPC_SERVICE_NAMES, GrpcSettings(port=0, **grpc_settings)), Event()
    handler = grpc.unary_unary_rpc_method_handler(lambda request, context: b"")
    for service in SERVICES:
        handlers = dict.fromkeys(service.methods_by_name, handler)
        rpc.server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(service.full_name, handlers)]
        )
    (thread := Thread(target=rpc.run, args=[stop])).start()
    try:
        with open_channel(rpc.port) as channel:
            options = {
                "metadata": [("authorization", f"Bearer {sent_token}")],
                "wait_for_ready": True,
                "timeout": 30,
            }
            return {
                method.name: channel.unary_unary(f"/{service.full_name}/{method.name}")
                .future(b"", **options)
                .code()
                for service in SERVICES
                for method in service.methods
            }
    finally:
        stop.set()
        thread.join()


def test_read_only_token_may_only_list_and_watch():
    expected = dict.fromkeys(METHOD_NAMES, grpc.StatusCode.PERMISSION_DENIED)
    expected |= dict.fromkeys(["ListStreams", "Watch", "ListTracks", "StreamTracks"], grpc.StatusCode.OK)
    assert call_every_method("viewer", token="admin", read_only_tokens=["viewer"]) == expected


@pytest.mark.parametrize(
    ("full_token", "expected_code"), [("admin", grpc.StatusCode.OK), (None, grpc.StatusCode.UNAUTHENTICATED)]
)
def test_other_tokens_are_still_checked(full_token, expected_code):
    codes = call_every_method("admin", token=full_token, read_only_tokens=["viewer"])
    assert codes == dict.fromkeys(METHOD_NAMES, expected_code)
