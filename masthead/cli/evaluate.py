"""`masthead evaluate`: score tracks, detections and anomalies against labels."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from masthead.cli.exits import ExitCode, print_warning
from masthead.cli.options import (
    ConfigOption,
    DetectionsOption,
    DeviceOption,
    OverwriteOption,
    Profile,
    ProfileOption,
    resolve_settings,
)
from masthead.terminal import sanitize_text
from masthead_shared.errors import MastheadError
from masthead_shared.runners.threads import use_one_thread_per_library

if TYPE_CHECKING:
    from masthead.evaluation.document import Evaluation

evaluate = typer.Typer(
    name="evaluate",
    help="Score tracks, detections and anomalies against labels.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

LabelsArgument = Annotated[
    Path, typer.Argument(metavar="LABELS", help="A COCO file, or a YOLO, MOTChallenge or VOC directory.")
]
ReportDirectoryOption = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="Write report.html and evaluation.json.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
AblateOption = Annotated[bool, typer.Option("--ablate", help="Also run with each component disabled.")]
ClassOption = Annotated[
    list[str] | None,
    typer.Option("--class", metavar="NAME=CLASS", help="Map a label to a class; NAME= ignores the label."),
]
ImageDirectoryOption = Annotated[
    Path | None,
    typer.Option("--pictures", metavar="DIR", help="A COCO file's images, if in another directory."),
]


@evaluate.command("tracks")
def evaluate_tracks(
    truth: Annotated[
        Path, typer.Argument(metavar="TRUTH", help="A MOTChallenge sequence, a simulated flight or a gt.txt.")
    ],
    result: Annotated[
        Path | None,
        typer.Argument(metavar="[RESULT]", help="A run directory or mot.txt. If omitted, the pipeline runs."),
    ] = None,
    source: Annotated[
        Path | None, typer.Option(metavar="VIDEO", help="The video, if the sequence has none.")
    ] = None,
    detections: DetectionsOption = None,
    fps: Annotated[float | None, typer.Option(metavar="N", help="Frame rate, if no input has one.")] = None,
    ablate: AblateOption = False,
    classes: ClassOption = None,
    output_directory: ReportDirectoryOption = None,
    as_json: JsonOption = False,
    profile: ProfileOption = Profile.default,
    config: ConfigOption = None,
    device: DeviceOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """HOTA, IDF1, MOTA, time to first alert, false tracks, and the contribution of assistance."""
    use_one_thread_per_library()
    from masthead.evaluation.ablations import list_track_ablations
    from masthead.evaluation.saved_runs import find_run_directory
    from masthead.evaluation.tracks import evaluate_saved_tracks, evaluate_tracking
    from masthead.outputs.tables import TRACKS_FILE
    from masthead_evaluation.sequences import read_sequence

    _check_run_options(
        result, source=source, detections=detections, ablate=ablate, profile=profile != "default"
    )
    settings = resolve_settings(
        profile,
        config,
        runtime={"device": device and device.value},
        ingest={"fps": fps},
        evaluation={"classes": _parse_class_mappings(classes)},
    )
    with _start_evaluation(output_directory, overwrite) as on_progress:
        sequence = read_sequence(truth)
        if result:
            evaluation = evaluate_saved_tracks(sequence, result, settings)
            result = find_run_directory(result) / TRACKS_FILE if result.is_dir() else result
        else:
            ablations = list_track_ablations(settings, include_search=not detections) if ablate else []
            evaluation = evaluate_tracking(sequence, settings, source, detections, ablations, on_progress)
    input_paths = [sequence.truth_file, result, source, detections]
    _report_and_exit(evaluation, output_directory, overwrite, as_json, input_paths)


@evaluate.command("scan")
def evaluate_scan(
    labels: LabelsArgument,
    result: Annotated[
        Path | None,
        typer.Argument(metavar="[SCAN]", help="A scan.json or its directory. If omitted, a scan runs."),
    ] = None,
    image_directory: ImageDirectoryOption = None,
    min_score: Annotated[
        float | None,
        typer.Option(metavar="N", help="Minimum score for precision and recall.  [default: the scan's]"),
    ] = None,
    ablate: AblateOption = False,
    classes: ClassOption = None,
    output_directory: ReportDirectoryOption = None,
    as_json: JsonOption = False,
    profile: ProfileOption = Profile.default,
    config: ConfigOption = None,
    device: DeviceOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Found first, first-occurrence efficiency, precision, recall and AP, on images."""
    use_one_thread_per_library()
    from masthead.evaluation.ablations import list_scan_ablations
    from masthead.evaluation.scans import evaluate_saved_scan, evaluate_search
    from masthead.outputs.scan_writer import SCAN_FILE
    from masthead_shared.datasets.labels import read_labels

    _check_run_options(result, ablate=ablate, profile=profile != "default")
    settings = resolve_settings(
        profile,
        config,
        runtime={"device": device and device.value},
        evaluation={"classes": _parse_class_mappings(classes), "min_score": min_score},
    )
    with _start_evaluation(output_directory, overwrite) as on_progress:
        frames = read_labels(labels, image_directory)
        if result:
            result = result / SCAN_FILE if result.is_dir() else result
            evaluation = evaluate_saved_scan(labels, frames, result, settings)
        else:
            ablations = list_scan_ablations(settings) if ablate else []
            evaluation = evaluate_search(labels, frames, settings, ablations, on_progress)
    input_paths = [labels, result, *(frame.path for frame in frames)]
    _report_and_exit(evaluation, output_directory, overwrite, as_json, input_paths)


