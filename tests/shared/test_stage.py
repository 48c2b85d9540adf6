import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.stage import FrameRequirement, apply_segments
from masthead_shared.v1.header_pb2 import GAP_CAUSE_LOST, End, Header
from masthead_shared.v1.segment_pb2 import FrameRef, Segment


class RecordingStage:
    name, version = "recorder", "1"

    def __init__(self, needs=FrameRequirement.NONE):
        self.frame_requirement, self.batches = needs, []

    def process(self, jobs):
        self.batches.append(jobs)
        return [job.segment for job in jobs]


def create_segment(sequence, run="a", epoch=0, keys=()):
    header = Header(run_id=run, sequence=sequence, epoch=epoch, time_s=sequence + 1)
    return Segment(header=header, frames=[FrameRef(key=key) for key in keys])


def create_store(*keys):
    store = MemoryFrameStore()
    store.put({key: FrameBuffer(np.full((2, 2), ord(key), np.uint8), has_color=False) for key in keys})
    return store


@given(st.lists(st.sampled_from("abc")))
def test_each_run_keeps_its_order_and_is_never_twice_in_a_batch(runs):
    stage = RecordingStage()
    segments = [create_segment(runs[:index].count(run), run) for index, run in enumerate(runs)]
    outputs = apply_segments(stage, segments, {}, create_store())
    for run in "abc":
        sequences = [output.header.sequence for output in outputs if output.header.run_id == run]
        assert sequences == list(range(runs.count(run)))
    assert all(len({job.segment.header.run_id for job in jobs}) == len(jobs) for jobs in stage.batches)


def test_duplicates_and_older_epochs_are_skipped():
    sequences_and_epochs = [(0, 0), (0, 0), (1, 0), (1, 1), (2, 1), (3, 0), (3, 1)]
    segments = [create_segment(sequence, epoch=epoch) for sequence, epoch in sequences_and_epochs]
    applied = [output.header for output in apply_segments(RecordingStage(), segments, {}, create_store())]
    assert [(header.sequence, header.epoch) for header in applied] == [(0, 0), (1, 0), (2, 1), (3, 1)]
    assert all(header.versions == {"recorder": "1"} for header in applied)


def test_stage_gets_only_the_pixels_that_it_needs():
    for needs, expected in [
        (FrameRequirement.NONE, ""),
        (FrameRequirement.KEYFRAME, "y"),
        (FrameRequirement.ALL_FRAMES, "xy"),
    ]:
        stage = RecordingStage(needs)
        apply_segments(stage, [create_segment(0, keys="xy")], {}, create_store("x", "y"))
        assert "".join(chr(frame.luma[0, 0]) for frame in stage.batches[0][0].frames) == expected


def test_segment_with_missing_frames_becomes_a_gap_and_keeps_its_end():
    last = create_segment(1, keys="yz")
    last.end.CopyFrom(End(partial=True))
    last.detections.add(label="boat")
    _, lost = apply_segments(
        RecordingStage(FrameRequirement.ALL_FRAMES),
        [create_segment(0, keys="x"), last],
        {},
        create_store("x", "z"),
    )
    assert (lost.gap.cause, lost.gap.start_s, lost.gap.end_s, lost.gap.frames) == (GAP_CAUSE_LOST, 1, 2, 2)
    assert lost.end.partial
    assert not lost.frames
    assert not lost.detections


def test_randomness_follows_the_sequence_number_and_not_the_run():
    stage = RecordingStage()
    apply_segments(
        stage, [create_segment(0, "a"), create_segment(0, "b"), create_segment(1, "c")], {}, create_store()
    )
    first, replay, later = (job.create_rng().random() for job in stage.batches[0])
    assert first == replay != later
