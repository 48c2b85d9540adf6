"""Writes the output files of a scan."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain, count, repeat
from pathlib import Path

from masthead.outputs.clock import Clock
from masthead.outputs.directory import FORMAT_VERSION, ResultDirectory, encode_text
from masthead.outputs.drift import DriftModel, compute_search_end
from masthead.outputs.html_report import REPORT_FILE, render_template
from masthead.outputs.labels import LabelScheme, Priority
from masthead.outputs.merged_objects import MERGED_FILES, MergedObjects
from masthead.outputs.observations import Observation
from masthead.outputs.periodic_saver import PeriodicSaver
from masthead.outputs.ranked_store import RankedStore
from masthead.outputs.scan_images import (
    PREVIEW_SIDE_PX,
    ScanResult,
    render_annotated_jpeg,
    render_thumbnail_jpeg,
    select_results,
)
from masthead.outputs.settings import OutputSettings
from masthead.outputs.source_record import RECORD_FILE, RecordHeader, write_record
from masthead.outputs.summary import SUMMARY_FILE, ScanSummary, SkippedImage
from masthead.positions import Position, geolocate_results, to_json_fields
from masthead_shared.arrays import Pixels
from masthead_shared.frames.surface import Surface
from masthead_shared.geolocation.coverage import CoverageArea
from masthead_shared.geolocation.footprint import compute_footprint
from masthead_shared.geometry import boxes
from masthead_shared.geometry.boxes import BoxTuple, to_tuple
from masthead_shared.tracks.enum_names import UNKNOWN_LABEL
from masthead_shared.v1.geometry_pb2 import Box
from masthead_shared.v1.header_pb2 import Header
from masthead_shared.v1.search_pb2 import Detection, Region
from masthead_shared.v1.segment_pb2 import Segment

SCAN_FILE, ANNOTATED_DIRECTORY = "scan.json", "marked"
MAX_ANOMALIES = 100
MAX_DETECTION_THUMBNAILS = 24
"""Per image. People are exempt."""
MAX_STEM_BYTES = 200
JSON_TAIL = b"\n]}\n"


@dataclass
class ReportEntry:
    file: str
    anchor: str
    """The id of its element in the report."""
    width: int
    height: int
    annotated_file: str
    labels: dict[str, int]
    preview_jpeg: bytes
    detections: list[tuple[ScanResult, bytes]]
    omitted_detection_count: int
    anomalies: list[tuple[ScanResult, bytes]]


class ScanWriter:
    def __init__(
        self,
        directory: Path,
        *,
        overwrite: bool = False,
        protect: Iterable[Path] = (),
        settings: OutputSettings | None = None,
        person_labels: Iterable[str] = (),
        searched_m_per_px: float | None = None,
        fingerprint: str | None = None,
    ) -> None:
        """`protect` lists the input images. None is ever replaced, and equal file names are disambiguated.

        There is no coverage area without `searched_m_per_px`. If `fingerprint` is set, it is stored with the
        observations, for a merged report.
        """
        self._settings = settings = settings or OutputSettings()
        self._label_scheme = LabelScheme(person_labels)
        image_paths = list(protect)
        self._names = assign_unique_names(image_paths)
        self._summary = ScanSummary(firm_score=settings.scan_firm_score)
        self._searched_m_per_px, self._fingerprint = searched_m_per_px, fingerprint
        self._observations: list[Observation] = []
        self._coverage_area, self._end = CoverageArea(), Clock()
        self._probe_file = ""
        self._directory = ResultDirectory(
            directory,
            [SCAN_FILE, SUMMARY_FILE, REPORT_FILE, RECORD_FILE, *MERGED_FILES],
            overwrite=overwrite,
            protect=image_paths,
        )
        with self._directory.translate_errors(), ExitStack() as resources:
            resources.callback(self._directory.release_lock)
            self._entries = resources.enter_context(closing(RankedStore[ReportEntry]()))
            self._json = resources.enter_context(self._directory.create_file(SCAN_FILE))
            self._append_json(f'{{"format_version": {FORMAT_VERSION}, "images": [')
            self._save_summaries()
            self._resources = resources.pop_all()
        self._saver = PeriodicSaver(self._save_summaries, settings.checkpoint_s)

    def add_image(self, path: Path, rgb: Pixels, segment: Segment) -> None:
        summary, name = self._summary, self._names.get(path, path.name)
        if segment.HasField("gap"):
            self.skip_image(path, segment.gap.detail)
            return
        anomalies = sorted(segment.regions, key=lambda region: -region.score)[:MAX_ANOMALIES]
        detections = sorted(segment.detections, key=lambda detection: -detection.score)
        results = select_results(detections, anomalies, self._settings, self._label_scheme)
        located: list[Region | Detection] = [*anomalies, *detections]
        located_positions = geolocate_results(segment.header, located, self._label_scheme)
        positions = dict(zip((to_tuple(item.box) for item in located), located_positions, strict=True))
        for result in results:
            result.position = positions.get(result.box)
        with self._directory.translate_errors():
            entry = self._render_entry(name, rgb, results, segment.header.simulated)
            rank = _compute_rank(results, self._label_scheme)
            self._entries.put(str(summary.images), entry, rank=rank, number=summary.images)
            record = json.dumps(_serialize_image(name, anomalies, detections, positions))
            self._append_json((",\n" if summary.images else "\n") + record)

            self._add_observations(entry, results, segment.header)
            self._add_coverage(segment)
            self._probe_file = self._probe_file or entry.annotated_file
            summary.images += 1
            summary.images_with_people += any(map(self._label_scheme.is_person, entry.labels))
            summary.anomalies += len(anomalies)
            summary.simulated |= segment.header.simulated
            summary.versions.update(sorted(segment.header.versions.items()))
            self._saver.save_if_due()

    def skip_image(self, path: Path, reason: str) -> None:
        """Record that the image at `path` was not analyzed."""
        self._summary.skipped.append(SkippedImage(file=self._names.get(path, path.name), reason=reason))

    def close(self, *, stopped: str = "") -> ScanSummary:
        """Finalize the files. `stopped` is the reason why the caller stopped early, or empty."""
        self._summary.partial, self._summary.partial_reason = bool(stopped), stopped
        with self._directory.translate_errors(), self._resources:
            self._save_summaries()
        return self._summary

    def _add_observations(self, entry: ReportEntry, results: Sequence[ScanResult], header: Header) -> None:
        clock, thumbnails = (
            Clock.from_header(header),
            chain((jpeg for _, jpeg in entry.detections), repeat(b"")),
        )
        self._end = compute_search_end([self._end, clock])
        self._observations += (
            Observation(
                source=entry.file,
                number=number,
                label=result.label,
                score=result.score,
                priority=self._label_scheme.get_priority(result.label),
                box=result.box,
                position=result.position,
                clock=clock,
                is_confident=result.is_confident,
                thumbnail_jpeg=next(thumbnails),
                anchor=entry.anchor,
            )
            for number, result in enumerate((item for item in results if item.label != UNKNOWN_LABEL), 1)
        )

    def _add_coverage(self, segment: Segment) -> None:
        header = segment.header
        if not self._searched_m_per_px or not header.HasField("telemetry") or segment.black:
            return
        frame_bounds = boxes.Box.from_frame_size(header.width, header.height)
        dry_boxes = (
            Surface(segment.surface, frame_bounds).list_dry_boxes() if segment.HasField("surface") else []
        )
        if footprint := compute_footprint(header, self._searched_m_per_px, dry_boxes):
            self._coverage_area.add_image_footprint(footprint)

    def _render_entry(
        self, name: str, rgb: Pixels, results: list[ScanResult], is_simulated: bool
    ) -> ReportEntry:
        annotated_file = self._find_unused_name(name)
        with self._directory.create_file(annotated_file) as file:
            file.write(render_annotated_jpeg(rgb, results, 92, is_simulated=is_simulated))
        detections = [result for result in results if result.label != UNKNOWN_LABEL]
        anomalies = [result for result in results if result.label == UNKNOWN_LABEL]
        person_count = sum(self._label_scheme.is_person(result.label) for result in detections)
        shown_count = max(MAX_DETECTION_THUMBNAILS, person_count)

        def add_thumbnails(selection: list[ScanResult]) -> list[tuple[ScanResult, bytes]]:
            return [(result, render_thumbnail_jpeg(rgb, result.box)) for result in selection]

        return ReportEntry(
            file=name,
            anchor=f"image-{self._summary.images + 1}",
            width=rgb.shape[1],
            height=rgb.shape[0],
            annotated_file=annotated_file,
            labels=self._label_scheme.sort_counts(
                Counter(result.label for result in detections if result.is_confident)
            ),
            preview_jpeg=render_annotated_jpeg(
                rgb, results, 75, is_simulated=is_simulated, max_side_px=PREVIEW_SIDE_PX
            ),
            detections=add_thumbnails(detections[:shown_count]),
            omitted_detection_count=len(detections[shown_count:]),
            anomalies=add_thumbnails(anomalies),
        )

    def _find_unused_name(self, name: str) -> str:
        flattened = name.removesuffix(Path(name).suffix).replace("/", "_")
        stem = flattened.encode(errors="replace")[-MAX_STEM_BYTES:].decode(errors="ignore")
        names = (
            f"{ANNOTATED_DIRECTORY}/{stem}.jpg" if copy == 1 else f"{ANNOTATED_DIRECTORY}/{stem}-{copy}.jpg"
            for copy in count(1)
        )
        return next(name for name in names if not os.path.lexists(self._directory.path / name))

    def _append_json(self, text: str) -> None:
        """Each call overwrites the previous JSON_TAIL and appends a new one, so the file stays valid."""
        self._json.write(encode_text(text) + JSON_TAIL)
        self._json.flush()
        self._json.seek(-len(JSON_TAIL), os.SEEK_CUR)

    def _save_summaries(self) -> None:
        summary, directory = self._summary, self._directory
        merged = MergedObjects(self._observations, self._coverage_area, DriftModel(self._settings, self._end))
        merged.update_summary(summary, self._label_scheme)
        merged.write_files(directory, summary)
        if self._fingerprint is not None:
            header = RecordHeader(self._fingerprint, is_scan=True, end=self._end)
            write_record(directory, header, self._coverage_area, self._observations)
        report = render_template(
            "scan.html",
            summary=summary,
            label_scheme=self._label_scheme,
            entries=self._entries.iterate_by_rank(self._settings.report_max_pictures, Priority.PERSON),
            object_numbers={
                (observation.anchor, observation.number): item.number
                for item in merged.objects
                for observation in item.observations
            },
            probe=self._probe_file,
            **merged.get_template_values(),
        )
        directory.replace_file(REPORT_FILE, report)
        directory.replace_file(SUMMARY_FILE, [summary.to_json()])


def assign_unique_names(paths: Iterable[Path]) -> dict[Path, str]:
    """Map each path to its file name or, for equal names, to its path relative to their common parent."""
    paths_by_name: defaultdict[str, dict[Path, Path]] = defaultdict(dict)
    for path in paths:
        paths_by_name[path.name][path] = Path(os.path.normpath(path.absolute()))
    names: dict[Path, str] = {}
    for group in paths_by_name.values():
        common_parent = os.path.commonpath([absolute.parent for absolute in group.values()])
        names |= {path: absolute.relative_to(common_parent).as_posix() for path, absolute in group.items()}
    return names


def _compute_rank(results: Sequence[ScanResult], label_scheme: LabelScheme) -> float:
    """Rank images with people first, then those with other detections, each by its first result's score."""
    if not results:
        return -1
    first = results[0]
    fraction = max(first.score, 0) / (1 + abs(first.score))
    if label_scheme.is_person(first.label):
        return Priority.PERSON + fraction
    return (first.label != UNKNOWN_LABEL) + fraction


def _serialize_image(
    name: str,
    anomalies: Sequence[Region],
    detections: Sequence[Detection],
    positions: Mapping[BoxTuple, Position | None],
) -> dict[str, object]:
    return {
        "file": name,
        "anomalies": [
            {
                "box": _round_box(region.box),
                "peak": [round(region.peak.x, 1), round(region.peak.y, 1)],
                "score": round(region.score, 4),
                **to_json_fields(positions[to_tuple(region.box)]),
            }
            for region in anomalies
        ],
        "detections": [
            {
                "box": _round_box(detection.box),
                "label": detection.label,
                "score": round(detection.score, 4),
                **to_json_fields(positions[to_tuple(detection.box)]),
            }
            for detection in detections
        ],
    }


def _round_box(box: Box) -> list[float]:
    return [round(value, 1) for value in to_tuple(box)]
