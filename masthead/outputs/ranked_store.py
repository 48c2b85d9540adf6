"""Stores ranked records on disk, so that memory does not grow with the length of a run."""

import pickle
import sqlite3
from collections.abc import Iterator


class RankedStore[Record]:
    def __init__(self) -> None:
        # With an empty name, SQLite uses a private temporary file that is deleted even after SIGKILL.
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._database.executescript(
            """
            PRAGMA journal_mode = OFF;
            CREATE TABLE records (key TEXT PRIMARY KEY, rank REAL, number INTEGER, record BLOB);
            CREATE INDEX ranked ON records (rank DESC, number);
            CREATE INDEX numbered ON records (number);
            """
        )

    def put(self, key: str, record: Record, *, rank: float, number: int) -> None:
        row = key, rank, number, pickle.dumps(record)
        self._database.execute("REPLACE INTO records VALUES (?, ?, ?, ?)", row)

    def get(self, key: str) -> Record | None:
        return next(self._select_records("WHERE key = ?", key), None)

    def iterate_by_rank(self, limit: int, required_rank: float) -> Iterator[Record]:
        """Yield the top `limit` records, and all further ones with a rank of at least `required_rank`."""
        query = "SELECT count(*) FROM records WHERE rank >= ?"
        (required_count,) = self._database.execute(query, (required_rank,)).fetchone()
        return self._select_records("ORDER BY rank DESC, number LIMIT ?", max(limit, required_count))

    def iterate_by_number(self) -> Iterator[Record]:
        return self._select_records("ORDER BY number")

    def close(self) -> None:
        self._database.close()

    def _select_records(self, clause: str, *values: str | int) -> Iterator[Record]:
        for (record,) in self._database.execute(f"SELECT record FROM records {clause}", values):
            yield pickle.loads(record)
