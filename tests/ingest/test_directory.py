import pytest

from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.factory import iterate_frames, open_source
from masthead_shared.errors import MastheadError
from tests.support.clips import (
    get_target_x,
    list_frames,
    list_gaps,
    render_frame,
    segment_source,
    truncate_file,
    write_frames,
)


def test_frames_are_sorted_naturally_and_unrelated_files_are_ignored(tmp_path):
    write_frames(tmp_path, ["f1.png", "F2.PNG", "f9.png", "f10.png", "f100.png"])
    for unrelated_name in ("Thumbs.db", "._f1.png", "notes.txt"):
        (tmp_path / unrelated_name).write_text("unrelated_name")
    (tmp_path / "old.png").mkdir()
    frames = list(iterate_frames(open_source(tmp_path, IngestSettings(fps=10))))
    assert [frame.time_s for frame in frames] == [0, 0.1, 0.2, 0.3, 0.4]
    assert all((frame.rgb == render_frame(frame.index)).all() for frame in frames)


def test_unknown_frame_rate_causes_a_warning(tmp_path):
    (warning,) = open_source(write_frames(tmp_path, ["1.png"]), IngestSettings()).info.warnings
    assert "--fps" in warning


def test_seqinfo_with_bom_and_crlf_sets_rate_and_length(tmp_path):
    write_frames(tmp_path / "images", ["1.png", "2.png"])
    text = "[Sequence]\r\nimDir=images\r\nframeRate=2\r\nseqLength=3\r\n"
    (tmp_path / "seqinfo.ini").write_bytes(text.encode("utf-8-sig"))
    segments, _ = segment_source(tmp_path)
    assert list_frames(segments)[1].time_s == 0.5
    assert "2 of its 3 frames" in segments[-1].end.detail
    assert list_frames(segment_source(tmp_path, fps=4)[0])[1].time_s == 0.25


@pytest.mark.parametrize("text", ["", "frameRate=2", "[Sequence]\nframeRate=fast", "[Sequence]\nframeRate=0"])
def test_error_names_an_invalid_seqinfo_file(tmp_path, text):
    (tmp_path / "seqinfo.ini").write_text(text)
    with pytest.raises(MastheadError, match=r"seqinfo\.ini"):
        segment_source(tmp_path)


def test_corrupt_images_become_gaps_and_shift_no_index(tmp_path):
    write_frames(tmp_path, [f"{index}.png" for index in range(6)])
    for index in (0, 2, 3):
        truncate_file(tmp_path / f"{index}.png", 0.5)
    segments, _ = segment_source(tmp_path, fps=1)
    assert [frame.index for frame in list_frames(segments)] == [1, 4, 5]
    assert [(gap.start_s, gap.end_s, gap.frames) for gap in list_gaps(segments)] == [(0, 1, 1), (1, 4, 2)]


def test_image_of_another_size_is_scaled_to_the_first(tmp_path):
    write_frames(tmp_path, ["1.png"])
    write_frames(tmp_path, ["2.png"], width=320, height=192)
    buffer = list(iterate_frames(open_source(tmp_path, IngestSettings())))[1].to_buffer()
    assert (buffer.width, buffer.height) == (160, 96)
    assert buffer.rgb[26, get_target_x(0) + 6, 0] > 200


def test_directory_without_images_is_rejected(tmp_path):
    with pytest.raises(MastheadError, match="contains no images"):
        segment_source(tmp_path)


def test_directory_with_images_and_videos_requires_fps(tmp_path):
    write_frames(tmp_path, ["DJI_0001.png"])
    (tmp_path / "DJI_0002.MP4").touch()
    with pytest.raises(MastheadError, match=r"contains both images and DJI_0002\.MP4"):
        open_source(tmp_path, IngestSettings())
    (warning,) = open_source(tmp_path, IngestSettings(fps=5)).info.warnings
    assert "not DJI_0002.MP4" in warning
