"""Keeps the merged report of a command current as its inputs finish."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import Lock

from masthead.outputs.periodic_saver import PeriodicSaver
from masthead.outputs.search_writer import SearchWriter
from masthead.outputs.source_record import read_record
from masthead.outputs.summary import SearchSummary, SkippedSource
from masthead.settings import Settings
from masthead.workflows.run_inputs import RunInput
from masthead_shared.errors import MastheadError
from masthead_shared.security.urls import redact_location

PENDING_REASON = "its analysis has not finished"


class MergedReport:
    """Thread-safe. An existing report is replaced only after an input has produced results."""

    def __init__(
        self, directory: Path, inputs: Sequence[RunInput], settings: Settings, *, overwrite: bool
    ) -> None:
        self._directory, self._settings, self._overwrite = directory, settings, overwrite
        self._locations = {item.name: redact_location(item.location) for item in inputs}
        self._skip_reasons = dict.fromkeys(self._locations, PENDING_REASON)
        self._unread_names: list[str] = []
        self._writer: SearchWriter | None = None
        self._saver = PeriodicSaver(self._save_report, settings.outputs.checkpoint_s)
        self._lock = Lock()

    def add_results(self, name: str) -> None:
        with self._lock:
            self._unread_names.append(name)
            with suppress(MastheadError):  # `close` tries again and raises, which fails no input.
                self._saver.save_if_due()

    def add_failure(self, name: str, reason: str) -> None:
        with self._lock:
            self._skip_reasons[name] = reason

    def close(self) -> SearchSummary | None:
        """Return None if no input has results."""
        try:
            return self._save_report() if self._writer or self._unread_names else None
        finally:
            if self._writer:
                self._writer.close()

    def _save_report(self) -> SearchSummary:
        self._writer = self._writer or SearchWriter(
            self._directory,
            overwrite=self._overwrite,
            protect=map(Path, self._locations.values()),
            settings=self._settings.outputs,
            person_labels=self._settings.fuser.person_labels,
        )
        for name in self._unread_names:
            if record := read_record(self._directory / name):
                self._writer.add_record(record)
                del self._skip_reasons[name]
        self._unread_names.clear()
        skipped = [
            SkippedSource(directory=name, source=self._locations[name], reason=reason)
            for name, reason in self._skip_reasons.items()
        ]
        return self._writer.save(skipped)
