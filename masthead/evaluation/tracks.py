"""Evaluates tracks from a saved result or from a new pipeline run."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from masthead.evaluation.ablations import BASELINE_NAME, Ablation
from masthead.evaluation.document import Evaluation
from masthead.evaluation.saved_runs import find_run_directory, read_run
from masthead.outputs.coverage import StreamCoverage
from masthead.pipeline import Pipeline
from masthead.settings import Settings
from masthead_evaluation.metrics.tracking import score_tracks
from masthead_evaluation.motchallenge import read_tracks
from masthead_evaluation.report.variant import Variant
from masthead_evaluation.sequences import LabeledSequence
from masthead_evaluation.tracks import TrackCollector, TrackTable
from masthead_ingest.frame import Source
from masthead_ingest.sources.detections import read_detections
from masthead_ingest.sources.factory import open_source
from masthead_shared.errors import MastheadError
from masthead_shared.v1.tracks_pb2 import TrackUpdate

ProgressCallback = Callable[[int, int | None], object]
"""Receives the completed and the total amount of work. The total is None if unknown."""


def ignore_progress(completed: int, total: int | None) -> None:
    """The default `ProgressCallback`."""


def evaluate_saved_tracks(sequence: LabeledSequence, result: Path, settings: Settings) -> Evaluation:
    """`result` is a run directory or a MOTChallenge file."""
    versions, gaps = {}, []
    if result.is_dir():
        tracks, summary = read_run(find_run_directory(result))
        _check_matches_sequence(sequence, result, summary.frames, (summary.width, summary.height))
        versions, gaps = summary.versions, summary.gaps
    else:
        tracks = read_tracks(result.read_bytes(), str(result))
        _check_matches_sequence(sequence, result, int(tracks.frames.max(initial=-1)) + 1)
        if frame_rate := settings.ingest.fps or sequence.frame_rate:
            last_index = max(tracks.frames.max(initial=-1), sequence.truth.frames.max(initial=-1))
            tracks.analyzed_s = (sequence.frame_count or int(last_index) + 1) / frame_rate
    return Evaluation(
        kind="tracks",
        labels=str(sequence.truth_file),
        result=str(result),
        simulated=tracks.simulated,
        partial_reason=tracks.partial_reason,
        warnings=_list_warnings(sequence),
        gaps=gaps,
        versions=versions,
        variants=[
            Variant(name=BASELINE_NAME, tracks=score_tracks(sequence.truth, tracks, settings.evaluation))
        ],
    )


def evaluate_tracking(
    sequence: LabeledSequence,
    settings: Settings,
    source_path: Path | None = None,
    detections: Path | None = None,
    ablations: Sequence[Ablation] = (),
    on_progress: ProgressCallback = ignore_progress,
) -> Evaluation:
    source_path = source_path or sequence.source_path
    if source_path is None:
        raise MastheadError(
            f"{sequence.truth_file}: the sequence has no video or images. Pass --source, or a saved result."
        )
    source = open_source(source_path, settings.ingest)
    info = source.info
    _check_matches_sequence(sequence, source_path, 0, (info.width, info.height))
    evaluation = Evaluation(
        kind="tracks",
        labels=str(sequence.truth_file),
        result=f"a run on {source_path}",
        warnings=[*info.warnings, *_list_warnings(sequence)],
    )
    runs = [Ablation(BASELINE_NAME), *ablations]
    frame_count = info.expected_frame_count or 0
    coverage = StreamCoverage()
    for run_index, ablation in enumerate(runs):

        def on_update(update: TrackUpdate, run_index: int = run_index) -> None:
            on_progress(run_index * frame_count + update.frames_analysed, len(runs) * frame_count or None)
            if run_index == 0:
                coverage.add_update(update)
                evaluation.versions.update(sorted(update.header.versions.items()))

        tracks = run_tracks(source, ablation.apply(settings), detections, on_update)
        evaluation.simulated, evaluation.partial_reason = tracks.simulated, tracks.partial_reason
        _check_matches_sequence(sequence, source_path, round(tracks.analyzed_s * tracks.frame_rate))
        scores = score_tracks(sequence.truth, tracks, settings.evaluation)
        evaluation.variants.append(Variant(name=ablation.name, tracks=scores))
    evaluation.gaps = coverage.gaps
    return evaluation


def run_tracks(
    source: Source,
    settings: Settings,
    detections: Path | None = None,
    on_update: Callable[[TrackUpdate], object] = lambda update: None,
) -> TrackTable:
    supplied_detections = read_detections(detections, settings.ingest) if detections else None
    collector = TrackCollector()
    with closing(Pipeline(settings).track_source(source, detections=supplied_detections)) as messages:
        for message in messages:
            collector.add(message)
            if isinstance(message, TrackUpdate):
                on_update(message)
    return collector.build_table()


def _list_warnings(sequence: LabeledSequence) -> list[str]:
    if sequence.truth.is_ignored.all():
        return [f"{sequence.truth_file} has no boxes to score, so it is treated as empty water."]
    return []


def _check_matches_sequence(
    sequence: LabeledSequence, result: Path, frame_count: int, size: tuple[int, int] = (0, 0)
) -> None:
    """Rejects a result of another video, which would otherwise get a low score with no explanation."""
    resolution = "Score it against its own ground truth."
    if 0 < sequence.frame_count < frame_count:
        raise MastheadError(
            f"{result}: has {frame_count} frames, but the sequence has {sequence.frame_count}. {resolution}"
        )
    # Ingest drops an odd last row and column.
    if any(
        actual and expected and abs(actual - expected) > 1
        for actual, expected in zip(size, sequence.size, strict=True)
    ):
        raise MastheadError(
            f"{result}: is {size[0]}x{size[1]}, but the labels are for "
            f"{sequence.size[0]}x{sequence.size[1]}. {resolution}"
        )
