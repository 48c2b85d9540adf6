"""Runs ingest and the stages in one process, with one thread per core.

Every stage processes one segment at a time and in order, so results do not depend on thread scheduling.
"""

import atexit
import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from queue import SimpleQueue
from threading import Condition, Thread

from masthead_shared.frames.store import MemoryFrameStore
from masthead_shared.runners.timestamps import set_timestamps
from masthead_shared.stage import Output, Stage, apply_segments, compact_states
from masthead_shared.v1.segment_pb2 import Segment
from masthead_shared.v1.state_pb2 import StageState

MAX_SEGMENTS_IN_FLIGHT = 12
MAX_KEYFRAME_PIXELS_IN_FLIGHT = 24_000_000
"""Ingest blocks at either limit, which bounds memory: 12 segments of 1080p, or 3 of 4K."""


@dataclass
class _WorkItem:
    """One segment in the pipeline, with the messages that the stages have produced from it."""

    messages: list[Output]
    frame_keys: set[str]
    pixel_count: int


_Queue = SimpleQueue[_WorkItem | BaseException | None]
"""An exception or None terminates the queue."""


@dataclass
class ResourceUsage:
    cpu_s: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """By stage, excluding threads that its libraries start."""
    frame_store_bytes: int = 0


class EmbeddedRunner:
    """Runs one source. An instance cannot be reused."""

    def __init__(self, usage: ResourceUsage | None = None) -> None:
        self.store = MemoryFrameStore()
        self.usage = usage or ResourceUsage()
        self.completed_segment_count = 0
        """Number of segments whose messages the caller has consumed."""
        self._capacity_changed = Condition()
        self._segments_in_flight = self._pixels_in_flight = 0
        self._is_canceled = False
        self._threads: list[Thread] = []

    def run(
        self, segments: Generator[Segment], load_stages: Callable[[], Sequence[Stage]]
    ) -> Generator[Output]:
        """Yield the stages' messages in order. `segments` must put its frames in `store`.

        An exception in any thread is raised here, after the messages that precede it. Closing the generator
        discards the segments in flight; to finish them, end `segments` instead.
        """
        atexit.register(self._shut_down)
        try:
            output_queue = _Queue()
            self._start_thread("ingest", self._run_ingest, segments, output_queue)
            stages = load_stages()
            # One core is reserved for decoding. More threads than cores would only contend for the GIL.
            stages_per_thread = math.ceil(len(stages) / max(1, (os.cpu_count() or 1) - 1))
            for start in range(0, len(stages), stages_per_thread):
                input_queue, output_queue = output_queue, _Queue()
                self._start_thread(
                    stages[start].name,
                    self._run_stages,
                    stages[start : start + stages_per_thread],
                    input_queue,
                    output_queue,
                )
            yield from self._collect_outputs(output_queue)
        finally:
            self._shut_down()
            atexit.unregister(self._shut_down)

    def _start_thread(self, name: str, target: Callable[..., None], *arguments: object) -> None:
        thread = Thread(target=target, args=arguments, name=f"masthead-{name}", daemon=True)
        thread.start()
        self._threads.append(thread)

    def _run_ingest(self, segments: Generator[Segment], output_queue: _Queue) -> None:
        try:
            with closing(segments):
                for segment in segments:
                    set_timestamps(segment)
                    frame_keys = {frame.key for frame in [*segment.earlier, *segment.frames]}
                    pixel_count = segment.header.width * segment.header.height if segment.frames else 0
                    item = _WorkItem([segment], frame_keys, pixel_count)
                    self.usage.cpu_s["ingest"] = time.thread_time()
                    self.usage.frame_store_bytes = self.store.bytes_stored
                    self._update_in_flight(1, item.pixel_count)
                    output_queue.put(item)
                    with self._capacity_changed:
                        self._capacity_changed.wait_for(lambda: self._is_canceled or self._has_capacity())
                    if self._is_canceled:
                        break
            output_queue.put(None)
        except BaseException as error:
            output_queue.put(error)

    def _run_stages(self, stages: Sequence[Stage], input_queue: _Queue, output_queue: _Queue) -> None:
        states: defaultdict[str, dict[str, StageState]] = defaultdict(dict)
        try:
            while isinstance(item := input_queue.get(), _WorkItem) and not self._is_canceled:
                for stage in stages:
                    self._apply_stage(stage, item, states[stage.name])
                output_queue.put(item)
            output_queue.put(None if self._is_canceled else item)
        except BaseException as error:
            output_queue.put(error)

    def _apply_stage(self, stage: Stage, item: _WorkItem, states: dict[str, StageState]) -> None:
        started_s = time.thread_time()
        segments = [message for message in item.messages if isinstance(message, Segment)]
        item.messages = [message for message in item.messages if not isinstance(message, Segment)]
        item.messages += apply_segments(stage, segments, states, self.store)
        for segment in segments:
            if segment.header.still:
                del states[segment.header.run_id]
        compact_states(states)
        self.usage.cpu_s[stage.name] += time.thread_time() - started_s

    def _collect_outputs(self, input_queue: _Queue) -> Iterable[Output]:
        retained_keys: set[str] = set()
        while isinstance(item := input_queue.get(), _WorkItem):
            for message in item.messages:
                set_timestamps(message)
                yield message
            # A later segment can reference an earlier frame only if this segment does.
            self.store.release(retained_keys - item.frame_keys)
            retained_keys = item.frame_keys
            self.completed_segment_count += 1
            self._update_in_flight(-1, -item.pixel_count)
        self.store.release(retained_keys)
        if item is not None:
            raise item

    def _has_capacity(self) -> bool:
        return (
            self._segments_in_flight < MAX_SEGMENTS_IN_FLIGHT
            and self._pixels_in_flight < MAX_KEYFRAME_PIXELS_IN_FLIGHT
        )

    def _update_in_flight(self, segment_count: int, pixel_count: int) -> None:
        with self._capacity_changed:
            self._segments_in_flight += segment_count
            self._pixels_in_flight += pixel_count
            self._capacity_changed.notify()

    def _shut_down(self) -> None:
        with self._capacity_changed:
            self._is_canceled = True
            self._capacity_changed.notify()
        for thread in self._threads:
            thread.join()
