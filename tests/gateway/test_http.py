"""Authentication and the HTTP feeds."""

import csv
import io
import json
import re
import socket
import zipfile

import pytest
import shapely

from masthead.settings import load_settings
from masthead_loadtest.scripted import ScriptedFlight, ScriptedTarget
from masthead_shared.datasets.labels import read_labels
from masthead_shared.errors import MastheadError
from masthead_shared.v1.alerts_pb2 import ALERT_REASON_PERSON_LOST
from masthead_shared.v1.console_pb2 import Preview
from tests.support.gateway_harness import MARKUP, OPERATOR, VIEWER, create_http_client

PROXY_SECRET = "p" * 16
DISMISS = {"decision": "dismissed"}


@pytest.fixture
def alert(gateway):
    flight = ScriptedFlight()
    gateway.publish(
        flight.observe_targets(ScriptedTarget(1)), alert := flight.create_alert(ScriptedTarget(1))
    )
    return alert


def test_every_api_route_requires_a_token(gateway, alert):
    paths = gateway.api.get("openapi.json").json()["paths"]
    routes = [(method, path) for path in paths if path.startswith("/api") for method in paths[path]]
    assert len(routes) == 13
    for token in None, "a" * 16, OPERATOR[:-1], OPERATOR + "a":
        with create_http_client(gateway.url, token) as unauthenticated:
            for method, path in [*routes, ("get", "/api/v1/openapi.json"), ("get", "/static/../api.py")]:
                url = gateway.url + path[1:].replace("{alert_id}", alert.id)
                response = unauthenticated.request(method, url, json=DISMISS)
                assert (response.status_code, response.json()) == (401, {"detail": "Sign in with a token."})
            assert [unauthenticated.get(gateway.url + path).text for path in ("healthz", "readyz")] == [
                "ok",
                "ok",
            ]


def test_every_openapi_reference_resolves(gateway):
    response = gateway.api.get("openapi.json")
    references = set(re.findall(r"#/components/schemas/(\w+)", response.text))
    assert references == set(response.json()["components"]["schemas"])


def test_gateway_without_tokens_generates_one_and_requires_loopback(start_gateway):
    no_tokens = {"operator_tokens": [], "viewer_tokens": []}
    with pytest.raises(MastheadError, match="without authentication"):
        start_gateway(gateway=no_tokens | {"host": "0.0.0.0"})
    gateway = start_gateway(gateway=no_tokens)
    with create_http_client(gateway.url, gateway.console.link.partition("#token=")[2]) as operator:
        assert operator.get("session").json()["role"] == "operator"
    assert gateway.api.get("session").status_code == 401


def test_viewer_can_read_but_cannot_put_verdict(gateway, alert):
    with create_http_client(gateway.url, VIEWER) as viewer:
        assert viewer.get(f"alerts/{alert.id}/picture").content == alert.picture_jpeg
        assert viewer.put(f"alerts/{alert.id}/verdict", json=DISMISS).status_code == 403
    assert gateway.get_snapshot()["alerts"][0]["decision"] == "new"


def test_proxy_secret_authenticates_user_and_role_headers(start_gateway):
    gateway = start_gateway(gateway={"proxy_secret": PROXY_SECRET})
    user_headers = {"X-Forwarded-User": "Åsa".encode(), "X-Forwarded-Groups": "crew, masthead-operators"}
    trusted_headers = user_headers | {"X-Masthead-Proxy-Secret": PROXY_SECRET}
    with create_http_client(gateway.url, None) as proxy:
        assert proxy.get("session", headers=user_headers).status_code == 401
        assert (
            proxy.get("session", headers=trusted_headers | {"X-Masthead-Proxy-Secret": "q" * 16}).status_code
            == 401
        )
        assert list(proxy.get("session", headers=trusted_headers).json().values())[:2] == ["Åsa", "operator"]
        assert (
            proxy.get("session", headers=trusted_headers | {"X-Forwarded-Groups": "crew"}).json()["role"]
            == "viewer"
        )


