"""`masthead model import`: import an externally trained detector."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from masthead.terminal import describe_exception, sanitize_text
from masthead_shared.errors import MastheadError

model = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Import an externally trained model.")


@model.command("import")
def import_detector(
    file: Annotated[Path, typer.Argument(help="An ultralytics detector, as .pt or .onnx.")],
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="A new directory for the model.")
    ],
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="NAME", help="A class name. Repeat for each, in the model's order."),
    ] = None,
    input_size: Annotated[
        int | None,
        typer.Option(min=32, max=4096, metavar="PX", help="The training input size, if the file has none."),
    ] = None,
) -> None:
    """Convert a detector to a model directory, which contains no pickle."""
    from masthead_detector.model_import.importer import import_model

    try:
        card = import_model(file, output_directory, classes or (), input_size).card
    except OSError as error:
        raise MastheadError(describe_exception(error)) from error
    devices = "a CPU or CUDA" if "yolo" in card.architecture else "a CPU only"
    typer.echo(sanitize_text(f"Classes: {', '.join(card.classes)}"))
    typer.echo(f"It processes whole frames at {card.architecture['input_px']} px, on {devices}.")
    typer.echo(sanitize_text(format_run_hint(output_directory, card.classes)))


def format_run_hint(model_directory: Path, classes: list[str]) -> str:
    from masthead.outputs.labels import PERSON_LABELS

    person_labels = [name for name in classes if name.lower() in PERSON_LABELS]
    role_flags = ["--person", person_labels[0]] if person_labels else ["--watch", classes[0]]
    flags = shlex.join(["--model", str(model_directory), *role_flags])
    return f"Use it with: masthead run VIDEO --out out {flags}"
