import pytest

from masthead_ingest.frame import SourceInfo
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.detections import read_detections
from masthead_shared.errors import MastheadError

PLAIN = "1,-1,10.5,20,30,40,0.75,-1,-1,-1\n3,-1,-2,6,7,8.25,0.5,-1,-1,-1\n"
FILE_VARIANTS = {
    "plain": PLAIN,
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "tabs": PLAIN.replace(",", "\t"),
    "spaces": PLAIN.replace(",", "  "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in PLAIN.splitlines()),
    "quoted decimal commas": PLAIN.replace("10.5", '"10,5"').replace("0.75", '"0,75"'),
    "titled": "Flight 7,,,\n\nframe,id,bb_left,bb_top,bb_width,bb_height,conf\n" + PLAIN + ",,,,,,\n",
    "unsorted": "\n".join(reversed(PLAIN.splitlines())),
}


def read_rows(tmp_path, text):
    (tmp_path / "det.txt").write_bytes(text.encode())
    detections = read_detections(tmp_path / "det.txt", IngestSettings())
    return [
        (index, detection.box.x, detection.box.y, detection.box.width, detection.box.height, detection.score)
        for index in range(detections.frame_count)
        for detection in detections.get_detections(index)
    ]


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_parsing_is_independent_of_delimiter_and_encoding(tmp_path, variant):
    assert read_rows(tmp_path, FILE_VARIANTS[variant]) == [
        (0, 10.5, 20, 30, 40, 0.75),
        (2, -2, 6, 7, 8.25, 0.5),
    ]


@pytest.mark.parametrize(
    ("scores", "expected"), [(["-1", "-1"], [1, 1]), (["", ""], [1, 1]), (["80", "20"], [1, 0.25])]
)
def test_scores_are_normalized(tmp_path, scores, expected):
    text = "".join(f"1,-1,1,2,3,4,{score}\n" for score in scores)
    assert [row[-1] for row in read_rows(tmp_path, text)] == expected


@pytest.mark.parametrize(
    "line", ["0,-1,1,2,3,4,1", "1.5,-1,1,2,3,4,1", "1,-1,1,2,3", "1,-1,nan,2,3,4,1", "end"]
)
def test_error_names_the_invalid_line(tmp_path, line):
    with pytest.raises(MastheadError, match="line 3"):
        read_rows(tmp_path, PLAIN + line)


def test_reordered_columns_are_rejected(tmp_path):
    with pytest.raises(MastheadError, match="not MOTChallenge's columns"):
        read_rows(tmp_path, "frame,id,x1,y1,x2,y2,score\n" + PLAIN)


def test_normalized_boxes_are_rejected(tmp_path):
    with pytest.raises(MastheadError, match="Use pixels"):
        read_rows(tmp_path, "1,-1,0.4,0.4,0.05,0.1,0.9")


def test_detections_of_another_video_cause_warnings(tmp_path):
    (tmp_path / "det.txt").write_text(PLAIN + "3,-1,900,20,30,40,0.75")
    detections = read_detections(tmp_path / "det.txt", IngestSettings())
    assert detections.list_warnings(SourceInfo("clip", 1920, 1080, 30, 3)) == []
    too_long, too_large = detections.list_warnings(SourceInfo("clip", 640, 360, 30, 2))
    assert "past the last frame" in too_long
    assert too_large.startswith("1 of its boxes lie outside the 640x360")
