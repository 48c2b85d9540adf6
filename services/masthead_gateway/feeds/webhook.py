"""Posts each alert to an HTTP endpoint, at least once."""

import logging
import ssl
import time
from threading import Event
from urllib.parse import quote

import httpx
from pydantic import SecretStr

from masthead_gateway.schemas import AlertSchema, ChangesSchema, WebhookSchema
from masthead_gateway.state.store import GatewayState

POLL_INTERVAL_S, RETRY_INTERVAL_S, REQUEST_TIMEOUT_S = 0.1, 2.0, 5.0
_log = logging.getLogger(__name__)


class WebhookSender:
    """Undelivered alerts are retried while the state lists them, so the backlog is bounded by the state."""

    def __init__(self, url: SecretStr, token: SecretStr | None, state: GatewayState) -> None:
        self._url, self._state, self._started_s = url, state, time.time()
        self._headers = {"Content-Type": "application/json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token.get_secret_value()}"
        self._pending: dict[str, AlertSchema] = {}
        self._retry_times_s: dict[str, float] = {}
        self._known_ids: set[str] = set()

    def run(self, stop: Event) -> None:
        revision, alert = None, None
        # httpx.Client would log the URL, which can contain a secret, and would read the response's body.
        with httpx.HTTPTransport(verify=ssl.create_default_context()) as transport:
            while not stop.wait(0 if alert else POLL_INTERVAL_S):
                if self._state.catching_up:
                    continue
                changes, revision = self._state.get_changes(revision)
                self._apply_changes(changes)
                if alert := self._select_next_alert():
                    self._deliver_alert(transport, alert, stop)

    def _apply_changes(self, changes: ChangesSchema) -> None:
        removed_ids = set(changes.removed.get("alerts", []))
        if changes.reset:
            removed_ids = self._known_ids - {alert.id for alert in changes.alerts}
        self._known_ids -= removed_ids
        for alert_id in removed_ids:
            self._remove_pending_alert(alert_id)
        for alert in changes.alerts:
            # Of the alerts from before the start, only unanswered people are sent again.
            is_unanswered = alert.person and alert.decision == "new" and not alert.superseded
            is_due = alert.id not in self._known_ids and (
                is_unanswered or alert.time.timestamp() >= self._started_s
            )
            if is_due or alert.id in self._pending:
                self._pending[alert.id] = alert
            self._known_ids.add(alert.id)

    def _select_next_alert(self) -> AlertSchema | None:
        """Return the most urgent alert, except those that the receiver has just rejected."""
        now_s = time.monotonic()
        due = (alert for alert in self._pending.values() if self._retry_times_s.get(alert.id, 0) <= now_s)
        return max(due, key=lambda alert: alert.priority, default=None)

    def _deliver_alert(self, transport: httpx.HTTPTransport, alert: AlertSchema, stop: Event) -> None:
        request = httpx.Request(
            "POST",
            self._url.get_secret_value(),
            headers=self._headers | {"Idempotency-Key": quote(alert.id)},
            content=WebhookSchema(alert=alert).model_dump_json(),
            extensions={"timeout": httpx.Timeout(REQUEST_TIMEOUT_S).as_dict()},
        )
        try:
            response = transport.handle_request(request)
            response.close()
        except httpx.TransportError as error:
            self._report_error(f"the request failed ({type(error).__name__})")
            stop.wait(RETRY_INTERVAL_S)
            return
        if response.is_success:
            self._remove_pending_alert(alert.id)
        else:
            self._retry_times_s[alert.id] = time.monotonic() + RETRY_INTERVAL_S
            self._report_error(f"the receiver answered {response.status_code}")
            stop.wait(POLL_INTERVAL_S)

    def _remove_pending_alert(self, alert_id: str) -> None:
        self._pending.pop(alert_id, None)
        self._retry_times_s.pop(alert_id, None)
        if not self._retry_times_s:
            self._state.webhook_error = None

    def _report_error(self, description: str) -> None:
        if self._state.webhook_error is None:
            _log.warning("gateway.webhook_url: %s. Undelivered alerts will be retried.", description)
        self._state.webhook_error = description
