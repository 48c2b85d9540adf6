"""Reproduces the tile paper's Table 1 on high-altitude frames."""

from statistics import geometric_mean, median

from masthead.evaluation.ablations import Ablation
from masthead.evaluation.tile_methods import METHODS, evaluate_tile_methods
from masthead.settings import get_profile_values
from masthead_evaluation.report.tables import Table, build_efficiency_table, format_number
from masthead_loadtest.accuracy.datasets import (
    DEFAULTS,
    TRAINED_ON,
    DetectorVariant,
    read_images,
)

MAX_QUERIES = 20_000

# Sime and Loveland's Table 1, as queries: each object's random baseline over its published efficiency.
# fmt: off
_PAPER_BASELINES = (
    4175, 4175, 10437, 10437, 4175, 4175, 4970, 8028, 10437, 4175, 4175, 4970, 3367, 8028,
    10437, 4175, 4175, 4970, 4014, 10437, 8028, 3367, 4175, 4014, 4014, 10437, 6523,
)
_PAPER_QUERIES = {
    "farpoint_latents": (
        1, 1, 1, 1, 1, 1, 1, 177, 1, 1, 1, 1, 1, 3,
        42, 1, 1, 1, 1, 502, 2, 1, 1, 1, 1, 18, 1,
    ),
    "forest_latents": (
        1, 1, 1, 1, 1, 1, 1, 24, 18, 1, 1, 1, 1, 2,
        439, 1, 1, 1, 1, 38, 1, 1, 1, 1, 1, 618, 1,
    ),
    "farpoint_raw": (
        5493, 331, 144, 4385, 4, 1347, 756, 15147, 3754, 3187, 61, 489, 4550, 5614,
        2284, 628, 7, 308, 508, 6690, 5734, 895, 681, 11, 2973, 2197, 842,
    ),
    "forest_raw": (
        26, 2, 935, 1097, 2, 1, 1, 5537, 3153, 27, 3, 69, 2, 2941,
        8921, 4, 21, 20, 7, 8283, 1876, 1, 182, 85, 12, 4460, 31,
    ),
    "reconstruction": (
        65, 436, 100, 118, 49, 118, 165, 13, 44, 147, 1193, 101, 119, 583,
        1, 2163, 258, 1057, 696, 41, 400, 2053, 859, 763, 170, 1, 21,
    ),
}
# fmt: on


def measure_section(detectors: list[DetectorVariant]) -> list[Table]:
    settings = Ablation("paper", get_profile_values("paper")).apply(DEFAULTS)
    frames = read_images("seadronessee/high")
    evaluation = evaluate_tile_methods(frames[0].path.parent, frames, settings, max_queries=MAX_QUERIES)
    rankings = {variant.name: variant.anomalies for variant in evaluation.variants if variant.anomalies}
    per_frame = evaluate_tile_methods(frames[0].path.parent, frames, settings, max_queries=1, pooled=False)
    first_counts = {
        variant.name: variant.anomalies.found_first for variant in per_frame.variants if variant.anomalies
    }
    rows = []
    for method, name in METHODS.items():
        objects = rankings[name].objects
        measured = [(item.random_queries or 0, item.queries or MAX_QUERIES) for item in objects]
        published = list(zip(_PAPER_BASELINES, _PAPER_QUERIES[method], strict=True))
        first_by_class = [
            f"{sum(item.queries == 1 for item in objects if item.label == label)} of "
            f"{sum(item.label == label for item in objects)}"
            for label in ("boat", "swimmer")
        ]
        paired = [
            cell
            for pair in zip(_summarize_queries(measured), _summarize_queries(published), strict=True)
            for cell in pair
        ]
        rows.append([name, *paired, *first_by_class, f"{first_counts[name]} of {len(objects)}"])
    metrics = ("First query", "Median queries", "Mean efficiency")
    columns = [
        "Method",
        *(text for name in metrics for text in (name, "Paper")),
        "Boats first",
        "Swimmers first",
        "First, frame by frame",
    ]
    note = (
        f"`seadronessee/high`, {TRAINED_ON}: the VAE learned from these frames, without labels. The mean is "
        f"geometric. Farpoint stops at {MAX_QUERIES:,} queries, and an object not reached counts as that."
    )
    return [Table("The tile paper's Table 1", columns, rows, note), build_efficiency_table(rankings)]


def _summarize_queries(baselines_and_queries: list[tuple[float, int]] | list[tuple[int, int]]) -> list[str]:
    queries = [count for _, count in baselines_and_queries]
    efficiency = geometric_mean(baseline / count for baseline, count in baselines_and_queries)
    return [
        f"{queries.count(1)} of {len(queries)}",
        format_number(median(queries), 0),
        format_number(efficiency, 1),
    ]
