import json
import signal
import subprocess
import sys
from pathlib import Path

import av
import pytest
import typer
from PIL import Image

from masthead.cli.options import build_drift_overrides
from masthead_loadtest.polling import wait_until
from tests.support.clips import get_target_x, render_frame, truncate_file, write_frames, write_video
from tests.support.flights import get_short_flight

COMMAND = [sys.executable, "-m", "masthead"]


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_masthead(*arguments):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, timeout=300)


def read_summary(directory):
    return json.loads((directory / "summary.json").read_text())


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def count_video_frames(directory):
    with av.open(directory / "annotated.mp4") as video:
        return sum(1 for _ in video.decode())


def test_help_imports_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "masthead", "--help"], capture_output=True
    )
    imported = {line.split("|")[-1].strip() for line in result.stderr.decode().splitlines()}
    assert b"scan" in result.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "cv2", "av", "pydantic", "google.protobuf", "torch"}


def list_imports(*arguments):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], capture_output=True
    )
    assert result.returncode == 0
    return {line.split("|")[-1].strip() for line in result.stderr.decode().splitlines()}


def test_scan_and_run_import_only_the_libraries_that_they_use(tmp_path):
    frames = get_short_flight()[1]
    Image.fromarray(frames[0]).save("sea.jpg")
    write_video(tmp_path / "sea.mp4", frames[:30])
    slow_modules = {"scipy", "sklearn", "shapely", "grpc", "kafka", "redis", "fastapi", "matplotlib", "torch"}
    assert not list_imports("scan", "sea.jpg", "--out", "stills") & {"av", *slow_modules}
    assert not list_imports("run", "sea.mp4", "--no-video", "--out", "flights") & slow_modules


def test_help_lists_the_entry_point_commands():
    assert {"loadtest", "selftest", "simulate"} <= set(run_masthead("--help").stdout.split())


def test_version_is_the_distributions():
    assert run_masthead("--version").stdout.startswith("masthead 0.")


def test_each_invalid_source_prints_one_error_and_the_valid_one_still_runs(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("not a video\n" * 100)
    write_video(tmp_path / "good.mp4", get_short_flight()[1])
    result = run_masthead("run", "absent.mp4", "empty.mp4", "text.mp4", "good.mp4", "--out", "out")

    assert result.returncode == 1
    causes = ["absent.mp4: no such file", "empty.mp4: is empty", "text.mp4: is not a video"]
    assert all(cause in line for cause, line in zip(causes, result.stderr.splitlines(), strict=True))
    assert [item["source"] for item in read_summary(tmp_path / "out")["skipped"]] == [
        "absent.mp4",
        "empty.mp4",
        "text.mp4",
    ]
    (directory,) = filter(Path.is_dir, (tmp_path / "out").iterdir())
    summary = read_summary(directory)
    assert (directory.name, summary["frames"], summary["partial"]) == ("good", 90, False)
    assert summary["tracks"] >= 2
    assert count_video_frames(directory) == 90
    assert "90 frames" in result.stdout


def test_single_frame_video_warns_that_it_is_too_short(tmp_path):
    write_video(tmp_path / "one.mp4", 1)
    result = run_masthead("run", "one.mp4", "--out", "out")
    assert result.returncode == 0
    assert "one.mp4: is too short to confirm a track" in result.stderr


def test_truncated_video_leaves_partial_results(tmp_path):
    truncate_file(write_video(tmp_path / "cut.mkv", get_short_flight()[1]), 0.7)
    result = run_masthead("run", "cut.mkv", "--out", "out")
    summary = read_summary(tmp_path / "out/cut")
    assert (result.returncode, summary["partial"]) == (3, True)
    assert 40 < summary["frames"] == count_video_frames(tmp_path / "out/cut") < 90
    assert "Partial" in result.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_leaves_valid_partial_results(tmp_path, number):
    frames = write_frames(tmp_path / "long", ["0.png"])
    for index in range(1, 5000):
        (frames / f"{index}.png").symlink_to("0.png")
    directory = tmp_path / "out/long"
    arguments = ["run", "long", "long", "--fps", "30", "--out", "out"]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: (directory / "summary.json").exists() or process.poll() is not None)
        process.send_signal(number)
        errors = process.communicate(timeout=120)[1]

    summary = read_summary(directory)
    assert (process.returncode, summary["partial"]) == (128 + number, True)
    assert 0 < summary["frames"] == count_video_frames(directory) < 5000
    assert all(json.loads(line) for line in (directory / "events.jsonl").read_text().splitlines())
    assert errors == "warning: long: not started, because the command was stopped.\n"


