"""Delivery of alerts to a webhook on loopback."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest

from masthead_gateway.feeds import webhook
from masthead_loadtest.polling import wait_until
from masthead_loadtest.scripted import ScriptedFlight, ScriptedTarget


@pytest.fixture
def receiver():
    receiver = SimpleNamespace(status=204, accepted=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, body = receiver.status, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if status == 204:
                receiver.accepted.append(
                    (self.headers["Authorization"], self.headers["Idempotency-Key"], body)
                )
            self.send_response(status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        receiver.url = f"http://127.0.0.1:{server.server_port}/secret-path"
        yield receiver
        server.shutdown()


def test_alert_is_retried_until_accepted_and_only_unanswered_people_repeat(
    start_gateway, receiver, monkeypatch, caplog
):
    def list_numbers():
        return [body["alert"]["track_number"] for *_, body in receiver.accepted]

    monkeypatch.setattr(webhook, "RETRY_INTERVAL_S", 0.05)
    caplog.set_level("INFO")
    gateway = start_gateway(gateway={"webhook_url": receiver.url, "webhook_token": "t" * 16})
    flight, receiver.status = ScriptedFlight(), 503
    gateway.publish(*(alerts := [flight.create_alert(ScriptedTarget(number)) for number in (1, 2)]))
    wait_until(lambda: gateway.get_snapshot()["webhook_fault"] == "the receiver answered 503")
    receiver.status = 204
    wait_until(lambda: sorted(list_numbers()) == [1, 2] and not gateway.get_snapshot()["webhook_fault"])
    assert {request[:2] for request in receiver.accepted} == {
        ("Bearer " + "t" * 16, alert.id) for alert in alerts
    }

    gateway.put_verdict(alerts[0], "confirmed")
    gateway.stop()
    gateway.start()
    gateway.publish(flight.create_alert(ScriptedTarget(3, "unknown")))
    wait_until(lambda: 3 in list_numbers())
    assert list_numbers()[2:] == [2, 3]
    assert "secret-path" not in caplog.text
