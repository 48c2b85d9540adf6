"""Writes the merged report of several sources, beside their result directories."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from masthead.outputs.directory import ResultDirectory
from masthead.outputs.drift import DriftModel, compute_search_end
from masthead.outputs.formatting import format_count, format_duration
from masthead.outputs.html_report import REPORT_FILE, render_template
from masthead.outputs.labels import LabelScheme
from masthead.outputs.merged_objects import MERGED_FILES, MergedObjects
from masthead.outputs.settings import OutputSettings
from masthead.outputs.source_record import SourceRecord, read_record
from masthead.outputs.summary import (
    SUMMARY_FILE,
    RunSummary,
    SearchSummary,
    SkippedSource,
    SourceSummary,
)
from masthead_shared.geolocation.coverage import CoverageArea

PROBE_FILE = ".masthead-probe.svg"
"""The report enables its links only if it can load this image, which is absent if it was mailed alone."""


class SearchWriter:
    def __init__(
        self,
        directory: Path,
        *,
        overwrite: bool = False,
        protect: Iterable[Path] = (),
        settings: OutputSettings | None = None,
        person_labels: Iterable[str] = (),
    ) -> None:
        """Without `overwrite`, the sources of an existing merged report are kept in the new one."""
        self._settings, self._label_scheme = settings or OutputSettings(), LabelScheme(person_labels)
        previous = _read_summary(directory)
        self._records: dict[str, SourceRecord] = {}
        self._kept_skips: list[SkippedSource] = []
        if previous and not overwrite:
            self._kept_skips = previous.skipped
            for source in previous.sources:
                if record := read_record(directory / Path(source.directory).name):
                    self.add_record(record)
                else:
                    reason = "its result directory was deleted or replaced"
                    self._kept_skips.append(
                        SkippedSource(directory=source.directory, source=source.source, reason=reason)
                    )
        names = [SUMMARY_FILE, REPORT_FILE, PROBE_FILE, *MERGED_FILES]
        self._directory = ResultDirectory(
            directory, names, overwrite=overwrite or previous is not None, protect=protect
        )

    def add_record(self, record: SourceRecord) -> None:
        self._records[record.name] = record

    def save(self, skipped: Sequence[SkippedSource] = ()) -> SearchSummary:
        """`skipped` lists this command's sources that have no results."""
        retried = {*self._records, *(item.directory for item in skipped)}
        skipped = [*(item for item in self._kept_skips if item.directory not in retried), *skipped]
        records = list(self._records.values())
        coverage_area = CoverageArea()
        for record in records:
            if record.header.coverage_geometry:
                coverage_area.add_geojson_geometry(record.header.coverage_geometry)
        drift_model = DriftModel(self._settings, compute_search_end(record.header.end for record in records))
        observations = [observation for record in records for observation in record.observations]
        merged = MergedObjects(observations, coverage_area, drift_model)
        summary = _summarize_records(records, skipped)
        merged.update_summary(summary, self._label_scheme)
        summary.people_lost_in_view = sum(item.latest.is_missing_person for item in merged.objects)
        with self._directory.translate_errors():
            merged.write_files(self._directory, summary)
            self._directory.replace_file(PROBE_FILE, ['<svg xmlns="http://www.w3.org/2000/svg"/>\n'])
            values = merged.get_template_values()
            report = render_template(
                "search.html", summary=summary, label_scheme=self._label_scheme, probe=PROBE_FILE, **values
            )
            self._directory.replace_file(REPORT_FILE, report)
            self._directory.replace_file(SUMMARY_FILE, [summary.to_json()])
        return summary

    def close(self) -> None:
        self._directory.release_lock()


def _read_summary(directory: Path) -> SearchSummary | None:
    """Return None unless `directory` contains a merged report."""
    try:
        return SearchSummary.model_validate(json.loads((directory / SUMMARY_FILE).read_bytes()))
    except OSError, ValueError:
        return None


def _summarize_records(records: Sequence[SourceRecord], skipped: list[SkippedSource]) -> SearchSummary:
    summary = SearchSummary(sources=[_summarize_source(record) for record in records], skipped=skipped)
    skipped_image_count = 0
    for record in records:
        summary.simulated |= record.summary.simulated
        summary.versions.update(record.summary.versions)
        if isinstance(record.summary, RunSummary):
            summary.frames += record.summary.frames
            summary.tracks += record.summary.tracks
            summary.duration_s = round(summary.duration_s + record.summary.duration_s, 3)
            summary.not_analysed_s = round(summary.not_analysed_s + record.summary.not_analysed_s, 3)
        else:
            summary.images += record.summary.images
            skipped_image_count += len(record.summary.skipped)
    partial_count = sum(record.summary.partial for record in records)
    reasons = [f"{format_count(partial_count, 'source')} ended early"] if partial_count else []
    for count, noun in (len(skipped), "source"), (skipped_image_count, "photo"):
        reasons += [f"{format_count(count, noun)} not analysed"] if count else []
    summary.partial, summary.partial_reason = bool(reasons), ", ".join(reasons)
    return summary


def _summarize_source(record: SourceRecord) -> SourceSummary:
    summary = record.summary
    omissions = [f"Partial: {summary.partial_reason}"] if summary.partial else []
    if isinstance(summary, RunSummary):
        source, content = summary.source, f"{format_duration(summary.duration_s)} of video"
        content += f" in {len(summary.parts)} files" if summary.parts else ""
        omissions += [f"{format_duration(summary.not_analysed_s)} not analysed"] if summary.gaps else []
    else:
        source, content = record.name, format_count(summary.images, "photo")
        omissions += (
            [f"{format_count(len(summary.skipped), 'photo')} not analysed"] if summary.skipped else []
        )
    return SourceSummary(
        directory=record.name,
        source=source,
        content=content,
        people=summary.people,
        omissions=omissions,
    )
