"""Scores as text tables, for the terminal, the HTML report and Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass

from masthead_evaluation.metrics.first_occurrence import OccurrenceScores
from masthead_evaluation.metrics.tracking import TrackScores
from masthead_evaluation.report.definitions import COLUMN_DEFINITIONS
from masthead_evaluation.report.variant import Variant
from masthead_shared.datasets.average_precision import SIZE_RANGES_PX, DetectionScores

MISSING_VALUE = "-"


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    detail: bool = False
    """Whether it has one row per object. Such tables are omitted from terminal output."""

    def get_definitions(self) -> dict[str, str]:
        """Return the definition of each column that is a score."""
        known = COLUMN_DEFINITIONS.get(self.title, {})
        return {column: known[column] for column in self.columns if column in known}


def format_number(value: float | None, decimals: int = 3, scale: float = 1) -> str:
    return MISSING_VALUE if value is None else f"{value * scale:,.{decimals}f}"


def format_percent(fraction: float | None) -> str:
    return format_number(fraction, 1, scale=100)


def build_tables(variants: Sequence[Variant], *, compare_methods: bool) -> list[Table]:
    """With `compare_methods` every variant gets an efficiency column; otherwise only the first one does."""
    baseline = variants[0]
    tables: list[Table] = []
    if baseline.tracks:
        runs = {variant.name: variant.tracks for variant in variants if variant.tracks}
        tables += [
            _build_identity_table(runs),
            _build_alert_table(runs),
            _build_evidence_table(baseline.tracks),
            _build_object_table(baseline.tracks),
        ]
    if baseline.anomalies:
        rankings = {variant.name: variant.anomalies for variant in variants if variant.anomalies}
        tables.append(_build_anomaly_table(rankings))
        if baseline.detections:
            tables += [
                _build_class_table(baseline.detections),
                _build_size_table(baseline.detections),
                _build_detection_ablation_table(variants),
            ]
        tables.append(
            build_efficiency_table(rankings if compare_methods else {"Efficiency": baseline.anomalies})
        )
    return [table for table in tables if table.rows]


def _build_identity_table(runs: dict[str, TrackScores]) -> Table:
    rows = []
    for name, run in runs.items():
        if scores := run.identity:
            fractions = scores.hota, scores.idf1, scores.mota, scores.precision, scores.recall
            rows.append([name, *map(format_percent, fractions), str(scores.id_switches)])
    columns = ["Run", "HOTA", "IDF1", "MOTA", "Precision", "Recall", "Id switches"]
    return Table("Tracking", columns, rows, "In percent, over all classes together.")


def _build_alert_table(runs: dict[str, TrackScores]) -> Table:
    rows = [
        [
            name,
            f"{run.objects_found} of {len(run.objects)}",
            format_number(run.objects_alerted, 0),
            format_number(run.median_first_alert_s, 1),
            format_number(run.slowest_first_alert_s, 1),
            f"{len(run.false_tracks)} of {run.tracks}",
            format_number(run.false_tracks_a_minute, 1),
            format_number(run.false_alerts, 0),
        ]
        for name, run in runs.items()
    ]
    columns = ["Run", "Objects found", "Alerted", "Median wait (s)", "Slowest (s)", "False tracks"]
    note = (
        "The wait runs from an object's first labelled frame to its first alert. A false track has under "
        "half its positions on a labelled object, so anything real that has no label counts as one."
    )
    return Table("Finds and false alarms", [*columns, "A minute", "False alerts"], rows, note)


def _build_evidence_table(run: TrackScores) -> Table:
    true_track_count = run.tracks - len(run.false_tracks)
    rows = [
        [
            kind,
            format_number(score.positions, 0),
            format_percent(score.on_object_share),
            f"{score.tracks_helped} of {true_track_count}",
            format_percent(score.helped_share),
        ]
        for kind, score in run.evidence.items()
    ]
    columns = ["Evidence", "Positions", "On an object (%)", "True tracks helped", "Helped (%)"]
    return Table("What the positions rest on", columns, rows)


def _build_object_table(run: TrackScores) -> Table:
    rows = [
        [
            f"{item.id} {item.label}".strip(),
            format_number(item.frames, 0),
            format_percent(item.tracked_share),
            ", ".join(map(str, item.tracks)) or "missed",
            item.reported_label or MISSING_VALUE,
            format_number(item.first_track_s, 1),
            format_number(item.first_alert_s, 1),
        ]
        for item in sorted(run.objects, key=lambda item: item.tracked_share)
    ]
    columns = [
        "Object",
        "Frames",
        "Tracked (%)",
        "Tracks",
        "Reported as",
        "First track (s)",
        "First alert (s)",
    ]
    return Table("Objects", columns, rows, "The worst tracked come first.", detail=True)


def _build_anomaly_table(rankings: dict[str, OccurrenceScores]) -> Table:
    rows = [
        [
            name,
            f"{scores.found_first} of {len(scores.objects)}",
            format_number(scores.found_first_share),
            str(scores.found),
            format_number(scores.median_queries, 1),
            format_number(scores.median_efficiency, 1),
        ]
        for name, scores in rankings.items()
        if scores.objects
    ]
    columns = ["Ranking", "Found first", "Share", "Found at all", "Median queries", "Median efficiency"]
    note = (
        "An object is found first if no water ranks above it. Efficiency is the queries that drawing 16 px "
        "tiles at random would need, over those needed."
    )
    return Table("Anomalies", columns, rows, note)


def build_efficiency_table(rankings: dict[str, OccurrenceScores]) -> Table:
    rows = []
    for row in zip(*(scores.objects for scores in rankings.values()), strict=True):
        first = row[0]
        cells = [
            f"{format_number(item.efficiency, 1)} ({item.queries:,})" if item.queries else "missed"
            for item in row
        ]
        name = f"{first.file} {first.label} at {first.box[0]:.0f}, {first.box[1]:.0f}"
        rows.append(
            [name, format_number(first.positive_tiles, 0), format_number(first.random_queries, 0), *cells]
        )
    columns = ["Object", "Positive tiles", "Random baseline", *rankings]
    return Table("First-occurrence efficiency", columns, rows, "Queries are in brackets.", detail=True)


def _build_class_table(scores: DetectionScores) -> Table:
    rows = [
        [name, format_number(score.objects, 0), format_number(score.false_positives, 0)]
        + [
            format_number(value)
            for value in (score.precision, score.recall, score.accuracy, score.ap50, score.ap)
        ]
        for name, score in [*scores.classes.items(), ("all", scores.overall)]
    ]
    columns = ["Class", "Objects", "False", "Precision", "Recall", "Accuracy", "AP50", "AP"]
    note = f"All but AP50 and AP count detections from a score of {scores.min_score:g}, at an IoU of 0.5."
    return Table("Detections", columns, rows, note)


def _build_size_table(scores: DetectionScores) -> Table:
    rows = []
    for name, score in scores.classes.items():
        for size, average in score.sizes.items():
            min_px, max_px = SIZE_RANGES_PX[size]
            sides = f"{min_px} px and over" if size == "large" else f"{min_px} to {max_px} px"
            if average.objects:
                rows.append(
                    [
                        f"{name}, {sides}",
                        str(average.objects),
                        format_number(average.ap50),
                        format_number(average.ap),
                    ]
                )
    note = "Size is the square root of the box's area."
    return Table("Detections by size", ["Class and size", "Objects", "AP50", "AP"], rows, note)


def _build_detection_ablation_table(variants: Sequence[Variant]) -> Table:
    overall = {variant.name: variant.detections.overall for variant in variants if variant.detections}
    rows = [
        [name, *map(format_number, (score.precision, score.recall, score.ap50, score.ap))]
        for name, score in overall.items()
        if len(overall) > 1
    ]
    return Table("Detections without each part", ["Run", "Precision", "Recall", "AP50", "AP"], rows)
