"""`masthead train`: a VAE from unlabeled video, or a detector from labeled frames."""

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from masthead.cli.evaluate import ImageDirectoryOption
from masthead.cli.exits import print_error, print_warning
from masthead.cli.model import format_run_hint
from masthead.cli.options import ConfigOption, Device, Profile, resolve_settings
from masthead.terminal import describe_exception, sanitize_text
from masthead_shared.errors import MastheadError

if TYPE_CHECKING:
    from masthead_shared.datasets.average_precision import DetectionScores

train = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Train a model on your own videos or images."
)

_REPORT_PERIOD_S = 10.0
_INTERRUPTED_EXIT_CODE = 130


class Architecture(StrEnum):
    small = "small"
    yolo12n = "yolo12n"
    yolo26n = "yolo26n"


ModelDirectoryOption = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="A new directory for the model.")
]
StepsOption = Annotated[int, typer.Option(min=1, metavar="N", help="Number of training batches.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="The random seed.")]
ResumeOption = Annotated[bool, typer.Option("--resume", help="Resume from the checkpoint in --out.")]
TrainingDeviceOption = Annotated[Device, typer.Option(help="The training device.")]


@train.command("vae")
def run_vae_training(
    sources: Annotated[
        list[Path], typer.Argument(metavar="SOURCE", help="Videos, images, or directories of images.")
    ],
    output_directory: ModelDirectoryOption,
    steps: StepsOption = 12_000,
    every: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Sampling interval for videos.")] = 1,
    profile: Annotated[Profile, typer.Option(help="The profile that the VAE is for.")] = Profile.default,
    config: ConfigOption = None,
    seed: SeedOption = 0,
    device: TrainingDeviceOption = Device.auto,
    resume: ResumeOption = False,
) -> None:
    """Train the anomaly search's VAE on your water. Needs no labels."""
    settings = resolve_settings(profile, config)
    with _start_training(output_directory, resume, device) as on_step:
        from masthead.training.vae_inputs import read_tiled_frames
        from masthead_encoder.training import VaeTrainingSettings, train_vae

        recipe = VaeTrainingSettings(
            architecture=settings.encoder.architecture,
            steps=steps,
            seed=seed,
            device=device.value,
            data=tuple(source.resolve().name for source in sources),
        )
        _print_line("Reading the sources")
        train_vae(
            read_tiled_frames(sources, settings, every, seed),
            output_directory,
            recipe,
            resume=resume,
            on_progress=lambda step, loss: on_step(step, steps, loss),
        )
    flags = "" if profile == Profile.default else f" --profile {profile}"
    _print_line(
        f"Use it with: masthead run VIDEO --out out{flags} --vae {shlex.quote(str(output_directory))}"
    )


@train.command("detector")
def run_detector_training(
    data: Annotated[Path, typer.Argument(help="A COCO file, a YOLO data.yaml, or a directory with one.")],
    output_directory: ModelDirectoryOption,
    classes: Annotated[
        list[str] | None, typer.Option("--class", metavar="NAME", help="A class to train. Repeatable.")
    ] = None,
    image_directory: ImageDirectoryOption = None,
    val: Annotated[
        Path | None, typer.Option(metavar="DATA", help="A separate dataset to validate on.")
    ] = None,
    flight: Annotated[
        str | None,
        typer.Option(metavar="REGEX", help="Hold out whole flights, identified by this match in each path."),
    ] = None,
    validation_fraction: Annotated[
        float,
        typer.Option("--val-share", min=0.01, max=0.9, metavar="FRACTION", help="Fraction to hold out."),
    ] = 0.2,
    architecture: Annotated[
        Architecture, typer.Option(help="The network architecture.")
    ] = Architecture.small,
    start_from: Annotated[
        str | None,
        typer.Option(metavar="random|DIR", help="Initial weights, instead of the bundled ones."),
    ] = None,
    side_view: Annotated[
        bool, typer.Option("--side-view", help="Disable rotation, for video from shore or deck.")
    ] = False,
    keep_colors: Annotated[
        bool, typer.Option("--keep-colours", help="Disable recoloring, if color separates classes.")
    ] = False,
    steps: StepsOption = 6000,
    seed: SeedOption = 0,
    device: TrainingDeviceOption = Device.auto,
    resume: ResumeOption = False,
) -> None:
    """Train a detector for your own classes, and score it on held-out frames."""
    if val and flight:
        raise MastheadError("--val and --flight both select the held-out set. Pass only one.")
    with _start_training(output_directory, resume, device) as on_step:
        from masthead_detector.training.custom_detector import (
            DetectorTrainingOptions,
            select_classes,
            train_and_score,
        )
        from masthead_detector.training.split import SplitRule, split_frames

        initial_weights = _resolve_initial_weights(start_from, architecture)
        split = split_frames(data, image_directory, SplitRule(val, flight, validation_fraction, seed))
        names = select_classes(split, classes or ())
        _print_line(f"Classes: {', '.join(names)}")
        _print_line(f"Images: {len(split.train)} to train on, {len(split.held_out)} {split.kind}")
        if split.kind == "held out at random":
            print_warning(
                "Frames of one flight are correlated, so the scores will be optimistic. See --flight."
            )
        options = DetectorTrainingOptions(
            architecture="masthead-yolo.yaml" if architecture == "small" else f"{architecture}.yaml",
            start_from=initial_weights,
            steps=steps,
            seed=seed,
            side_view=side_view,
            keep_colors=keep_colors,
            dataset_name=(data.resolve().parent if data.name == "data.yaml" else data.resolve()).name,
        )
        scores = train_and_score(split, names, options, output_directory, device.value, on_step)
    _print_scores(scores, split.kind)
    _print_line(format_run_hint(output_directory, names))


def _resolve_initial_weights(start_from: str | None, architecture: Architecture) -> Path | None:
    from masthead_detector.stage import BUNDLED_MODEL, PAPER_MODEL

    if start_from is None:
        return {Architecture.small: BUNDLED_MODEL, Architecture.yolo12n: PAPER_MODEL}.get(architecture)
    return None if start_from == "random" else Path(start_from)


@contextmanager
def _start_training(
    output_directory: Path, resume: bool, device: Device
) -> Iterator[Callable[[int, int, float], None]]:
    """Checks both trainers' preconditions, yields a progress callback, and reports interrupts and OSError."""
    from masthead_shared.models.directory import check_directory_empty
    from masthead_shared.models.network import require_torch, resolve_device

    if not resume:
        check_directory_empty(output_directory, "Specify a new directory, or pass --resume.")
    elif not any(output_directory.glob("checkpoint.*")):
        raise MastheadError(f"{output_directory}: has no checkpoint. Omit --resume and use a new directory.")
    require_torch("train")
    resolve_device(device.value)
    try:
        yield _ProgressPrinter()
    except KeyboardInterrupt:
        has_checkpoint = any(output_directory.glob("checkpoint.*"))
        print_error(
            "Stopped. Repeat the command with --resume to continue." if has_checkpoint else "Stopped."
        )
        raise typer.Exit(_INTERRUPTED_EXIT_CODE) from None
    except OSError as error:
        raise MastheadError(describe_exception(error)) from error


class _ProgressPrinter:
    """Prints plain lines, because training often runs for hours with its output redirected to a log."""

    def __init__(self) -> None:
        self._losses: list[float] = []
        self._last_report: tuple[int, float] | None = None

    def __call__(self, step: int, steps: int, loss: float) -> None:
        now_s = time.monotonic()
        self._losses.append(loss)
        last_step, last_s = self._last_report or (step, now_s)
        if self._last_report and now_s - last_s < _REPORT_PERIOD_S and step < steps:
            return
        line = f"Step {step} of {steps}: loss {sum(self._losses) / len(self._losses):.2f}"
        if last_step < step < steps:
            remaining_s = (now_s - last_s) / (step - last_step) * (steps - step)
            line += f", about {remaining_s / 60:.1f} min left"
        _print_line(line)
        self._losses, self._last_report = [], (step, now_s)


def _print_scores(scores: DetectionScores, split_kind: str) -> None:
    _print_line(
        f"Scores on the images {split_kind}, with precision and recall at a score of {scores.min_score}:"
    )
    rows = [*scores.classes.items(), ("all classes", scores.overall)]
    width = max(len(name) for name, _ in rows)
    _print_line(f"  {'':{width}}  boxes  precision     recall      mAP50")
    for name, score in rows:
        cells = (
            "-" if value is None else f"{value:.3f}" for value in (score.precision, score.recall, score.ap50)
        )
        _print_line(f"  {name:{width}}  {score.objects:5}" + "".join(f"{cell:>11}" for cell in cells))


def _print_line(line: str) -> None:
    print(sanitize_text(line), flush=True)
