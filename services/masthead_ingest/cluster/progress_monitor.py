"""Reads the stages' progress on a run, and detects when it stalls."""

import time
from collections.abc import Sequence

from kafka.errors import KafkaError

from masthead_shared.connection import ClusterConnection
from masthead_shared.kafka.checkpoints import read_checkpoints
from masthead_shared.redis.client import retry_until_available
from masthead_shared.redis.progress_store import PipelineProgress
from masthead_shared.service_names import STAGES
from masthead_shared.v1.checkpoint_pb2 import Checkpoint
from masthead_shared.v1.streams_pb2 import StreamRecord

_INITIAL_RESTORE_DELAY_S = 4.0
_MAX_RESTORE_INTERVAL_S = 60.0


class ProgressMonitor:
    def __init__(self, cluster: ClusterConnection, record: StreamRecord) -> None:
        self._cluster, self._record = cluster, record
        self._progress: PipelineProgress | None = None
        self._changed_s = time.monotonic()
        self._restore_after_s = _INITIAL_RESTORE_DELAY_S

    @property
    def stall_duration_s(self) -> float:
        return time.monotonic() - self._changed_s

    def read_progress(self) -> PipelineProgress:
        progress = retry_until_available(
            lambda: self._cluster.progress_store.get_progress(self._record.run_id)
        )
        if progress != self._progress:
            self._progress, self._changed_s, self._restore_after_s = (
                progress,
                time.monotonic(),
                _INITIAL_RESTORE_DELAY_S,
            )
        return progress

    def restore_progress_if_stalled(self) -> dict[str, Checkpoint] | None:
        """An idle stage reports nothing, so progress that Redis lost is restored from the checkpoints.

        Return the checkpoints by stage if they were read, which happens at increasing intervals.
        """
        if self._progress is None or self.stall_duration_s < self._restore_after_s:
            return None
        self._restore_after_s += min(self._restore_after_s, _MAX_RESTORE_INTERVAL_S)
        try:
            checkpoints = self.read_stage_checkpoints(STAGES)
        except KafkaError:
            return None
        for stage, saved in checkpoints.items():
            if saved.state.next_sequence > self._progress.saved[stage].next_sequence:
                self._cluster.progress_store.record_saved(stage, [saved])
        return checkpoints

    def read_stage_checkpoints(self, stages: Sequence[str]) -> dict[str, Checkpoint]:
        """Return the run's checkpoints by stage, omitting stages that have none."""
        topics, run_id = self._cluster.topics, self._record.run_id
        stage_by_partition = {
            topics.get_partition(topics.get_checkpoint_topic(stage), self._record.stream): stage
            for stage in stages
        }
        saved = read_checkpoints(self._cluster, list(stage_by_partition))
        return {stage_by_partition[each]: runs[run_id] for each, runs in saved.items() if run_id in runs}
