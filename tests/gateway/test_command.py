"""`masthead run --console`, and the alerts that the full pipeline raises on simulated flights."""

import json
import signal
import subprocess
import sys
from collections import Counter

import pytest
from playwright.sync_api import expect

import masthead
from masthead_loadtest.local_cluster.process import find_free_port
from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.recording import write_flight
from masthead_loadtest.simulator.scenario import Scenario, Target
from masthead_shared.v1 import alerts_pb2
from tests.support.console_page import assert_verdict_survives_restart, open_console_page
from tests.support.gateway_harness import OPERATOR, TIMEOUT_S

CALM_SCENARIO = {
    "seed": 3,
    "width": 640,
    "height": 360,
    "fps": 10,
    "camera": "hover",
    "sea_state": 0.2,
    "glint": 0.1,
}
SWIMMER = Target(kind="swimmer", variant="life-jacket", east_m=-8, north_m=4)


def render_video(directory, duration_s, *targets, **overrides):
    return write_flight(
        Flight(Scenario(**CALM_SCENARIO | overrides, duration_s=duration_s, targets=targets)),
        directory / "flight",
    )


def collect_alerts(video, **fuser):
    messages = masthead.messages(video, settings={"fuser": fuser})
    return [message for message in messages if isinstance(message, alerts_pb2.Alert)]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return render_video(tmp_path_factory.mktemp("swimmer"), 6, SWIMMER)


def test_each_alert_reason_is_raised_once(tmp_path):
    boat = Target(kind="boat", variant="jet-ski", east_m=-9, north_m=-4, course_deg=90, speed_m_s=1.5)
    flotsam = Target(kind="unknown", variant="pallet", east_m=9, north_m=4)
    video = render_video(tmp_path, 10, SWIMMER.model_copy(update={"sinks_s": 3.5}), boat, flotsam)
    zone_ring = [[7.2, 54.29], [7.21, 54.29], [7.21, 54.31], [7.2, 54.31], [7.2, 54.29]]
    zone = {
        "properties": {"name": "East", "labels": ["boat"]},
        "geometry": {"type": "Polygon", "coordinates": [zone_ring]},
    }
    (tmp_path / "zones.json").write_text(json.dumps({"features": [zone]}))

    alerts = collect_alerts(video, watched_labels=["boat"], zones_file=tmp_path / "zones.json")
    assert Counter(alert.reason for alert in alerts) == Counter(alerts_pb2.AlertReason.values()[1:])
    assert all(alert.picture_jpeg and alert.text and alert.position.basis for alert in alerts)
    assert max(alerts, key=lambda alert: alert.rank).reason == alerts_pb2.ALERT_REASON_PERSON_LOST
    (zone_alert,) = (alert for alert in alerts if alert.zone == "East")
    assert zone_alert.point.time_s == pytest.approx(6, abs=1.5)


def test_empty_water_raises_no_alert(tmp_path):
    assert collect_alerts(render_video(tmp_path, 8)) == []


def test_panning_away_raises_no_person_lost_alert(tmp_path):
    video = render_video(tmp_path, 12, SWIMMER, camera="look-away", away_from_s=4, away_for_s=20)
    assert [alert.reason for alert in collect_alerts(video)] == [alerts_pb2.ALERT_REASON_PERSON_IN_WATER]


def test_verdict_survives_page_reload_and_process_restart(browser, video, tmp_path):
    port, config, processes = find_free_port(), tmp_path / "console.toml", []
    config.write_text(f"[gateway]\nport = {port}\noperator_tokens = ['{OPERATOR}']\n")
    options = ["--console", "--no-video", "--config", config, "--out", tmp_path / "out"]

    def start_process():
        command = [sys.executable, "-m", "masthead", "run", video, *options]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        assert processes[-1].stdout.readline() == f"Console: http://127.0.0.1:{port}/\n"

    def stop_process():
        next(line for line in processes[-1].stdout if "stays up" in line)
        processes[-1].send_signal(signal.SIGINT)
        assert processes[-1].wait(TIMEOUT_S) == 0

    try:
        start_process()
        with open_console_page(browser, f"http://127.0.0.1:{port}/#token={OPERATOR}") as page:
            assert_verdict_survives_restart(page, stop_process, start_process)
            expect(page.locator("#exercise")).to_have_text("simulated")
            assert [path.name for path in (tmp_path / "out").glob("flight*")] == ["flight"]
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def test_run_without_console_imports_no_console_modules(video, tmp_path):
    arguments = ["run", video, "--no-video", "--out", tmp_path]
    command = [sys.executable, "-X", "importtime", "-m", "masthead", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    modules = {line.rpartition("|")[2].strip() for line in lines}
    console_modules = (
        "gateway",
        "fastapi",
        "uvicorn",
        "starlette",
        "previews",
        "masthead.console",
        "console_pb2",
    )
    imported = {module for module in modules if any(fragment in module for fragment in console_modules)}
    assert imported == {"masthead_gateway", "masthead_gateway.settings"}
