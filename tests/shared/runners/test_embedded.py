import threading
import time

import numpy as np
import psutil
import pytest

from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.runners.embedded import MAX_SEGMENTS_IN_FLIGHT, EmbeddedRunner
from masthead_shared.stage import FrameRequirement
from masthead_shared.v1.header_pb2 import Header
from masthead_shared.v1.segment_pb2 import FrameRef, Segment
from masthead_shared.v1.state_pb2 import TrackletState
from masthead_shared.v1.tracks_pb2 import TrackUpdate


class FakeSource:
    def __init__(self, store, count, *, fails_at=None, side_px=2):
        self.segment_count, self.max_stored_count, self.closed = 0, 0, False
        self.segments = self._generate_segments(store, count, fails_at, side_px)

    def _generate_segments(self, store, count, fails_at, side_px):
        try:
            for index in range(count):
                if index == fails_at:
                    raise ValueError("ingest failed")
                store.put({str(index): FrameBuffer(np.zeros((2, 2), np.uint8), has_color=False)})
                self.segment_count, self.max_stored_count = index + 1, max(self.max_stored_count, len(store))
                yield Segment(
                    header=Header(sequence=index, width=side_px, height=side_px),
                    frames=[FrameRef(key=str(index))],
                    earlier=[FrameRef(key=str(before)) for before in range(max(index - 5, 0), index)],
                )
        finally:
            self.closed = True


class SlowStage:
    """Sleeps for a random time, then asserts that every frame of its segment is in the store."""

    version, frame_requirement = "1", FrameRequirement.ALL_FRAMES

    def __init__(self, name, *, publishes=False, fails_at=None):
        self.name, self.publishes, self.fails_at = name, publishes, fails_at
        self.random = np.random.default_rng(len(name))

    def process(self, jobs):
        (job,) = jobs
        time.sleep(self.random.uniform(0, 0.002))
        if job.segment.header.sequence == self.fails_at:
            raise ValueError("stage failed")
        assert job.frames
        assert all(job.store.get([frame.key for frame in job.segment.earlier]))
        return [TrackUpdate(header=job.segment.header) if self.publishes else job.segment]


def create_stage_loader(fails_at=None):
    return lambda: [SlowStage("a"), SlowStage("bb", fails_at=fails_at), SlowStage("last", publishes=True)]


@pytest.fixture
def runner():
    yield EmbeddedRunner()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("masthead-")]


def test_messages_are_ordered_and_timestamped_and_frames_are_released(runner):
    source = FakeSource(runner.store, 100)
    updates = list(runner.run(source.segments, create_stage_loader()))
    assert [update.header.sequence for update in updates] == list(range(100))
    for update in updates:
        times = update.header.ingest_time, update.publish_time, update.valid_until
        ingested, published, valid_until = (stamp.ToNanoseconds() for stamp in times)
        assert 0 < ingested <= published < valid_until
    assert source.max_stored_count <= MAX_SEGMENTS_IN_FLIGHT + 6
    assert len(runner.store) == 0
    assert runner.usage.frame_store_bytes == 400
    assert set(runner.usage.cpu_s) == {"ingest", "a", "bb", "last"}


@pytest.mark.parametrize(
    ("side_px", "max_segments_ahead"), [(2, MAX_SEGMENTS_IN_FLIGHT), (3000, 3), (7000, 1)]
)
def test_idle_reader_applies_backpressure_and_closing_stops_ingest(runner, side_px, max_segments_ahead):
    source = FakeSource(runner.store, 1000, side_px=side_px)
    messages = runner.run(source.segments, create_stage_loader())
    next(messages)
    time.sleep(0.1)
    messages.close()
    assert source.segment_count <= max_segments_ahead
    assert source.closed


@pytest.mark.parametrize("origin", ["ingest", "stage"])
def test_error_reaches_the_caller_after_the_messages_before_it(runner, origin):
    source = FakeSource(runner.store, 100, fails_at=7 if origin == "ingest" else None)
    received = []
    with pytest.raises(ValueError, match=f"{origin} failed"):
        received.extend(runner.run(source.segments, create_stage_loader(7 if origin == "stage" else None)))
    assert len(received) == 7
    assert source.closed


def test_model_that_fails_to_load_stops_ingest(runner):
    def load_stages():
        raise ValueError("no model")

    source = FakeSource(runner.store, 1000)
    with pytest.raises(ValueError, match="no model"):
        list(runner.run(source.segments, load_stages))
    assert source.closed


def test_memory_stays_flat_while_a_stage_keeps_rewriting_its_state(runner):
    class RewritingStage:
        name, version, frame_requirement = "rewriter", "1", FrameRequirement.NONE

        def process(self, jobs):
            tracklets = jobs[0].state.assist.tracklets
            del tracklets[:]
            tracklets.extend(TrackletState(signature=b"x" * 3000) for _ in range(300))
            return [jobs[0].segment]

    process = psutil.Process()
    rss_bytes = [
        process.memory_info().rss
        for _ in runner.run(FakeSource(runner.store, 300).segments, lambda: [RewritingStage()])
    ]
    assert max(rss_bytes[20:]) - rss_bytes[20] < 50_000_000
