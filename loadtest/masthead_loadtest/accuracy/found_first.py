"""The fraction of objects that the default anomaly search finds first, with ablations."""

import tempfile
from pathlib import Path

from masthead.evaluation.ablations import BASELINE_NAME, list_scorer_ablations
from masthead.evaluation.scans import evaluate_search
from masthead_evaluation.report.tables import MISSING_VALUE, Table, format_number
from masthead_loadtest.accuracy.datasets import (
    DEFAULTS,
    SIMULATED,
    TRAINED_ON,
    TUNED_ON,
    UNSEEN,
    DetectorVariant,
    read_images,
)
from masthead_loadtest.simulator.training_images import write_training_images
from masthead_shared.datasets.labels import read_labels

_UNSUPERVISED_USE = f"{TRAINED_ON} without labels, {TUNED_ON}"
_DATASETS = (
    ("seadronessee/high", _UNSUPERVISED_USE, "0.97"),
    ("seadronessee/low", _UNSUPERVISED_USE, "0.90"),
    ("seadronessee/oblique", _UNSUPERVISED_USE, MISSING_VALUE),
    ("seadronessee/swimmers", _UNSUPERVISED_USE, MISSING_VALUE),
    ("measure-only/afo", UNSEEN, MISSING_VALUE),
)
_SIMULATED_IMAGE_COUNT, _SEED = 60, 4001


def measure_section(detectors: list[DetectorVariant]) -> list[Table]:
    ablations = list_scorer_ablations(DEFAULTS)
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        write_training_images(Path(directory), _SIMULATED_IMAGE_COUNT, seed=_SEED)
        datasets = [
            (f"`{name}`", read_images(name), data_use, target) for name, data_use, target in _DATASETS
        ]
        datasets.append(
            (f"{_SIMULATED_IMAGE_COUNT} stills", read_labels(Path(directory)), SIMULATED, MISSING_VALUE)
        )
        for name, frames, data_use, target in datasets:
            evaluation = evaluate_search(
                frames[0].path.parent, frames, DEFAULTS, ablations=ablations, run_detector=False
            )
            rankings = [variant.anomalies for variant in evaluation.variants if variant.anomalies]
            fractions = [format_number(scores.found_first_share) for scores in rankings]
            rows.append([name, data_use, str(len(rankings[0].objects)), target, *fractions])
    variants = [
        name[0].upper() + name[1:] for name in (BASELINE_NAME, *(ablation.name for ablation in ablations))
    ]
    note = "Some craft in `afo` have no label, and finding one counts against the labelled objects below it."
    return [Table("Found first", ["Images", "Use", "Objects", "Target", *variants], rows, note)]
