"""Analyzes several sources, and writes one result directory for each and a merged report."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from masthead.outputs.directory import check_overwrite_allowed, has_results
from masthead.outputs.run_writer import RunWriter
from masthead.outputs.source_record import read_record
from masthead.outputs.summary import RecordingPart, RunSummary, ScanSummary
from masthead.outputs.video import FrameReader
from masthead.pipeline import Observer, Pipeline
from masthead.settings import Settings
from masthead.terminal import describe_exception
from masthead.workflows.fingerprints import compute_fingerprint
from masthead.workflows.inputs import load_detections
from masthead.workflows.merged_report import MergedReport
from masthead.workflows.reporter import MessageHandler, Outcome, Reporter
from masthead.workflows.run_inputs import RunInput, expand_locations
from masthead.workflows.scan import ScanWorkflow
from masthead.workflows.tracking_warnings import TrackingWarnings
from masthead_ingest.frame import Source
from masthead_ingest.sources.factory import iterate_frames, open_source
from masthead_ingest.sources.joined import JoinedRecording
from masthead_ingest.sources.live import LiveSource
from masthead_ingest.sources.recording import Recording
from masthead_shared.errors import MastheadError
from masthead_shared.runners.embedded import ResourceUsage
from masthead_shared.security.urls import is_url, redact_location
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.tracks_pb2 import TrackUpdate

if TYPE_CHECKING:
    from masthead.workflows.cluster import ClusterTracker


@dataclass
class _Job:
    input: RunInput
    directory: Path
    overwrite: bool
    fingerprint: str | None
    """None if there is no merged report, and empty if the analysis cannot be resumed."""

    @property
    def location(self) -> str:
        return redact_location(self.input.location)


@dataclass
class RunWorkflow:
    settings: Settings
    locations: Sequence[str]
    output_directory: Path
    stop: Event
    reporter: Reporter
    write_video: bool = True
    overwrite: bool = False
    detections_file: Path | None = None
    telemetry_file: Path | None = None
    """Replaces the telemetry that is embedded in the source or stored next to it."""
    cluster: ClusterTracker | None = None
    """If set, it tracks the sources instead of a local pipeline."""
    stream_names: Sequence[str] | None = None
    """The name of each source's subdirectory. By default it is derived from its location."""
    _outcomes: list[Outcome] = field(default_factory=list, init=False)
    _merged_report: MergedReport | None = field(default=None, init=False)

    @cached_property
    def inputs(self) -> list[RunInput]:
        ingest = self.settings.ingest
        if (url_count := sum(map(is_url, self.locations))) > ingest.max_live_streams:
            raise MastheadError(
                f"{url_count} URLs are over the limit of {ingest.max_live_streams}. "
                "Use a cluster, or raise ingest.max_live_streams."
            )
        # An upload holds one file, so a cluster tracks each part separately.
        inputs = expand_locations(self.locations, ingest, self.telemetry_file, join_parts=not self.cluster)
        is_card = any(item.is_on_card for item in inputs)
        if self.detections_file and is_card:
            raise MastheadError(
                "--detections describes one source. Name that video instead of its directory."
            )
        if self.stream_names and not is_card:
            for item, name in zip(inputs, self.stream_names, strict=True):
                item.name = name
        return inputs

    def execute(self, observer: Observer | None = None) -> list[Outcome]:
        """Return the outcome of each source that was not cancelled, in order of completion."""
        is_card = any(item.is_on_card for item in self.inputs)
        if is_card or len(self.inputs) > 1:
            self._merged_report = MergedReport(
                self.output_directory, self.inputs, self.settings, overwrite=self.overwrite
            )
        try:
            self._process_jobs(self._create_jobs(), observer)
        finally:
            if self._merged_report and (summary := self._merged_report.close()):
                self.reporter.report_search(summary, self.output_directory)
        return self._outcomes

    def _create_jobs(self) -> list[_Job]:
        """All sources are opened up front, so that a bad argument is reported before any is processed."""
        jobs = []
        for item in self.inputs:
            with self._isolate_failure(item):
                if item.error:
                    raise item.error
                if not item.source and not item.photos:
                    item.source = open_source(
                        item.location,
                        self.settings.ingest,
                        self.telemetry_file,
                        check_cancelled=self._abort_if_stopped,
                    )
                fingerprint = "" if self._merged_report else None
                job = _Job(item, self.output_directory / item.name, self.overwrite, fingerprint)
                if not (item.is_on_card and self._resume_job(job)):
                    check_overwrite_allowed(job.directory, job.overwrite)
                    jobs.append(job)
        return jobs

    def _resume_job(self, job: _Job) -> bool:
        """Return True if the job's results are complete. Otherwise allow it to replace its partial ones."""
        job.fingerprint = compute_fingerprint(job.input, self.settings, self.telemetry_file)
        record = None if job.overwrite else read_record(job.directory)
        if record is None or record.header.fingerprint != job.fingerprint:
            return False
        summary, job.overwrite = record.summary, True
        lacks_video = isinstance(summary, RunSummary) and (not summary.video or bool(summary.video_error))
        if summary.partial or (self.write_video and lacks_video):
            return False
        self.reporter.report_reuse(job.directory)
        self._add_results(job)
        self._outcomes.append(_get_outcome(summary))
        return True

    def _process_jobs(self, jobs: Sequence[_Job], observer: Observer | None) -> None:
        shared_pipeline = Pipeline(self.settings, observer)
        # A live stream cannot be queued and never yields its pipeline, so each gets its own thread.
        live = [job for job in jobs if isinstance(job.input.source, LiveSource) and len(jobs) > 1]
        with ThreadPoolExecutor(len(live) or 1) as executor:
            for job in live:
                executor.submit(self._process_job, Pipeline(self.settings, observer), job)
            for job in jobs:
                if job not in live:
                    self._process_job(shared_pipeline, job)

    def _abort_if_stopped(self) -> None:
        if self.stop.is_set():
            raise MastheadError("The download was ended, because the command was stopped.")

    @contextmanager
    def _isolate_failure(self, item: RunInput) -> Iterator[None]:
        """Report an exception as one line and suppress it, so that the remaining sources still run."""
        try:
            yield
        except Exception as error:
            is_expected = isinstance(error, MastheadError)
            text = (
                str(error)
                if is_expected
                else f"{redact_location(item.location)}: {describe_exception(error)}"
            )
            self.reporter.report_error(text)
            self._outcomes.append(Outcome.FAILED)
            if self._merged_report:
                self._merged_report.add_failure(item.name, text)

    def _add_results(self, job: _Job) -> None:
        if self._merged_report:
            self._merged_report.add_results(job.input.name)

    def _process_job(self, pipeline: Pipeline, job: _Job) -> None:
        if self.stop.is_set():
            self.reporter.report_warning(f"{job.location}: not started, because the command was stopped.")
            return
        with self._isolate_failure(job.input):
            if job.input.source:
                self._track_source(pipeline, job, job.input.source)
            else:
                self._scan_photos(pipeline, job)

    def _scan_photos(self, pipeline: Pipeline, job: _Job) -> None:
        scan = ScanWorkflow(pipeline, job.directory, self.stop, self.reporter, job.overwrite, job.fingerprint)
        try:
            self._outcomes.append(scan.scan_paths(job.input.photos))
        finally:
            if scan.summary:
                self._add_results(job)
        if not scan.summary and not self.stop.is_set():
            raise MastheadError(f"{job.location}: none of its photos can be read.")

    def _track_source(self, pipeline: Pipeline, job: _Job, source: Source) -> None:
        start_s = time.perf_counter()
        summary = self._track_and_write(pipeline, job, source)
        self.reporter.report_run(summary, job.directory, time.perf_counter() - start_s)
        if summary.frames and (summary.frames == 1 or summary.duration_s < self.settings.fuser.confirm_s):
            self.reporter.report_warning(
                f"{job.location}: is too short to confirm a track. `masthead scan` searches single images."
            )
        self._outcomes.append(_get_outcome(summary))

    def _track_and_write(self, pipeline: Pipeline, job: _Job, source: Source) -> RunSummary:
        start_s, usage, name = time.perf_counter(), ResourceUsage(), job.input.name
        detections, warnings = load_detections(self.detections_file, source, self.settings.ingest)
        for warning in warnings:
            self.reporter.report_warning(warning)

        read_frames: FrameReader | None = None
        if self.write_video and isinstance(source, LiveSource):
            read_frames = source.create_packet_buffer().read_frames
        elif self.write_video:
            read_frames = partial(iterate_frames, source)
        live_handler = self.reporter.create_live_handler(name) if isinstance(source, LiveSource) else None
        if self.cluster:
            recording = Recording(Path(job.location), self.detections_file, self.telemetry_file)
            messages = self.cluster.track_recording(recording, name)
        else:
            messages = pipeline.track_source(
                source, stream=name, detections=detections, stop=self.stop, usage=usage
            )

        progress = self.reporter.report_progress(
            name, source.info.expected_frame_count, is_visible=not live_handler
        )
        tracking_warnings = TrackingWarnings()
        with closing(messages), progress as update_progress:
            # Existing results are replaced only after the pipeline has produced its first message.
            handled_messages = _call_handler(messages, live_handler)
            if live_handler and has_results(job.directory):
                first_messages = _wait_for_frames(handled_messages, job)
            else:
                first_messages = [next(handled_messages)]
            writer, stop_reason = self._open_writer(job, read_frames), ""
            try:
                for message in chain(first_messages, handled_messages):
                    writer.write(message)
                    if isinstance(message, TrackUpdate):
                        description = f"{name}: stopping" if self.stop.is_set() else name
                        update_progress(description=description, completed=message.frames_analysed)
                        for warning in tracking_warnings.create_warnings(message):
                            self.reporter.report_warning(warning)
            except KeyboardInterrupt:
                stop_reason = "interrupted"
            except Exception as error:
                stop_reason = f"failed: {error}"
                raise
            finally:
                update_progress(description=f"{name}: writing results")
                summary = writer.close(_summarize_timing(usage, start_s), stopped=stop_reason)
                self._add_results(job)
        return summary

    def _open_writer(self, job: _Job, read_frames: FrameReader | None) -> RunWriter:
        paths = [path for item in self.inputs for path in item.parts or [Path(item.location)]]
        source = job.input.source
        starts_s = source.starts_s if isinstance(source, JoinedRecording) else []
        return RunWriter(
            job.directory,
            source=job.location,
            frames=read_frames,
            overwrite=job.overwrite,
            protect=[*paths, *filter(None, [self.detections_file, self.telemetry_file])],
            settings=self.settings.outputs,
            person_labels=self.settings.fuser.person_labels,
            parts=[
                RecordingPart(file=path.name, start_s=round(start_s, 3))
                for path, start_s in zip(job.input.parts, starts_s, strict=True)
            ],
            fingerprint=job.fingerprint,
        )


