"""Measures each code path at its default input size and at ten times that size."""

import time
from collections.abc import Iterator

from masthead_loadtest.benchmarks import merge_workloads, workloads
from masthead_loadtest.benchmarks.metrics import Metric
from masthead_loadtest.benchmarks.workloads import Workload

SCALE_FACTOR = 10

CASES: list[tuple[str, int, Workload]] = [
    # The name with the unit of size, the default size, and the workload.
    ("gRPC `Score`, megapixels", 2, workloads.prepare_score_call),
    ("gRPC `Detect`, megapixels", 2, workloads.prepare_detect_call),
    ("gRPC `Follow`, frames", 30, workloads.prepare_follow_call),
    ("gRPC `Search` with 20 labels, points", 5000, workloads.prepare_search_call),
    ("gRPC `ScoreTracks`, seconds of flight", 30, workloads.prepare_score_tracks_call),
    ("`masthead.track`, seconds of 720p30", 4, workloads.prepare_track_api),
    ("`masthead.scan`, photos of 2 megapixels", 3, workloads.prepare_scan_api),
    ("Evaluating a saved run, seconds of flight", 60, workloads.prepare_run_evaluation),
    ("Evaluating a scan, photos", 100, workloads.prepare_scan_evaluation),
    ("Reading DJI subtitles, seconds of flight", 180, workloads.prepare_subtitle_parsing),
    ("Reading a telemetry CSV, seconds of flight", 180, workloads.prepare_csv_parsing),
    ("Reading KLV, seconds of flight", 180, workloads.prepare_klv_parsing),
    ("A run's files and report, seconds of flight", 120, workloads.prepare_long_run_output),
    ("A run's files and report for 30 s, targets in view", 20, workloads.prepare_busy_run_output),
    ("A scan's files and report, photos", 10, workloads.prepare_scan_output),
    ("A scan's merged list and report, geotagged photos", 100, merge_workloads.prepare_photo_merge),
    ("A merged report, recordings", 2, merge_workloads.prepare_recording_merge),
    ("The console for 10 s, tracks", 50, workloads.prepare_console_tracks),
    ("The console, alerts that come one by one", 100, workloads.prepare_console_alerts),
    ("The console, seconds of a search pattern", 360, workloads.prepare_console_search),
]


def benchmark_growth() -> Iterator[Metric]:
    """CPU time at the default size and at ten times that size, excluding imports"""
    for name, default_size, workload in CASES:
        default_s = min(measure_cpu_s(workload, default_size) for _ in range(3))
        large_s = measure_cpu_s(workload, SCALE_FACTOR * default_size)
        yield Metric(
            f"{name}: {default_size:,} and {SCALE_FACTOR * default_size:,}",
            f"{1000 * default_s:,.0f} ms and {1000 * large_s:,.0f} ms: {large_s / default_s:.1f}x",
            f"about {SCALE_FACTOR}x",
        )


def measure_cpu_s(workload: Workload, size: int) -> float:
    """Return the CPU time of all threads, so that a gRPC call includes both client and server."""
    with workload(size) as work:
        start_s = time.process_time()
        work()
        return time.process_time() - start_s
