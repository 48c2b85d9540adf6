"""Reads a MOTChallenge file of detections: frame (from 1), id, left, top, width, height, confidence."""

import csv
import math
import re
from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from masthead_ingest.frame import SourceInfo
from masthead_ingest.settings import IngestSettings
from masthead_shared.arrays import Floats
from masthead_shared.datasets.mot import parse_row, split_row
from masthead_shared.errors import MastheadError
from masthead_shared.geometry import boxes
from masthead_shared.v1.search_pb2 import Detection

LABEL = "object"
_COLUMNS = "frame,id,left,top,width,height,confidence"
_MAX_COORDINATE_PX = 1e6


class SuppliedDetections:
    def __init__(self, rows: Floats) -> None:
        """Each row is a frame's index, a box and a score."""
        self._rows = rows[np.argsort(rows[:, 0], kind="stable")]
        self._frame_indices = self._rows[:, 0].copy()
        self.frame_count = int(self._frame_indices.max(initial=-1)) + 1

    def list_warnings(self, source: SourceInfo) -> list[str]:
        """Return signs that the detections belong to another video, or to another resolution of it."""
        warnings = []
        if self.frame_count > (source.expected_frame_count or self.frame_count):
            warnings.append(f"continues past the last frame of {source.name}. Is it for this source?")
        visible = boxes.clip_to_frame(self._rows[:, 1:5], source.width, source.height)
        if outside_count := np.count_nonzero(boxes.compute_areas(visible) == 0):
            size = f"{source.width}x{source.height}"
            warnings.append(f"{outside_count} of its boxes lie outside the {size} frame, and are not used.")
        return warnings

    def get_detections(self, index: int) -> list[Detection]:
        start, stop = np.searchsorted(self._frame_indices, [index, index + 1])
        rows = self._rows[start:stop].tolist()
        return [Detection(box=boxes.to_message(row[1:5]), label=LABEL, score=row[5]) for row in rows]


def read_detections(path: Path, settings: IngestSettings) -> SuppliedDetections:
    values = array("d")
    try:
        if path.stat().st_size > settings.max_detections_megabytes * 1e6:
            raise MastheadError(
                f"{path}: is over {settings.max_detections_megabytes:g} MB. Drop low-scoring detections, "
                "or raise ingest.max_detections_megabytes."
            )
        for row in _read_rows(path):
            values.extend(row)
    except OSError as error:
        raise MastheadError(f"{path}: {error.strerror}. Name a MOTChallenge detections file.") from error
    except (UnicodeError, csv.Error) as error:
        raise MastheadError(f"{path}: is not UTF-8 text. Save it as CSV UTF-8.") from error
    if not values:
        raise MastheadError(f"{path}: holds no detections. Each line should be {_COLUMNS}.")
    rows = np.array(values).reshape(-1, 6)
    if rows[:, 3:5].max() <= 1:
        raise MastheadError(f"{path}: no box is larger than a pixel. Use pixels, not fractions of the frame.")
    rows[:, 5] = _normalize_scores(rows[:, 5])
    return SuppliedDetections(rows[rows[:, 3:5].min(axis=1) > 0])


def _read_rows(path: Path) -> Iterator[list[float]]:
    """Skip blank lines, comments, and any title or header above the first detection."""
    is_past_header = False
    with path.open(encoding="utf-8-sig") as lines:
        for line_number, line in enumerate(lines, start=1):
            cells = split_row(line, decimal_comma=True)
            if not any(cells) or cells[0].startswith("#"):
                continue
            if not is_past_header and sum(bool(re.fullmatch(r"[-+.\deE]*\d", cell)) for cell in cells) < 2:
                _check_header(cells, f"{path}, line {line_number}")
                continue
            is_past_header = True
            try:
                row = parse_row(cells, ignore_id=True)
                if not (
                    math.isfinite(row.confidence)
                    and all(abs(value) < _MAX_COORDINATE_PX for value in row.box)
                ):
                    raise ValueError(f"box {row.box} or confidence {row.confidence} is out of range")
            except ValueError as error:
                raise MastheadError(
                    f"{path}, line {line_number}: {line.strip()[:60]!r} is not a detection. "
                    f"Each line should be {_COLUMNS}, with frames counted from 1."
                ) from error
            yield [row.frame_number - 1, *row.box, row.confidence]


def _check_header(cells: list[str], location: str) -> None:
    """Columns are read by index, so a header that shows another order is rejected."""
    size_initials = [cell.lower().removeprefix("bb_")[:1] for cell in cells[4:6]]
    if len(cells) >= 6 and all(cells[:6]) and size_initials != ["w", "h"]:
        raise MastheadError(f"{location}: these are not MOTChallenge's columns. Use {_COLUMNS}.")


def _normalize_scores(scores: Floats) -> Floats:
    """The format defines no scale: -1 in every row means unspecified, and some detectors exceed 1."""
    if (scores == -1).all():
        return np.ones_like(scores)
    return np.maximum(scores, 0) / max(float(scores.max()), 1)
