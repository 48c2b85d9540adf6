"""The report's plots, as SVG."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from masthead_evaluation.metrics.first_occurrence import OccurrenceScores
from masthead_evaluation.metrics.tracking import TrackScores
from masthead_evaluation.report.variant import Variant
from masthead_shared.datasets.average_precision import DetectionScores

# Okabe and Ito's palette for color-blind readers.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_BACKGROUND_COLOR = "#a9b4c2"
_MAX_CURVES = 7
_MAX_BARS = 15


@dataclass(frozen=True)
class Plot:
    title: str
    svg: bytes


def render_plots(variants: Sequence[Variant], *, compare_methods: bool) -> list[Plot]:
    """With `compare_methods` every variant's anomaly ranking is plotted; otherwise only the first one's."""
    return [render_plot(title, draw) for title, draw in _select_plots(variants, compare_methods)]


def _select_plots(
    variants: Sequence[Variant], compare_methods: bool
) -> Iterator[tuple[str, Callable[[Axes], None]]]:
    baseline = variants[0]
    if baseline.tracks and baseline.tracks.objects:
        yield "The objects that were tracked least", partial(_draw_tracked_fractions, baseline.tracks)
        if baseline.tracks.objects_alerted:
            yield "Time to first alert", partial(_draw_latencies, baseline.tracks)
        if len(variants) > 1:
            yield "HOTA without each part", partial(_draw_ablations, variants)
    rankings = {variant.name: variant.anomalies for variant in variants if variant.anomalies}
    if baseline.anomalies and baseline.anomalies.objects:
        plotted = rankings if compare_methods else {baseline.name: baseline.anomalies}
        yield "Queries before each object's first occurrence", partial(_draw_query_counts, plotted)
        for name, scores in plotted.items():
            yield f"Anomaly scores: {name}", partial(_draw_anomaly_scores, scores)
    if baseline.detections and baseline.detections.overall.objects:
        yield "Precision and recall at an IoU of 0.5", partial(_draw_precision_recall, baseline.detections)
        yield "Detection scores", partial(_draw_detection_scores, baseline.detections)


def render_plot(title: str, draw: Callable[[Axes], None]) -> Plot:
    # Class names must not be parsed as mathtext, and browser fonts cover more scripts than matplotlib's.
    style = matplotlib.rc_context({"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "0"})
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(5.2, 3.4), layout="constrained")
        axes = figure.subplots()
        axes.set_prop_cycle(color=COLORS)
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes)
        if axes.get_legend_handles_labels()[0]:
            figure.legend(loc="outside upper center", ncols=2, frameon=False, fontsize="small")
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return Plot(title, svg.getvalue())


def _draw_tracked_fractions(scores: TrackScores, axes: Axes) -> None:
    worst = sorted(scores.objects, key=lambda item: item.tracked_share)[:_MAX_BARS]
    axes.barh(
        [f"{item.id} {item.label[:20]}" for item in worst], [100 * item.tracked_share for item in worst]
    )
    axes.set(xlabel="Frames tracked (%)", xlim=(0, 100))
    axes.invert_yaxis()


def _draw_latencies(scores: TrackScores, axes: Axes) -> None:
    track_latencies_s = [item.first_track_s for item in scores.objects if item.first_track_s is not None]
    alert_latencies_s = [item.first_alert_s for item in scores.objects if item.first_alert_s is not None]
    end_s = 1.1 * max(1, *track_latencies_s, *alert_latencies_s)
    for label, latencies_s, style in (
        ("has a track", track_latencies_s, "-"),
        ("has an alert", alert_latencies_s, "--"),
    ):
        counts = [*range(len(latencies_s) + 1), len(latencies_s)]
        axes.step([0, *sorted(latencies_s), end_s], counts, style, where="post", label=label)
    axes.set(xlabel="Seconds since the object appeared", ylabel="Objects", xlim=(0, end_s))
    axes.set_ylim(0, 1.05 * len(scores.objects))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_ablations(variants: Sequence[Variant], axes: Axes) -> None:
    runs = [(variant.name, variant.tracks.identity) for variant in variants if variant.tracks]
    hota = {name: 100 * identity.hota for name, identity in runs if identity}
    bars = axes.barh(
        list(hota), list(hota.values()), color=[COLORS[0]] + [_BACKGROUND_COLOR] * (len(hota) - 1)
    )
    axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.set(xlabel="HOTA", xlim=(0, 105))
    axes.invert_yaxis()


def _draw_query_counts(rankings: dict[str, OccurrenceScores], axes: Axes) -> None:
    objects = next(iter(rankings.values())).objects
    numbers = np.arange(1, len(objects) + 1)
    random_queries = np.array([item.random_queries for item in objects], float)
    axes.plot(numbers, random_queries, "_", color="#526172", label="Random baseline")
    for (name, scores), marker in zip(rankings.items(), cycle("os^vD")):
        queries = np.array([item.queries for item in scores.objects], float)
        missed_count = len(objects) - scores.found
        label = f"{name} ({missed_count} missed)" if missed_count else name
        axes.plot(numbers, queries, marker, markersize=4, fillstyle="none", label=label)
    axes.set(xlabel="Object", ylabel="Queries", yscale="log")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    set_plain_log_labels(axes)


def _draw_anomaly_scores(scores: OccurrenceScores, axes: Axes) -> None:
    histogram = scores.water_scores
    axes.stairs(histogram.counts, histogram.edges, fill=True, color=_BACKGROUND_COLOR, label="water")
    labels = sorted({item.label for item in scores.objects})[:_MAX_CURVES]
    for row, (label, color) in enumerate(zip(labels, COLORS, strict=False)):
        best_scores = [
            item.score for item in scores.objects if item.label == label and item.score is not None
        ]
        top = 1 - 0.08 * row
        transform = axes.get_xaxis_transform()
        axes.vlines(
            best_scores, top - 0.07, top, color, transform=transform, linewidth=1, label=f"best of a {label}"
        )
    axes.set(
        xlabel="Score", ylabel="Looks at water", ylim=(0.5, 10 * max(1, *histogram.counts)), yscale="log"
    )
    set_plain_log_labels(axes)


def _draw_precision_recall(scores: DetectionScores, axes: Axes) -> None:
    top_classes = sorted(scores.classes.items(), key=lambda item: -item[1].objects)[:_MAX_CURVES]
    for name, score in top_classes:
        if score.objects:
            recalls = np.linspace(0, 1, len(score.precision_at_recalls))
            axes.step(recalls, score.precision_at_recalls, label=f"AP50 {score.ap50:.2f}: {name}")
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.01), ylim=(0, 1.03))


def _draw_detection_scores(scores: DetectionScores, axes: Axes) -> None:
    score_groups = [scores.true_scores, scores.false_scores]
    axes.hist(score_groups, np.linspace(0, 1, 21).tolist(), label=["on an object of its class", "false"])
    axes.axvline(scores.min_score, color="#526172", linestyle="--", label="threshold")
    axes.set(xlabel="Score", ylabel="Detections", xlim=(0, 1))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))


def set_plain_log_labels(axes: Axes) -> None:
    """Replaces the default labels of a logarithmic y axis, which need mathtext."""
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.yaxis.set_minor_formatter("")
