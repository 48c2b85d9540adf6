from hypothesis import given
from hypothesis import strategies as st

from masthead_ingest.video.file_clock import FileClock

TIMESTAMPS = st.none() | st.integers(-90_000, 900_000).map(lambda ticks: ticks / 90_000)


@given(st.lists(st.tuples(st.booleans(), TIMESTAMPS)), TIMESTAMPS)
def test_times_and_indices_strictly_increase_for_any_timestamps(frames, start_s):
    clock = FileClock(30, start_s, lambda frame: frame.time)
    for after_loss, timestamp_s in frames:
        if after_loss:
            clock.record_loss()
        index, time_s = clock.index, clock.time_s
        gap = clock.advance(timestamp_s).preceding_gap
        assert clock.index == index + 1 + (gap.frames if gap else 0)
        assert clock.time_s > time_s
        assert clock.time_s >= 0
        assert gap is None or gap.start_s < gap.end_s == clock.time_s
