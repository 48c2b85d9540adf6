import csv
import json
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime
from itertools import pairwise

import av
import pytest

import masthead
from masthead_loadtest.local_cluster.process import find_free_port
from masthead_loadtest.polling import wait_until
from masthead_shared.runners.embedded import EmbeddedRunner
from masthead_shared.v1.header_pb2 import GAP_CAUSE_SHED
from masthead_shared.v1.tracks_pb2 import TrackUpdate
from masthead_tiler.stage import Tiler
from tests.support.clips import write_frames
from tests.support.flights import create_looping_image_source

COMMAND = [sys.executable, "-m", "masthead", "run"]


def read_events(directory):
    path = directory / "events.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def start_run(cleanup, *arguments):
    process = subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    cleanup.callback(process.kill)
    return process


def test_a_swimmer_keeps_the_id_through_a_2_s_gap_and_a_new_size(
    create_media_server, start_camera, cleanup, tmp_path
):
    server = create_media_server(login="pilot:5ecret")
    server.launch()
    camera = start_camera(server.get_url("rtsp", "5ecret-key"), create_looping_image_source(), fps=10)
    url = server.get_url("rtsp", "5ecret-key?token=5ecret").replace("//", "//pilot:5ecret@")
    process = start_run(cleanup, url, "--out", tmp_path / "out")
    directory = tmp_path / "out" / server.get_url("rtsp", "").replace("://", "-").replace(":", "-").strip("/")

    def read_swimmer_rows():
        with (directory / "tracks.csv").open() as file:
            return [row for row in csv.DictReader(file) if row["evidence"] and float(row["x"]) < 320]

    wait_until(lambda: sum(event["event"] == "start" for event in read_events(directory)) >= 2, 60)
    camera.size, event_count = (960, 540), len(read_events(directory))
    server.stop(signal.SIGKILL)
    time.sleep(2)
    server.launch()

    def get_outage_end_s():
        return max(
            event["end_s"] for event in read_events(directory)[event_count:] if event.get("cause") == "outage"
        )

    wait_until(
        lambda: any(event.get("cause") == "outage" for event in read_events(directory)[event_count:]), 60
    )
    wait_until(
        lambda: any(float(row["time_s"]) > get_outage_end_s() + 1.5 for row in read_swimmer_rows()), 60
    )
    assert server.read_output().count("is reading from path") == 1
    process.send_signal(signal.SIGINT)
    output = process.communicate(timeout=60)[0]

    assert process.returncode == 130
    assert len({row["track"] for row in read_swimmer_rows()}) == 1
    summary = json.loads((directory / "summary.json").read_text())
    assert (summary["replay"], summary["width"], summary["video_error"]) == (False, 640, "")
    assert max(gap["end_s"] - gap["start_s"] for gap in summary["gaps"] if gap["cause"] == "outage") > 2
    start_time = datetime.fromisoformat(summary["capture_time"])
    assert (datetime.now(UTC) - start_time).total_seconds() == pytest.approx(summary["duration_s"], abs=15)
    with av.open(directory / "annotated.mp4") as video:
        times_s = [frame.time for frame in video.decode()]
    assert len(times_s) >= summary["frames"]
    assert times_s[-1] == pytest.approx(summary["duration_s"], abs=0.5)
    assert all(phrase in output for phrase in (b"NOT LOOKING", b": looking", b"ALERT"))
    files = [bytes(path) + path.read_bytes() for path in directory.iterdir()]
    assert not any(b"5ecret" in content for content in [output, *files])


def test_concurrent_unreachable_streams_report_all_time_as_not_analyzed(cleanup, tmp_path):
    process = start_run(
        cleanup, *(f"rtsp://127.0.0.1:{find_free_port()}/a" for _ in range(2)), "--out", tmp_path
    )
    wait_until(
        lambda: [len(read_events(directory)) > 2 for directory in tmp_path.glob("*/")] == [True, True], 60
    )
    process.send_signal(signal.SIGTERM)
    assert b"Traceback" not in process.communicate(timeout=60)[0]
    assert process.returncode == 143
    for directory in tmp_path.glob("*/"):
        summary = json.loads((directory / "summary.json").read_text())
        assert (summary["frames"], summary["partial"], len(summary["gaps"])) == (0, True, 1)
        assert summary["not_analysed_s"] == pytest.approx(summary["duration_s"], abs=0.01)
        assert "refused" in (directory / "report.html").read_text()


def test_streams_over_the_limit_are_rejected_before_any_is_opened(start_http_server, tmp_path):
    server = start_http_server(lambda request: request.reply())
    result = subprocess.run([*COMMAND, *[server.url] * 9, "--out", tmp_path], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("error: 9 URLs are over the limit of 8.")
    assert not server.paths


def test_a_url_given_to_scan_is_listed_without_its_secrets(tmp_path):
    images = write_frames(tmp_path / "images", ["1.png"])
    command = [*COMMAND[:-1], "scan", images, "http://a:5ecret@127.0.0.1/5ecret", "--out", tmp_path / "out"]
    assert b"is a URL" in subprocess.run(command, capture_output=True).stderr
    files = [path.read_bytes() for path in (tmp_path / "out").glob("*.*")]
    assert any(b"127.0.0.1" in content for content in files)
    assert not any(b"5ecret" in content for content in files)


def test_slow_stages_shed_frames_between_keyframes_then_segments_and_stay_current(start_camera, monkeypatch):
    process, runners = Tiler.process, []
    monkeypatch.setattr(
        Tiler, "process", lambda self, jobs: time.sleep(0.5 * jobs[0].is_searchable) or process(self, jobs)
    )
    monkeypatch.setattr(
        "masthead.pipeline.EmbeddedRunner", lambda usage: runners.append(EmbeddedRunner(usage)) or runners[0]
    )
    url = f"udp://127.0.0.1:{find_free_port()}"
    start_camera(f"{url}?localaddr=127.0.0.1")
    updates = []
    for message in masthead.messages(url):
        if isinstance(message, TrackUpdate):
            updates.append(message)
            assert len(runners[0].store) < 60
            if message.header.time_s > 8:
                break

    shed = [update.gap.detail for update in updates if update.gap.cause == GAP_CAUSE_SHED]
    assert "between keyframes" in shed[0]
    assert "the stages could not keep up" in shed
    assert all(update.gap.frames for update in updates if update.gap.cause == GAP_CAUSE_SHED)
    assert [update.header.sequence for update in updates] == list(range(len(updates)))
    analyzed = [
        later for earlier, later in pairwise(updates) if later.frames_analysed > earlier.frames_analysed
    ]
    assert max(later.header.time_s - earlier.header.time_s for earlier, later in pairwise(analyzed)) < 4
    last = updates[-1]
    assert not last.header.replay
    assert (last.publish_time - last.header.capture_time).total_seconds() < 8  # 12 s if nothing were shed


@pytest.mark.filterwarnings("error::masthead.NotAnalysedWarning")
def test_the_api_warns_of_an_outage_without_the_password():
    with pytest.raises(masthead.NotAnalysedWarning, match=r"^rtmp://127.0.0.1:\d+/\*\*\*: from 0.0 s"):
        next(masthead.track(f"rtmp://a:5ecret@127.0.0.1:{find_free_port()}/live/5ecret"))
