"""Per-run progress that the services share through Redis. It can be lost at any time and is then rebuilt."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import cast

from redis import Redis

from masthead_shared.redis.client import retry_until_available
from masthead_shared.service_names import STAGES
from masthead_shared.v1.checkpoint_pb2 import Checkpoint, Progress
from masthead_shared.v1.header_pb2 import Header

# For each key, ARGV[2...] has a field and a value: '' deletes the field, '?' sets it to 1 unless it is set,
# and other values are written. Renews each hash's expiry and returns the count of '?' fields already set.
_UPDATE_SCRIPT = """
local existing = 0
for i, key in ipairs(KEYS) do
    local field, value = ARGV[2 * i], ARGV[2 * i + 1]
    if value == '' then redis.call('HDEL', key, field)
    elseif value == '?' then existing = existing + 1 - redis.call('HSETNX', key, field, 1)
    else redis.call('HSET', key, field, value) end
    if key ~= KEYS[i + 1] then redis.call('EXPIRE', key, ARGV[1]) end
end
return existing
"""
FieldChange = tuple[str, str, bytes]
"""A key, a field and a value, in the format of `_UPDATE_SCRIPT`."""
# Increments a segment's attempt count and returns it.
_ATTEMPT_SCRIPT = """
local number = redis.call('HINCRBY', KEYS[1], ARGV[2], 1)
redis.call('EXPIRE', KEYS[1], ARGV[1])
return number
"""


@dataclass(frozen=True)
class PipelineProgress:
    """Each dictionary is keyed by stage, in pipeline order."""

    applied: dict[str, Progress]
    saved: dict[str, Progress]
    """Progress at each stage's checkpoint. A stage never rewinds past it."""

    @property
    def published(self) -> Progress:
        return self.applied[STAGES[-1]]

    @property
    def min_saved_sequence(self) -> int:
        """No stage will read a segment below this sequence number again."""
        return min(progress.next_sequence for progress in self.saved.values())

    @property
    def has_ended(self) -> bool:
        return all(progress.ended for progress in self.saved.values())


class ProgressStore:
    def __init__(self, redis: Redis, prefix: str, ttl_s: int) -> None:
        self._redis, self._prefix, self._ttl_s = redis, prefix, ttl_s
        self._update_script, self._attempt_script = (
            redis.register_script(_UPDATE_SCRIPT),
            redis.register_script(_ATTEMPT_SCRIPT),
        )

    def build_applied_changes(
        self, stage: str, checkpoint: Checkpoint, succeeded_sequences: Iterable[int]
    ) -> list[FieldChange]:
        """Return changes that record `checkpoint` and reset the attempt counts of `succeeded_sequences`."""
        fields = {f"attempts:{stage}:{sequence}": b"" for sequence in succeeded_sequences}
        key = self._build_key(checkpoint.run_id, "progress")
        fields[f"applied:{stage}"] = _serialize_progress(checkpoint)
        return [(key, field, value) for field, value in fields.items()]

    def record_saved(self, stage: str, checkpoints: Iterable[Checkpoint]) -> None:
        self.write_changes(
            [
                (self._build_key(each.run_id, "progress"), f"saved:{stage}", _serialize_progress(each))
                for each in checkpoints
            ]
        )

    def get_progress(self, run_id: str) -> PipelineProgress:
        """Unlike the other methods, this raises RedisError instead of retrying."""
        fields = cast(dict[bytes, bytes], self._redis.hgetall(self._build_key(run_id, "progress")))
        applied, saved, downstream = {}, {}, Progress()
        for stage in reversed(STAGES):  # a stage is at least as far as its successor, which may report first
            saved[stage] = Progress.FromString(fields.get(f"saved:{stage}".encode(), b""))
            newest = Progress.FromString(fields.get(f"applied:{stage}".encode(), b""))
            downstream = applied[stage] = max(
                newest, saved[stage], downstream, key=attrgetter("next_sequence")
            )
        return PipelineProgress(dict(reversed(applied.items())), dict(reversed(saved.items())))

    def begin_first_attempts(
        self, stage: str, headers: Iterable[Header], pending_changes: Sequence[FieldChange]
    ) -> bool:
        """Write `pending_changes` too. Return False if an earlier attempt at any segment is unfinished."""
        attempt_flags = [
            (self._build_key(each.run_id, "progress"), f"attempts:{stage}:{each.sequence}", b"?")
            for each in headers
        ]
        return not self.write_changes([*pending_changes, *attempt_flags])

    def begin_attempt(self, stage: str, header: Header) -> int:
        """Return the attempt number. It is recorded first, because the attempt may crash the process."""
        keys, field = [self._build_key(header.run_id, "progress")], f"attempts:{stage}:{header.sequence}"
        return cast(int, retry_until_available(lambda: self._attempt_script(keys, [str(self._ttl_s), field])))

    def record_retained_frames(
        self, run_id: str, frames: Mapping[str, tuple[int, int]], released: Sequence[str]
    ) -> None:
        """`frames` maps each key to the last sequence number that references it and its size in bytes."""
        fields = {key: b"%d %d" % sequence_and_size for key, sequence_and_size in frames.items()}
        fields |= dict.fromkeys(released, b"")
        self.write_changes(
            [(self._build_key(run_id, "held"), field, value) for field, value in fields.items()]
        )

    def get_retained_frames(self, run_id: str) -> dict[str, tuple[int, int]]:
        fields = cast(
            dict[bytes, bytes],
            retry_until_available(lambda: self._redis.hgetall(self._build_key(run_id, "held"))),
        )
        values_by_key = {key.decode(): value.split() for key, value in fields.items()}
        return {key: (int(sequence), int(size)) for key, (sequence, size) in values_by_key.items()}

    def delete_run(self, run_id: str) -> None:
        retry_until_available(
            lambda: self._redis.delete(self._build_key(run_id, "progress"), self._build_key(run_id, "held"))
        )

    def write_changes(self, changes: Sequence[FieldChange]) -> int:
        """Apply `changes` in one round trip."""
        keys = [key for key, _, _ in changes]
        pairs = [part for _, field, value in changes for part in (field.encode(), value)]
        return (
            cast(int, retry_until_available(lambda: self._update_script(keys, [self._ttl_s, *pairs])))
            if changes
            else 0
        )

    def _build_key(self, run_id: str, kind: str) -> str:
        return f"{self._prefix}:{kind}:{run_id}"


def _serialize_progress(checkpoint: Checkpoint) -> bytes:
    return Progress(
        next_sequence=checkpoint.state.next_sequence,
        time_s=checkpoint.state.time_s,
        frames=checkpoint.frames,
        ended=checkpoint.HasField("end"),
    ).SerializeToString()
