"""Evaluates detections and anomalies on images, from a saved scan or from a new one."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

from masthead.evaluation.ablations import BASELINE_NAME, Ablation
from masthead.evaluation.document import Evaluation
from masthead.evaluation.saved_scans import read_firm_score, read_image_size, read_scan
from masthead.evaluation.tracks import ProgressCallback, ignore_progress
from masthead.outputs.scan_writer import MAX_ANOMALIES, assign_unique_names
from masthead.settings import Settings
from masthead.stages import SEARCH_STAGES, build_stage
from masthead_evaluation.images import EvaluatedImage
from masthead_evaluation.metrics.detection import score_detections
from masthead_evaluation.metrics.first_occurrence import score_anomalies
from masthead_evaluation.report.variant import Variant
from masthead_ingest.segmenter import create_run_header
from masthead_ingest.sources.images import create_image_segment, load_image
from masthead_shared.arrays import Pixels
from masthead_shared.datasets.labels import LabeledFrame
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.stage import Stage, apply_segments
from masthead_shared.v1.segment_pb2 import Segment


def evaluate_saved_scan(
    labels: Path, frames: Sequence[LabeledFrame], file: Path, settings: Settings
) -> Evaluation:
    scanned, unlabeled = read_scan(file, frames)
    settings = _apply_firm_score(settings, read_firm_score(file))
    evaluation = Evaluation(kind="scan", labels=str(labels), result=str(file))
    missing = [frame for frame in frames if frame.path not in scanned]
    if missing:
        count, example = f"{len(missing)} of the {len(frames)}", missing[0].path.name
        evaluation.partial_reason = f"the scan lacks {count} labeled images, such as {example}"
    if unlabeled:
        evaluation.warnings.append(
            f"Scanned images without labels are ignored: {len(unlabeled)}, such as {unlabeled[0]}."
        )
    images = [
        scanned.get(frame.path)
        or EvaluatedImage(frame.path.name, frame.objects, size=read_image_size(frame.path))
        for frame in frames
    ]
    _add_scores(evaluation, BASELINE_NAME, images, settings, has_detections=True)
    return evaluation


def evaluate_search(
    labels: Path,
    frames: Sequence[LabeledFrame],
    settings: Settings,
    ablations: Sequence[Ablation] = (),
    on_progress: ProgressCallback = ignore_progress,
    *,
    run_detector: bool = True,
) -> Evaluation:
    """Without `run_detector`, only the anomaly search runs."""
    settings = _apply_firm_score(settings, settings.outputs.scan_firm_score)
    runs = [Ablation(BASELINE_NAME), *ablations]
    names = [name for name in SEARCH_STAGES if run_detector or name != "detector"]
    pipelines = _build_pipelines([ablation.apply(settings) for ablation in runs], names)
    files = assign_unique_names(frame.path for frame in frames)
    images_by_run: list[list[EvaluatedImage]] = [[] for _ in runs]
    for completed, frame in enumerate(frames, start=1):
        rgb = load_image(frame.path, settings.ingest.max_still_megapixels)
        size = (rgb.shape[1], rgb.shape[0])
        for images, segment in zip(images_by_run, _run_pipelines(rgb, pipelines), strict=True):
            results = list(segment.detections), segment.regions[:MAX_ANOMALIES]
            images.append(EvaluatedImage(files[frame.path], frame.objects, *results, size))
        on_progress(completed, len(frames))
    versions = {stage.name: stage.version for stage in pipelines[0]}
    evaluation = Evaluation(
        kind="scan", labels=str(labels), result="a scan of its pictures", versions=versions
    )
    for ablation, images in zip(runs, images_by_run, strict=True):
        _add_scores(evaluation, ablation.name, images, settings, run_detector)
    return evaluation


def _apply_firm_score(settings: Settings, firm_score: float | None) -> Settings:
    """Unless `evaluation.min_score` was set, detections count from the same score as in the scan's report."""
    if firm_score is None or "min_score" in settings.evaluation.model_fields_set:
        return settings
    evaluation = settings.evaluation.model_copy(update={"min_score": firm_score})
    return settings.model_copy(update={"evaluation": evaluation})


def _build_pipelines(variants: Sequence[Settings], names: Sequence[str]) -> list[list[Stage]]:
    """Variants with equal settings for a stage use the same instance of it."""
    stage_cache: dict[tuple[str, str], Stage] = {}

    def get_stage(name: str, settings: Settings) -> Stage:
        key = name, getattr(settings, name).model_dump_json()
        if key not in stage_cache:
            stage_cache[key] = build_stage(name, settings)
        return stage_cache[key]

    return [[get_stage(name, settings) for name in names] for settings in variants]


def _run_pipelines(rgb: Pixels, pipelines: Sequence[Sequence[Stage]]) -> list[Segment]:
    """Returns each pipeline's output segment. A prefix of stages that pipelines have in common runs once."""
    store = MemoryFrameStore()
    segments: dict[tuple[Stage, ...], Segment] = {
        (): create_image_segment(rgb, create_run_header("still"), store)
    }
    for pipeline in pipelines:
        for length, stage in enumerate(pipeline):
            prefix = tuple(pipeline[:length])
            if (*prefix, stage) not in segments:
                segment = segments[*prefix, stage] = deepcopy(segments[prefix])
                apply_segments(stage, [segment], {}, store)
    return [segments[tuple(pipeline)] for pipeline in pipelines]


def _add_scores(
    evaluation: Evaluation,
    name: str,
    images: Sequence[EvaluatedImage],
    settings: Settings,
    has_detections: bool,
) -> None:
    variant = Variant(name=name, anomalies=score_anomalies(images, settings.evaluation))
    evaluation.variants.append(variant)
    if not has_detections:
        return
    variant.detections = scores = score_detections(images, settings.evaluation)
    classes = scores.classes
    undetected = [label for label, score in classes.items() if score.objects and not score.detections]
    unlabeled = [label for label, score in classes.items() if not score.objects]
    if name == BASELINE_NAME and undetected and unlabeled:
        evaluation.warnings.append(
            f"Nothing was detected as {', '.join(undetected)} and nothing is labeled {', '.join(unlabeled)}. "
            f"If these name the same classes, map them with --class '{undetected[0]}=NAME'."
        )
