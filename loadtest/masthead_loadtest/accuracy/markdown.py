"""Formats tables as Markdown."""

import textwrap
from collections.abc import Sequence

from masthead_evaluation.report.tables import Table


def to_markdown(table: Table) -> str:
    rows = [table.columns, ["---"] * len(table.columns), *table.rows]
    blocks = [f"### {table.title}", "\n".join(map(_format_row, rows)), textwrap.fill(table.note, 110)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _format_row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
