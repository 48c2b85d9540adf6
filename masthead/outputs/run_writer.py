"""Writes a run's output files from its public messages alone, so it also works for a cluster's runs."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from masthead.outputs.chart import build_chart
from masthead.outputs.coverage import StreamCoverage
from masthead.outputs.directory import ResultDirectory
from masthead.outputs.drift import DriftModel
from masthead.outputs.event_log import EVENTS_FILE, EventLog
from masthead.outputs.exports.files import EXPORT_SERIALIZERS, write_export_files
from masthead.outputs.frame_ordering import PendingFrames, SettledFrames
from masthead.outputs.geojson import GEOJSON_FILE, serialize_feature_collection
from masthead.outputs.history import TrackHistory
from masthead.outputs.html_report import REPORT_FILE, render_template
from masthead.outputs.labels import LabelScheme
from masthead.outputs.observations import SearchObject
from masthead.outputs.periodic_saver import PeriodicSaver
from masthead.outputs.settings import OutputSettings
from masthead.outputs.source_record import RECORD_FILE, RecordHeader, write_record
from masthead.outputs.summary import SUMMARY_FILE, RecordingPart, RunSummary
from masthead.outputs.tables import MOT_FILE, OBJECTS_FILE, TRACKS_FILE, TrackTableWriter, format_object_rows
from masthead.outputs.track_store import TrackStore
from masthead.outputs.video import VIDEO_FILE, AnnotatedVideoWriter, FrameReader, VideoUpdate
from masthead_shared.geolocation.coverage import CoverageArea
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.header_pb2 import Header
from masthead_shared.v1.tracks_pb2 import TrackUpdate


class RunWriter:
    def __init__(
        self,
        directory: Path,
        *,
        source: str,
        frames: FrameReader | None = None,
        overwrite: bool = False,
        protect: Iterable[Path] = (),
        settings: OutputSettings | None = None,
        person_labels: Iterable[str] = (),
        parts: Sequence[RecordingPart] = (),
        fingerprint: str | None = None,
    ) -> None:
        """No video is written if `frames` is None. No file in `protect` is ever replaced.

        If `fingerprint` is set, it is stored with the observations, for a merged report.
        """
        self._settings = settings = settings or OutputSettings()
        self._summary = RunSummary(source=source, parts=list(parts))
        self._fingerprint = fingerprint
        self._label_scheme = LabelScheme(person_labels)
        self._coverage = StreamCoverage()
        self._coverage_area = CoverageArea()
        self._evidence_counts = Counter[str]()
        self._pending_frames = PendingFrames()
        self._video: AnnotatedVideoWriter | None = None
        self._header = Header()
        self._current_sequence_ids: set[str] = set()

        names = [TRACKS_FILE, MOT_FILE, OBJECTS_FILE, EVENTS_FILE, SUMMARY_FILE, REPORT_FILE, GEOJSON_FILE]
        names += [*EXPORT_SERIALIZERS, RECORD_FILE]
        names += [VIDEO_FILE] if frames else []
        self._directory = ResultDirectory(directory, names, overwrite=overwrite, protect=protect)
        with self._directory.translate_errors(), ExitStack() as resources:
            resources.callback(self._directory.release_lock)
            self._track_store = resources.enter_context(closing(TrackStore(self._label_scheme)))
            self._tables = resources.enter_context(closing(TrackTableWriter(self._directory)))
            self._event_log = resources.enter_context(closing(EventLog(self._directory, source)))
            self._save_summaries()
            if frames:
                self._video = AnnotatedVideoWriter(
                    self._directory.reserve_file(VIDEO_FILE), frames, settings, self._label_scheme
                )
            self._resources = resources.pop_all()
        self._saver = PeriodicSaver(self._save_summaries, settings.checkpoint_s)

    def write(self, message: TrackUpdate | Alert) -> None:
        """Updates must arrive in sequence order. Duplicates, sent after a service crashes, are dropped."""
        with self._directory.translate_errors():
            if isinstance(message, Alert):
                if self._track_store.add_alert(message):
                    self._event_log.write_alert(message)
            elif self._accept_update(message):
                self._apply_update(message)
            self._saver.save_if_due()

    def close(self, timing: Mapping[str, object] | None = None, *, stopped: str = "") -> RunSummary:
        """Finalize the files. `stopped` is the reason why the caller stopped early, or empty."""
        summary, end = self._summary, self._coverage.end
        summary.timing = dict(timing or {})
        summary.partial = bool(stopped) or end is None or end.partial
        summary.partial_reason = ""
        if summary.partial:
            summary.partial_reason = stopped or (end and end.detail) or "it stopped before the source's end"

        with self._directory.translate_errors(), self._resources:
            boxes = self._pending_frames.pop_frames_before(math.inf)
            try:
                self._write_frames(boxes)
            finally:
                if self._video:
                    self._video.finish_video(boxes, self._coverage.time_s)
                    summary.video_error = self._video.error
            self._save_summaries()
            self._event_log.write_end(summary)
        return summary

    def _accept_update(self, update: TrackUpdate) -> bool:
        sequence = update.header.sequence
        if sequence > self._header.sequence:
            self._current_sequence_ids.clear()
        elif sequence < self._header.sequence or update.id in self._current_sequence_ids:
            return False
        self._current_sequence_ids.add(update.id)
        return True

    def _apply_update(self, update: TrackUpdate) -> None:
        self._header = header = update.header
        self._coverage.add_update(update)
        self._coverage_area.add_footprint(update.searched)
        if update.HasField("gap"):
            self._event_log.write_gap(update.gap, header.time_s)
        for event in update.events:
            self._pending_frames.add_event(event)
            for transition in self._track_store.add_event(event):
                self._event_log.write_transition(transition, event, header.time_s)
        boxes = self._pending_frames.pop_frames_before(update.settled_frame)
        self._write_frames(boxes)
        if self._video:
            self._video.enqueue_update(VideoUpdate(update, boxes, self._coverage.time_s))

    def _write_frames(self, frames: SettledFrames) -> None:
        self._tables.write_frames(frames)
        for boxes in frames.values():
            self._evidence_counts.update(box.evidence for box in boxes)
            observed_labels = (box.label for box in boxes if box.evidence != "predicted")
            person_count = sum(map(self._label_scheme.is_person, observed_labels))
            self._summary.most_people_at_once = max(self._summary.most_people_at_once, person_count)

    def _save_summaries(self) -> None:
        """The summary is written last: once it marks the run as complete, all other files are complete."""
        summary, track_store = self._summary, self._track_store
        track_store.flush_active_tracks()
        track_store.update_summary(summary)
        self._coverage.update_summary(summary)
        summary.video = VIDEO_FILE if self._video and self._video.written_frame_count else None
        self._directory.replace_file(OBJECTS_FILE, format_object_rows(track_store.iterate_tracks()))
        summary.searched_m2 = round(self._coverage_area.compute_area_m2())
        self._write_object_files()
        self._write_report()
        self._directory.replace_file(SUMMARY_FILE, [summary.to_json()])

    def _write_object_files(self) -> None:
        summary, drift_model = self._summary, DriftModel(self._settings)

        def iterate_objects() -> Iterator[SearchObject]:
            return map(self._to_object, self._track_store.iterate_tracks())

        if summary.tracks_with_position or summary.searched_m2:
            features = serialize_feature_collection(iterate_objects(), self._coverage_area, summary)
            self._directory.replace_file(GEOJSON_FILE, features)
        if summary.tracks_with_position:
            write_export_files(self._directory, iterate_objects, drift_model, summary)
        if self._fingerprint is not None:
            header = RecordHeader(
                self._fingerprint, end=self._coverage.clock.advance_origin(summary.duration_s)
            )
            observations = (item.latest for item in iterate_objects())
            write_record(self._directory, header, self._coverage_area, observations)

    def _write_report(self) -> None:
        summary, track_store, limit = self._summary, self._track_store, self._settings.report_max_objects
        tracks = partial(track_store.iterate_top_tracks, limit)
        people = (
            self._to_object(history)
            for is_missing in (True, False)
            for history in track_store.iterate_top_tracks(0)
            if history.is_missing_person == is_missing
        )
        charted_objects = map(self._to_object, tracks() if summary.tracks_with_position else ())
        report = render_template(
            "run.html",
            summary=summary,
            label_scheme=self._label_scheme,
            clock=self._coverage.clock,
            people=people,
            drift_model=DriftModel(self._settings),
            tracks=tracks,
            shown_track_numbers={history.number for history in tracks()},
            alerts=track_store.iterate_top_alerts(limit),
            chart=build_chart(charted_objects, self._coverage_area.compute_geometry()),
            evidence_counts=self._evidence_counts,
        )
        self._directory.replace_file(REPORT_FILE, report)

    def _to_object(self, history: TrackHistory) -> SearchObject:
        stream, duration_s = self._summary.stream or self._directory.path.name, self._summary.duration_s
        return SearchObject(
            history.number, [history.to_observation(stream, self._coverage.clock, duration_s)]
        )
