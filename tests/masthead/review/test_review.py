"""`masthead review`, on the results that the first release wrote."""

import io
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from threading import Event

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from masthead.console import serve_console, to_review_settings
from masthead.review.discovery import read_directory
from masthead.review.loading import load_results
from masthead.review.resumption import plan_resumption
from masthead.settings import Settings
from masthead_loadtest.polling import wait_until
from masthead_shared.datasets.labels import read_labels
from masthead_shared.errors import MastheadError
from tests.support.console_page import count_canvas_colors, open_console_page
from tests.support.gateway_harness import OPERATOR, TIMEOUT_S, TOKENS, create_http_client
from tests.support.samples import SAMPLES_V1

SETTINGS = Settings.model_validate({"gateway": TOKENS | {"port": 0}})


@pytest.fixture
def samples(tmp_path, monkeypatch):
    for name in "flight", "run", "scan", "stills":
        shutil.copytree(SAMPLES_V1 / name, tmp_path / name)
    os.utime(tmp_path / "run/flight/summary.json", (1e9, 1e9))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@contextmanager
def open_review(directory, source=None):
    """Yield an HTTP client and the warnings."""
    journal_directory, saved_results = read_directory(directory, SETTINGS, source)
    with serve_console(to_review_settings(SETTINGS), journal_directory, Event(), saved_results) as console:
        warnings = [warning for results in saved_results for warning in load_results(console, results)]
        with create_http_client(console.link, OPERATOR) as api:
            yield api, warnings


def get_alerts(api):
    return {alert["track_number"]: alert for alert in api.get("snapshot").json()["alerts"]}


def test_command_shows_a_released_run_with_frames_and_stores_verdicts(browser, samples):
    command = [sys.executable, "-m", "masthead", "review", "run/flight"]
    environment = os.environ | {"MASTHEAD_GATEWAY__PORT": "0"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            with open_console_page(browser, process.stdout.readline().split()[1]) as page:
                expect(page.locator("#not-looking")).to_contain_text("review of finished results")
                expect(page.locator("#new .card .position").first).to_contain_text("54°18.001\N{PRIME}N")
                wait_until(lambda: count_canvas_colors(page, "#focus canvas") > 100)
                assert page.evaluate("activeSoundCount") == 0
                page.keyboard.press("c")
                expect(page.locator("#in-progress .card")).to_contain_text("#1")
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT_S) == 0

    (samples / "flight/flight.mp4").unlink()
    with open_review(samples / "run") as (api, warnings):
        alerts = get_alerts(api)
        assert {number: alert["decision"] for number, alert in alerts.items()} == {1: "confirmed", 3: "new"}
        thumbnail = np.asarray(Image.open(io.BytesIO(api.get(f"alerts/{alerts[1]['id']}/picture").content)))
        assert np.abs(thumbnail[56:72, 56:72].mean(axis=(0, 1)) - thumbnail[:8].mean(axis=(0, 1))).max() > 30
        assert warnings == []


def test_killed_run_without_its_video_keeps_last_positions_and_warns(samples):
    events = samples / "run/flight/events.jsonl"
    events.write_text(events.read_text().partition('{"event": "end"')[0] + '{"event": "en')
    (samples / "flight/flight.mp4").unlink()
    with open_review(samples / "run") as (api, warnings):
        tracks = api.get("snapshot").json()["tracks"]
        assert {track["number"]: track["position"]["latitude"] for track in tracks} == {
            1: 54.3000142,
            3: 54.3000047,
        }
        assert warnings == ["flight/flight.mp4: not found. Specify the video with --source."]


def test_scan_is_exported_only_from_its_unmarked_images(samples):
    with open_review(samples / "scan") as (api, warnings):
        alerts = get_alerts(api)
        assert sum(alert["person"] for alert in alerts.values()) == 6
        assert (alerts[1]["text"], alerts[1]["has_picture"]) == ("swimmer in 000001.jpg", True)
        api.put(f"alerts/{alerts[1]['id']}/verdict", json={"decision": "confirmed"}).raise_for_status()
        assert len(zipfile.ZipFile(io.BytesIO(api.get("verdicts.zip").content)).namelist()) == 2
        assert "--source" in warnings[0]
    with open_review(samples / "scan", samples / "stills") as (api, warnings):
        frame = api.get(f"flights/{alerts[1]['flight_id']}/frames/0").json()
        assert (frame["marks"][0]["box"], warnings) == ([57.6, 150.2, 36.5, 29.3], [])
        zipfile.ZipFile(io.BytesIO(api.get("verdicts.zip").content)).extractall(samples / "set")
    ((item,),) = (frame.objects for frame in read_labels(samples / "set"))
    assert (item.label, item.box[2:]) == ("swimmer", (36.5, 29.3))


@pytest.mark.parametrize(
    ("name", "damaged_file"), [("flight", None), ("run", "flight/events.jsonl"), ("scan", "scan.json")]
)
def test_invalid_directory_is_reported_by_name(samples, name, damaged_file):
    if damaged_file:
        (samples / name / damaged_file).write_text('{"track": 1}\n')
    with pytest.raises(MastheadError, match=f"{name}.*: (contains no results|is not valid output)"):
        read_directory(samples / name, SETTINGS, None)


def test_only_the_unchanged_recording_is_resumed(samples):
    video, results = samples / "flight/flight.mp4", samples / "run"
    assert plan_resumption([str(video)], results).locations_by_name == {"flight-2": str(video)}
    os.utime(results / "flight/summary.json")
    assert plan_resumption([str(video)], results).finished_runs == {results / "flight": video}
    other_video = shutil.copy(video, samples / "flight.mp4")
    os.utime(results / "flight/summary.json")
    assert plan_resumption([str(other_video)], results).locations_by_name == {"flight-2": str(other_video)}
