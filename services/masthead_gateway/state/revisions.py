"""The latest version of each entity, from which a reader fetches the changes after its own revision.

Nothing is queued per reader, so a slow reader uses no memory and blocks no other.
"""

from collections import deque
from collections.abc import Iterator
from itertools import takewhile
from typing import Literal

from masthead_gateway.schemas import EntitySchema

EntityKind = Literal["flights", "tracks", "alerts", "areas"]
EntityKey = tuple[EntityKind, str]

MAX_REMOVAL_COUNT = 10_000


class RevisionLog:
    def __init__(self) -> None:
        self.latest_revision = 0
        self._items: dict[EntityKey, tuple[int, EntitySchema]] = {}
        """Ordered by revision."""
        self._removals: deque[tuple[int, EntityKey]] = deque()
        self._evicted_revision = 0

    def put(self, key: EntityKey, item: EntitySchema | None) -> None:
        """Store `item` under `key`, or remove `key` if `item` is None."""
        _, previous = self._items.get(key, (0, None))
        if item == previous:
            return
        self.latest_revision += 1
        self._items.pop(key, None)
        if item is not None:
            self._items[key] = self.latest_revision, item
            return
        self._removals.append((self.latest_revision, key))
        if len(self._removals) > MAX_REMOVAL_COUNT:
            self._evicted_revision, _ = self._removals.popleft()

    def has_history_since(self, revision: int) -> bool:
        return revision >= self._evicted_revision

    def iterate_changes(self, revision: int) -> Iterator[tuple[EntityKind, EntitySchema]]:
        for (kind, _), (item_revision, item) in reversed(self._items.items()):
            if item_revision <= revision:
                return
            yield kind, item

    def get_removed_keys(self, revision: int) -> set[EntityKey]:
        recent = takewhile(lambda removal: removal[0] > revision, reversed(self._removals))
        return {key for _, key in recent if key not in self._items}