def test_results_are_replaced_only_with_overwrite_and_by_a_successful_run(tmp_path):
    write_video(tmp_path / "clip.mp4", 10)
    arguments = ["run", "clip.mp4", "--out", "out", "--no-video"]
    assert run_masthead(*arguments).returncode == 0
    before = read_files(tmp_path / "out")
    write_video(tmp_path / "clip.mp4", 20)

    rejected = run_masthead(*arguments)
    assert rejected.returncode == 1
    assert "--overwrite" in rejected.stderr
    (tmp_path / "broken.toml").write_text("[detector]\nmodel = 'absent'")
    failed = run_masthead(*arguments, "--overwrite", "--config", "broken.toml")
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert read_files(tmp_path / "out") == before

    assert run_masthead(*arguments, "--overwrite").returncode == 0
    assert read_summary(tmp_path / "out/clip")["frames"] == 20


def test_equal_names_with_control_characters_get_separate_directories_and_are_escaped(tmp_path):
    name = "[red]:smile:\x1b[2J"
    for card, frames in [("a", 3), ("b", 4)]:
        (tmp_path / card).mkdir()
        write_video(tmp_path / card / f"{name}.MP4", frames)
    result = run_masthead("run", f"a/{name}.MP4", f"b/{name}.MP4", f"c/{name}", "--out", "out", "--no-video")
    assert [read_summary(directory)["frames"] for directory in sorted(tmp_path.glob("out/*/"))] == [3, 4]
    assert "[red]:smile:" in result.stdout
    assert "\x1b" not in result.stdout + result.stderr


def test_supplied_detections_are_tracked_and_assist_bridges_their_dropout(tmp_path):
    write_video(tmp_path / "clip.mp4", 60)
    rows = [
        f"{index + 1},-1,{get_target_x(index)},20,12,12,0.9\n" for index in range(60) if not 40 <= index < 46
    ]
    (tmp_path / "det.txt").write_text("".join(rows))
    arguments = ["run", "clip.mp4", "--detections", "det.txt", "--no-video"]

    def count_assisted_points(out):
        tracks = (tmp_path / out / "clip/tracks.csv").read_text()
        return tracks.count("motion") + tracks.count("stillness")

    assert run_masthead(*arguments, "--out", "with").returncode == 0
    assert run_masthead(*arguments, "--out", "without", "--no-assist").returncode == 0
    assert read_summary(tmp_path / "with/clip")["labels"] == {"object": 1}
    assert count_assisted_points("with") >= 6
    assert count_assisted_points("without") == 0


def test_misspelled_setting_prints_one_error_line(monkeypatch):
    monkeypatch.setenv("MASTHEAD_INGEST__FSP", "2")
    result = run_masthead("run", "clip.mp4", "--out", "out")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "MASTHEAD_INGEST__FPS" in result.stderr


def test_scan_reports_each_unreadable_image_once_and_searches_the_rest(tmp_path):
    (tmp_path / "card").mkdir()
    for name in ("2.png", "10.png"):
        Image.fromarray(render_frame(0)).save(tmp_path / "card" / name)
    for name in ("1.jpg", "3.jpg"):
        (tmp_path / "card" / name).write_text("not a picture")
    result = run_masthead("scan", "card", "absent.jpg", "--out", "out")

    assert (result.returncode, result.stderr.count("\n")) == (1, 3)
    assert "absent.jpg" in (tmp_path / "out/report.html").read_text()
    images = json.loads((tmp_path / "out/scan.json").read_text())["images"]
    assert [image["file"] for image in images] == ["2.png", "10.png"]
    assert images[0]["anomalies"][0]["peak"] == pytest.approx([26, 26], abs=8)
    assert "--overwrite" in run_masthead("scan", "card", "--out", "out").stderr


def test_current_flag_is_parsed_or_rejected():
    assert build_drift_overrides("1.5, 270", 5) == {
        "current_kn": 1.5,
        "current_set_deg": 270,
        "drift_minutes": 5,
    }
    with pytest.raises(typer.BadParameter, match="speed in knots"):
        build_drift_overrides("1.5", None)
