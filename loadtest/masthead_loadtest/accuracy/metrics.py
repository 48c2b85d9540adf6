"""Checks the tracking metrics against published values."""

from masthead_evaluation.metrics.tracking import score_tracks
from masthead_evaluation.motchallenge import read_ground_truth, read_tracks
from masthead_evaluation.report.tables import Table, format_number
from masthead_loadtest.accuracy.datasets import DetectorVariant
from masthead_loadtest.data_directory import get_data_path

PUBLISHED = {"TUD-Campus": (0.526462, 0.557659, 0.391397), "TUD-Stadtmitte": (0.564014, 0.644619, 0.397849)}
"""MOTA, IDF1 and HOTA of the tracker output that py-motmetrics ships."""


def measure_section(detectors: list[DetectorVariant]) -> list[Table]:
    rows = []
    for name, published in PUBLISHED.items():
        directory = get_data_path(f"measure-only/mot-metrics/{name}")
        truth = read_ground_truth((directory / "gt.txt").read_bytes())
        if scores := score_tracks(truth, read_tracks((directory / "test.txt").read_bytes())).identity:
            pairs = zip((scores.mota, scores.idf1, scores.hota), published, strict=True)
            rows.append([name, *(format_number(value, 6) for pair in pairs for value in pair)])
    columns = ["Sequence", "MOTA", "Published", "IDF1", "Published", "HOTA", "Published"]
    return [Table("The metrics themselves", columns, rows, "Another tracker's output: no model is involved.")]
