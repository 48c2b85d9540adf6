from copy import deepcopy
from threading import Lock
from types import SimpleNamespace

import pytest

from masthead_ingest.cluster import crash_loop_guard
from masthead_ingest.cluster.crash_loop_guard import CrashLoopGuard
from masthead_shared.errors import MastheadError
from masthead_shared.v1.checkpoint_pb2 import Checkpoint


@pytest.fixture
def run_until_crash(monkeypatch):
    """A function that reads a source in a new simulated process, and returns its last checkpoint."""
    clock = SimpleNamespace(now_s=0)
    monkeypatch.setattr(crash_loop_guard, "time", SimpleNamespace(monotonic=lambda: clock.now_s))

    def run_process(saved, uptime_s, *, is_real_time=True):
        monkeypatch.setattr(crash_loop_guard, "_PROCESS_ID", f"process-{clock.now_s}")
        monkeypatch.setattr(crash_loop_guard, "_ISOLATION_LOCK", lock := Lock())
        guard = CrashLoopGuard(checkpoint := deepcopy(saved))
        with guard.monitor_start(lambda: None):
            for _ in range(uptime_s):
                clock.now_s += 1
                guard.record_segment(is_real_time=is_real_time)
            return deepcopy(checkpoint), lock.locked()

    return run_process


@pytest.mark.parametrize("uptimes_s", [[6] * 4, [60] * 4, [599] * 4, [40, 90, 120, 20]])
def test_live_source_that_crashes_ingest_late_is_isolated_and_then_ended(run_until_crash, uptimes_s):
    checkpoint, isolation_flags = Checkpoint(), []
    for uptime_s in uptimes_s:
        checkpoint, is_isolated = run_until_crash(checkpoint, uptime_s)
        isolation_flags.append(is_isolated)
    assert isolation_flags == [False, False, True, True]
    with pytest.raises(MastheadError, match="ingest died 4 times"):
        run_until_crash(checkpoint, 1)


def test_live_source_that_outlasts_the_crashes_leaves_isolation(run_until_crash):
    checkpoint = Checkpoint()
    for _ in range(2):
        checkpoint, _ = run_until_crash(checkpoint, 60)
    assert run_until_crash(checkpoint, 94)[1]
    checkpoint, is_isolated = run_until_crash(checkpoint, 95)
    assert (checkpoint.failed_start_count, is_isolated) == (1, False)


@pytest.mark.parametrize(("uptime_s", "is_real_time"), [(600, True), (5, False)])
def test_rare_crashes_and_advancing_recordings_are_not_counted(run_until_crash, uptime_s, is_real_time):
    checkpoint = Checkpoint()
    for _ in range(6):
        checkpoint, is_isolated = run_until_crash(checkpoint, uptime_s, is_real_time=is_real_time)
        assert (checkpoint.failed_start_count, is_isolated) == (0, False)
