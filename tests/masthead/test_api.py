import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import masthead
from masthead_shared.geometry import boxes
from tests.support.clips import truncate_file, write_video
from tests.support.flights import get_short_flight


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("api") / "flight.mp4", get_short_flight()[1])


def list_tracked_flags(tracks, frame):
    """Return, for each target, whether its center lies in a track's box in `frame`."""
    track_boxes = np.array([point.box for track in tracks for point in track.points if point.frame == frame])
    centers = np.array([[*truth.center_px, 1, 1] for truth in get_short_flight()[0].truth(frame)])
    return boxes.compute_coverage(centers, track_boxes.reshape(-1, 4)).any(axis=1).tolist()


def test_track_covers_each_target_from_start_to_end_deterministically(video):
    tracks = list(masthead.track(video))
    assert list_tracked_flags(tracks, 80) == [True, True]
    for number in {track.number for track in tracks}:
        events = [track.event for track in tracks if track.number == number]
        assert (events[0], events[-1]) == ("start", "end")
    second_run = masthead.track(video)
    assert [(track.number, track.points) for track in second_run] == [
        (first.number, first.points) for first in tracks
    ]


VIDEO_WRITERS = {
    "hevc 10-bit": lambda path, frames: write_video(
        path, frames, codec="libx265", pixel_format="yuv420p10le", codec_options={"preset": "ultrafast"}
    ),
    "rotated": lambda path, frames: write_video(
        path, [np.rot90(frame).copy() for frame in frames], rotation=-90
    ),
    "letterboxed": lambda path, frames: write_video(
        path, [np.pad(frame, ((0, 120), (0, 0), (0, 0))) for frame in frames]
    ),
    "variable rate": lambda path, frames: write_video(
        path, frames, timestamps_ms=[index * 33 + index % 3 * 9 for index in range(len(frames))]
    ),
    "greyscale": lambda path, frames: write_video(path, frames, pixel_format="gray"),
}


@pytest.mark.parametrize("video_format", VIDEO_WRITERS)
def test_targets_are_tracked_in_each_video_format(tmp_path, video_format):
    tracks = list(masthead.track(VIDEO_WRITERS[video_format](tmp_path / "flight.mp4", get_short_flight()[1])))
    swimmer, float_ = list_tracked_flags(tracks, 80)
    assert swimmer
    assert (
        float_ or video_format == "greyscale"
    )  # In grayscale it resembles foam, and confirmation outlasts the clip.


def test_bad_source_raises_before_anything_is_iterated(tmp_path):
    with pytest.raises(masthead.MastheadError, match="no such file"):
        masthead.track(tmp_path / "absent.mp4")


def test_truncated_video_issues_a_warning(tmp_path):
    with pytest.warns(masthead.NotAnalysedWarning) as warnings:
        list(masthead.track(truncate_file(write_video(tmp_path / "cut.mkv"), 0.6)))
    assert "breaks off" in str(warnings[-1].message)


def test_scan_ranks_a_target_first_and_skips_an_unreadable_image(tmp_path):
    flight, frames = get_short_flight()
    (tmp_path / "1.jpg").write_text("not a picture")
    Image.fromarray(frames[0]).save(tmp_path / "2.png")
    with pytest.warns(masthead.NotAnalysedWarning, match="1.jpg"):
        (still,) = masthead.scan(tmp_path)
    assert still.path.name == "2.png"
    assert (
        min(np.hypot(*np.subtract(truth.center_px, still.anomalies[0].peak)) for truth in flight.truth(0))
        < 20
    )


def test_scan_warns_about_videos_subdirectories_and_raw_files(tmp_path):
    (tmp_path / "panorama").mkdir()
    for name in "1.JPG", "panorama/4.jpg":
        Image.fromarray(get_short_flight()[1][0]).save(tmp_path / name)
    Image.new("RGB", (160, 120)).save(tmp_path / "2.DNG", "TIFF")  # A raw file starts with its thumbnail.
    for name in "1.DNG", "3.MP4", "._3.MP4":
        (tmp_path / name).touch()
    with pytest.warns(masthead.NotAnalysedWarning) as warnings:
        assert [still.path.name for still in masthead.scan(tmp_path)] == ["1.JPG"]
    videos, directories, raw = (str(warning.message) for warning in warnings)
    assert "not searched: 3.MP4. " in videos
    assert "not searched: panorama. " in directories
    assert "2.DNG: raw and HEIF pictures are not read" in raw


def test_scan_accepts_a_list_and_rejects_an_empty_one(tmp_path):
    Image.fromarray(get_short_flight()[1][0]).save(tmp_path / "1.png")
    assert len(list(masthead.scan(tmp_path.glob("*.png"), [str(tmp_path / "1.png")]))) == 2
    with pytest.raises(masthead.MastheadError, match="nothing to scan"):
        masthead.scan(tmp_path.glob("*.jpg"))


def test_misspelled_person_class_is_rejected(video):
    with pytest.raises(masthead.MastheadError, match="no class 'Swimmer'"):
        masthead.track(video, settings={"fuser": {"person_labels": ["Swimmer"]}})


def test_program_that_leaves_a_run_unfinished_still_exits(video):
    code = "import masthead, sys; run = masthead.messages(sys.argv[1]); next(run)"
    result = subprocess.run([sys.executable, "-c", code, video], capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")
