"""False detections and tracks, and the delay until an object of an untrained class is reported."""

from collections import Counter
from collections.abc import Iterable

from masthead.pipeline import Pipeline, UnreadableImage
from masthead_evaluation.metrics.tracking import score_tracks
from masthead_evaluation.report.tables import MISSING_VALUE, Table, format_number
from masthead_ingest.sources.images import find_images
from masthead_loadtest.accuracy.datasets import (
    DEBUGGED_ON,
    DEFAULTS,
    SIMULATED,
    DetectorVariant,
    read_named_sequence,
    score_flight,
    simulate_flight,
    track_clip,
    track_flight,
)
from masthead_loadtest.data_directory import get_data_path
from masthead_loadtest.simulator.scenario import VARIANTS, CameraMode, Scenario, Target

# Sea state, glint and camera of each minute. 10 fps keeps the keyframe rate at a third of the cost.
_MINUTE_CONDITIONS: tuple[tuple[float, float, CameraMode], ...] = (
    (0.4, 0.35, "pan"),
    (0.3, 0.9, "hover"),
    (0.9, 0.2, "hover"),
    (0.6, 0.6, "pan"),
    (0.8, 0.8, "pan"),
)
_FPS = 10
_FIRST_SEED = 4100


def measure_section(detectors: list[DetectorVariant]) -> list[Table]:
    return [_scan_empty_water(), _count_false_tracks(detectors), _measure_unknown_objects()]


def _scan_empty_water() -> Table:
    rows = []
    for still in Pipeline(DEFAULTS).scan_images(find_images(get_data_path("measure-only/empty-water"))):
        if isinstance(still, UnreadableImage):
            raise still.error
        anomaly = max((region.score for region in still.segment.regions), default=None)
        rows.append(
            [
                f"`{still.path.name}`",
                DEBUGGED_ON,
                str(len(still.segment.detections)),
                format_number(anomaly, 1),
            ]
        )
    min_score = DEFAULTS.assist.start_anomaly_score
    note = f"The target is no detections. In video, anomalies are followed from a score of {min_score:g}."
    return Table("Empty water", ["Image", "Use", "Detections", "Top anomaly score"], rows, note)


def _count_false_tracks(detectors: list[DetectorVariant]) -> Table:
    labels: list[str] = []
    for number, (sea_state, glint, camera) in enumerate(_MINUTE_CONDITIONS):
        scenario = Scenario(
            seed=_FIRST_SEED + number,
            fps=_FPS,
            duration_s=60,
            sea_state=sea_state,
            glint=glint,
            camera=camera,
            targets=(),
        )
        flight = simulate_flight(scenario)
        labels += track_flight(flight).labels.values()
    minutes = len(_MINUTE_CONDITIONS)
    rows = [
        _format_row(
            f"Glint and whitecaps, 1080p at {_FPS} fps", SIMULATED, 60 * minutes, labels, "exact", "0.2"
        )
    ]

    swimmers_use = detectors[0].data_use
    for name, data_use in (
        ("swimmers", swimmers_use),
        ("wakeboard10", DEBUGGED_ON),
        ("surfing06", DEBUGGED_ON),
    ):
        flight = read_named_sequence(name)
        tracks = track_flight(flight)
        false_labels = [tracks.labels[number] for number in score_tracks(flight.truth, tracks).false_tracks]
        rows.append(
            _format_row(
                f"`{name}`",
                data_use,
                tracks.analyzed_s,
                false_labels,
                "exact" if name == "swimmers" else "at most",
            )
        )
    for name in "surfers.mp4", "tanker.mp4":
        tracks = track_clip(name)
        rows.append(
            _format_row(f"`{name}`", DEBUGGED_ON, tracks.analyzed_s, tracks.labels.values(), "at most")
        )
    columns = ["Flight", "Use", "Seconds", "Tracks on no label", "A minute", "As false tracks", "Target"]
    note = (
        "Where real objects have no labels, their tracks are in the count, which is then an upper bound. "
        "Inspect the report of `masthead run` to identify the false ones."
    )
    return Table("False tracks", columns, rows, note)


def _format_row(
    name: str, data_use: str, duration_s: float, labels: Iterable[str], bound: str, target: str = "2"
) -> list[str]:
    counts = Counter(labels)
    listed = ", ".join(f"{count} {label}" for label, count in counts.most_common()) or "0"
    return [
        name,
        data_use,
        format_number(duration_s, 1),
        listed,
        format_number(60 * counts.total() / duration_s, 1),
        bound,
        target,
    ]


def _measure_unknown_objects() -> Table:
    kinds = VARIANTS["unknown"]
    targets = tuple(
        Target(kind="unknown", variant=kind, east_m=12 * number - 24, north_m=6 * (-1) ** number, appears_s=1)
        for number, kind in enumerate(kinds)
    )
    flight = simulate_flight(Scenario(seed=_FIRST_SEED - 1, duration_s=6, camera="hover", targets=targets))
    objects = score_flight(flight).objects
    rows = [
        [
            kind,
            SIMULATED,
            item.reported_label or MISSING_VALUE,
            format_number(item.first_track_s, 1),
            format_number(item.first_alert_s, 1),
        ]
        for kind, item in zip(kinds, objects, strict=True)
    ]
    columns = ["Object", "Use", "Tracked as", "First track (s)", "First alert (s)"]
    return Table("Objects of kinds never trained on", columns, rows, "The target is `unknown` within 2 s.")
