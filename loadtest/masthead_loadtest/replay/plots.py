"""The plots of a load test's report."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from masthead_evaluation.report.plots import COLORS, Plot, render_plot, set_plain_log_labels
from masthead_loadtest.replay.results import LoadTestResults
from masthead_shared.service_names import STAGES

_BLUE, _RED, _GREEN, _PINK, _ORANGE = COLORS[:5]
_GRAY, _SETTLING_COLOR = "#526172", "#eef1f5"
_MIN_PLOTTED_LATENCY_MS = 10
DrawFunction = Callable[[LoadTestResults, Axes], None]


def render_plots(results: LoadTestResults) -> list[Plot]:
    return [render_plot(title, partial(draw, results)) for title, draw in _list_plots(results)]


def _list_plots(results: LoadTestResults) -> Iterator[tuple[str, DrawFunction]]:
    if not (results.moments and any(interval.analysed_fps for interval in results.traffic)):
        return
    time_series: dict[str, DrawFunction] = {
        "Frames": _draw_frame_rates,
        "Latency": _draw_latency,
        "Lag": _draw_lag,
        "Memory": _draw_memory,
        **({"Replicas": _draw_replicas} if any(sample.replicas for sample in results.moments) else {}),
    }
    for title, draw in time_series.items():
        yield title, partial(_draw_time_series, draw)
    if results.shape == "ramp" and len(results.steps) > 1:
        yield "Latency by the number of streams", _draw_latency_by_stream_count


def _draw_time_series(draw: DrawFunction, results: LoadTestResults, axes: Axes) -> None:
    """Call `draw`, and shade the intervals in which streams were being added or were settling."""
    draw(results, axes)
    start_s = 0.0
    for step in results.steps:
        axes.axvspan(start_s, step.traffic.start_s, color=_SETTLING_COLOR, linewidth=0, zorder=0)
        start_s = step.traffic.end_s
    axes.set(xlabel="Seconds (grey: settling, not evaluated)", xlim=(0, start_s))
    if axes.get_yscale() == "linear":
        axes.set_ylim(0, max(1.08 * axes.dataLim.ymax, 1))


def _draw_frame_rates(results: LoadTestResults, axes: Axes) -> None:
    edges_s = [0, *(interval.end_s for interval in results.traffic)]
    lower_fps = np.zeros(len(results.traffic))
    for kind, color in ("analysed", _BLUE), ("shed", _ORANGE), ("lost", _RED):
        upper_fps = lower_fps + [getattr(interval, f"{kind}_fps") for interval in results.traffic]
        if (upper_fps > lower_fps).any():
            axes.stairs(upper_fps, edges_s, baseline=lower_fps, fill=True, color=color, label=kind)
        lower_fps = upper_fps
    offered = [sample.streams * results.frame_rate for sample in results.moments]
    axes.step(_list_sample_times_s(results), offered, color="black", linewidth=1, label="offered")
    axes.set(ylabel="Frames per second")
    rate = results.frame_rate
    streams = axes.secondary_yaxis("right", functions=(lambda fps: fps / rate, lambda count: count * rate))  # type: ignore[operator]
    streams.set_ylabel("Streams")
    streams.yaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_latency(results: LoadTestResults, axes: Axes) -> None:
    midpoints_s = [(interval.start_s + interval.end_s) / 2 for interval in results.traffic]
    for field, label, color in (
        ("latency_p95_ms", "p95", _RED),
        ("latency_p50_ms", "median", _BLUE),
        ("ingest_p95_ms", "p95 of ingest alone", _GREEN),
    ):
        latencies_ms = np.array([getattr(interval, field) for interval in results.traffic], float)
        axes.plot(
            midpoints_s,
            latencies_ms.clip(_MIN_PLOTTED_LATENCY_MS),
            ".-",
            color=color,
            markersize=3,
            label=label,
        )
    spans_s = np.array([(step.traffic.start_s, step.traffic.end_s) for step in results.steps]).T
    limits_ms = [step.objective.p95_ms for step in results.steps]
    axes.hlines(limits_ms, spans_s[0], spans_s[1], color=_GRAY, linestyles="--", label="objective")
    _set_latency_axis(axes)


def _draw_latency_by_stream_count(results: LoadTestResults, axes: Axes) -> None:
    streams = np.array([step.streams for step in results.steps])
    p95_ms = np.array([step.traffic.latency_p95_ms for step in results.steps], float)
    passed = np.array([step.passed for step in results.steps])
    axes.plot(streams, p95_ms, color=_GRAY, linewidth=1)
    axes.plot(streams[passed], p95_ms[passed], "o", color=_GREEN, label="p95, objective met")
    axes.plot(streams[~passed], p95_ms[~passed], "X", color=_RED, markersize=8, label="p95, objective missed")
    axes.axhline(results.steps[0].objective.p95_ms, color=_GRAY, linestyle="--", label="objective")
    axes.set(xlabel="Streams")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _set_latency_axis(axes)


def _draw_lag(results: LoadTestResults, axes: Axes) -> None:
    waiting = [[sample.waiting_segments.get(stage, 0) for sample in results.moments] for stage in STAGES]
    axes.stackplot(_list_sample_times_s(results), waiting, labels=STAGES, colors=COLORS, linewidth=0)
    axes.set(ylabel="Segments queued or in progress")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_memory(results: LoadTestResults, axes: Axes) -> None:
    services = np.array([sample.memory_megabytes for sample in results.moments], float)
    if not np.isnan(services).all():
        axes.plot(_list_sample_times_s(results), services, color=_PINK, label="services")
    frame_store_megabytes = [sample.frame_store_megabytes for sample in results.moments]
    axes.plot(
        _list_sample_times_s(results), frame_store_megabytes, color=_GREEN, label="pixels in the frame store"
    )
    axes.set(ylabel="MB")


def _draw_replicas(results: LoadTestResults, axes: Axes) -> None:
    """Services with identical replica histories use one line, since their lines would overlap."""
    samples = [sample for sample in results.moments if sample.replicas]
    services_by_history: defaultdict[tuple[tuple[int, int], ...], list[str]] = defaultdict(list)
    for service in sorted({service for sample in samples for service in sample.replicas}):
        counts = (
            (sample.replicas.get(service, 0), sample.replicas_wanted.get(service, 0)) for sample in samples
        )
        services_by_history[tuple(counts)].append(service)
    times_s = [sample.time_s for sample in samples]
    for history, services in services_by_history.items():
        ready, desired = np.array(history).T
        label = ", ".join(services) if len(services) < 3 else f"{services[0]} and {len(services) - 1} more"
        (line,) = axes.step(times_s, ready, where="post", label=label)
        axes.step(times_s, desired, ":", where="post", color=line.get_color())
    axes.set(ylabel="Ready (dotted: desired)")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))


def _set_latency_axis(axes: Axes) -> None:
    low, high = axes.dataLim.ymin / 1.2, axes.dataLim.ymax * 1.5
    axes.set(ylabel="ms from camera to tracks", yscale="log", ylim=(low, max(high, 2 * low)))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    set_plain_log_labels(axes)


def _list_sample_times_s(results: LoadTestResults) -> list[float]:
    return [sample.time_s for sample in results.moments]
