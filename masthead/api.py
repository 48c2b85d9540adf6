"""The Python API. It writes no files, and changes neither signal handlers nor library thread pools."""

import os
import warnings
from collections import defaultdict
from collections.abc import Generator, Iterable
from contextlib import closing
from pathlib import Path

from masthead.class_roles import check_class_roles
from masthead.pipeline import Pipeline, UnreadableImage
from masthead.results import NotAnalysedWarning, Still, Track
from masthead.settings import SettingsLayer, load_settings
from masthead.workflows.inputs import list_images, load_detections
from masthead_ingest.sources.skipped_media import describe_skipped_media
from masthead_shared.errors import MastheadError
from masthead_shared.security.urls import redact_location
from masthead_shared.tracks.state import TrackState
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.tracks_pb2 import TrackUpdate


def track(
    source: str | Path,
    *,
    fps: float | None = None,
    detections: str | Path | None = None,
    telemetry: str | Path | None = None,
    profile: str = "default",
    config: str | Path | None = None,
    settings: SettingsLayer | None = None,
) -> Generator[Track]:
    """Track all objects in a video, a directory of frames or a live stream, and yield each track update.

    `settings` holds values by section and field, such as `{"assist": {"enabled": False}}`. The other
    arguments are the flags of `masthead run`. An invalid `source` raises MastheadError immediately. A corrupt
    interval, an outage or an early end issues a NotAnalysedWarning.
    """
    stream = messages(
        source,
        fps=fps,
        detections=detections,
        telemetry=telemetry,
        profile=profile,
        config=config,
        settings=settings,
    )
    return _iterate_tracks(stream, redact_location(source))


def messages(
    source: str | Path,
    *,
    fps: float | None = None,
    detections: str | Path | None = None,
    telemetry: str | Path | None = None,
    profile: str = "default",
    config: str | Path | None = None,
    settings: SettingsLayer | None = None,
) -> Generator[TrackUpdate | Alert]:
    """Like `track`, but yield the protobuf messages of the public topics, including alerts and gaps."""
    from masthead_ingest.sources.factory import open_source  # Loads FFmpeg, which `scan` does not need.

    overrides = dict(settings or {})
    if fps is not None:
        overrides["ingest"] = {**overrides.get("ingest", {}), "fps": fps}
    resolved_settings = load_settings(profile, Path(config) if config else None, overrides)
    opened_source = open_source(source, resolved_settings.ingest, Path(telemetry) if telemetry else None)
    supplied_detections, input_warnings = load_detections(detections, opened_source, resolved_settings.ingest)
    for warning in input_warnings + ([] if supplied_detections else check_class_roles(resolved_settings)):
        warnings.warn(warning, stacklevel=2)
    return Pipeline(resolved_settings).track_source(opened_source, detections=supplied_detections)


def scan(
    *images: str | Path | Iterable[str | Path],
    profile: str = "default",
    config: str | Path | None = None,
    settings: SettingsLayer | None = None,
) -> Generator[Still]:
    """Search image files, directories or lists of either. Skipped inputs issue a NotAnalysedWarning."""
    resolved_settings = load_settings(profile, Path(config) if config else None, settings)
    check_class_roles(resolved_settings)
    paths = []
    for argument in images:
        for location in map(Path, [argument] if isinstance(argument, str | os.PathLike) else argument):
            paths += list_images(location)
            for warning in describe_skipped_media(location):
                _warn_not_analyzed(warning)
    if not paths:
        raise MastheadError("There is nothing to scan. Pass image files or directories as `images`.")
    return _iterate_images(Pipeline(resolved_settings), paths)


def _iterate_tracks(stream: Generator[TrackUpdate | Alert], source: str) -> Generator[Track]:
    states = defaultdict[str, TrackState](TrackState)
    last_cause = None
    with closing(stream):
        for update in (message for message in stream if isinstance(message, TrackUpdate)):
            gap = update.gap
            if update.HasField("gap") and update.header.replay:
                _warn_not_analyzed(f"{source}: {gap.start_s:.1f} s to {gap.end_s:.1f} s: {gap.detail}")
            elif update.HasField("gap") and gap.cause != last_cause:  # An ongoing live gap is repeated.
                _warn_not_analyzed(f"{source}: from {gap.start_s:.1f} s: {gap.detail}")
            last_cause = gap.cause
            for event in update.events:
                state = states[event.track_id]
                if "end" in state.apply_event(event):
                    del states[event.track_id]
                yield Track.from_event(event, state)
            if update.end.partial:
                _warn_not_analyzed(f"{source}: {update.end.detail}")


def _iterate_images(pipeline: Pipeline, paths: list[Path]) -> Generator[Still]:
    with closing(pipeline.scan_images(paths)) as results:
        for result in results:
            if isinstance(result, UnreadableImage):
                _warn_not_analyzed(str(result.error))
            else:
                for warning in result.warnings:
                    warnings.warn(warning, stacklevel=2)
                yield Still.from_segment(result.path, result.segment, pipeline.settings.fuser.person_labels)


def _warn_not_analyzed(text: str) -> None:
    warnings.warn(text, NotAnalysedWarning, stacklevel=3)
