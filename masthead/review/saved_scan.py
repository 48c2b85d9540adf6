"""Reads the directory that `masthead scan` wrote. Each result that its report shows becomes an alert."""

import hashlib
import json
from collections.abc import Collection, Generator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from masthead.outputs.directory import FORMAT_VERSION, MANIFEST_FILE
from masthead.outputs.labels import LabelScheme
from masthead.outputs.scan_images import ScanResult, select_results
from masthead.outputs.scan_writer import ANNOTATED_DIRECTORY, SCAN_FILE
from masthead.outputs.summary import SUMMARY_FILE, ScanSummary
from masthead.review.results import SavedResults, parse_position
from masthead.settings import Settings
from masthead_ingest.sources.images import load_image
from masthead_shared.arrays import Pixels
from masthead_shared.errors import MastheadError
from masthead_shared.geometry.boxes import Box, to_message
from masthead_shared.tracks.enum_names import UNKNOWN_LABEL
from masthead_shared.v1 import alerts_pb2
from masthead_shared.v1.header_pb2 import End, Header
from masthead_shared.v1.search_pb2 import Detection, Region
from masthead_shared.v1.tracks_pb2 import EVIDENCE_DETECTED, TrackPoint, TrackUpdate


def read_saved_scan(directory: Path, settings: Settings, image_directory: Path | None = None) -> SavedResults:
    """Without `image_directory`, which holds the scanned images, their annotated copies are shown."""
    try:
        content = (directory / SCAN_FILE).read_bytes()
        summary = ScanSummary.model_validate_json((directory / SUMMARY_FILE).read_text(encoding="utf-8-sig"))
        document = json.loads(content)
        if document["format_version"] != FORMAT_VERSION:
            raise MastheadError(
                f"{directory / SCAN_FILE}: has format_version {document['format_version']}; "
                f"expected {FORMAT_VERSION}. Use the Masthead version that wrote it."
            )
        results = SavedResults(hashlib.sha256(content).hexdigest()[:32])
        header = Header(stream=directory.resolve().name, run_id=results.run_id, replay=True, still=True)
        header.simulated = summary.simulated
        update = TrackUpdate(id=results.run_id, header=header)
        update.publish_time.FromNanoseconds((directory / SCAN_FILE).stat().st_mtime_ns)
        for image in document["images"]:
            _add_image(results, update, image, settings)
            update.header.sequence += 1
        if image_directory:
            paths = [image_directory / image["file"] for image in document["images"]]
        else:
            paths = _list_annotated_images(directory)
            results.has_annotated_images = True
            results.warning = (
                "the training set needs the unmarked images. Specify their directory with --source."
            )
    except (OSError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise MastheadError(f"{directory}: is not valid output of `masthead scan`. Scan again.") from error
    skipped = f"{len(summary.skipped)} of the images could not be searched" if summary.skipped else ""
    update.end.CopyFrom(
        End(partial=summary.partial or bool(skipped), detail=summary.partial_reason or skipped)
    )
    results.final_updates, results.read_images = [update], partial(_read_images, paths, settings)
    return results


def _add_image(
    results: SavedResults, template: TrackUpdate, image: dict[str, Any], settings: Settings
) -> None:
    label_scheme = LabelScheme(settings.fuser.person_labels)
    detections = [
        Detection(box=to_message(item["box"]), label=item["label"], score=item["score"])
        for item in image["detections"]
    ]
    anomalies = [Region(box=to_message(item["box"]), score=item["score"]) for item in image["anomalies"]]
    positions = {
        Box.from_message(to_message(item["box"])): parse_position(item.get("position"))
        for item in (*image["anomalies"], *image["detections"])
    }
    header = template.header
    frame = results.frames[header.sequence] = TrackUpdate(header=header, publish_time=template.publish_time)
    for result in select_results(detections, anomalies, settings.outputs, label_scheme):
        box = to_message(result.box)
        corners = ".".join(str(round(value)) for value in result.box)
        point = TrackPoint(frame=header.sequence, box=box, evidence=EVIDENCE_DETECTED)
        track_id, number = f"{results.run_id}.{header.sequence}.{corners}", len(results.alerts) + 1
        reason, rank = _classify_result(result, label_scheme)
        frame.events.add(track_id=track_id, number=number, label=result.label, points=[point])
        alert = alerts_pb2.Alert(
            id=f"{track_id}.{reason}",
            header=header,
            publish_time=template.publish_time,
            reason=reason,
            text=f"{result.name} in {image['file']}",
            rank=rank + 0.99 * max(result.score, 0) / (1 + abs(result.score)),
            track_id=track_id,
            track_number=number,
            label=result.label,
            point=point,
            position=positions[Box.from_message(box)],
        )
        results.alerts.append(alert)


def _classify_result(
    result: ScanResult, label_scheme: LabelScheme
) -> tuple[alerts_pb2.AlertReason.ValueType, int]:
    """Return the alert's reason and the integer part of its rank."""
    if label_scheme.is_person(result.label):
        return alerts_pb2.ALERT_REASON_PERSON_IN_WATER, 3
    if result.label == UNKNOWN_LABEL:
        return alerts_pb2.ALERT_REASON_UNKNOWN_OBJECT, 1
    return alerts_pb2.ALERT_REASON_WATCHED_CLASS, 2


def _list_annotated_images(directory: Path) -> list[Path]:
    """The manifest lists them in the order of the scan's images."""
    manifest = directory / MANIFEST_FILE
    names = map(json.loads, manifest.read_text().splitlines()[1:]) if manifest.is_file() else ()
    return [
        directory / ANNOTATED_DIRECTORY / Path(name).name
        for name in names
        if name.startswith(f"{ANNOTATED_DIRECTORY}/")
    ]


def _read_images(
    paths: Sequence[Path], settings: Settings, indices: Collection[int]
) -> Generator[tuple[int, Pixels]]:
    for index in sorted(indices):
        if index < len(paths) and paths[index].is_file():
            yield index, load_image(paths[index], settings.ingest.max_still_megapixels)
