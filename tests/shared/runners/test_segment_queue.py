"""Scheduling and shedding of queued segments."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from masthead_shared.runners.segment_queue import SegmentQueue, SegmentRecord
from masthead_shared.v1.header_pb2 import GAP_CAUSE_SHED, Header
from masthead_shared.v1.segment_pb2 import FrameRef, Segment


def create_segment(run_id, sequence):
    header = Header(run_id=run_id, sequence=sequence, time_s=sequence / 5, replay=run_id.startswith("replay"))
    header.ingest_time.FromMilliseconds(200 * sequence)
    indices = range(6 * sequence - 5, 6 * sequence + 1)
    return Segment(header=header, frames=[FrameRef(time_s=index / 30, key=str(index)) for index in indices])


def create_queue(run_ids):
    queue, sequences = SegmentQueue(), Counter()
    for offset, run_id in enumerate(run_ids):
        sequences[run_id] += 1
        queue.add(SegmentRecord(0, offset, create_segment(run_id, sequences[run_id])))
    return queue


def get_run_ids(batch):
    return [record.segment.header.run_id for record in batch]


@given(st.lists(st.sampled_from(["live1", "live2", "live3", "replay1", "replay2"])), st.integers(1, 4))
def test_no_stream_starves_and_no_waiting_offset_is_committed(run_ids, max_runs):
    queue, waiting = create_queue(run_ids), dict(enumerate(run_ids))
    skipped_batch_counts = Counter()
    while waiting:
        assert queue.get_min_offsets() == {0: min(waiting)}
        batch = queue.take_batch(max_runs)
        for record in batch:
            run_id = record.segment.header.run_id
            assert record.offset == min(offset for offset, each in waiting.items() if each == run_id)
            del waiting[record.offset]
        for run_id in set(waiting.values()):
            skipped_batch_counts[run_id] = (
                0 if run_id in get_run_ids(batch) else skipped_batch_counts[run_id] + 1
            )
        assert max(skipped_batch_counts.values(), default=0) <= 2
    assert len(queue) == 0


def test_live_streams_go_before_recordings_that_came_first():
    queue = create_queue(["replay1", "replay2", "replay3"] * 3 + ["live1", "live2"])
    assert get_run_ids(queue.take_batch(8)) == ["live1", "live2", "replay1"]
    assert get_run_ids(queue.take_batch(8, is_live_expected=True)) == ["replay2"]
    assert get_run_ids(queue.take_batch(8)) == ["replay3", "replay1", "replay2"]


def test_stage_sheds_the_oldest_live_segments_and_none_of_a_recording():
    queue = create_queue(["live", "replay"] * 8)
    assert queue.shed_segments(0.9, {}) == 18
    taken = [record.segment for _ in range(8) for record in queue.take_batch(8)]
    gaps = [each for each in taken if not each.frames]
    assert [(each.header.run_id, each.gap.cause) for each in gaps] == [("live", GAP_CAUSE_SHED)] * 3
    assert [(each.gap.start_s, each.gap.end_s) for each in gaps] == [(0, 0.2), (0.2, 0.4), (0.4, 0.6)]


def test_stage_keeps_a_keyframe_a_second_for_longer_than_the_others():
    queue, kept_s = create_queue(["live"] * 14), []
    while len(queue):
        queue.shed_segments(1, {})
        kept_s += [each.segment.header.time_s for each in queue.take_batch(8) if each.segment.frames]
    assert kept_s == [1, 1.8, 2, 2.2, 2.4, 2.6, 2.8]

    overloaded_queue = create_queue(["live"] * 40)
    overloaded_queue.shed_segments(1, {})
    assert (
        next(each.segment.header.time_s for each in overloaded_queue.take_batch(8) if each.segment.frames) > 5
    )