@pytest.mark.parametrize(
    ("request_options", "expected_status"),
    [
        ({"json": DISMISS, "headers": {"Sec-Fetch-Site": "cross-site"}}, 403),
        ({"json": DISMISS, "headers": {"Sec-Fetch-Site": "same-site"}}, 403),
        ({"content": json.dumps(DISMISS), "headers": {"Content-Type": "text/plain"}}, 415),
        ({"json": DISMISS | {"padding": "x" * 20_000}}, 413),
        ({"json": {"decision": "maybe"}}, 422),
        ({"json": DISMISS | {"expected_verdict_id": "1.0"}}, 409),
    ],
)
def test_cross_site_or_malformed_verdict_is_rejected(gateway, alert, request_options, expected_status):
    response = gateway.api.put(f"alerts/{alert.id}/verdict", **request_options)
    assert (response.status_code, gateway.get_snapshot()["alerts"][0]["decision"]) == (expected_status, "new")
    assert "access-control-allow-origin" not in response.headers
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]


def test_unserializable_json_is_a_client_error(gateway, alert):
    nested_values = ["[" * depth + "]" * depth for depth in (300, 990, 8000)]
    for value in "NaN", "1e999", r'"\ud800"', *nested_values:
        for body in f'{{"decision": {value}}}', f'{{"decision": "closed", "label": {value}}}':
            headers = {"Content-Type": "application/json"}
            response = gateway.api.put(f"alerts/{alert.id}/verdict", content=body, headers=headers)
            assert response.status_code in (400, 422), body[:40]
    assert gateway.get_snapshot()["alerts"][0]["decision"] == "new"


def test_object_report_requires_an_operator_a_stored_frame_and_a_box_inside_it(gateway):
    flight, request = ScriptedFlight(), {"label": "swimmer", "box": [1270, 0, 20, 20]}
    path = f"flights/{flight.run_id}/frames"
    assert gateway.api.post(f"{path}/0/alerts", json=request).status_code == 404
    gateway.console.evidence.put(Preview(update=flight.observe_targets(), jpeg=b"jpeg"))
    assert gateway.api.post(f"{path}/0/alerts", json=request).status_code == 422
    with create_http_client(gateway.url, VIEWER) as viewer:
        assert viewer.get(f"{path}/0").json()["width"] == 1280
        assert [viewer.post(url, json=request).status_code for url in (path, f"{path}/0/alerts")] == [
            403,
            403,
        ]


@pytest.mark.parametrize(
    "section",
    [
        {"gateway": {"operator_tokens": ["a-long-name-and-no-secret:short"]}},
        {"gateway": {"operator_tokens": [VIEWER], "viewer_tokens": [VIEWER]}},
        {"gateway": {"tile_url": "https://tiles; script-src */{z}"}},
        {"gateway": {"webhook_url": "http://user:short@127.0.0.1/"}},
        {"cot": {"destination": "127.0.0.1:8087"}},
        {"cot": {"destination": "tcp://127.0.0.1:8087", "tls_ca_file": "ca.pem"}},
    ],
)
def test_unsafe_settings_are_rejected_without_printing_secrets(section):
    with pytest.raises(MastheadError, match=next(iter(section))) as error:
        load_settings(overrides=section)
    assert "short" not in str(error.value)
    assert VIEWER not in str(error.value)


def test_port_in_use_error_names_the_setting(start_gateway):
    with socket.create_server(("127.0.0.1", 0)) as occupied:
        gateway = start_gateway()
        gateway.stop()
        gateway.port = occupied.getsockname()[1]
        with pytest.raises(MastheadError, match=r"gateway\.port"):
            gateway.start()


def test_https_uses_configured_certificate(start_gateway, certificate):
    gateway = start_gateway(gateway={"tls_certificate_file": certificate.with_key})
    assert gateway.url.startswith("https://")
    assert gateway.get_snapshot()["reset"]


