"""`python -m masthead_loadtest.benchmarks.capacity` measures one stream, and prints the plan for a fleet."""

import math
from collections.abc import Iterable, Iterator
from itertools import count

from scipy.stats import binom

from masthead_loadtest.benchmarks import inputs
from masthead_loadtest.benchmarks.cluster import PROCESS_PER_SERVICE, ClusterUsage, measure_real_time
from masthead_loadtest.benchmarks.metrics import print_table
from masthead_shared.kafka.settings import TopicSettings
from masthead_shared.service_names import STAGES

FLEET_SIZES = (10, 100, 1000)
TARGET_UTILIZATION = 0.7
MAX_OVERFLOW_PROBABILITY = 0.05
"""Probability that hashing assigns any replica of a service more streams than its capacity."""
LINK_MEGABYTES_S = 1250
STREAMS_PER_INGEST = 8


def compute_server_count(stream_count: int, streams_per_server: float) -> int:
    """Return the servers needed for streams that are assigned by hash, and therefore unevenly."""
    streams_per_server = max(streams_per_server, 1)
    return next(
        server_count
        for server_count in count(math.ceil(stream_count / streams_per_server / TARGET_UTILIZATION))
        if server_count * binom.sf(math.floor(streams_per_server), stream_count, 1 / server_count)
        <= MAX_OVERFLOW_PROBABILITY
    )


def create_plan_rows(usage: ClusterUsage) -> Iterator[list[str]]:
    cores = usage.cores
    ingest_counts = [math.ceil(fleet_size / STREAMS_PER_INGEST) for fleet_size in FLEET_SIZES]
    name = f"Ingest replicas of {STREAMS_PER_INGEST} streams"
    yield _format_row(name, f"{cores['ingest']:.3f} cores", ingest_counts)
    replicas = {stage: _list_server_counts(1 / cores[stage]) for stage in STAGES}
    for stage, counts in replicas.items():
        per_stream = f"{cores[stage]:.3f} cores, so {int(1 / cores[stage])} a replica"
        yield _format_row(f"{stage.capitalize()} replicas", per_stream, counts)
    partitions = [max(TopicSettings().partitions, *counts) for counts in zip(*replicas.values(), strict=True)]
    yield _format_row("`topics.partitions`, at least", "", partitions)
    streams_per_core, streams_per_link = 1 / cores["redis"], LINK_MEGABYTES_S / usage.redis_read_megabytes_s
    limits = f"{int(streams_per_core)} a core, {int(streams_per_link)} a 10 Gbit/s link"
    yield _format_row("Frame servers", limits, _list_server_counts(min(streams_per_core, streams_per_link)))
    yield _format_scaled_row("Written to the frame store, Gbit/s", usage.redis_written_megabytes_s * 8e-3, 1)
    yield _format_scaled_row("Read from it, Gbit/s", usage.redis_read_megabytes_s * 8e-3, 1)
    yield _format_scaled_row("Held in it, GB", usage.redis_peak_megabytes / 1e3, 1)
    yield _format_scaled_row("Written to Kafka before replication, MB/s", usage.kafka_megabytes_s, 1)
    yield _format_scaled_row("Kafka's cores before replication", cores["kafka"], 1)
    yield _format_scaled_row("Cores in use, servers included", sum(cores.values()))
    required_cores = sum(cores.values()) / TARGET_UTILIZATION
    yield _format_scaled_row(f"**Cores to provide, at {TARGET_UTILIZATION:.0%} busy**", required_cores)


def _list_server_counts(streams_per_server: float) -> list[int]:
    return [compute_server_count(fleet_size, streams_per_server) for fleet_size in FLEET_SIZES]


def _format_row(name: str, per_stream: str, values: Iterable[float], decimals: int = 0) -> list[str]:
    return [name, per_stream, *(f"{value:,.{decimals}f}" for value in values)]


def _format_scaled_row(name: str, per_stream: float, decimals: int = 0) -> list[str]:
    return _format_row(name, f"{per_stream:.2g}", (per_stream * size for size in FLEET_SIZES), decimals)


def print_plan(usage: ClusterUsage) -> None:
    columns = ["Calculated", "One stream", *(f"{fleet_size:,} drones" for fleet_size in FLEET_SIZES)]
    print_table(columns, create_plan_rows(usage))


if __name__ == "__main__":
    print_plan(
        measure_real_time(inputs.get_simulated_video(inputs.MINUTE_SCENARIO), PROCESS_PER_SERVICE).usage
    )
