"""Uploads a recording to a cluster."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from masthead.remote.connection import ClusterChannel, ClusterError
from masthead_ingest.sources.factory import list_source_files
from masthead_ingest.sources.recording import Recording
from masthead_shared.errors import MastheadError
from masthead_shared.v1.ingest_service_pb2 import UploadRequest
from masthead_shared.v1.ingest_service_pb2_grpc import IngestServiceStub
from masthead_shared.v1.upload_pb2 import UploadChunk, UploadContents

UploadProgressCallback = Callable[[int, int], None]
"""Called on another thread with the sent and total byte counts. It may raise to abort the upload."""

_CHUNK_BYTES = 500_000


def send_recording(
    connection: ClusterChannel, recording: Recording, progress: UploadProgressCallback | None
) -> str:
    contents, files = _collect_files(recording)
    failures: list[Exception] = []

    def generate_requests() -> Iterator[UploadRequest]:
        yield UploadRequest(contents=contents)
        sent_bytes = 0
        try:
            for chunk in _read_chunks(files):
                yield UploadRequest(chunk=chunk)
                sent_bytes += len(chunk.data)
                if progress:
                    progress(sent_bytes, contents.size_bytes)
        except Exception as error:  # gRPC would only log it. The cluster discards an incomplete upload.
            failures.append(error)

    try:
        with connection.translate_errors():
            return (
                IngestServiceStub(connection.channel)
                .Upload(generate_requests(), metadata=connection.metadata)
                .upload_id
            )
    except ClusterError:
        if failures:
            raise failures[0] from None
        raise


def _collect_files(recording: Recording) -> tuple[UploadContents, dict[str, Path]]:
    """Return the files by upload name. Names keep the relative layout and reveal no other local path."""
    source = _normalize_path(recording.source)
    files = {}
    for path in map(_normalize_path, list_source_files(source)):
        if not (path.is_relative_to(source) or path.parent == source.parent):
            raise MastheadError(f"{source}: its frames are outside it, so it cannot be sent. Move them in.")
        files[f"source/{_get_relative_name(path, source.parent)}"] = path
    if not files:
        raise MastheadError(f"{source}: holds no pictures. Name a folder of frames, or a video file.")
    contents = UploadContents(source=f"source/{source.name}")
    if recording.detections:
        contents.detections = (
            f"detections/{_get_relative_name(recording.detections, recording.detections.parent)}"
        )
        files[contents.detections] = recording.detections
    if recording.telemetry:
        contents.telemetry = (
            f"telemetry/{_get_relative_name(recording.telemetry, recording.telemetry.parent)}"
        )
        files[contents.telemetry] = recording.telemetry
    contents.size_bytes = sum(map(_get_size_bytes, files.values()))
    return contents, files


def _normalize_path(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _get_relative_name(path: Path, base_directory: Path) -> str:
    name = path.relative_to(base_directory).as_posix()
    if name != name.encode(errors="replace").decode():
        raise MastheadError(f"{path}: its name is not UTF-8, so it cannot be sent. Rename it.")
    return name


def _get_size_bytes(path: Path) -> int:
    if not path.is_file():
        raise MastheadError(f"{path}: no such file or folder. Check the path.")
    return path.stat().st_size


def _read_chunks(files: dict[str, Path]) -> Iterator[UploadChunk]:
    for name, path in files.items():
        try:
            with path.open("rb") as file:
                yield UploadChunk(path=name, data=file.read(_CHUNK_BYTES))  # even if it is empty
                while data := file.read(_CHUNK_BYTES):
                    yield UploadChunk(path=name, data=data)
        except OSError as error:
            raise MastheadError(f"{path}: {error.strerror}. Check the path and its permissions.") from error
