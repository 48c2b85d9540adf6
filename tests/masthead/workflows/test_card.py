import json
from datetime import datetime, timedelta
from functools import partial
from threading import Event
from unittest.mock import MagicMock

import pytest
from PIL import Image

from masthead.pipeline import Pipeline
from masthead.settings import load_settings
from masthead.workflows.reporter import Outcome
from masthead.workflows.run import RunWorkflow
from masthead.workflows.run_inputs import expand_locations
from masthead_ingest.frame import SourceInfo
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.factory import open_source
from masthead_ingest.sources.joined import JoinedRecording
from masthead_ingest.sources.live import LiveSource
from masthead_loadtest.simulator.flight import Flight
from masthead_loadtest.simulator.recording import write_flight
from masthead_loadtest.simulator.scenario import Scenario, Target
from masthead_shared.errors import MastheadError
from masthead_shared.geolocation import earth
from masthead_shared.v1.header_pb2 import End, Gap, Header
from tests.support.clips import render_frame, truncate_file, write_frames, write_video
from tests.support.flights import get_short_flight
from tests.support.outputs import UpdateFactory, make_gap, read_rows, write_run

FPS = 10


def write_part(path, start_s=None, frames=10, latitude=54.3):
    """Write a video with, if `start_s` is given, DJI subtitles whose clock starts then."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path, frames, fps=FPS, container_options={"movflags": "faststart"})
    if start_s is not None:
        cues = []
        for index in range(frames if isinstance(frames, int) else len(frames)):
            clock = datetime(2026, 7, 12, 10) + timedelta(seconds=start_s + index / FPS)
            start, end = (f"00:00:{each / FPS:06.3f}".replace(".", ",") for each in (index, index + 1))
            cues.append(
                f"{index + 1}\n{start} --> {end}\n{clock.isoformat(' ', 'milliseconds')}\n"
                f"[latitude: {latitude:.6f}] [longitude: 7.200000] [rel_alt: 23.000] [focal_len: 24.00] "
                "[gb_yaw: 10.0 gb_pitch: -90.0 gb_roll: 0.0]\n"
            )
        path.with_suffix(".SRT").write_text("\n".join(cues))
    return path


def list_inputs(directory, **settings):
    """Return the file names of each input by its name."""
    inputs = expand_locations([str(directory)], IngestSettings(**settings), None, join_parts=True)
    return {item.name: [path.name for path in [*item.parts, *item.photos]] for item in inputs}


def run_workflow(locations, output_directory, stop=None, reporter=None, settings=None, **options):
    """Return the outcomes and the merged summary."""
    settings = load_settings(overrides=settings)
    arguments = list(map(str, locations)), output_directory, stop or Event(), reporter or MagicMock()
    outcomes = RunWorkflow(settings, *arguments, write_video=False, **options).execute()
    return outcomes, json.loads((output_directory / "summary.json").read_text())


def test_parts_are_joined_by_clock_across_directories_and_per_camera(tmp_path):
    for name, start_s in [
        ("100MEDIA/DJI_0998_W.MP4", 0),
        ("100MEDIA/DJI_0998_T.MP4", 0),
        ("100MEDIA/DJI_0999_W.MP4", 1),
        ("101MEDIA/DJI_0001_W.MP4", 2),
        ("101MEDIA/DJI_0002_W.MP4", 8),
    ]:
        write_part(tmp_path / name, start_s)
    write_part(tmp_path / "101MEDIA/DJI_0003_W.MP4", 9, latitude=54.31)
    assert list_inputs(tmp_path) == {
        "DJI_0998_T": [],
        "DJI_0998_W": ["DJI_0998_W.MP4", "DJI_0999_W.MP4", "DJI_0001_W.MP4"],
        "DJI_0002_W": [],
        "DJI_0003_W": [],
    }


def test_parts_without_a_clock_are_joined_only_if_the_image_is_continuous(tmp_path):
    frames = get_short_flight()[1]
    for number, start in enumerate([0, 10, 80], 1):
        write_part(tmp_path / f"GX0{number}.MP4", frames=frames[start : start + 10])
    assert list_inputs(tmp_path) == {"GX01": ["GX01.MP4", "GX02.MP4"], "GX03": []}


def test_previews_hidden_files_and_results_are_ignored(tmp_path):
    media = write_frames(
        tmp_path / "DCIM/100MEDIA", ["DJI_2.JPG", "DJI_10.JPG", "._DJI_2.JPG", "DJI_2.DNG", "raw.DNG"]
    )
    write_frames(tmp_path / "MISC/THM/100", ["DJI_1.JPG"])
    write_frames(tmp_path / "out/marked", ["old.jpg"])
    (tmp_path / "out/.masthead-files").write_text('{}\n"marked/old.jpg"\n')
    (media / "DJI_1.LRF").write_bytes(write_part(media / "DJI_1.MP4").read_bytes())
    (media / "loop").symlink_to(tmp_path)
    assert list_inputs(tmp_path) == {"DJI_1": [], "100MEDIA": ["DJI_2.JPG", "DJI_10.JPG", "raw.DNG"]}


def test_directory_of_frames_is_not_a_card(tmp_path):
    frames = write_frames(tmp_path / "frames", ["1.png", "2.png"])
    photos = write_frames(tmp_path / "DCIM/100MEDIA", ["1.png"])
    assert list_inputs(frames) == {"frames": []}
    assert (list_inputs(photos), list_inputs(photos, fps=2)) == ({"100MEDIA": ["1.png"]}, {"100MEDIA": []})


def test_joined_recording_keeps_later_times_and_telemetry_after_a_truncated_part(tmp_path):
    paths = [write_part(tmp_path / f"{index}.MP4", 2 * index, 20, 54 + index) for index in range(3)]
    truncate_file(paths[1], 0.6)
    source = JoinedRecording([open_source(path, IngestSettings()) for path in paths])
    *items, end = source.read()
    frames = [item for item in items if not isinstance(item, Gap)]
    gaps = [item for item in items if isinstance(item, Gap)]
    assert all(frame.time_s == pytest.approx(frame.index / FPS) for frame in frames)
    assert [frame.index for frame in frames[-20:]] == list(range(40, 60))
    assert (2 < gaps[0].start_s < 4, gaps[-1].end_s, end) == (True, pytest.approx(4), End())
    source.info.telemetry.stamp_header(header := Header(time_s=frames[-20].time_s))
    assert (header.telemetry.latitude, header.local_time.ToJsonString()) == (56, "2026-07-12T10:00:04Z")


def test_flight_log_of_another_flight_does_not_prevent_the_search(tmp_path, data):
    paths = [write_part(tmp_path / f"{index}.MP4", 60 * index) for index in range(2)]
    expand_card = partial(expand_locations, [str(tmp_path)], IngestSettings(), join_parts=True)
    inputs = expand_card(data / "telemetry/flight-logs/litchi.csv")
    assert ["Not used for" in item.source.info.warnings[0] for item in inputs] == [True, True]
    with pytest.raises(MastheadError, match="describes one video"):
        expand_card(paths[0].with_suffix(".SRT"))


def test_card_gives_one_list_and_resumes_after_an_interruption(tmp_path):
    media, output_directory = tmp_path / "DCIM/100MEDIA", tmp_path / "out"
    frames = get_short_flight()[1][::3]
    for index in range(2):
        write_part(media / f"DJI_000{index + 1}.MP4", 1.5 * index, frames[15 * index : 15 * index + 15])
    water = [render_frame(index)[40:] for index in range(20)]
    write_part(media / "DJI_0003.MP4", 60, water, latitude=54.31)
    Image.fromarray(water[0]).save(media / "DJI_0004.JPG")

    stop, reporter = Event(), MagicMock()
    update_progress = reporter.report_progress.return_value.__enter__.return_value
    update_progress.side_effect = lambda description, **_: description == "DJI_0003" and stop.set()
    _, summary = run_workflow([tmp_path / "DCIM"], output_directory, stop, reporter)
    assert (summary["people"], summary["partial"], summary["skipped"][0]["directory"]) == (
        1,
        True,
        "100MEDIA",
    )
    first = json.loads((output_directory / "DJI_0001/summary.json").read_text())
    assert (first["frames"], first["people"], first["parts"][1]) == (
        30,
        1,
        {"file": "DJI_0002.MP4", "start_s": 1.5},
    )

    (tmp_path / "DCIM").rename(tmp_path / "mounted-again")
    outcomes, summary = run_workflow([tmp_path / "mounted-again"], output_directory)
    assert (outcomes, summary["partial"]) == ([Outcome.COMPLETE] * 3, False)
    assert (summary["frames"], summary["images"]) == (50, 1)
    assert json.loads((output_directory / "DJI_0001/summary.json").read_text()) == first

    reporter = MagicMock()
    settings = {"ingest": {"takeoff_height_m": 5}}
    outcomes, _ = run_workflow([tmp_path / "mounted-again"], output_directory, None, reporter, settings)
    assert outcomes == [Outcome.FAILED] * 3
    assert "--overwrite" in reporter.report_error.call_args.args[0]


def test_unreadable_files_on_a_card_are_listed_and_do_not_stop_the_rest(tmp_path):
    write_part(tmp_path / "DCIM/2.MP4")
    (tmp_path / "DCIM/1.MP4").touch()
    with (tmp_path / "DCIM/3.XYZ").open("wb") as file:
        file.truncate(20_000_000)
    outcomes, summary = run_workflow([tmp_path / "DCIM"], tmp_path / "out")
    assert (max(outcomes), summary["frames"], summary["partial"]) == (Outcome.FAILED, 10, True)
    assert [item["directory"] for item in summary["skipped"]] == ["1", "3"]


def test_two_aircraft_over_ten_people_list_ten(tmp_path):
    offsets_m = [complex(east, north) for east in (-12, -6, 0, 6, 12) for north in (-3, 3)]
    targets = tuple(
        Target(kind="swimmer", variant="life-jacket", east_m=offset_m.real, north_m=offset_m.imag)
        for offset_m in offsets_m
    )
    common = {"width": 768, "height": 432, "fps": 5, "duration_s": 2, "camera": "hover", "targets": targets}
    # The second aircraft's GPS reads 2.2 m too far north.
    scenarios = Scenario(seed=1, **common), Scenario(seed=2, heading_deg=175, latitude=54.30002, **common)
    videos = [write_flight(Flight(scenario), tmp_path / str(scenario.seed)) for scenario in scenarios]
    _, summary = run_workflow(videos, tmp_path / "out")
    assert (summary["people"], [source["people"] for source in summary["sources"]]) == (10, [10, 10])
    rows = [row for row in read_rows(tmp_path / "out/observations.csv") if row["label"] == "swimmer"]
    points_m = earth.compute_offsets(
        54.3, 7.2, *([float(row[key]) for row in rows] for key in ("latitude", "longitude"))
    )
    assert points_m[1::2] - points_m[::2] == pytest.approx([2.2j] * 10, abs=0.7)


@pytest.mark.parametrize("connects", [False, True])
def test_overwrite_keeps_results_until_a_live_stream_has_connected(tmp_path, monkeypatch, connects):
    factory = UpdateFactory()
    write_run(tmp_path / "bay", [factory.make_update(9), factory.make_end()])
    before = (tmp_path / "bay/summary.json").read_text()

    def track_source(*_, **__):
        factory = UpdateFactory()
        for end_s in 1, 2:
            yield factory.make_update(0, gap=make_gap(0, end_s), frames_analysed=0)
            assert (tmp_path / "bay/summary.json").read_text() == before
        if connects:
            yield factory.make_update(20, frames_analysed=1)

    monkeypatch.setattr(Pipeline, "track_source", track_source)
    workflow = RunWorkflow(
        load_settings(), ["bay"], tmp_path, Event(), MagicMock(), write_video=False, overwrite=True
    )
    workflow.inputs[0].source = MagicMock(LiveSource, info=SourceInfo("bay", 0, 0, 0, None))
    outcomes, summary = workflow.execute(), json.loads((tmp_path / "bay/summary.json").read_text())
    expected = ([Outcome.PARTIAL], 1, 2) if connects else ([Outcome.FAILED], 10, 0)
    assert (outcomes, summary["frames"], summary["not_analysed_s"]) == expected
