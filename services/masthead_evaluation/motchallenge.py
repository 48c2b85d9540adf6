"""Reads ground truth and tracker results in MOTChallenge format."""

import csv
from array import array
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from masthead_evaluation.tracks import TrackTable, check_track_rows
from masthead_shared.arrays import Array, Floats
from masthead_shared.datasets import mot
from masthead_shared.errors import MastheadError


@dataclass(frozen=True)
class GroundTruth:
    """Parallel arrays with one entry per labeled box."""

    frames: Array
    """0-based frame indices."""
    ids: Array
    boxes: Floats
    is_ignored: Array
    """A match with an ignored box is neither a true nor a false positive."""
    labels: dict[int, str]
    """Class name by id. Empty if the classes have no names."""


def read_ground_truth(
    text: bytes, class_names: Sequence[str] = (), source_name: str = "the ground truth"
) -> GroundTruth:
    """`class_names` starts at class 1, like `gt/labels.txt`. `source_name` prefixes error messages."""
    table = _read_table(text, source_name)
    frame_numbers, ids = table[:, :2].astype(np.int64).T
    names = dict(enumerate(class_names, start=1))
    class_ids = dict(zip(ids.tolist(), table[:, 7].tolist(), strict=True))
    labels = {object_id: names[class_id] for object_id, class_id in class_ids.items() if class_id in names}
    is_ignored = (table[:, 6] == 0) | (table[:, 4:6].min(axis=1) == 0)
    return GroundTruth(frame_numbers - 1, ids, table[:, 2:6], is_ignored, labels)


def read_tracks(text: bytes, source_name: str = "the result") -> TrackTable:
    table = _read_table(text, source_name)
    frame_numbers, ids = table[:, :2].astype(np.int64).T
    return TrackTable(frame_numbers - 1, ids, table[:, 2:6], evidence=np.zeros(len(table), np.int64))


def _read_table(text: bytes, source_name: str) -> Floats:
    """Columns: frame number, id, x, y, width, height, confidence, class id."""
    try:
        lines = text.decode("utf-8-sig").splitlines()
    except UnicodeError as error:
        raise MastheadError(f"{source_name}: is not UTF-8 text. Save it as CSV UTF-8.") from error
    values = array("d")
    for line_number, line in enumerate(lines, start=1):
        line = line.strip().rstrip(",; \t")
        if not line or line.startswith("#"):
            continue
        try:
            row = mot.parse_row(mot.split_row(line))
            values.extend((row.frame_number, row.track_id, *row.box, row.confidence, float(row.class_id)))
        except (ValueError, csv.Error) as error:
            raise MastheadError(
                f"{source_name}, line {line_number}: {line[:60]!r} is not a MOTChallenge row. Expected "
                "frame,id,left,top,width,height as plain numbers, with no header and frames numbered from 1."
            ) from error
    table = np.array(values).reshape(-1, 8)
    check_track_rows(table, source_name)
    return table
