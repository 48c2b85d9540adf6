"""Trains a bundled model and replaces it. `make weights` runs each of these commands."""

import shutil
from pathlib import Path

import cv2
import torch
import typer
from huggingface_hub import hf_hub_download

from masthead_detector.segmenter import BUNDLED_SEGMENTER
from masthead_detector.settings import PAPER, DetectorSettings
from masthead_detector.stage import BUNDLED_MODEL, PAPER_MODEL, Detector
from masthead_detector.training import dinov2, imagenet, recipes
from masthead_detector.training.classifier import train_classifier
from masthead_detector.training.quantization import save_in_half_precision
from masthead_detector.training.schedule import Progress
from masthead_detector.training.scores import score_detector
from masthead_detector.training.segmenter import train_segmenter
from masthead_detector.training.settings import LabelledSet
from masthead_detector.training.surface_labels import write_surface_masks
from masthead_detector.training.trainer import train_detector
from masthead_shared.models.crop_classifier import BUNDLED_CLASSIFIER
from masthead_shared.models.directory import (
    ONNX_FILENAME,
    WEIGHTS_FILENAME,
    ModelDirectory,
    ModelScore,
    write_card,
)
from masthead_shared.models.settings import RuntimeSettings

_PAPER_CAVEAT = (
    f"Trained from random weights for only {recipes.PAPER_STEPS} steps, with no pretraining. It shows the "
    "fusion paper's method, and says little about YOLOv12n's accuracy."
)
_PROGRESS_INTERVAL_STEPS = 100

app = typer.Typer(help=f"{__doc__} WORK holds the simulated `stills`, the masks and the checkpoints.")


@app.callback()
def limit_threads() -> None:
    # The weights would otherwise depend on the number of cores.
    torch.set_num_threads(1)
    cv2.setNumThreads(1)


@app.command("masks")
def write_masks(data: Path, work: Path) -> None:
    """Model-label the permitted images that have no masks."""
    images = [path for name in recipes.MASKED_DIRECTORIES for path in sorted((data / name).rglob("*.jpg"))]
    write_surface_masks(data, images, _download_weights(dinov2.HUB_NAME), work / "masks")


@app.command("detector")
def replace_detector(data: Path, work: Path) -> None:
    """Train the small detector, resuming from any checkpoints."""
    sets = recipes.list_permitted_sets(data, work)
    phases = recipes.list_detector_phases(sets, _download_weights(imagenet.HUB_NAME), work)
    for directory, settings in phases.items():
        model = train_detector(settings, directory, resume=True, on_progress=_print_progress)
    model.card.data.insert(0, imagenet.CREDIT)
    _install_model(model, BUNDLED_MODEL)
    record_scores(BUNDLED_MODEL, DetectorSettings(model=BUNDLED_MODEL), sets)


@app.command("paper-detector")
def replace_paper_detector(data: Path, work: Path) -> None:
    """Train the paper profile's YOLOv12n, resuming from any checkpoint."""
    settings = recipes.build_paper_settings(recipes.list_permitted_sets(data, work))
    model = train_detector(settings, work / "paper", resume=True, on_progress=_print_progress)
    model.card.data.insert(0, _PAPER_CAVEAT)
    save_in_half_precision(model, PAPER_MODEL)
    paper = DetectorSettings.model_validate(PAPER | {"min_score": DetectorSettings().min_score})
    record_scores(PAPER_MODEL, paper, settings.sets)


@app.command("classifier")
def replace_classifier(data: Path, work: Path) -> None:
    """Train the crop classifier on the bundled detector's candidates."""
    sets = recipes.list_permitted_sets(data, work)
    settings = recipes.build_classifier_settings(sets, _download_weights(dinov2.HUB_NAME), BUNDLED_MODEL)
    _install_model(
        train_classifier(settings, work / "classifier", on_progress=_print_progress), BUNDLED_CLASSIFIER
    )


@app.command("segmenter")
def replace_segmenter(data: Path, work: Path) -> None:
    """Train the water, land and sky segmenter."""
    sets = recipes.list_permitted_sets(data, work)
    settings = recipes.build_segmenter_settings(sets, _download_weights(imagenet.HUB_NAME))
    _install_model(
        train_segmenter(settings, work / "segmenter", on_progress=_print_progress), BUNDLED_SEGMENTER
    )


def record_scores(directory: Path, settings: DetectorSettings, sets: tuple[LabelledSet, ...]) -> None:
    """Writes the detector's AP50 on the swimmers sequence to the card in `directory`."""
    card = ModelDirectory(directory, "detector").card
    sequence = [labeled_set for labeled_set in sets if labeled_set.labels.name == "swimmers"]
    card.scores = [
        ModelScore(
            metric=f"AP50, {name} ({accuracy.objects} boxes)",
            value=round(accuracy.ap50, 3),
            data="SeaDronesSee's swimmers sequence, without the classifier",
            footage="trained on",
        )
        for name, accuracy in score_detector(
            Detector(settings, RuntimeSettings(device="cpu")), sequence
        ).items()
    ]
    write_card(directory, card)


def _download_weights(hub_name: str) -> Path:
    return Path(hf_hub_download(hub_name, "model.safetensors"))


def _install_model(model: ModelDirectory, target: Path) -> None:
    target.mkdir(exist_ok=True)
    write_card(target, model.card)
    for name in (ONNX_FILENAME, WEIGHTS_FILENAME):
        if (model.path / name).exists():
            shutil.copyfile(model.path / name, target / name)


def _print_progress(progress: Progress) -> None:
    if progress.step % _PROGRESS_INTERVAL_STEPS == 0:
        print(f"step {progress.step} of {progress.steps}: loss {progress.loss:.2f}", flush=True)


if __name__ == "__main__":
    app()
