import json

import cv2
import numpy as np
import pytest

from masthead_shared.datasets.labels import LabeledObject, read_labels
from masthead_shared.errors import MastheadError

BOX = (20.0, 10.0, 40.0, 20.0)


def write_files(directory, files):
    """Writes text with a byte-order mark and CRLF, as Windows does. None writes a 200x100 image."""
    for name, text in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            cv2.imwrite(str(path), np.full((100, 200, 3), (0, 0, 255), np.uint8))
        else:
            path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    return directory


def make_coco_json(*bboxes):
    return json.dumps(
        {
            "categories": [{"id": 7, "name": "bøye"}],
            "images": [{"id": 1, "file_name": "sub\\a.png"}],
            "annotations": [{"image_id": 1, "category_id": 7, "bbox": bbox} for bbox in bboxes],
        }
    )


def make_yolo_files(row):
    return {"data.yaml": "names: [bøye]\n", "val/images/a.png": None, "val/labels/a.txt": f"{row}\n\n"}


VOC = """<annotation><filename>a.png</filename><object><name>bøye</name>
<bndbox><xmin>20</xmin><xmax>60</xmax><ymin>10</ymin><ymax>30</ymax></bndbox></object></annotation>"""
FORMATS = {
    "coco": {"labels.json": make_coco_json(BOX, (5, 5, 0, 0)), "sub/a.png": None},
    "yolo box": make_yolo_files("0 0.2 0.2 0.2 0.2"),
    "yolo polygon": make_yolo_files("0 0.1 0.1 0.3 0.2 0.2 0.3"),
    "voc": {"a.xml": VOC, "a.png": None},
    "mot": {
        "gt/gt.txt": "1,4,20,10,40,20,1,1,1\n1,5,1,1,9,9,0,1,1\n",
        "gt/labels.txt": "bøye\n",
        "img1/1.png": None,
    },
}


@pytest.mark.parametrize("files", FORMATS.values(), ids=FORMATS)
def test_each_format_gives_same_object(tmp_path, files):
    (frame,) = read_labels(write_files(tmp_path, files))
    (item,) = frame.objects
    assert (item.label, item.box) == ("bøye", pytest.approx(BOX))
    assert frame.load_image()[0, 0].tolist() == [255, 0, 0]


def test_sequence_keeps_track_ids_and_empty_frames(tmp_path):
    write_files(tmp_path, {"gt/gt.txt": "2,4,20,10,40,20,1,2,1\n", "img1/1.png": None, "img1/2.png": None})
    assert [frame.objects for frame in read_labels(tmp_path)] == [(), (LabeledObject("2", BOX, 4),)]


def test_single_yolo_split_can_be_read(tmp_path):
    write_files(tmp_path, FORMATS["yolo box"] | {"train/images/b.png": None})
    assert len(read_labels(tmp_path)) == 2
    assert [frame.path.name for frame in read_labels(tmp_path / "val")] == ["a.png"]


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"a.json": "{"},
        {"a.json": "[]"},
        {"a.xml": "<a>"},
        make_yolo_files("3 0.2 0.2 0.2 0.2"),
        make_yolo_files("0 0.2"),
    ],
)
def test_invalid_labels_give_one_line_error_with_directory(tmp_path, files):
    with pytest.raises(MastheadError) as raised:
        read_labels(write_files(tmp_path, files))
    assert str(tmp_path) in str(raised.value)
    assert "\n" not in str(raised.value)


def test_scan_json_in_label_directory_is_not_read_as_labels(tmp_path):
    directory = write_files(
        tmp_path, {"labels.json": make_coco_json(BOX), "sub/a.png": None, "scan.json": '{"images": []}'}
    )
    assert [len(frame.objects) for frame in read_labels(directory)] == [1]
