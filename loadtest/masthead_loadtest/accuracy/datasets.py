"""The data sets of the accuracy figures, and how training and tuning used each."""

from dataclasses import dataclass, replace
from pathlib import Path

from masthead.evaluation.ablations import Ablation
from masthead.evaluation.tracks import run_tracks
from masthead.settings import Settings
from masthead_detector.stage import BUNDLED_MODEL
from masthead_evaluation.metrics.tracking import TrackScores, score_tracks
from masthead_evaluation.motchallenge import read_ground_truth
from masthead_evaluation.sequences import LabeledSequence, read_sequence
from masthead_evaluation.tracks import TrackTable
from masthead_ingest.sources.factory import open_source
from masthead_loadtest.benchmarks import inputs
from masthead_loadtest.data_directory import get_data_path
from masthead_loadtest.simulator.scenario import Scenario
from masthead_shared.datasets.labels import LabeledFrame, read_labels
from masthead_shared.errors import MastheadError
from masthead_shared.models.directory import ModelCard, ModelDirectory

TRAINED_ON = "trained on"
TUNED_ON = "tuned on"
HELD_OUT = "held out by flight"
UNSEEN = "unseen"
DEBUGGED_ON = "debugged on: never trained on"
SIMULATED = "simulated"

DEFAULTS = Settings.model_validate({"evaluation": {"classes": {"1": "swimmer", "2": "boat"}}})
"""Ignores environment variables. The class ids are those of the swimmers sequence."""


@dataclass(frozen=True)
class DetectorVariant:
    name: str
    settings: Settings
    data_use: str
    """How these weights used the two flights that the held-out detector omits."""


def read_images(name: str) -> list[LabeledFrame]:
    return read_labels(get_data_path(name))


def read_named_sequence(name: str) -> LabeledSequence:
    if name != "swimmers":
        return read_sequence(get_data_path(f"measure-only/{name}"))
    flight = read_sequence(get_data_path(f"seadronessee/{name}"))
    return replace(flight, truth=read_ground_truth(flight.truth_file.read_bytes(), ("swimmer", "boat")))


def track_clip(name: str) -> TrackTable:
    return run_tracks(open_source(get_data_path(f"measure-only/clips/{name}"), DEFAULTS.ingest), DEFAULTS)


def list_detectors(held_out_model: Path | None = None) -> list[DetectorVariant]:
    """Return the bundled detector, followed by `held_out_model` if given."""
    data_use = TRAINED_ON if _is_trained_on_swimmers(read_bundled_card()) else HELD_OUT
    variants = [DetectorVariant("bundled", DEFAULTS, data_use)]
    if held_out_model:
        if _is_trained_on_swimmers(ModelDirectory(held_out_model, "detector").card):
            raise MastheadError(
                f"{held_out_model}: was trained on the swimmers flight. Name a held-out model."
            )
        settings = Ablation("", {"detector": {"model": held_out_model}}).apply(DEFAULTS)
        variants.append(DetectorVariant("held out", settings, HELD_OUT))
    return variants


def read_bundled_card() -> ModelCard:
    return ModelDirectory(BUNDLED_MODEL, "detector").card


def simulate_flight(scenario: Scenario) -> LabeledSequence:
    return read_sequence(inputs.get_simulated_video(scenario).parent)


def track_flight(
    flight: LabeledSequence, settings: Settings = DEFAULTS, detections: Path | None = None
) -> TrackTable:
    return run_tracks(open_source(flight.source_path or "", settings.ingest), settings, detections)


def score_flight(
    flight: LabeledSequence, settings: Settings = DEFAULTS, detections: Path | None = None
) -> TrackScores:
    return score_tracks(flight.truth, track_flight(flight, settings, detections))


def get_hota_percent(scores: TrackScores) -> float:
    """In percent."""
    return 100 * scores.identity.hota if scores.identity else 0


def _is_trained_on_swimmers(card: ModelCard) -> bool:
    return any("swimmers" in credit for credit in card.data)
