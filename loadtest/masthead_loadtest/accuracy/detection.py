"""Average precision of the detector, recall of the sweep alone, and track counts in a crowd."""

from collections import Counter

import numpy as np

from masthead.evaluation.ablations import NO_ANOMALY_SEARCH
from masthead.evaluation.scans import evaluate_search
from masthead.settings import Settings
from masthead_evaluation.report.tables import MISSING_VALUE, Table, format_number
from masthead_loadtest.accuracy.datasets import (
    DEBUGGED_ON,
    DEFAULTS,
    TUNED_ON,
    DetectorVariant,
    read_bundled_card,
    read_images,
    read_named_sequence,
    score_flight,
    track_clip,
)
from masthead_shared.datasets.labels import LabeledFrame

_TARGETS = {"swimmer": "0.75", "boat": "0.92"}
_FIRST_ID_OF_SECOND_LOW_FLIGHT = 700


def measure_section(detectors: list[DetectorVariant]) -> list[Table]:
    tables = [
        _measure_average_precision(detectors),
        _tabulate_card_scores(),
        _measure_sweep(detectors),
        _count_surfer_tracks(),
    ]
    return [table for table in tables if table.rows]


def _measure_average_precision(detectors: list[DetectorVariant]) -> Table:
    low = read_images("seadronessee/low")
    flights = read_images("seadronessee/swimmers")
    flights += [frame for frame in low if int(frame.path.stem) > _FIRST_ID_OF_SECOND_LOW_FLIGHT]
    afo = read_images("measure-only/afo")
    rows = []
    for detector in detectors:
        for label, *cells in _score_classes(flights, detector.settings):
            target = _TARGETS.get(label, MISSING_VALUE)
            rows.append(
                ["`swimmers`, `low` above 700", detector.name, detector.data_use, label, *cells, target]
            )
    rows += [["`afo`", "bundled", TUNED_ON, *cells, MISSING_VALUE] for cells in _score_classes(afo, DEFAULTS)]
    columns = ["Images", "Weights", "Use", "Class", "Objects", "Precision", "Recall", "AP50", "AP"]
    note = (
        f"Each image is scanned as a still. Precision and recall are at a score of "
        f"{DEFAULTS.outputs.scan_firm_score:g}. The targets are for held-out flights. `afo` labels boards as "
        "people, and some craft not at all."
    )
    return Table("Detection", [*columns, "Target AP50"], rows, note)


def _score_classes(frames: list[LabeledFrame], settings: Settings) -> list[list[str]]:
    scores = evaluate_search(frames[0].path.parent, frames, settings).variants[0].detections
    return [
        [
            label,
            str(score.objects),
            *map(format_number, (score.precision, score.recall, score.ap50, score.ap)),
        ]
        for label, score in (scores.classes if scores else {}).items()
        if score.objects
    ]


def _tabulate_card_scores() -> Table:
    rows = [
        [score.metric, format_number(score.value), score.footage, score.data]
        for score in read_bundled_card().scores
    ]
    note = "Measured when the model was trained, by the sweep and the overview alone, and not again here."
    return Table("Detection, from the bundled model's card", ["Metric", "Value", "Use", "Data"], rows, note)


def _measure_sweep(detectors: list[DetectorVariant]) -> Table:
    rows = []
    for detector in detectors:
        scores = score_flight(read_named_sequence("swimmers"), NO_ANOMALY_SEARCH.apply(detector.settings))
        swimmers = [item for item in scores.objects if item.label == "swimmer"]
        tracked_count = sum(item.reported_label == "swimmer" for item in swimmers)
        alert_delays_s = [item.first_alert_s for item in swimmers if item.first_alert_s is not None]
        max_delay = format_number(max(alert_delays_s, default=None), 1)
        rows.append(
            [
                detector.name,
                detector.data_use,
                f"{tracked_count} of {len(swimmers)}",
                str(len(alert_delays_s)),
                max_delay,
            ]
        )
    columns = ["Weights", "Use", "Tracked as swimmers", "Alerted", "Slowest alert (s)"]
    return Table("The swimmers sequence with the anomaly search off", columns, rows)


def _count_surfer_tracks() -> Table:
    tracks = track_clip("surfers.mp4")
    frame_count = round(tracks.analyzed_s * tracks.frame_rate)
    rows = []
    for label, count in Counter(tracks.labels.values()).most_common():
        has_label = np.isin(tracks.ids, [number for number, name in tracks.labels.items() if name == label])
        concurrent_counts = np.bincount(tracks.frames[has_label], minlength=frame_count)
        rows.append(
            [
                label,
                DEBUGGED_ON,
                str(count),
                format_number(float(np.median(concurrent_counts)), 0),
                str(concurrent_counts.max()),
            ]
        )
    note = (
        "The clip shows 20 to 25 surfers and has no labels. Matching tracks to them needs visual inspection."
    )
    return Table(
        "Tracks in `surfers.mp4`", ["Label", "Use", "Tracks", "Median concurrent", "Maximum"], rows, note
    )
