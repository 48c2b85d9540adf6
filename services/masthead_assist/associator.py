"""Associates a keyframe's measurements with tracklets by distance, size and color.

IoU is not used, because small boxes rarely overlap from one keyframe to the next.
"""

from collections.abc import Sequence

import numpy as np

from masthead_assist.local_search import Match
from masthead_assist.measurements import Measurement, MeasurementKind
from masthead_assist.settings import AssistSettings
from masthead_assist.tracklet import Tracklet
from masthead_shared.frames import color_histogram
from masthead_shared.geometry.assignment import solve_assignment

MAX_SIZE_RATIO = {
    MeasurementKind.DETECTION: 3.0,
    MeasurementKind.WEAK_DETECTION: 2.5,
    MeasurementKind.ANOMALY: 3.0,
}
MIN_ANOMALY_SIMILARITY = 0.35
"""An anomaly has no class and may be foam, so its color histogram must be this similar to the target's."""
WIDE_GATE_FACTOR, MIN_WIDE_GATE_SIMILARITY = 1.6, 0.7
"""A detection with this histogram similarity gets a wider gate, because the template may have drifted."""
WEAK_DETECTION_COST = 0.3
"""Small enough that a weak detection on the target costs less than a strong one on the water beside it."""
TENTATIVE_TRACKLET_COST = 0.5
"""Prevents a tracklet that is not yet established from taking an established tracklet's measurement."""


def associate_measurements(
    tracklets: Sequence[Tracklet],
    matches: dict[int, Match],
    measurements: Sequence[Measurement],
    settings: AssistSettings,
) -> dict[int, Measurement]:
    """Return the associated measurements by tracklet id. Detections are assigned before anomalies."""
    if not tracklets or not measurements:
        return {}
    costs = _compute_costs(tracklets, matches, measurements, settings)
    is_anomaly = np.array([measurement.kind is MeasurementKind.ANOMALY for measurement in measurements])
    associations = {}
    for is_assignable in ~is_anomaly, is_anomaly:
        for row, column in solve_assignment(np.where(is_assignable, costs, np.inf)):
            associations[tracklets[row].id] = measurements[column]
            costs[row] = np.inf
    return associations


def _compute_costs(
    tracklets: Sequence[Tracklet],
    matches: dict[int, Match],
    measurements: Sequence[Measurement],
    settings: AssistSettings,
) -> np.ndarray:
    """Return a cost for each tracklet (row) and measurement (column). A pair that is gated out costs inf."""
    gates = [_compute_gate(tracklet, matches.get(tracklet.id), settings) for tracklet in tracklets]
    gate_centers, gate_radii_px = (np.array(values)[:, None] for values in zip(*gates, strict=True))
    centers, sizes = np.array([measurement.box for measurement in measurements]).T
    distances_px = np.abs(centers - gate_centers)
    # A box that grows to include a swimmer's legs shifts its center although the swimmer is stationary.
    size_changes = sizes - np.array([[tracklet.size] for tracklet in tracklets])
    gate_distances = distances_px / (gate_radii_px + np.abs(size_changes) / 2)
    tracklet_sides = np.array([[tracklet.box.side] for tracklet in tracklets])
    log_size_ratios = np.abs(np.log(np.sqrt(sizes.real * sizes.imag) / tracklet_sides))
    max_log_size_ratios = np.log([MAX_SIZE_RATIO[measurement.kind] for measurement in measurements])
    is_allowed = (gate_distances <= WIDE_GATE_FACTOR) & (log_size_ratios <= max_log_size_ratios)

    costs = np.full(is_allowed.shape, np.inf)
    for row, column in np.argwhere(is_allowed).tolist():
        tracklet, measurement = tracklets[row], measurements[column]
        if gate_distances[row, column] <= 1:
            min_similarity = MIN_ANOMALY_SIMILARITY if measurement.kind is MeasurementKind.ANOMALY else 0
        elif measurement.kind is MeasurementKind.DETECTION:
            min_similarity = MIN_WIDE_GATE_SIMILARITY
        else:
            continue
        similarity = color_histogram.compute_similarity(tracklet.histogram, measurement.histogram)
        if similarity >= min_similarity:
            geometric_cost = distances_px[row, column] / tracklet.side + log_size_ratios[row, column]
            tentative_cost = 0 if tracklet.is_established else TENTATIVE_TRACKLET_COST
            weak_cost = WEAK_DETECTION_COST if measurement.kind is MeasurementKind.WEAK_DETECTION else 0
            costs[row, column] = geometric_cost + 1 - similarity + tentative_cost + weak_cost
    return costs


def _compute_gate(tracklet: Tracklet, match: Match | None, settings: AssistSettings) -> tuple[complex, float]:
    """Return the gate's center and radius. It spans the prediction and `match`, as either may be wrong."""
    radius_px = settings.gate_sides * tracklet.side
    if match:
        return (match.center + tracklet.center) / 2, radius_px + abs(match.center - tracklet.center) / 2
    growth_sides_s = settings.gate_growth_sides_s * (1 if tracklet.hit_count > 1 else 2)
    growth_px = growth_sides_s * tracklet.coast_time_s * tracklet.side
    return tracklet.center, radius_px + growth_px + tracklet.uncertainty_px
