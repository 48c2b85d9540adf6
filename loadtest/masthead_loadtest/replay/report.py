"""Writes a load test's output files, and prints its tables."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from masthead.evaluation.report import MAX_REPORT_ROWS, create_plain_console, print_table
from masthead.outputs.directory import ResultDirectory
from masthead.outputs.html_report import REPORT_FILE, render_template
from masthead_loadtest.replay.plots import render_plots
from masthead_loadtest.replay.results import LoadTestResults
from masthead_loadtest.replay.tables import create_tables, format_headline

RESULTS_NAME = "loadtest.json"
_FILE_NAMES = (RESULTS_NAME, REPORT_FILE)


@contextmanager
def open_report_directory(
    path: Path, *, overwrite: bool, input_paths: Sequence[Path] = ()
) -> Iterator[ResultDirectory]:
    directory = ResultDirectory(path, _FILE_NAMES, overwrite=overwrite, protect=input_paths)
    try:
        yield directory
    finally:
        directory.release_lock()


def write_results(results: LoadTestResults, directory: ResultDirectory) -> None:
    with directory.translate_errors():
        directory.replace_file(RESULTS_NAME, [results.model_dump_json(indent=2), "\n"])
        page = render_template(
            "loadtest.html",
            summary=results,
            headline=format_headline(results),
            tables=create_tables(results),
            plots=[(plot.title, b64encode(plot.svg).decode()) for plot in render_plots(results)],
            max_rows=MAX_REPORT_ROWS,
        )
        directory.replace_file(REPORT_FILE, page)


def print_results(results: LoadTestResults) -> None:
    console = create_plain_console()
    for table in create_tables(results):
        print_table(console, table)
    console.print(f"\n{format_headline(results)}.", style="bold")
