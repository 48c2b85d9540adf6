"""Splits CSV text into rows of named cells, in the dialects that programs and spreadsheets write."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from masthead_shared.errors import MastheadError

_COLUMN_ALIASES = {"lat": "latitude", "lon": "longitude", "lng": "longitude"}
_MISSING_VALUES = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MAX_PREAMBLE_LINES = 50


class CsvHeader(NamedTuple):
    line_number: int
    separator: str
    columns: list[str]
    """Normalized: for example, `Height (m)` becomes `height_m`."""


class CsvRow(NamedTuple):
    location: str
    """The file and line, for messages."""
    cells: dict[str, str]
    """By column. Missing values are omitted."""
    extra_cell_count: int
    """Negative if the row has fewer cells than the header has columns."""

    def parse_number(self, column: str) -> float | None:
        if (cell := self.cells.get(column)) is None:
            return None
        text = cell.replace("\N{MINUS SIGN}", "-").removeprefix("'").removesuffix("°")
        if not _NUMBER.fullmatch(text):
            raise MastheadError(
                f"{self.location}: {column} is {cell[:40]!r}. Expected a number without units."
            )
        return float(text.replace(",", "."))


def find_header(text: str, is_header: Callable[[set[str]], bool]) -> CsvHeader | None:
    """Return the first line whose column names satisfy `is_header`. Raises csv.Error."""
    for line_number, line in zip(range(1, _MAX_PREAMBLE_LINES), io.StringIO(text), strict=False):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if is_header(set(columns := _normalize_column_names(cells))):
                return CsvHeader(line_number, separator, columns)
    return None


def read_rows(text: str, header: CsvHeader, used_columns: set[str], source_name: object) -> Iterator[CsvRow]:
    """Yield the `used_columns` of each row, except blank rows, comments and repeated headers."""
    columns, lines = header.columns, io.StringIO(text)
    indices = {column: index for index, column in enumerate(columns) if column in used_columns}
    for column in indices:
        if columns.count(column) > 1:
            raise MastheadError(f"{source_name}: has two columns named {column}. Remove one.")
    for _ in range(header.line_number):
        next(lines)
    rows = csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
    for row in rows:
        cells = [cell.strip() for cell in row]
        is_comment = not any(cells[1:]) and not _NUMBER.match("".join(cells))
        if is_comment or cells[0].startswith("# ") or _is_header_row(cells, columns):
            continue
        while len(cells) > len(columns) and not cells[-1]:
            cells.pop()
        values = {
            column: cells[index]
            for column, index in indices.items()
            if index < len(cells) and cells[index].lower() not in _MISSING_VALUES
        }
        location = f"{source_name}, line {header.line_number + rows.line_num}"
        yield CsvRow(location, values, len(cells) - len(columns))


def _normalize_column_names(cells: list[str]) -> list[str]:
    names = ["_".join(re.findall(r"[a-z\d]+", cell.lower())) for cell in cells]
    return [_COLUMN_ALIASES.get(name, name) for name in names]


def _is_header_row(cells: list[str], columns: list[str]) -> bool:
    """Concatenated files repeat the header row."""
    return _normalize_column_names(cells[:1]) == columns[:1] and _normalize_column_names(cells) == columns