@pytest.mark.parametrize(
    ("section", "extra_settings"), [("gateway", {}), ("cot", {"destination": "tls://127.0.0.1:1"})]
)
def test_encrypted_key_is_rejected_without_prompt(start_gateway, certificate, capfd, section, extra_settings):
    files = {"tls_certificate_file": certificate.file, "tls_key_file": certificate.locked_key}
    resolution = {"gateway": "no password", "cot": "check `tls_ca_password` and `tls_key_password`"}[section]
    with pytest.raises(MastheadError, match=rf"\[{section}\].*{resolution}"):
        start_gateway(**{section: files | extra_settings})
    assert "pass phrase" not in capfd.readouterr().err


def test_geojson_contains_tracks_flights_and_coverage(gateway, alert):
    unlocated_flight = ScriptedFlight("no telemetry", telemetry=False)
    located_flight = ScriptedFlight("seeing")
    gateway.publish(
        unlocated_flight.observe_targets(ScriptedTarget(1)),
        located_flight.observe_targets(),
        located_flight.observe_targets(),
    )
    response = gateway.api.get("snapshot.geojson")
    assert response.headers["content-type"] == "application/geo+json"
    features = {feature["id"]: feature for feature in response.json()["features"]}
    person, coverage = features[alert.track_id], features[f"area.{located_flight.run_id}"]
    assert person["geometry"]["coordinates"] == [7.2, 54.3]
    assert person["properties"]["radius_m"] >= person["properties"]["error_radius_m"] == 5
    assert shapely.from_geojson(json.dumps(coverage)).contains(shapely.from_geojson(json.dumps(person)))
    assert features[unlocated_flight.get_track_id(ScriptedTarget(1))]["geometry"] is None


def test_stalled_client_does_not_delay_other_clients(gateway):
    flight = ScriptedFlight()
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect(("127.0.0.1", gateway.port))
        stalled.sendall(f"GET /api/v1/changes HTTP/1.1\nHost: a\nAuthorization: Bearer {VIEWER}\n\n".encode())
        with gateway.api.stream("GET", "changes") as response:
            events = (json.loads(line[6:]) for line in response.iter_lines() if line)
            assert next(events)["reset"]
            for number in range(12):  # overflows the socket buffers
                gateway.publish(
                    alert := flight.create_alert(ScriptedTarget(number, "unknown"), text="x" * 1_000_000)
                )
                changes = next(event for event in events if event["alerts"])
                assert (changes["reset"], [item["id"] for item in changes["alerts"]]) == (False, [alert.id])


def test_csv_escapes_formulas_and_preserves_markup(gateway):
    gateway.publish(
        alert := ScriptedFlight(MARKUP).create_alert(ScriptedTarget(1, "@SUM(A1)\n"), text="-1+1")
    )
    gateway.put_verdict(alert, "confirmed")
    (row,) = csv.DictReader(io.StringIO(gateway.api.get("verdicts.csv").text))
    assert (row["stream"], row["label"], row["text"]) == (f"'{MARKUP}", "'@SUM(A1)\n", "'-1+1")
    assert (row["operator"], float(row["latitude"])) == ("ana", 54.3)


def test_exported_training_set_is_readable_as_labels(gateway, tmp_path):
    flight = ScriptedFlight()
    verdicts = [
        (flight.create_alert(ScriptedTarget(1)), "confirmed", False),
        (flight.create_alert(ScriptedTarget(2, "unknown")), "dismissed", False),
        (flight.create_alert(ScriptedTarget(3, "unknown")), "confirmed", True),
        (flight.create_alert(ScriptedTarget(4, "unknown")), "acknowledged", False),
        (flight.create_alert(ScriptedTarget(1), ALERT_REASON_PERSON_LOST), "confirmed", False),
    ]
    for alert, decision, person in verdicts:
        gateway.publish(alert)
        gateway.put_verdict(alert, decision, person=person)
    zipfile.ZipFile(io.BytesIO(gateway.api.get("verdicts.zip").content)).extractall(tmp_path / "set")
    frames = read_labels(tmp_path / "set")
    swimmer = [("swimmer", (22, 22, 20, 20))]
    assert [[(item.label, item.box) for item in frame.objects] for frame in frames] == [swimmer, [], swimmer]
    assert frames[0].load_image().shape == (64, 64, 3)
