"""Lists the media in an image directory that a scan skips, so that it is not assumed to be searched."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from masthead_ingest.sources.images import UNSUPPORTED_SUFFIXES, is_image_file

_VIDEO_SUFFIXES = {
    *(".avi", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mkv", ".mov"),
    *(".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ts", ".webm", ".wmv"),
}
_MAX_LISTED_NAMES = 3


def is_video_file(path: Path) -> bool:
    return path.suffix.lower() in _VIDEO_SUFFIXES


def list_videos(directory: Path) -> list[Path]:
    return list(filter(is_video_file, _list_visible_entries(directory)))


def list_unsupported_images(directory: Path) -> list[Path]:
    """Return the HEIF and raw files that have no copy in a supported format."""
    paths = _list_visible_entries(directory)
    supported_stems = {path.stem for path in paths if is_image_file(path)}
    return [
        path
        for path in paths
        if path.suffix.lower() in UNSUPPORTED_SUFFIXES and path.stem not in supported_stems
    ]


def describe_skipped_media(directory: Path) -> list[str]:
    """Return one warning each for the videos and the image subdirectories that a scan skips."""
    subdirectories = [
        path
        for path in _list_visible_entries(directory)
        if any(map(is_image_file, _list_visible_entries(path)))
    ]
    groups = (
        (list_videos(directory), "Pass videos to `masthead run`."),
        (subdirectories, "Pass each directory."),
    )
    return [
        f"{directory}: not searched: {format_names(paths)}. {resolution}"
        for paths, resolution in groups
        if paths
    ]


def format_names(paths: Sequence[Path]) -> str:
    suffix = f" and {len(paths) - _MAX_LISTED_NAMES} more" if len(paths) > _MAX_LISTED_NAMES else ""
    return ", ".join(path.name for path in paths[:_MAX_LISTED_NAMES]) + suffix


def _list_visible_entries(directory: Path) -> list[Path]:
    """Return an empty list for a file or an unreadable directory."""
    with suppress(OSError):
        return sorted(path for path in directory.iterdir() if not path.name.startswith("."))
    return []
