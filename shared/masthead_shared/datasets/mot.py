"""Parses the rows of MOTChallenge text: ground truth, tracker results and detections."""

import csv
from collections.abc import Sequence
from typing import NamedTuple

from masthead_shared.geometry.boxes import BoxTuple

_COLUMN_COUNT = 8


class MotRow(NamedTuple):
    frame_number: int
    """1-based."""
    track_id: int
    box: BoxTuple
    confidence: float
    """A detection's score. In ground truth, 0 marks a box to ignore. 1 if the column is absent."""
    class_id: str
    """Unparsed, because files older than MOT16 store a world coordinate here. "1" if absent."""


def split_row(line: str, *, decimal_comma: bool = False) -> list[str]:
    """Splits `line` at the first of semicolon, tab, comma and space that it contains. Raises csv.Error.

    With `decimal_comma`, a comma that remains inside a cell is a decimal separator.
    """
    content = line.strip()
    delimiter = ";" if ";" in content else "\t" if "\t" in content else "," if "," in content else " "
    cells = next(csv.reader([line.strip(" \n")], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip().replace(",", ".") if decimal_comma else cell.strip() for cell in cells]


def parse_row(cells: Sequence[str], *, ignore_id: bool = False, min_frame_number: int = 1) -> MotRow:
    """Raises ValueError unless `cells` start with an integer frame number, an integer id and a box.

    With `ignore_id` the id cell may hold anything, and `track_id` is -1. Callers check the box's range.
    """
    frame, identity, x, y, width, height, confidence, class_id = [*cells, "", ""][:_COLUMN_COUNT]
    frame_number, track_id = float(frame), -1.0 if ignore_id else float(identity)
    if not (frame_number.is_integer() and frame_number >= min_frame_number and track_id.is_integer()):
        raise ValueError(f"frame {frame} and id {identity} must be integers, frame from {min_frame_number}")
    box = float(x), float(y), float(width), float(height)
    return MotRow(int(frame_number), int(track_id), box, float(confidence or 1), class_id or "1")
