"""Expands the arguments of `masthead run` into the inputs that each get a result directory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from masthead.workflows.card import is_card, list_card_contents
from masthead.workflows.split_recordings import VideoPart, group_parts
from masthead.workflows.stream_names import derive_stream_names
from masthead_ingest.frame import Source
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.factory import open_source
from masthead_ingest.sources.joined import JoinedRecording
from masthead_ingest.telemetry.discovery import read_log
from masthead_shared.errors import MastheadError
from masthead_shared.security.urls import is_url


@dataclass
class RunInput:
    location: str
    """A URL, a directory, or a recording's first file."""
    name: str = ""
    """Of its stream and its result directory."""
    is_on_card: bool = False
    source: Source | None = None
    """None until it is opened, and for photos."""
    error: Exception | None = None
    """Why an input on a card cannot be opened."""
    parts: Sequence[Path] = field(default_factory=list)
    """The files of a joined recording."""
    photos: Sequence[Path] = field(default_factory=list)


def expand_locations(
    locations: Sequence[str], settings: IngestSettings, telemetry_file: Path | None, *, join_parts: bool
) -> list[RunInput]:
    """A card's videos are opened here, because their clocks determine which are parts of one recording."""
    inputs: list[RunInput] = []
    for location in locations:
        if location and not is_url(location) and is_card(Path(location), settings):
            inputs += _expand_card(Path(location), settings, telemetry_file, join_parts)
        else:
            inputs.append(RunInput(location))
    for item, name in zip(inputs, derive_stream_names([item.location for item in inputs]), strict=True):
        item.name = name
    return inputs


def _expand_card(
    root: Path, settings: IngestSettings, telemetry_file: Path | None, join_parts: bool
) -> Iterator[RunInput]:
    contents, parts = list_card_contents(root), []
    video_count = len(contents.videos) + len(contents.sequences)
    if telemetry_file and video_count > 1 and not read_log(telemetry_file, settings).is_flight_log:
        raise MastheadError(
            f"--telemetry {telemetry_file} describes one video, but {root} has {video_count}. "
            "Pass a flight log, or put each video's telemetry beside it under the same name."
        )
    for path in contents.videos:
        try:
            parts.append(VideoPart(path, _open_video(path, settings, telemetry_file)))
        except Exception as error:  # One damaged file must not stop the rest of the card.
            yield RunInput(str(path), is_on_card=True, error=error)
    for recording in group_parts(parts) if join_parts else [[part] for part in parts]:
        item = RunInput(str(recording[0].path), is_on_card=True, source=recording[0].source)
        if len(recording) > 1:
            item.source = JoinedRecording([part.source for part in recording])
            item.parts = [part.path for part in recording]
        yield item
    yield from (RunInput(str(path), is_on_card=True) for path in contents.sequences)
    yield from (RunInput(str(path), is_on_card=True, photos=files) for path, files in contents.photos.items())
    for path, reason in contents.skipped.items():
        yield RunInput(str(path), is_on_card=True, error=MastheadError(f"{path}: not searched: {reason}."))


def _open_video(path: Path, settings: IngestSettings, telemetry_file: Path | None) -> Source:
    """A card can hold several flights, so a video that `telemetry_file` does not cover is still searched."""
    try:
        return open_source(path, settings, telemetry_file)
    except MastheadError as error:
        if telemetry_file is None:
            raise
        source = open_source(path, settings)
        source.info = replace(source.info, warnings=(f"{error} Not used for {path}.", *source.info.warnings))
        return source
