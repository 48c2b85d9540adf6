"""Tracking from unreliable detections against the peer trackers, and persistence after a target sinks."""

import tempfile
from pathlib import Path

from masthead.evaluation.ablations import NO_ASSISTANCE, Ablation
from masthead_evaluation.metrics.tracking import TrackScores
from masthead_evaluation.report.tables import MISSING_VALUE, Table, format_number, format_percent
from masthead_loadtest.accuracy.datasets import (
    DEBUGGED_ON,
    DEFAULTS,
    SIMULATED,
    TUNED_ON,
    DetectorVariant,
    get_hota_percent,
    read_named_sequence,
    score_flight,
    simulate_flight,
    track_flight,
)
from masthead_loadtest.baselines.peer_trackers import find_best_peer
from masthead_loadtest.baselines.unreliable_detector import (
    read_detections,
    simulate_detections,
    write_detections,
)
from masthead_loadtest.simulator.scenario import Scenario, Target
from masthead_shared.v1.tracks_pb2 import EVIDENCE_PREDICTED

_SEQUENCES = (("swimmers", TUNED_ON, 76), ("wakeboard10", DEBUGGED_ON, 68), ("surfing06", TUNED_ON, 70))
_OTHER_SEEDS = (101, 102, 103)  # the sequences' own files were drawn with low seeds
_TARGET_LEAD = 15
_TARGET_NOTE = (
    f"With other seeds the target is {_TARGET_LEAD} points over the best peer, even where that passes 100."
)
_SINKS_S, _FLIGHT_S = 3.0, 10.0


def measure_section(detectors: list[DetectorVariant]) -> list[Table]:
    rows, cue_rows = [], []
    for name, data_use, target in _SEQUENCES:
        flight = read_named_sequence(name)
        for seed in None, *_OTHER_SEEDS:
            detections = simulate_detections(flight, seed) if seed else read_detections(flight)
            with tempfile.TemporaryDirectory() as directory:
                path = write_detections(Path(directory, "det.txt"), detections)
                scores = score_flight(flight, DEFAULTS, path)
                unassisted = score_flight(flight, NO_ASSISTANCE.apply(DEFAULTS), path)
            peer, peer_hota = find_best_peer(flight, detections)
            target_hota = peer_hota + _TARGET_LEAD if seed else target
            values = get_hota_percent(scores), target_hota, get_hota_percent(unassisted), peer_hota
            cells = [*(format_number(value, 1) for value in values), peer, *_format_identity_scores(scores)]
            rows.append([f"`{name}`", data_use, f"seed {seed}" if seed else "`det.txt`", *cells])
            if seed is None:
                cue_rows.append([f"`{name}`", data_use, *_format_cue_scores(scores)])
    columns = ["Sequence", "Use", "Detections", "HOTA", "Target", "`--no-assist`", "Best peer", "Which"]
    cue_columns = ["Sequence", "Use", "True tracks", "Motion helped (%)", "Stillness helped (%)"]
    paper = ["The fusion paper's Table 7", "its own 19 videos", "60", "33.3", "10.0"]
    note = (
        "A cue helped a track if it placed it on its object at least once. The paper detects on every frame; "
        "Masthead also follows by these cues between keyframes."
    )
    return [
        Table(
            "Tracking from unreliable detections",
            [*columns, "IDF1", "MOTA", "Id switches"],
            rows,
            _TARGET_NOTE,
        ),
        Table("Tracks that assistance helped", cue_columns, [*cue_rows, paper], note),
        _measure_sunk_targets(),
    ]


def _format_identity_scores(scores: TrackScores) -> list[str]:
    identity = scores.identity
    return (
        [format_percent(identity.idf1), format_percent(identity.mota), str(identity.id_switches)]
        if identity
        else []
    )


def _format_cue_scores(scores: TrackScores) -> list[str]:
    cues = [scores.evidence.get(kind) for kind in ("motion", "stillness")]
    fractions = [format_percent(cue.helped_share) if cue else MISSING_VALUE for cue in cues]
    return [str(scores.tracks - len(scores.false_tracks)), *fractions]


def _measure_sunk_targets() -> Table:
    positions_m = [(-9, 4), (-3, -4), (4, 3), (10, -3)]
    targets = tuple(
        Target(kind="swimmer", east_m=east, north_m=north, sinks_s=_SINKS_S) for east, north in positions_m
    )
    scenario = Scenario(
        seed=4002, width=640, height=360, duration_s=_FLIGHT_S, camera="hover", targets=targets
    )
    any_cue = Ablation("", {"assist": {"any_cue_suffices": True}}).apply(DEFAULTS)
    rows = []
    flight = simulate_flight(scenario)
    last_frame = int(flight.truth.frames.max())
    for name, settings in {"default": DEFAULTS, "the paper's: any one cue suffices": any_cue}.items():
        tracks = track_flight(flight, settings)
        initial_ids = set(tracks.ids[tracks.frames <= last_frame].tolist())
        durations_s = [
            (int(tracks.frames[mask].max(initial=last_frame)) - last_frame) / scenario.fps
            for mask in (
                tracks.evidence != EVIDENCE_PREDICTED,
                tracks.evidence == EVIDENCE_PREDICTED,
            )
        ]
        rows.append(
            [
                name,
                SIMULATED,
                str(len(initial_ids)),
                *(format_number(duration_s, 1) for duration_s in durations_s),
            ]
        )
    columns = ["Rule", "Use", "Tracks before", "Longest still reported as seen (s)", "As predicted (s)"]
    note = f"{len(targets)} swimmers sink, and the flight goes on for {_FLIGHT_S - _SINKS_S:g} s."
    return Table("A target that has sunk", columns, rows, note)