def _call_handler(
    messages: Iterator[TrackUpdate | Alert], handler: MessageHandler | None
) -> Iterator[TrackUpdate | Alert]:
    for message in messages:
        if handler:
            handler(message)
        yield message


def _wait_for_frames(messages: Iterator[TrackUpdate | Alert], job: _Job) -> list[TrackUpdate | Alert]:
    """Return the messages up to the first analyzed frame. Of an ongoing gap, only the latest is kept."""
    updates_by_gap_start: dict[float, TrackUpdate] = {}
    for message in messages:
        if isinstance(message, Alert) or message.frames_analysed:
            return [*updates_by_gap_start.values(), message]
        updates_by_gap_start[message.gap.start_s] = message
    raise MastheadError(f"{job.location}: delivered no frames, so the results in {job.directory} were kept.")


def _get_outcome(summary: RunSummary | ScanSummary) -> Outcome:
    if isinstance(summary, ScanSummary):
        return Outcome.FAILED if summary.skipped else Outcome.COMPLETE
    return Outcome.PARTIAL if summary.partial or summary.gaps or summary.video_error else Outcome.COMPLETE


def _summarize_timing(usage: ResourceUsage, start_s: float) -> dict[str, object]:
    return {
        "elapsed_s": round(time.perf_counter() - start_s, 3),
        "cpu_s": {name: round(seconds, 3) for name, seconds in usage.cpu_s.copy().items()},
        "frame_store_bytes": usage.frame_store_bytes,
    }
