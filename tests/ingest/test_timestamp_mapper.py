from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead_ingest.sources.network.receiver import generate_retry_delays_s
from masthead_ingest.video.timestamp_mapper import TimestampMapper


def add_frame(mapper, timestamp_s, received_s, queued=()):
    time_s = mapper.map_timestamp(timestamp_s, received_s, queued)
    if time_s > mapper.emitted_until_s:
        mapper.advance(time_s, received_s)
    return time_s


@given(st.lists(st.sampled_from([0.04] * 6 + [0, -0.5, -95_000, 7, 95_000]), min_size=1, max_size=200))
def test_stream_time_follows_the_wall_clock_for_any_timestamps(timestamp_steps_s):
    mapper, timestamp_s = TimestampMapper(origin_s=100), 5000.0
    for index, step_s in enumerate(timestamp_steps_s, 1):
        timestamp_s += step_s
        assert add_frame(mapper, timestamp_s, 100 + 0.04 * index) == pytest.approx(0.04 * index, abs=0.02)


@given(st.lists(st.floats(0, 0.8), min_size=2, max_size=100))
def test_network_jitter_does_not_affect_stream_time(delays_s):
    mapper = TimestampMapper(origin_s=0)
    times_s = [
        add_frame(mapper, 0.04 * index, 1 + 0.04 * index + delay) for index, delay in enumerate(delays_s)
    ]
    assert times_s == pytest.approx([times_s[0] + 0.04 * index for index in range(len(times_s))])


@pytest.mark.parametrize("is_delayed", [True, False])
def test_outage_counts_once_whether_video_was_delayed_or_paused(is_delayed):
    mapper = TimestampMapper(origin_s=0)
    add_frame(mapper, 50, 1)
    mapper.skip_until(3.5)
    burst = [(50 + 0.1 * index, 4) for index in range(1, 31 if is_delayed else 2)]
    times_s = [
        add_frame(mapper, *packet_times, burst[index + 1 :]) for index, packet_times in enumerate(burst)
    ]
    assert times_s[-1] == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize("speed", [0.999, 1.001])
def test_capture_time_follows_a_camera_whose_clock_drifts(speed):
    mapper = TimestampMapper(origin_s=0)
    for second in range(1, 7200):
        time_s = add_frame(mapper, second * speed, second)
    assert mapper.origin_s + time_s == pytest.approx(second, abs=0.01)


def test_retry_delays_increase_up_to_a_limit():
    delays_s = list(islice(generate_retry_delays_s(2), 50))
    assert delays_s[:5] == sorted(delays_s[:5])
    assert delays_s[0] <= 0.1
    assert all(1.5 <= delay_s <= 2 for delay_s in delays_s[5:])
