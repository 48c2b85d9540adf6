"""A benchmark's metrics, and the Markdown table that lists them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Metric(NamedTuple):
    name: str
    measured: str
    target: str = ""


def print_metrics(title: str, metrics: Iterable[Metric]) -> None:
    print(f"\n### {title}\n")
    print_table(["What", "Measured", "Target"], metrics)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Flush after each row, since computing one can take minutes."""
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
