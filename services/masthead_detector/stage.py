"""The detector stage: detects and classifies the objects in each keyframe."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from masthead_detector.crops import LARGE_CROP_PX
from masthead_detector.inference import load_detector_network, run_inference
from masthead_detector.postprocessing import favor_class
from masthead_detector.scenery import SearchWithScenery, build_scenery_mask
from masthead_detector.search import CropSearch
from masthead_detector.segmenter import SurfaceSegmenter
from masthead_detector.settings import DetectorSettings
from masthead_detector.still_search import StillSearch
from masthead_detector.whole_frame import WholeFrameSearch
from masthead_shared.arrays import Array
from masthead_shared.geometry import boxes
from masthead_shared.models.crop_classifier import CropClassifier
from masthead_shared.models.directory import ModelDirectory
from masthead_shared.models.settings import RuntimeSettings
from masthead_shared.stage import FrameRequirement, Job, Output, compute_version

BUNDLED_MODEL = Path(__file__).parent / "models" / "small"
PAPER_MODEL = Path(__file__).parent / "models" / "paper"
_PASS_COUNT = 2

Search = CropSearch | StillSearch | WholeFrameSearch | SearchWithScenery


class Detector:
    name = "detector"
    frame_requirement = FrameRequirement.KEYFRAME

    def __init__(self, settings: DetectorSettings, runtime: RuntimeSettings) -> None:
        model = load_detector_model(settings)
        self.classes = model.card.classes
        # The classifier and the mask were tuned with the bundled detector's classes and scores.
        is_default = model.path == BUNDLED_MODEL and not (settings.model or settings.whole_frame_px)
        self._classifier = CropClassifier(runtime) if is_default and settings.max_classified_count else None
        self._segmenter = SurfaceSegmenter(runtime) if is_default and settings.segment_surface else None
        digests = [each.digest for each in (model, self._classifier, self._segmenter) if each]
        self.version = compute_version(settings, "".join(digests))
        self._settings = settings
        self._model_input_px: int | None = model.card.architecture.get("input_px")
        self._canvas_size: tuple[int, int] | None = model.card.architecture.get("canvas_px")
        self._is_scenery = build_scenery_mask(self.classes, settings)
        self._network = load_detector_network(model, runtime)

    def process(self, jobs: Sequence[Job]) -> Sequence[Output]:
        searchable_jobs = [job for job in jobs if job.is_searchable]
        searches = [self._create_search(job) for job in searchable_jobs]
        for group in [searches] if self._network.on_gpu else [[search] for search in searches]:
            for _ in range(_PASS_COUNT):
                self._run_pass(group)
        for job, search in zip(searchable_jobs, searches, strict=True):
            for candidate in search.finish():
                label = self.classes[candidate["class_index"]]
                job.segment.detections.add(
                    box=boxes.to_message(candidate["box"]), label=label, score=candidate["score"]
                )
        return [job.segment for job in jobs]

    def _create_search(self, job: Job) -> Search:
        if self._classifier and job.segment.header.still and not self._is_scenery.any():
            self._add_surface_mask(job)
            return StillSearch(job, self._settings, self._classifier)
        search: CropSearch | WholeFrameSearch
        if side_px := self._model_input_px or self._settings.whole_frame_px:
            search = WholeFrameSearch(job.keyframe.rgb, side_px, self._canvas_size, self._settings)
        else:
            search = CropSearch(job, self._settings)
            if search.has_overview:
                self._add_surface_mask(job)
        if self._is_scenery.any():
            return SearchWithScenery(search, job, self._is_scenery, self._settings)
        return search

    def _add_surface_mask(self, job: Job) -> None:
        if self._segmenter:
            job.segment.surface.CopyFrom(self._segmenter.segment_frame(job.keyframe))

    def _run_pass(self, searches: list[Search]) -> None:
        inputs = [search.extract_inputs() for search in searches]
        all_images = list(chain.from_iterable(inputs))
        outputs = iter(run_inference(self._infer_batch, all_images, self._network.on_gpu))
        for search, images in zip(searches, inputs, strict=True):
            search.accept_outputs([next(outputs) for _ in images])

    def _infer_batch(self, batch: Array) -> Array:
        output = self._network(batch)[0]
        if self._settings.favoured_label in self.classes:
            # A tile has no prior evidence of an object, so there the low scores of foam must not add up.
            min_score = self._settings.remember_score if max(batch.shape[1:3]) > LARGE_CROP_PX else 0
            favor_class(
                output, self.classes.index(self._settings.favoured_label), ~self._is_scenery, min_score
            )
        return output


def load_detector_model(settings: DetectorSettings) -> ModelDirectory:
    bundled = PAPER_MODEL if settings.architecture == "paper" else BUNDLED_MODEL
    return ModelDirectory(settings.model or bundled, "detector")
