"""Tracking accuracy from pixels: the default and the paper profile on the same video."""

from masthead.evaluation.ablations import NO_ANOMALY_SEARCH, Ablation
from masthead.settings import Settings, get_profile_values
from masthead_evaluation.report.tables import Table, format_number, format_percent
from masthead_evaluation.sequences import LabeledSequence
from masthead_loadtest.accuracy.datasets import (
    DEBUGGED_ON,
    DEFAULTS,
    SIMULATED,
    DetectorVariant,
    get_hota_percent,
    read_named_sequence,
    score_flight,
    simulate_flight,
)
from masthead_loadtest.simulator.scenario import Scenario

_SIMULATED_SCENARIO = Scenario(seed=4003, width=1280, height=720, duration_s=6, odd_objects=0)


def measure_section(detectors: list[DetectorVariant]) -> list[Table]:
    rows = []
    for detector in detectors:
        rows += _compare_profiles(
            f"`swimmers`, {detector.name} weights",
            detector.data_use,
            read_named_sequence("swimmers"),
            detector.settings,
        )
    for name in "wakeboard10", "surfing06":
        rows += _compare_profiles(f"`{name}`", DEBUGGED_ON, read_named_sequence(name), DEFAULTS)
    flight = simulate_flight(_SIMULATED_SCENARIO)
    rows += _compare_profiles("720p at 30 fps", SIMULATED, flight, DEFAULTS)
    columns = [
        "Flight",
        "Use",
        "Profile",
        "HOTA",
        "IDF1",
        "Box recall",
        "Objects found",
        "Tracks on no label",
    ]
    note = (
        "The target on `swimmers` is a HOTA of 70. Its use is the detector's: the anomaly search and the "
        "tracker were tuned on it. `wakeboard10` and `surfing06` label one target each, so tracks of other "
        "real objects lower their HOTA. The paper profile runs its briefly trained YOLOv12n, or the held-out "
        "weights in their row, and no anomaly search, which starts no tracks in that profile."
    )
    return [Table("End to end", columns, rows, note)]


def _compare_profiles(
    name: str, data_use: str, flight: LabeledSequence, settings: Settings
) -> list[list[str]]:
    paper = NO_ANOMALY_SEARCH.apply(Ablation("paper", get_profile_values("paper")).apply(settings))
    rows = []
    for profile, profile_settings in {"default": settings, "paper": paper}.items():
        scores = score_flight(flight, profile_settings)
        fractions = [scores.identity.idf1, scores.identity.recall] if scores.identity else []
        counts = [f"{scores.objects_found} of {len(scores.objects)}", str(len(scores.false_tracks))]
        rows.append(
            [
                name,
                data_use,
                profile,
                format_number(get_hota_percent(scores), 1),
                *map(format_percent, fractions),
                *counts,
            ]
        )
    return rows
