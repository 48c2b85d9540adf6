"""Opens a path or URL as a source."""

import weakref
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from masthead_ingest.frame import Frame, Source
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.directory import FrameDirectory, list_sequence_files
from masthead_ingest.sources.images import is_image_file
from masthead_ingest.sources.live import LiveSource
from masthead_ingest.sources.network.http import HttpClient
from masthead_ingest.sources.network.stream_url import StreamUrl
from masthead_ingest.sources.video_file import VideoFile
from masthead_ingest.telemetry.discovery import find_sidecars
from masthead_shared.errors import MastheadError
from masthead_shared.security.urls import is_url, redact_location
from masthead_shared.v1.header_pb2 import End, Gap

_PROBE_TIMEOUT_S = 1.5


def open_source(
    location: str | Path,
    settings: IngestSettings,
    telemetry: Path | None = None,
    *,
    follow_redirects: bool = True,
    check_cancelled: Callable[[], None] = lambda: None,
) -> Source:
    """Decode one frame of a recording to fill in `info`. A live stream need not be available yet.

    `check_cancelled` is called during a download, and may raise to abort it.
    """
    if is_url(location):
        return _open_url(StreamUrl(str(location)), settings, telemetry, follow_redirects, check_cancelled)
    path = Path(location)
    try:
        if location and path.is_dir():
            return FrameDirectory(path, settings, telemetry)
        if path.is_file():
            if is_image_file(path):
                raise MastheadError(f"{path}: is a single image. Use `masthead scan`, or pass its directory.")
            return VideoFile(path, settings, telemetry)
        if location and path.exists():
            raise MastheadError(f"{path}: is a pipe or a device. Save the video to a file first.")
    except OSError as error:
        raise MastheadError(f"{path}: {error.strerror}. Check the path and its permissions.") from error
    raise MastheadError(f"{redact_location(location)}: no such file or directory. Check the path.")


def _open_url(
    address: StreamUrl,
    settings: IngestSettings,
    telemetry: Path | None,
    follow_redirects: bool,
    check_cancelled: Callable[[], None],
) -> Source:
    if settings.live_ca_file and not settings.live_ca_file.is_file():
        raise MastheadError(f"{settings.live_ca_file}: no such file. Check ingest.live_ca_file.")
    http = HttpClient(address, settings, follow_redirects) if address.is_http else None
    body = http.prefetch_body(_PROBE_TIMEOUT_S) if http else None
    if not (http and body and body.is_file):
        if telemetry:
            raise MastheadError(
                f"{address}: is live, so a telemetry file cannot be aligned with it. Push the telemetry."
            )
        return LiveSource(address, settings, http)
    directory = TemporaryDirectory(prefix="masthead-")
    path = Path(directory.name, f"{address.name}.video")
    try:
        http.download_file(path, check_cancelled)
        video = VideoFile(path, settings, telemetry)
    except OSError as error:
        directory.cleanup()
        raise MastheadError(
            f"{address}: cannot be saved to the temporary directory: {error.strerror}. "
            "Free disk space, or set TMPDIR."
        ) from error
    except MastheadError as error:
        directory.cleanup()
        raise MastheadError(str(error).replace(str(path), str(address))) from None
    weakref.finalize(video, directory.cleanup)
    return video


def list_source_files(path: Path) -> list[Path]:
    """Return every file that is read for the recording at `path`, without decoding any."""
    try:
        media_files = list_sequence_files(path) if path.is_dir() else [path]
        return [*media_files, *find_sidecars(path)]
    except OSError as error:
        raise MastheadError(f"{path}: {error.strerror}. Check the path and its permissions.") from error


def iterate_frames(source: Source) -> Generator[Frame]:
    """Yield only the frames, with the same indices and times as in the source's segments."""
    with closing(source.read()) as items:
        yield from (item for item in items if not isinstance(item, Gap | End))
