"""Writes an evaluation's files, and prints its tables."""

from base64 import b64encode
from collections.abc import Iterable
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from masthead.evaluation.document import Evaluation
from masthead.outputs.directory import ResultDirectory
from masthead.outputs.formatting import format_count
from masthead.outputs.html_report import REPORT_FILE, render_template
from masthead.terminal import sanitize_text
from masthead_evaluation.report.definitions import PLOT_DEFINITIONS
from masthead_evaluation.report.tables import Table, build_tables

EVALUATION_FILENAME = "evaluation.json"
MAX_REPORT_ROWS = 1000
_PIPE_COLUMNS = 160


def write_evaluation(
    evaluation: Evaluation, output_directory: Path, *, overwrite: bool, input_paths: Iterable[Path]
) -> None:
    from masthead_evaluation.report.plots import render_plots  # matplotlib takes a second to import

    plots = render_plots(evaluation.variants, compare_methods=evaluation.kind == "tiles")
    page = render_template(
        "evaluation.html",
        summary=evaluation,
        tables=build_tables(evaluation.variants, compare_methods=evaluation.kind == "tiles"),
        plots=[(plot.title, b64encode(plot.svg).decode()) for plot in plots],
        plot_definitions=PLOT_DEFINITIONS,
        max_rows=MAX_REPORT_ROWS,
    )
    directory = ResultDirectory(
        output_directory, [EVALUATION_FILENAME, REPORT_FILE], overwrite=overwrite, protect=input_paths
    )
    try:
        with directory.translate_errors():
            directory.replace_file(EVALUATION_FILENAME, [evaluation.to_json()])
            directory.replace_file(REPORT_FILE, page)
    finally:
        directory.release_lock()


def print_evaluation(evaluation: Evaluation) -> None:
    console = create_plain_console()
    suffix = " (simulated)" if evaluation.simulated else ""
    console.print(
        sanitize_text(f"Scored {evaluation.result} against {evaluation.labels}{suffix}"), soft_wrap=True
    )
    if evaluation.gaps:
        gap_count = format_count(len(evaluation.gaps), "gap")
        console.print(
            f"Not analysed, and counted as missed: {evaluation.not_analysed_s:.1f} s in {gap_count}"
        )
    for table in build_tables(evaluation.variants, compare_methods=evaluation.kind == "tiles"):
        if not table.detail:
            print_table(console, table)


def create_plain_console() -> Console:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPE_COLUMNS
    return console


def print_table(console: Console, table: Table) -> None:
    rich_table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, column in enumerate(table.columns):
        rich_table.add_column(column, justify="right" if index else "left", overflow="fold")
    for row in table.rows:
        rich_table.add_row(*map(sanitize_text, row))
    console.print(f"\n{table.title}", style="bold")
    console.print(rich_table)
    if table.note:
        console.print(table.note, style="dim")
