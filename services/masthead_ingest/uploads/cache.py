"""An ingest replica's local copies of uploads, shared between the streams that use the same upload."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from threading import Lock

from filelock import FileLock

from masthead_ingest.allowlist import are_files_within
from masthead_ingest.sources.recording import Recording
from masthead_ingest.uploads.store import UploadStore
from masthead_ingest.uploads.validation import check_contents, check_path
from masthead_shared.errors import MastheadError
from masthead_shared.rpc.settings import SourceSettings
from masthead_shared.v1.upload_pb2 import UploadContents

_DIRECTORY_PREFIX, _LOCK_FILE_NAME = "masthead-uploads-", "in-use.lock"


@dataclass
class _CacheEntry:
    reference_count: int = 0
    contents: UploadContents | None = None
    """Set when the download is complete."""
    download_lock: Lock = field(default_factory=Lock)


class UploadCache:
    def __init__(self, uploads: UploadStore, settings: SourceSettings) -> None:
        parent = settings.upload_folder or Path(tempfile.gettempdir())
        try:
            _remove_orphans(parent)
            self._root = Path(tempfile.mkdtemp(prefix=_DIRECTORY_PREFIX, dir=parent))
        except OSError as error:
            raise MastheadError(
                f"{parent}: {error.strerror}. Set sources.upload_folder to a writable directory."
            ) from error
        self._directory_lock = FileLock(self._root / _LOCK_FILE_NAME)
        self._directory_lock.acquire()
        self._uploads, self._entries, self._lock = uploads, dict[str, _CacheEntry](), Lock()

    @contextmanager
    def open_upload(self, upload_id: str, check_canceled: Callable[[], None]) -> Iterator[Recording]:
        """`check_canceled` is called during the download, and raises to abort it."""
        check_path(upload_id)
        directory = self._root / upload_id
        with self._lock:
            entry = self._entries.setdefault(upload_id, _CacheEntry())
            entry.reference_count += 1
        try:
            with entry.download_lock:
                contents = entry.contents = entry.contents or self._download_upload(
                    upload_id, directory, check_canceled
                )
            sidecar_paths = (
                directory / path if path else None for path in (contents.detections, contents.telemetry)
            )
            yield Recording(directory / contents.source, *sidecar_paths)
        except MastheadError as error:
            raise MastheadError(str(error).replace(f"{directory}/", "")) from error
        finally:
            with self._lock:
                entry.reference_count -= 1
                if not entry.reference_count:
                    del self._entries[upload_id]
                    shutil.rmtree(directory, ignore_errors=True)

    def close(self) -> None:
        self._directory_lock.release()
        shutil.rmtree(self._root, ignore_errors=True)

    def _download_upload(
        self, upload_id: str, directory: Path, check_canceled: Callable[[], None]
    ) -> UploadContents:
        contents, chunks = self._uploads.read_upload(upload_id)
        check_contents(contents)
        try:
            for path, file_chunks in groupby(chunks, lambda chunk: chunk.path):
                check_path(path)
                (directory / path).parent.mkdir(parents=True, exist_ok=True)
                with (directory / path).open("wb") as file:
                    for chunk in file_chunks:
                        check_canceled()
                        file.write(chunk.data)
        except OSError as error:
            raise MastheadError(
                f"Ingest cannot write the upload: {error.strerror}. Free space in sources.upload_folder."
            ) from error
        if not are_files_within(directory / contents.source, directory):
            raise MastheadError("seqinfo.ini: references frames outside the upload. Correct its imDir.")
        return contents


def _remove_orphans(parent: Path) -> None:
    """Remove the directories of killed replicas. A file lock is released when its process exits."""
    for lock in parent.glob(f"{_DIRECTORY_PREFIX}*/{_LOCK_FILE_NAME}"):
        with suppress(OSError), FileLock(lock, timeout=0):  # filelock's Timeout is an OSError
            shutil.rmtree(lock.parent)
