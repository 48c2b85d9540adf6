"""Searches images and writes one result directory for all of them."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

from masthead.outputs.directory import check_overwrite_allowed
from masthead.outputs.scan_writer import ScanWriter
from masthead.outputs.summary import ScanSummary
from masthead.pipeline import Pipeline, UnreadableImage
from masthead.workflows.inputs import list_images
from masthead.workflows.reporter import Outcome, Reporter
from masthead_ingest.sources.skipped_media import describe_skipped_media
from masthead_shared.errors import MastheadError
from masthead_shared.security.urls import redact_location


@dataclass
class ScanWorkflow:
    """An unreadable image is reported and skipped, and makes the outcome FAILED."""

    pipeline: Pipeline
    output_directory: Path
    stop: Event
    reporter: Reporter
    overwrite: bool = False
    fingerprint: str | None = None
    """If set, the observations are stored for a merged report."""
    summary: ScanSummary | None = field(default=None, init=False)
    """None until results have been written."""
    _errors: dict[Path, str] = field(default_factory=dict, init=False)

    def scan_locations(self, locations: Sequence[Path]) -> Outcome:
        paths = []
        for location in locations:
            try:
                paths += list_images(location)
            except MastheadError as error:
                self._record_error(Path(redact_location(location)), error)
            for warning in describe_skipped_media(location):
                self.reporter.report_warning(warning)
        return self.scan_paths(list(dict.fromkeys(paths))) if paths else Outcome.FAILED

    def scan_paths(self, paths: Sequence[Path]) -> Outcome:
        start_s, reporter, completed_count = time.perf_counter(), self.reporter, 0
        check_overwrite_allowed(self.output_directory, self.overwrite)
        results = self.pipeline.scan_images(paths, self.stop)
        writer: ScanWriter | None = None
        try:
            with closing(results), reporter.report_progress("Searching", len(paths)) as update_progress:
                for result in results:
                    if isinstance(result, UnreadableImage):
                        self._record_error(result.path, result.error)
                    else:
                        for warning in result.warnings:
                            reporter.report_warning(warning)
                        # Existing results are replaced only after the first image has been searched.
                        writer = writer or self._open_writer(paths)
                        writer.add_image(result.path, result.rgb, result.segment)
                    completed_count += 1
                    update_progress(completed=completed_count)
        finally:
            if writer:
                for path, reason in self._errors.items():
                    writer.skip_image(path, reason)
                stop_reason = "stopped before the last picture" if completed_count < len(paths) else ""
                self.summary = writer.close(stopped=stop_reason)
                reporter.report_scan(self.summary, self.output_directory, time.perf_counter() - start_s)
        return Outcome.FAILED if self._errors else Outcome.COMPLETE

    def _record_error(self, path: Path, error: MastheadError) -> None:
        self.reporter.report_error(error)
        self._errors[path] = str(error)

    def _open_writer(self, paths: Sequence[Path]) -> ScanWriter:
        settings = self.pipeline.settings
        return ScanWriter(
            self.output_directory,
            overwrite=self.overwrite,
            protect=paths,
            settings=settings.outputs,
            person_labels=settings.fuser.person_labels,
            searched_m_per_px=settings.fuser.searched_m_per_px,
            fingerprint=self.fingerprint,
        )
