"""`masthead review`: open the console on finished runs and scans."""

from pathlib import Path
from typing import Annotated

import typer

from masthead.cli import options
from masthead.cli.exits import print_warning, stop_on_signals


def review_results(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="The --out of a run or a scan, or one run in it.")
    ],
    source: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The run's video if it has moved, or the scan's image directory."),
    ] = None,
    person: options.PersonOption = None,
    config: options.ConfigOption = None,
) -> None:
    """Open the operator console on the results of a run or a scan."""
    from masthead.cli.console_run import wait_for_stop
    from masthead.console import serve_console, to_review_settings
    from masthead.review.discovery import read_directory
    from masthead.review.loading import load_results

    settings = options.resolve_settings(options.Profile.default, config, fuser={"person_labels": person})
    journal_directory, saved_results = read_directory(directory, settings, source)
    with (
        stop_on_signals() as stop,
        serve_console(
            to_review_settings(settings), journal_directory, stop, saved_results, is_review=True
        ) as console,
    ):
        for results in saved_results:
            for warning in load_results(console, results):
                print_warning(warning)
        print(f"Console: {console.link}", flush=True)
        wait_for_stop(console, stop)
