"""The bounded history of tracks that are no longer shown."""

from collections.abc import Iterator
from dataclasses import dataclass

from masthead_shared.stage import FORMAT_VERSION
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.console_pb2 import JournalEntry, LastKnown, Verdict


@dataclass(frozen=True)
class TrackRecord:
    """An immutable snapshot of a track that has alerts."""

    alerts: list[Alert]
    verdicts: dict[str, Verdict]
    """Keyed by alert id."""
    last_known: LastKnown

    @property
    def track_id(self) -> str:
        return self.alerts[0].track_id

    def iterate_entries(self) -> Iterator[JournalEntry]:
        """Yield the journal entries that restore this track."""
        for alert in self.alerts:
            yield JournalEntry(format_version=FORMAT_VERSION, alert=alert)
        for verdict in self.verdicts.values():
            yield JournalEntry(format_version=FORMAT_VERSION, verdict=verdict)
        yield JournalEntry(format_version=FORMAT_VERSION, last_known=self.last_known)


class TrackArchive:
    """Records with a verdict are pruned last, so that a flood of alerts cannot displace operators' work."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._without_verdict: dict[str, TrackRecord] = {}
        self._with_verdict: dict[str, TrackRecord] = {}

    def add(self, record: TrackRecord) -> None:
        (self._with_verdict if record.verdicts else self._without_verdict)[record.track_id] = record

    def get(self, track_id: str) -> TrackRecord | None:
        return self._with_verdict.get(track_id) or self._without_verdict.get(track_id)

    def pop(self, track_id: str) -> TrackRecord | None:
        return self._with_verdict.pop(track_id, None) or self._without_verdict.pop(track_id, None)

    def list_records(self) -> list[TrackRecord]:
        return [*self._without_verdict.values(), *self._with_verdict.values()]

    def pop_excess_records(self) -> list[TrackRecord]:
        """Remove and return the records that exceed the capacity, in order of insertion."""
        excess_count = len(self._without_verdict) + len(self._with_verdict) - self._capacity
        records = self.list_records()[:excess_count] if excess_count > 0 else []
        for record in records:
            self.pop(record.track_id)
        return records
