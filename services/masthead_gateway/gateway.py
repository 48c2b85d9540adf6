"""The gateway worker: runs the HTTP server, the feeds' senders, the journal writer and any consumers."""

import logging
import socket
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from threading import Event

import uvicorn

from masthead_gateway.access import Authenticator
from masthead_gateway.api import build_app
from masthead_gateway.feeds.cot_sender import CotSender
from masthead_gateway.feeds.webhook import WebhookSender
from masthead_gateway.routes.dependencies import ApiContext
from masthead_gateway.settings import CotSettings, GatewaySettings
from masthead_shared.errors import MastheadError
from masthead_shared.security.exposure import check_exposure
from masthead_shared.security.tls import load_tls_context

Task = Callable[[Event], None]
"""A function that runs on its own thread until the event is set."""

SAVE_POLL_INTERVAL_S, COMPACTION_INTERVAL_S = 0.5, 60.0
_log = logging.getLogger(__name__)


class Gateway:
    name = "gateway"

    def __init__(self, context: ApiContext, cot: CotSettings, consumers: Sequence[Task] = ()) -> None:
        """Bind the port immediately. `consumers` are tasks that apply messages to `context.state`."""
        settings, state = context.settings, context.state
        self._state, self._journal, self._shutdown = state, context.journal, context.shutdown
        self._tasks = [self._run_server, self._run_save_loop, *consumers]
        if cot.destination:
            self._tasks.append(CotSender(cot, state).run)
        if settings.webhook_url:
            self._tasks.append(WebhookSender(settings.webhook_url, settings.webhook_token, state).run)
        authenticator = Authenticator(settings)
        token = authenticator.generated_token
        self._server = uvicorn.Server(_build_server_config(build_app(context, authenticator), settings))
        self._socket = _create_server_socket(settings, has_authentication=token is None)
        self.port: int = self._socket.getsockname()[1]
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self.url = f"{'https' if settings.tls_certificate_file else 'http'}://{host}:{self.port}/"
        self.link = f"{self.url}#token={token}" if token else self.url
        """`url` with the generated token, if any, in the fragment, which browsers do not send to a server."""

    @property
    def healthy(self) -> bool:
        return self._server.started and not self._shutdown.is_set()

    def run(self, stop: Event) -> None:
        with self._socket, ThreadPoolExecutor(len(self._tasks), "masthead-gateway") as executor:
            futures = [executor.submit(task, self._shutdown) for task in self._tasks]
            while not stop.is_set() and not wait(futures, 0.1, FIRST_COMPLETED).done:
                pass
            self._shutdown.set()
            self._server.should_exit = True
        for future in futures:
            future.result()

    def _run_server(self, _: Event) -> None:
        self._server.run([self._socket])

    def _run_save_loop(self, stop: Event) -> None:
        is_stopping = has_failed = False
        compaction_due_s = 0.0
        while not is_stopping:
            is_stopping = stop.wait(SAVE_POLL_INTERVAL_S)
            if self._state.catching_up:
                continue
            try:
                if entries := self._state.list_unsaved_entries():
                    self._journal.save(entries)
                    has_failed = False
                if time.monotonic() >= compaction_due_s:
                    compaction_due_s = time.monotonic() + COMPACTION_INTERVAL_S
                    self._journal.compact()
            except MastheadError as error:
                if not has_failed:
                    _log.warning("Saving to the journal failed, and will be retried: %s", error)
                has_failed = True


def _build_server_config(app: Callable[..., object], settings: GatewaySettings) -> uvicorn.Config:
    if settings.tls_certificate_file:
        load_tls_context("gateway", None, settings.tls_certificate_file, settings.tls_key_file)
    return uvicorn.Config(
        app,
        interface="asgi3",
        loop="asyncio",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
        ssl_certfile=settings.tls_certificate_file,
        ssl_keyfile=settings.tls_key_file,
    )


def _create_server_socket(settings: GatewaySettings, *, has_authentication: bool) -> socket.socket:
    resolution = "Set gateway.operator_tokens, or gateway.proxy_secret behind a proxy that signs users in."
    check_exposure("gateway.host", settings.host, is_protected=has_authentication, resolution=resolution)
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise MastheadError(
            f"The console cannot listen on {settings.host}:{settings.port}: {error.strerror}. "
            "Set gateway.port (MASTHEAD_GATEWAY__PORT) or gateway.host."
        ) from error
