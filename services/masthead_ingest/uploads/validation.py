"""Validates the paths and sizes of an upload's files."""

from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from grpc import StatusCode

from masthead_shared.errors import MastheadError
from masthead_shared.rpc.settings import SourceSettings
from masthead_shared.rpc.status import CallError
from masthead_shared.v1.upload_pb2 import UploadChunk, UploadContents

_MAX_COMPONENT_COUNT = 8
_MAX_COMPONENT_BYTES = 255


def check_path(path: str) -> None:
    """Accept only plain path components, so that no file is written outside the upload's directory."""
    parts = path.split("/")
    is_plain = all(
        part not in ("", ".", "..") and len(part.encode()) <= _MAX_COMPONENT_BYTES for part in parts
    )
    if not is_plain or len(parts) > _MAX_COMPONENT_COUNT or set(path) & set("\0\\"):
        raise MastheadError(f"{path[:80]!r}: is not a plain relative path. Rename the file.")


def check_contents(contents: UploadContents) -> None:
    for path in [contents.source, *_get_sidecar_paths(contents)]:
        check_path(path)


def _get_sidecar_paths(contents: UploadContents) -> set[str]:
    return {contents.detections, contents.telemetry} - {""}


def validate_chunks(
    contents: UploadContents, chunks: Iterable[UploadChunk], settings: SourceSettings
) -> Iterator[UploadChunk]:
    """Yield `chunks`. Raise at the first one that contradicts `contents`, or at the end if any is missing."""
    files: set[str] = set()
    directories: set[str] = set()
    path, size_bytes = None, 0
    for chunk in chunks:
        if chunk.path != path:
            check_path(path := chunk.path)
            parent_paths = set(map(str, PurePosixPath(path).parents))
            if path in files or path in directories or parent_paths & files:
                raise MastheadError(
                    f"{path}: occurs twice in the upload. Send each file's chunks contiguously."
                )
            files.add(path)
            directories |= parent_paths
        elif not chunk.data:
            continue
        size_bytes += len(chunk.data)
        if size_bytes > contents.size_bytes:
            break
        if len(files) > settings.max_upload_files:
            raise CallError(
                StatusCode.RESOURCE_EXHAUSTED,
                f"The upload has over {settings.max_upload_files} files. Raise sources.max_upload_files.",
            )
        yield chunk
    if size_bytes != contents.size_bytes:
        raise MastheadError(
            f"The upload's size is not size_bytes ({contents.size_bytes}). Do not modify its files."
        )
    if contents.source not in files | directories or not _get_sidecar_paths(contents) <= files:
        raise MastheadError("The upload lacks the source, detections or telemetry file that it declared.")