@evaluate.command("tiles")
def evaluate_tiles(
    labels: LabelsArgument,
    image_directory: ImageDirectoryOption = None,
    max_queries: Annotated[
        int, typer.Option(metavar="N", min=1, help="Farpoint queries after which an object counts as missed.")
    ] = 20_000,
    each_frame: Annotated[bool, typer.Option("--each-frame", help="Rank each frame separately.")] = False,
    classes: ClassOption = None,
    output_directory: ReportDirectoryOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    device: DeviceOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """The tile paper's Table 1: its five methods on every tile, with object isolation."""
    use_one_thread_per_library()
    from masthead.evaluation.tile_methods import evaluate_tile_methods
    from masthead_shared.datasets.labels import read_labels

    settings = resolve_settings(
        Profile.paper,
        config,
        runtime={"device": device and device.value},
        evaluation={"classes": _parse_class_mappings(classes)},
    )
    with _start_evaluation(output_directory, overwrite) as on_progress:
        frames = read_labels(labels, image_directory)
        evaluation = evaluate_tile_methods(
            labels, frames, settings, max_queries=max_queries, pooled=not each_frame, on_progress=on_progress
        )
    _report_and_exit(
        evaluation, output_directory, overwrite, as_json, [labels, *(frame.path for frame in frames)]
    )


def _check_run_options(result: Path | None, **options: object) -> None:
    """Rejects `options` that apply only to a pipeline run if a saved `result` is given."""
    for name, value in options.items():
        if result and value:
            raise MastheadError(f"--{name} runs the pipeline, but {result} is a saved result. Omit one.")


def _parse_class_mappings(pairs: list[str] | None) -> dict[str, str] | None:
    mappings = {}
    for pair in pairs or []:
        name, separator, label = pair.rpartition("=")
        if not (name and separator):
            raise MastheadError(f"--class {pair}: expected NAME=CLASS, for example --class kayak=boat.")
        mappings[name] = label
    return mappings or None


@contextmanager
def _start_evaluation(
    output_directory: Path | None, overwrite: bool
) -> Iterator[Callable[[int, int | None], None]]:
    """Checks `output_directory` first, yields a progress callback, and converts OSError to MastheadError."""
    from masthead.cli.display import create_progress_bars
    from masthead.outputs.directory import check_overwrite_allowed

    if output_directory:
        check_overwrite_allowed(output_directory, overwrite)
    try:
        with create_progress_bars() as bars:
            task = bars.add_task("Evaluating", total=None)
            yield lambda completed, total: bars.update(task, completed=completed, total=total)
    except OSError as error:
        raise MastheadError(f"{error.filename}: {error.strerror}. Check the path.") from error


def _report_and_exit(
    evaluation: Evaluation,
    directory: Path | None,
    overwrite: bool,
    as_json: bool,
    inputs: Iterable[Path | None],
) -> None:
    from masthead.evaluation.report import print_evaluation, write_evaluation
    from masthead.outputs.html_report import REPORT_FILE

    if as_json:
        typer.echo(evaluation.to_json(), nl=False)
    else:
        print_evaluation(evaluation)
    for warning in evaluation.warnings:
        print_warning(warning)
    if evaluation.partial:
        print_warning(
            f"Partial: {evaluation.partial_reason.rstrip('.')}. Unanalyzed objects count as missed."
        )
    if directory:
        write_evaluation(evaluation, directory, overwrite=overwrite, input_paths=filter(None, inputs))
        typer.echo(sanitize_text(f"Report: {directory / REPORT_FILE}"), err=as_json)
    raise typer.Exit(ExitCode.PARTIAL if evaluation.partial else ExitCode.COMPLETE)
