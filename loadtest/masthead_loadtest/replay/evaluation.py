"""Evaluates the record of a load test against its objectives."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import pairwise
from statistics import median

import numpy as np

from masthead_loadtest.replay.accuracy import compute_accuracy
from masthead_loadtest.replay.clip import Clip
from masthead_loadtest.replay.generator import LoadTestRecord, StepLog
from masthead_loadtest.replay.plan import Plan
from masthead_loadtest.replay.results import (
    Check,
    ClusterSample,
    FrameTotals,
    GeneratorUsage,
    LoadTestResults,
    StepResult,
)
from masthead_loadtest.replay.stream_log import FRAME_KINDS
from masthead_loadtest.replay.traffic import TrafficTimeline

MAX_KEYFRAME_INTERVAL_S = 2.1
"""Tolerates one missing keyframe, provided that the mean rate is still one per second."""
_MIN_KEYFRAME_RATE_HZ = 0.98
_MAX_MEMORY_GROWTH, _MEMORY_TOLERANCE_MEGABYTES = 0.05, 20
_MAX_GENERATOR_CORES = 0.8
_MAX_INTERVAL_COUNT = 200
_MIN_INTERVAL_S = 2
_DURATION_TOLERANCE_S = 0.5


def evaluate_record(record: LoadTestRecord, plan: Plan, clip: Clip, cluster: str) -> LoadTestResults:
    timeline = TrafficTimeline(record.logs.values(), record.start_utc_s)
    steps = [_evaluate_step(played_step, record, timeline, clip) for played_step in record.steps]
    min_duration_s = plan.duration_s - _DURATION_TOLERANCE_S
    completed_steps = [step for step in steps if step.traffic.end_s - step.traffic.start_s >= min_duration_s]
    if plan.shape == "burst":  # The peak has a weaker objective, so only the first step counts.
        completed_steps = completed_steps[:1]
    totals, frame_check = _count_frames(record, clip)
    checks = [*_list_step_checks(plan, steps), frame_check, _check_generator_cpu(record)]
    if plan.shape == "soak" and steps:
        checks.append(
            _check_memory_growth(_select_samples(record.samples, steps[0].traffic.start_s, math.inf))
        )
    end_s = steps[-1].traffic.end_s if steps else 0
    edges_s = np.linspace(0, end_s, min(int(end_s / _MIN_INTERVAL_S), _MAX_INTERVAL_COUNT) + 1).tolist()
    delays_s = timeline.delivery_delays_s
    delivery_ms = 1000 * float(np.percentile(delays_s, 95)) if len(delays_s) else None
    return LoadTestResults(
        masthead_version=version("masthead"),
        versions=record.versions,
        start_time=datetime.fromtimestamp(record.start_utc_s, UTC),
        cluster=cluster,
        video=clip.path.name.encode(errors="replace").decode(),
        width=clip.info.width,
        height=clip.info.height,
        frame_rate=clip.info.frame_rate,
        simulated=clip.info.simulated,
        shape=plan.shape,
        partial=bool(record.partial_reason),
        partial_reason=record.partial_reason,
        passed=not record.partial_reason and all(check.passed for check in checks),
        most_streams=max((step.streams for step in completed_steps if step.passed), default=None),
        checks=checks,
        warnings=[*record.warnings, *_list_startup_warnings(record)],
        steps=steps,
        frames=totals,
        generator=GeneratorUsage(cores=record.cpu_cores, delivery_p95_ms=delivery_ms),
        traffic=[timeline.compute_statistics(*edges) for edges in pairwise(edges_s)],
        moments=record.samples,
    )


def _evaluate_step(
    played_step: StepLog, record: LoadTestRecord, timeline: TrafficTimeline, clip: Clip
) -> StepResult:
    start_s, end_s = played_step.start_utc_s - record.start_utc_s, played_step.end_utc_s - record.start_utc_s
    objective, traffic = played_step.step.objective, timeline.compute_statistics(start_s, end_s)
    keyframe_times_s = [timeline.get_keyframe_times_s(log, start_s, end_s) for log in played_step.logs]
    rates = [_compute_keyframe_rate_hz(times_s.tolist()) for times_s in keyframe_times_s]
    longest_interval_s = max(float(np.diff([start_s, *times_s, end_s]).max()) for times_s in keyframe_times_s)
    missed_fps, p95_ms = traffic.shed_fps + traffic.lost_fps, traffic.latency_p95_ms
    shed_percent = 100 * missed_fps / (missed_fps + traffic.analysed_fps) if traffic.analysed_fps else 100
    interval_scale = max(1, 1 / clip.info.frame_rate)
    min_rate_hz = _MIN_KEYFRAME_RATE_HZ / interval_scale
    max_interval_s = MAX_KEYFRAME_INTERVAL_S * interval_scale
    return StepResult(
        streams=played_step.step.streams,
        objective=objective,
        offered_fps=played_step.step.streams * clip.info.frame_rate,
        traffic=traffic,
        shed_percent=shed_percent,
        fewest_keyframes_a_second=min(rates),
        most_keyframes_a_second=max(rates),
        longest_blind_s=longest_interval_s,
        cores=_compute_mean_cores(_select_samples(record.samples, start_s, end_s)),
        accuracy=compute_accuracy(played_step, clip),
        checks=[
            Check(
                what="Latency at p95",
                measured="no result" if p95_ms is None else f"{p95_ms:,.0f} ms",
                limit=f"at most {objective.p95_ms:,g} ms",
                passed=p95_ms is not None and p95_ms <= objective.p95_ms,
            ),
            Check(
                what="Frames shed or lost",
                measured=f"{shed_percent:.3g}%",
                limit=f"at most {objective.max_shed_percent:g}%",
                passed=shed_percent <= objective.max_shed_percent,
            ),
            Check(
                what="Keyframes of the worst stream",
                measured=f"{min(rates):.2f} a second, up to {longest_interval_s:.1f} s apart",
                limit=f"{1 / interval_scale:.2g} a second, at most {max_interval_s:.2g} s apart",
                passed=min(rates) >= min_rate_hz and longest_interval_s <= max_interval_s,
            ),
        ],
    )


def _compute_keyframe_rate_hz(times_s: Sequence[float]) -> float:
    """Return the mean rate between the first and last keyframe. Gaps are checked separately."""
    return (len(times_s) - 1) / (times_s[-1] - times_s[0]) if len(times_s) > 1 else 0


def _list_step_checks(plan: Plan, steps: list[StepResult]) -> Iterator[Check]:
    """A ramp is expected to exceed capacity, so use its highest passing step, or else its first step."""
    if plan.shape == "ramp":
        steps = [step for step in steps if step.passed][-1:] or steps[:1]
    for index, step in enumerate(steps):
        qualifier = f"with {step.streams} stream{'s' if step.streams > 1 else ''}"
        if plan.shape == "burst":
            qualifier = f"{('before', 'during', 'after')[index]} the burst"
        yield from (check.model_copy(update={"what": f"{check.what}, {qualifier}"}) for check in step.checks)


def _count_frames(record: LoadTestRecord, clip: Clip) -> tuple[FrameTotals, Check]:
    counts, unaccounted_count = Counter(dict.fromkeys(FrameTotals.model_fields, 0)), 0
    for log in record.logs.values():
        rows = log.get_rows()
        log_counts = {kind: int(rows[kind].sum()) for kind in FRAME_KINDS}
        delivered_count = clip.count_frames_until(rows["time_s"][-1]) if log.start_utc_s and len(rows) else 0
        unaccounted_count += abs(delivered_count - sum(log_counts.values()))
        counts.update(log_counts, delivered=delivered_count)
    totals = FrameTotals(**counts)
    unfinished_count = sum(log.end is None for log in record.logs.values())
    return totals, Check(
        what="Frames neither analysed nor in a published gap",
        measured=f"{unaccounted_count:,} of {totals.delivered:,}"
        + (f", and {unfinished_count} of the streams did not reach their end" if unfinished_count else ""),
        limit="none",
        passed=not (unaccounted_count or unfinished_count),
    )


def _check_generator_cpu(record: LoadTestRecord) -> Check:
    return Check(
        what="The load generator's own CPU",
        measured=f"{record.cpu_cores:.2f} cores",
        limit=f"at most {_MAX_GENERATOR_CORES} cores",
        passed=record.cpu_cores <= _MAX_GENERATOR_CORES,
    )


def _check_memory_growth(samples: list[ClusterSample]) -> Check:
    """Compare the second quarter of `samples` with the last, since caches fill during the first."""
    sizes_megabytes = [sample.memory_megabytes for sample in samples if sample.memory_megabytes is not None]
    check_name = "Memory of the services" if sizes_megabytes else "Pixels in the frame store"
    sizes_megabytes = sizes_megabytes or [sample.frame_store_megabytes for sample in samples]
    limit = f"grows by at most {_MAX_MEMORY_GROWTH:.0%} and {_MEMORY_TOLERANCE_MEGABYTES} MB"
    if not (quarter := len(sizes_megabytes) // 4):
        return Check(what=check_name, measured="too few readings", limit=limit, passed=False)
    early_megabytes = median(sizes_megabytes[quarter : 2 * quarter])
    late_megabytes = median(sizes_megabytes[-quarter:])
    is_flat = late_megabytes <= early_megabytes * (1 + _MAX_MEMORY_GROWTH) + _MEMORY_TOLERANCE_MEGABYTES
    measured = f"{early_megabytes:,.0f} MB, then {late_megabytes:,.0f} MB"
    return Check(what=check_name, measured=measured, limit=limit, passed=is_flat)


def _compute_mean_cores(samples: list[ClusterSample]) -> float | None:
    """Negative CPU time deltas, which a process restart causes, are excluded."""
    counts = [(sample.time_s, sample.cpu_s) for sample in samples if sample.cpu_s is not None]
    deltas = np.diff(np.reshape(counts, (-1, 2)), axis=0)
    elapsed_s, used_s = deltas[deltas[:, 1] >= 0].sum(axis=0)
    return float(used_s / elapsed_s) if elapsed_s else None


def _select_samples(samples: list[ClusterSample], start_s: float, end_s: float) -> list[ClusterSample]:
    return [sample for sample in samples if start_s <= sample.time_s <= end_s]


def _list_startup_warnings(record: LoadTestRecord) -> list[str]:
    unstarted_count = sum(not log.start_utc_s for log in record.logs.values())
    warning = (
        f"{unstarted_count} of the streams never started. Add ingest replicas, or raise player.max_streams."
    )
    return [warning] if unstarted_count and not record.partial_reason else []
