"""A real gateway on loopback, with an HTTP client."""

from contextlib import ExitStack
from threading import Event

import httpx

from masthead.console import Console, serve_console
from masthead.settings import Settings

OPERATOR, SECOND_OPERATOR, VIEWER = "ana:" + "a" * 16, "ben:" + "b" * 16, "v" * 16
TOKENS = {"operator_tokens": [OPERATOR, SECOND_OPERATOR], "viewer_tokens": [VIEWER]}
MARKUP = "=1+1\"'><img src=x onerror=document.body.dataset.hacked=1>&amp;]]>"
TIMEOUT_S = 60


class GatewayHarness:
    def __init__(self, directory, gateway=None, **sections):
        self.directory, self.port = directory, 0
        self.sections = sections | {"gateway": TOKENS | (gateway or {})}
        self._stack = ExitStack()
        self.start()

    def start(self):
        """Start the gateway. A restart reuses the previous port."""
        sections = self.sections | {"gateway": self.sections["gateway"] | {"port": self.port}}
        self.console: Console = self._stack.enter_context(
            serve_console(Settings.model_validate(sections), self.directory, Event())
        )
        self.url = self.console.link.partition("#")[0]
        self.port = httpx.URL(self.url).port
        self.api = self._stack.enter_context(create_http_client(self.url, OPERATOR))

    def stop(self):
        self._stack.close()

    def publish(self, *messages):
        for message in messages:
            self.console.handle_message(message)

    def get_snapshot(self):
        return self.api.get("snapshot").raise_for_status().json()

    def put_verdict(self, alert, decision, **fields):
        self.api.put(f"alerts/{alert.id}/verdict", json={"decision": decision, **fields}).raise_for_status()


def create_http_client(url, token):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(
        base_url=f"{url}api/v1/", headers=headers, timeout=TIMEOUT_S, trust_env=False, verify=False
    )
