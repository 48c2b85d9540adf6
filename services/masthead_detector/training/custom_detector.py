"""Trains a detector on a user's labeled frames, and scores it on the held-out ones."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from masthead_detector.settings import DetectorSettings
from masthead_detector.stage import Detector
from masthead_detector.training.scores import score_frames
from masthead_detector.training.settings import Augmentation, LabelledSet, TrainingSettings
from masthead_detector.training.split import DatasetSplit
from masthead_detector.training.trainer import CHECKPOINT, train_detector
from masthead_shared.datasets.average_precision import DetectionScores
from masthead_shared.datasets.labels import LabeledFrame
from masthead_shared.errors import MastheadError
from masthead_shared.models.directory import ModelDirectory, ModelScore, write_card
from masthead_shared.models.settings import RuntimeSettings

_TRAIN_FILENAME, _HELD_OUT_FILENAME = "train.json", "held-out.json"
_CHECKPOINT_STEPS = 100


@dataclass(frozen=True)
class DetectorTrainingOptions:
    architecture: str
    start_from: Path | None
    steps: int
    seed: int
    side_view: bool
    keep_colors: bool
    dataset_name: str

    def build_augmentation(self) -> Augmentation:
        """Weaker than the bundled detector's, which must generalize from a few flights to all waters."""
        return Augmentation(
            object_fraction=0.55,
            rotation_fraction=0 if self.side_view else 0.55,
            paste_fraction=0 if self.side_view else 0.3,
            recolor_fraction=0 if self.keep_colors else 0.3,
            clutter_fraction=0.2,
        )


def select_classes(split: DatasetSplit, requested: Sequence[str]) -> list[str]:
    """Returns `requested`, or if it is empty, all training labels by descending frequency."""
    counts = Counter(item.label for frame in split.train for item in frame.objects)
    for name in requested:
        if name not in counts:
            raise MastheadError(
                f"--class: no training frame has a label {name!r}. Choose from {', '.join(counts)}."
            )
    return list(dict.fromkeys(requested)) or [name for name, _ in counts.most_common()]


def train_and_score(
    split: DatasetSplit,
    classes: Sequence[str],
    options: DetectorTrainingOptions,
    output_directory: Path,
    device: str,
    on_step: Callable[[int, int, float], None],
) -> DetectionScores:
    """Resumes from any checkpoint in `output_directory`, and saves the split there as two COCO files."""
    output_directory = output_directory.resolve()
    documents = {
        _TRAIN_FILENAME: _to_coco_json(split.train),
        _HELD_OUT_FILENAME: _to_coco_json(split.held_out),
    }
    is_resuming = (output_directory / CHECKPOINT).exists()
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, text in documents.items():
        if not is_resuming:
            (output_directory / name).write_text(text, encoding="utf-8")
        elif (output_directory / name).read_text(encoding="utf-8") != text:
            raise MastheadError(
                f"{output_directory}: its checkpoint is for other data or another split. "
                "Resume with the original arguments."
            )
    settings = TrainingSettings(
        classes=tuple(classes),
        sets=(
            LabelledSet(
                labels=output_directory / _TRAIN_FILENAME,
                credit=f"{options.dataset_name}: {len(split.train)} pictures",
            ),
        ),
        architecture=options.architecture,
        start_from=options.start_from and options.start_from.resolve(),
        steps=options.steps,
        learning_rate=0.005 if options.start_from else 0.01,
        backbone_rate_factor=0.3 if options.start_from else 1,
        checkpoint_steps=_CHECKPOINT_STEPS,
        seed=options.seed,
        augmentation=options.build_augmentation(),
    )
    try:
        model = train_detector(
            settings,
            output_directory,
            device=device,
            resume=is_resuming,
            on_progress=lambda progress: on_step(progress.step, progress.steps, progress.loss),
        )
    except MastheadError:
        if not (output_directory / CHECKPOINT).exists():  # leave the directory empty for a retry
            for name in documents:
                (output_directory / name).unlink()
        raise
    detector = Detector(DetectorSettings(model=model.path), RuntimeSettings(device=device))
    scores = score_frames(detector, split.held_out)
    model.card.scores = _build_card_scores(scores, split, options.dataset_name)
    if options.start_from:
        initial_data = ModelDirectory(options.start_from, "detector").card.data
        model.card.data += [f"Through the starting weights: {source}" for source in initial_data]
    write_card(output_directory, model.card)
    (output_directory / CHECKPOINT).unlink()
    return scores


def _to_coco_json(frames: Sequence[LabeledFrame]) -> str:
    labels = sorted({item.label for frame in frames for item in frame.objects})
    objects = [(index, item) for index, frame in enumerate(frames) for item in frame.objects]
    return json.dumps(
        {
            "info": {"format_version": 1},
            "categories": [{"id": index, "name": label} for index, label in enumerate(labels)],
            "images": [
                {"id": index, "file_name": str(frame.path.resolve())} for index, frame in enumerate(frames)
            ],
            "annotations": [
                {"id": index, "image_id": image, "category_id": labels.index(item.label), "bbox": item.box}
                for index, (image, item) in enumerate(objects)
            ],
        }
    )


def _build_card_scores(scores: DetectionScores, split: DatasetSplit, dataset_name: str) -> list[ModelScore]:
    threshold = f"at a score of {scores.min_score}"
    return [
        ModelScore(
            metric=f"{metric}, {name} ({score.objects} boxes)",
            value=round(value, 3),
            data=f"{dataset_name}: {len(split.held_out)} pictures",
            footage=split.kind,
        )
        for name, score in [("all classes", scores.overall), *scores.classes.items()]
        for metric, value in (
            (f"Precision {threshold}", score.precision),
            (f"Recall {threshold}", score.recall),
            ("mAP50", score.ap50),
        )
        if value is not None
    ]
