"""The entry point of the `masthead` command."""

import atexit
import gc
import sys
import warnings
from importlib.metadata import distribution
from typing import Annotated

import typer

from masthead.cli.evaluate import evaluate
from masthead.cli.exits import ExitCode, print_error
from masthead.cli.model import model
from masthead.cli.review import review_results
from masthead.cli.run import run_sources
from masthead.cli.scan import scan_images
from masthead.cli.serve import serve_services
from masthead.cli.status import show_status
from masthead.cli.streams import streams_app
from masthead.cli.telemetry import print_telemetry
from masthead.cli.topics import create_topics
from masthead.cli.train import train
from masthead.cli.watch import watch_streams
from masthead_shared.errors import MastheadError

_DISTRIBUTION = distribution("masthead")

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command("run")(run_sources)
app.command("scan")(scan_images)
app.command("review")(review_results)
app.command("serve")(serve_services)
app.add_typer(streams_app, name="streams")
app.command("watch")(watch_streams)
app.command("status")(show_status)
app.command("topics")(create_topics)
app.command("telemetry")(print_telemetry)
app.add_typer(evaluate)
app.add_typer(train, name="train")
app.add_typer(model, name="model")
# Only this distribution's entry points are read: scanning all installed ones would slow every start.
for entry_point in _DISTRIBUTION.entry_points.select(group="masthead.commands"):
    app.command(entry_point.name)(entry_point.load())


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"masthead {_DISTRIBUTION.version}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Find and track swimmers, boats and unknown objects in drone video over water."""


def _skip_final_garbage_collection() -> None:
    """The interpreter otherwise runs several full garbage collections during shutdown."""
    if "torch" not in sys.modules:  # With frozen objects, torch's compiler prints long leak reports.
        gc.freeze()


def main() -> None:
    atexit.register(_skip_final_garbage_collection)
    # Pillow warns about images that are then either read or rejected with their own error message.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    try:
        app(prog_name="masthead")
    except MastheadError as error:
        print_error(error)
        sys.exit(ExitCode.FAILED)
