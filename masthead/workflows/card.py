"""Lists the recordings and photos on a memory card, or in any directory tree."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from masthead.outputs.directory import read_manifest
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.directory import list_sequence_files
from masthead_ingest.sources.images import UNSUPPORTED_SUFFIXES, get_natural_sort_key, is_image_file
from masthead_ingest.sources.skipped_media import is_video_file, list_unsupported_images, list_videos
from masthead_shared.datasets.seqinfo import SEQINFO_FILENAME
from masthead_shared.errors import MastheadError

CAMERA_DIRECTORY = "DCIM"
IGNORED_DIRECTORIES = {"thm", "thmbnl", "thumbnails", "system volume information", "$recycle.bin"}
IGNORED_SUFFIXES = {
    *(".lrf", ".lrv", ".scr", ".thm"),  # Previews of a recording that is also on the card.
    *(".ass", ".bin", ".csv", ".dat", ".klv", ".log", ".srt", ".tlog", ".txt"),  # Logs.
    *(".aac", ".db", ".json", ".mrk", ".nav", ".obs", ".wav"),
}
MIN_UNKNOWN_MEDIA_BYTES = 10_000_000


@dataclass
class CardContents:
    videos: list[Path] = field(default_factory=list)
    sequences: list[Path] = field(default_factory=list)
    """MOTChallenge directories."""
    photos: dict[Path, list[Path]] = field(default_factory=dict)
    """By directory. Unsupported formats are included, so that they are reported as not searched."""
    skipped: dict[Path, str] = field(default_factory=dict)
    """The reason for each path that may contain imagery but cannot be searched."""


def is_card(path: Path, settings: IngestSettings) -> bool:
    """Return False for a file and for a directory of frames."""
    with suppress(OSError, MastheadError):
        if not path.is_dir():
            return False
        if not any(map(is_image_file, list_sequence_files(path))):
            return any(_is_media(file) for _, files in _walk_directories(path, {}) for file in files)
        if settings.fps or (path / SEQINFO_FILENAME).is_file():
            return False
        names = [*path.resolve().parts[-2:], *(child.name for child in path.iterdir())]
        return CAMERA_DIRECTORY in map(str.upper, names) or bool(list_videos(path))
    return False


def list_card_contents(root: Path) -> CardContents:
    """Hidden files, previews and Masthead's own results are excluded."""
    contents = CardContents()
    for directory, files in _walk_directories(root, contents.skipped):
        videos = list(filter(is_video_file, files))
        if (directory / SEQINFO_FILENAME).is_file() and not videos:
            contents.sequences.append(directory)
            continue
        contents.videos += videos
        if photos := [*filter(is_image_file, files), *list_unsupported_images(directory)]:
            contents.photos[directory] = photos
        for path in sorted(set(files).difference(videos, photos)):
            is_ignored = path.suffix.lower() in IGNORED_SUFFIXES | UNSUPPORTED_SUFFIXES
            if not is_ignored and path.is_file() and path.stat().st_size >= MIN_UNKNOWN_MEDIA_BYTES:
                contents.skipped[path] = "its type is not recognized. If it is a video, name it as a source"
    return contents


def _is_media(path: Path) -> bool:
    return is_image_file(path) or is_video_file(path) or path.suffix.lower() in UNSUPPORTED_SUFFIXES


def _walk_directories(root: Path, skipped: dict[Path, str]) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each directory once with its visible files, and add the unreadable ones to `skipped`."""

    def record_error(error: OSError) -> None:
        skipped[Path(error.filename)] = f"{error.strerror}. Check its permissions"

    visited: set[Path] = set()
    results: set[Path] = set()
    for directory, child_names, file_names in root.walk(on_error=record_error, follow_symlinks=True):
        if directory.resolve() in visited:
            child_names.clear()
            continue
        visited.add(directory.resolve())
        child_names[:] = sorted(
            name
            for name in child_names
            if not name.startswith(".") and name.lower() not in IGNORED_DIRECTORIES
        )
        if SEQINFO_FILENAME in file_names:
            child_names.clear()
        with suppress(MastheadError):
            results |= read_manifest(directory)
        files = (directory / name for name in file_names if not name.startswith("."))
        yield directory, sorted((path for path in files if path not in results), key=get_natural_sort_key)
