"""Runs ingest and the stages in one process."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Protocol

from masthead.settings import Settings
from masthead.stages import SEARCH_STAGES, TRACKING_STAGES, build_stage
from masthead_ingest.frame import Source
from masthead_ingest.segmenter import create_run_header, segment_recording
from masthead_ingest.sources.detections import SuppliedDetections
from masthead_ingest.sources.images import create_image_segment, load_image
from masthead_ingest.telemetry.attach import ImageTelemetryStamper
from masthead_shared.arrays import Pixels
from masthead_shared.errors import MastheadError
from masthead_shared.runners.embedded import EmbeddedRunner, ResourceUsage
from masthead_shared.service_names import STAGES
from masthead_shared.stage import Stage
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.segment_pb2 import Segment
from masthead_shared.v1.tracks_pb2 import TrackUpdate


@dataclass
class SearchedImage:
    path: Path
    rgb: Pixels
    segment: Segment
    warnings: Sequence[str] = ()


@dataclass
class UnreadableImage:
    path: Path
    error: MastheadError


class Observer(Protocol):
    """Receives a pipeline's messages as they are produced. Several pipelines may share one observer."""

    def wrap_fuser(self, fuser: Stage) -> Stage:
        """Return a stage that replaces `fuser` and produces the same outputs."""

    def handle_message(self, message: TrackUpdate | Alert) -> None: ...


class Pipeline:
    """Processes any number of sources sequentially. Each stage is built once, on first use."""

    def __init__(self, settings: Settings, observer: Observer | None = None) -> None:
        self.settings, self.observer = settings, observer
        self._stages: dict[str, Stage] = {}

    def track_source(
        self,
        source: Source,
        *,
        stream: str | None = None,
        detections: SuppliedDetections | None = None,
        stop: Event | None = None,
        usage: ResourceUsage | None = None,
    ) -> Generator[TrackUpdate | Alert]:
        # These modules load FFmpeg, which a scan does not need.
        from masthead_ingest.segmenter import segment_real_time_source
        from masthead_ingest.sources.live import LiveSource

        runner = EmbeddedRunner(usage)
        template = create_run_header(stream or source.info.name)
        names, ingest = STAGES if detections is None else TRACKING_STAGES, self.settings.ingest
        if isinstance(source, LiveSource):
            if detections is not None:
                raise MastheadError(
                    f"{source.info.name}: is live, so a detections file cannot be used. Omit --detections."
                )
            self._load_stages(names)  # Loading later would shed the stream's first seconds.
            segments = segment_real_time_source(
                source,
                template,
                runner.store,
                ingest,
                self.settings.player,
                is_stopped=(stop or Event()).is_set,
                get_published_count=lambda: runner.completed_segment_count,
            )
        else:
            segments = segment_recording(
                source, template, runner.store, ingest, detections=detections, stop=stop
            )
        with closing(runner.run(segments, lambda: self._load_stages(names))) as messages:
            for message in messages:
                if not isinstance(message, Segment):
                    if self.observer:
                        self.observer.handle_message(message)
                    yield message

    def scan_images(
        self, paths: Iterable[Path], stop: Event | None = None
    ) -> Generator[SearchedImage | UnreadableImage]:
        """Yield one result for each of `paths`, in order."""
        runner, stamper = EmbeddedRunner(), ImageTelemetryStamper(self.settings.ingest)
        pending_results: dict[str, SearchedImage | UnreadableImage] = {}

        def read_segments() -> Generator[Segment]:
            for path in paths:
                if stop and stop.is_set():
                    return
                template = create_run_header(path.name)
                try:
                    rgb = load_image(path, self.settings.ingest.max_still_megapixels)
                except MastheadError as error:
                    pending_results[template.run_id] = UnreadableImage(path, error)
                    template.still = True
                    yield Segment(header=template)  # A placeholder that preserves the order.
                else:
                    segment = create_image_segment(rgb, template, runner.store)
                    warnings = stamper.stamp_header(path, segment.header)
                    pending_results[template.run_id] = SearchedImage(path, rgb, segment, warnings)
                    yield segment

        with closing(runner.run(read_segments(), lambda: self._load_stages(SEARCH_STAGES))) as segments:
            for segment in segments:
                result = pending_results.pop(segment.header.run_id)
                if isinstance(result, SearchedImage) and isinstance(segment, Segment):
                    result.segment = segment
                yield result

    def _load_stages(self, names: Sequence[str]) -> list[Stage]:
        for name in names:
            if name not in self._stages:
                stage = build_stage(name, self.settings)
                self._stages[name] = (
                    self.observer.wrap_fuser(stage) if self.observer and name == "fuser" else stage
                )
        return [self._stages[name] for name in names]
