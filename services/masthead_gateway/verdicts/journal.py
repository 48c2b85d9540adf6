"""The journal, which persists alerts, verdicts and last known positions across restarts."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import IO, Protocol

from filelock import FileLock, Timeout
from google.protobuf import json_format

from masthead_gateway.state.store import GatewayState
from masthead_shared.errors import MastheadError
from masthead_shared.stage import FORMAT_VERSION
from masthead_shared.v1.console_pb2 import JournalEntry

MIN_COMPACTED_LINE_COUNT = 1000
_log = logging.getLogger(__name__)


class Journal(Protocol):
    def save(self, entries: Sequence[JournalEntry]) -> None:
        """Store `entries` durably and apply them to the state. Raises MastheadError if storing fails."""

    def compact(self) -> None:
        """Delete the entries that the state no longer retains. Raises MastheadError if that fails."""


class FileJournal:
    """A JSON Lines file."""

    def __init__(self, path: Path, state: GatewayState) -> None:
        """Apply the entries in `path`."""
        self._path, self._state, self._lock = path, state, Lock()
        self._file_lock = FileLock(path.with_name(f".{path.name}.lock"), blocking=False, thread_local=False)
        try:
            self._file_lock.acquire()
            lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
        except Timeout as error:
            raise MastheadError(f"{path}: another console is using it. Choose another --out.") from error
        except OSError as error:
            raise MastheadError(f"{path}: {error.strerror}. Choose another --out.") from error
        self._has_partial_line = bool(lines) and not lines[-1].endswith(b"\n")
        self._line_count = len(lines)
        for line_number, line in enumerate(lines, 1):
            if entry := self._parse_line(line, line_number):
                state.apply(entry)

    def save(self, entries: Sequence[JournalEntry]) -> None:
        content = _serialize_entries(entries)
        with self._lock:
            content, self._has_partial_line = b"\n" * self._has_partial_line + content, True
            with self._open_durably(self._path, "ab") as file:
                file.write(content)
            self._has_partial_line = False
            self._line_count += len(entries)
            for entry in entries:
                self._state.apply(entry)

    def compact(self) -> None:
        """Rewrite the file atomically once more than half of its lines are obsolete."""
        with self._lock:
            if self._line_count < MIN_COMPACTED_LINE_COUNT:
                return
            entries = [entry for record in self._state.list_records() for entry in record.iterate_entries()]
            if self._line_count <= 2 * len(entries):
                return
            temporary_path = self._path.with_name(f".{self._path.name}.tmp")
            with self._open_durably(temporary_path, "wb", rename_to=self._path) as file:
                file.writelines(_serialize_entries([entry]) for entry in entries)
            self._line_count, self._has_partial_line = len(entries), False

    @contextmanager
    def _open_durably(self, path: Path, mode: str, rename_to: Path | None = None) -> Iterator[IO[bytes]]:
        try:
            with path.open(mode) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if rename_to:
                path.replace(rename_to)
        except OSError as error:
            raise MastheadError(f"{self._path}: {error.strerror}. Check the disk.") from error

    def close(self) -> None:
        self._file_lock.release()

    def _parse_line(self, line: bytes, line_number: int) -> JournalEntry | None:
        if line.isspace():
            return None
        try:
            entry = json_format.Parse(line, JournalEntry(), ignore_unknown_fields=True)
        except json_format.ParseError, UnicodeError:
            _log.warning("%s: skipped line %d, which is damaged", self._path, line_number)
            return None
        if entry.format_version != FORMAT_VERSION:
            self.close()
            raise MastheadError(
                f"{self._path}: has format {entry.format_version}, not {FORMAT_VERSION}. "
                "Move the file or choose another --out."
            )
        return entry


def _serialize_entries(entries: Iterable[JournalEntry]) -> bytes:
    return "".join(json_format.MessageToJson(entry, indent=None) + "\n" for entry in entries).encode()
