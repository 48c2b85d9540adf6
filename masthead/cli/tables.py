"""Plain-text tables for the terminal."""

from collections.abc import Sequence

from masthead.terminal import sanitize_text


def format_table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return one line per row, with left-aligned columns."""
    sanitized_rows = [[sanitize_text(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*sanitized_rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in sanitized_rows]
