import uuid
from collections import Counter
from random import Random

from masthead_loadtest.benchmarks.capacity import compute_server_count
from masthead_shared.redis.frame_servers import select_server


def test_planned_server_count_rarely_overflows_unlike_an_even_split():
    rng, planned_count = Random(0), compute_server_count(100, 16)

    def has_overflow(server_count):
        addresses = tuple(f"redis-{index}:6379" for index in range(server_count))
        runs = (uuid.UUID(int=rng.getrandbits(128)).hex for _ in range(100))
        return max(Counter(select_server(run_id, addresses) for run_id in runs).values()) > 16

    assert sum(has_overflow(planned_count) for _ in range(100)) <= 10
    assert sum(has_overflow(7) for _ in range(100)) > 50
