"""Real servers on loopback: MediaMTX, and an HTTP server with a handler for each test."""

import signal
from contextlib import ExitStack, closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from masthead_loadtest.local_cluster.media_server import SimulatedCamera
from tests.support.clips import render_frame
from tests.support.live_sources import BackgroundReader, build_media_server


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def create_media_server(tmp_path, cleanup):
    """A factory of servers that are not launched yet."""

    def create_server(**options):
        server = build_media_server(tmp_path / "mediamtx", **options)
        cleanup.callback(server.stop, signal.SIGKILL)
        return server

    return create_server


@pytest.fixture
def start_camera(cleanup):
    return lambda url, get_image=render_frame, **options: cleanup.enter_context(
        closing(SimulatedCamera(url, get_image, **options))
    )


@pytest.fixture
def start_reader(cleanup):
    return lambda url, **settings: cleanup.enter_context(closing(BackgroundReader(url, **settings)))


@pytest.fixture
def start_http_server(cleanup):
    """A factory of servers that pass each request to a function, with `.url` and the requested `.paths`."""

    def create_server(handle_request, tls_context=None):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server.paths.append(self.path)
                with suppress(ConnectionError):
                    handle_request(self)

            def reply(self, body=b"", status=200, **headers):
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name.replace("_", "-"), str(value))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        server.paths, server.url = (
            [],
            f"{'https' if tls_context else 'http'}://127.0.0.1:{server.server_port}",
        )
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        cleanup.callback(server.server_close)
        cleanup.callback(server.shutdown)
        return server

    return create_server
