"""Bounded storage of the whole frames in which alerts were raised."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Protocol

from google.protobuf.message import DecodeError

from masthead_shared.v1.console_pb2 import Preview

_SUFFIX = ".frame"
_log = logging.getLogger(__name__)


class EvidenceStore(Protocol):
    """Beyond its capacity, it deletes the oldest frames. Its methods never raise."""

    def put(self, frame: Preview) -> None: ...

    def get(self, run_id: str, sequence: int) -> Preview | None: ...


class FileEvidenceStore:
    """Stores one serialized Preview in each file. `directory` is created on the first write."""

    def __init__(self, directory: Path, capacity_bytes: int) -> None:
        self._directory, self._capacity_bytes, self._lock = directory, capacity_bytes, Lock()
        self._sizes: dict[Path, int] = {}
        """Oldest first."""
        self._has_failed = False
        with suppress(OSError):
            statuses = {path: path.stat() for path in directory.glob(f"*{_SUFFIX}")}
            for path in sorted(statuses, key=lambda path: statuses[path].st_mtime_ns):
                self._sizes[path] = statuses[path].st_size

    def put(self, frame: Preview) -> None:
        content, header = frame.SerializeToString(), frame.update.header
        path = self._get_path(header.run_id, header.sequence)
        if len(content) > self._capacity_bytes:
            return
        with self._lock:
            self._sizes.pop(path, None)
            self._sizes[path] = len(content)
            try:
                while sum(self._sizes.values()) > self._capacity_bytes:
                    oldest_path = next(iter(self._sizes))
                    del self._sizes[oldest_path]
                    oldest_path.unlink(missing_ok=True)
                self._directory.mkdir(exist_ok=True)
                path.write_bytes(content)
                self._has_failed = False
            except OSError as error:
                if not self._has_failed:
                    _log.warning("%s: %s. Alerts' frames are not stored.", self._directory, error.strerror)
                self._has_failed = True

    def get(self, run_id: str, sequence: int) -> Preview | None:
        with self._lock, suppress(OSError, DecodeError):
            frame = Preview.FromString(self._get_path(run_id, sequence).read_bytes())
            return frame if frame.jpeg else None
        return None

    def _get_path(self, run_id: str, sequence: int) -> Path:
        """The name is a digest, because `run_id` can come from a request."""
        return self._directory / (hashlib.sha256(f"{run_id}/{sequence}".encode()).hexdigest()[:32] + _SUFFIX)
