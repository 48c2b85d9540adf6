"""Discovers a source's telemetry, and reads a file in any supported format."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import product
from pathlib import Path

from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.images import is_image_file
from masthead_ingest.telemetry.formats.csv_table import parse_csv
from masthead_ingest.telemetry.formats.dji_subtitles import parse_cues, parse_subtitles
from masthead_ingest.telemetry.formats.djmd import parse_djmd
from masthead_ingest.telemetry.formats.image_metadata import ImageMetadataReader
from masthead_ingest.telemetry.formats.klv import parse_klv
from masthead_ingest.telemetry.reading import TelemetryLog
from masthead_shared.errors import MastheadError

SIDECAR_SUFFIXES = (".csv", ".tlog", ".srt", ".klv")
"""In order of preference: a file that was put beside the video deliberately overrides the camera's."""
_UNSUPPORTED_SUFFIXES = (".ass", ".gpx", ".ulg", ".dat")
"""Telemetry in these formats is discovered only to report that it is not read."""
LOG_SUFFIXES = (*SIDECAR_SUFFIXES, *_UNSUPPORTED_SUFFIXES, ".tsv", ".txt", ".bin")
_MAX_PROBED_IMAGE_COUNT = 3
"""A directory is not read further if none of its first images has telemetry."""


def find_sidecars(source: Path) -> list[Path]:
    """Return the telemetry files beside a video or directory that share its stem, in order of preference."""
    return [path for path in list_sidecar_entries(source) if os.path.isfile(path)]  # noqa: PTH113 (never raises)


def list_sidecar_entries(source: Path) -> list[Path]:
    """Like `find_sidecars`, but include broken links and other entries that are not regular files."""
    source = source.absolute()
    stems = [source.name] if source.is_dir() else [source.stem, source.name]
    paths: dict[tuple[int, str], Path] = {}
    for suffix, stem in product((*SIDECAR_SUFFIXES, *_UNSUPPORTED_SUFFIXES), stems):
        for cased_suffix in suffix, suffix.upper(), suffix.title():
            path = source.parent / f"{stem}{cased_suffix}"
            with suppress(OSError):  # A case-insensitive file system has one file under each spelling.
                paths.setdefault((path.lstat().st_ino, path.name.lower()), path)
    return [path for path in paths.values() if path != source]


def read_log(path: Path, settings: IngestSettings) -> TelemetryLog:
    """Raise MastheadError if `path` is unreadable or contains no reading."""
    suffix = path.suffix.lower()
    try:
        size_bytes = path.stat().st_size
        if not path.is_file() or not size_bytes:
            reason = "is empty" if path.is_file() else "is not a file"
            raise MastheadError(f"{path}: {reason}. Copy the telemetry file again.")
        if is_image_file(path):
            log = next(iter(read_image_metadata([path], 1)), TelemetryLog(""))
        elif suffix not in LOG_SUFFIXES:
            log = next(iter(read_embedded_logs(path)), TelemetryLog(""))
        elif suffix in _UNSUPPORTED_SUFFIXES:
            raise MastheadError(f"{path}: the {suffix} format is not supported. Convert it to CSV or SRT.")
        elif size_bytes > settings.max_telemetry_megabytes * 1e6:
            raise MastheadError(
                f"{path}: exceeds {settings.max_telemetry_megabytes:g} MB. "
                "Shorten it, or raise ingest.max_telemetry_megabytes."
            )
        elif suffix == ".tlog":
            from masthead_ingest.telemetry.formats.mavlink import parse_tlog  # lazy: slow to import

            log = parse_tlog(path.read_bytes())
        elif suffix in (".klv", ".bin"):
            log = parse_klv([(None, path.read_bytes())])
        else:
            # All parsed values are ASCII, so an invalid byte in a comment or a degree sign is harmless.
            text = path.read_text(encoding="utf-8-sig", errors="replace")
            if "\0" in text[:100]:
                hint = " Convert a binary DJI flight record to CSV." if suffix == ".txt" else ""
                raise MastheadError(f"{path}: is not UTF-8 text. Save it as UTF-8.{hint}")
            log = parse_subtitles(text) if suffix == ".srt" else parse_csv(text, path)
    except OSError as error:
        raise MastheadError(f"{path}: {error.strerror}. Check the path and its permissions.") from error
    if not log.readings:
        raise MastheadError(
            f"{path}: contains no telemetry. Provide subtitles, a flight log, MISB ST 0601 or a CSV."
        )
    return _truncate_at_restart(log)


def read_embedded_logs(video: Path) -> list[TelemetryLog]:
    """Return the logs of the video's KLV, subtitle and `djmd` tracks, in that order of preference."""
    from masthead_ingest.video.file_demuxer import (
        FileDemuxer,  # lazy: FFmpeg is slow to import; images do not need it
    )

    packets: defaultdict[str, list[tuple[float, bytes]]] = defaultdict(list)
    with closing(FileDemuxer(video)) as container:
        for codec, time_s, data in container.read_telemetry_packets():
            packets[codec if codec in ("klv", "djmd") else "text"].append((time_s, data))
    cues = ((time_s, data.decode(errors="replace")) for time_s, data in packets["text"] if data.strip(b"\0"))
    klv, subtitles, djmd = map(
        _truncate_at_restart, (parse_klv(packets["klv"]), parse_cues(cues), parse_djmd(packets["djmd"]))
    )
    return [log for log in (klv, subtitles, djmd) if log.readings]


def read_image_metadata(paths: Sequence[Path], frame_rate: float) -> list[TelemetryLog]:
    """Return one log for all of `paths`, or none if they have no telemetry."""
    log, reader = TelemetryLog("image metadata"), ImageMetadataReader()
    for index, path in enumerate(paths):
        if reading := reader.read(path, index / frame_rate):
            log.readings.append(reading)
        elif not log.readings and index + 1 >= _MAX_PROBED_IMAGE_COUNT:
            break
    return [log] if log.readings else []


def _truncate_at_restart(log: TelemetryLog) -> TelemetryLog:
    """In concatenated files the timestamps restart, and the offset of the later part is unknown."""
    for index in range(1, len(log.readings)):
        previous_s = log.readings[index - 1].time_s
        if log.readings[index].time_s < previous_s - 1:
            log.warnings.append(
                f"its timestamps restart after {previous_s:.1f} s, so the later readings are ignored."
            )
            del log.readings[index:]
            break
    return log
