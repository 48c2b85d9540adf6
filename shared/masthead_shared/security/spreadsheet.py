"""Escapes untrusted text for CSV files that are opened in spreadsheets."""

import csv
import io
from functools import lru_cache


@lru_cache(maxsize=1024)
def escape_csv_cell(text: str) -> str:
    """Quote `text` for CSV, with a leading apostrophe if a spreadsheet would evaluate it as a formula."""
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = "'" + text
    row = io.StringIO()
    csv.writer(row).writerow([text])
    return row.getvalue().removesuffix("\r\n")
