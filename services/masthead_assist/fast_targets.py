"""Three-point initiation, for a target that leaves its gate before its velocity is known.

Such a target starts a new tracklet on every keyframe. Two of those and a measurement that lie on a line at
constant speed are one target. Two points alone would join unrelated objects.
"""

from collections.abc import Sequence

import numpy as np

from masthead_assist.measurements import Measurement
from masthead_assist.tracklet import Tracklet
from masthead_shared.frames import color_histogram

TOLERANCE_SIDES, TOLERANCE_STEP_FRACTION = 0.4, 0.15
MAX_SIZE_RATIO = 2.0
MIN_SIMILARITY = 0.5


def associate_fast_targets(
    tracklets: Sequence[Tracklet], measurements: Sequence[Measurement], max_speed_px_s: float
) -> dict[int, Measurement]:
    """Return new associations by tracklet id, and set those tracklets' velocities and predictions.

    `tracklets` have one hit and no match in this frame. `measurements` have no tracklet.
    """
    if len(tracklets) < 2 or not measurements:
        return {}
    centers = np.array([tracklet.center for tracklet in tracklets])
    ages_s = np.array([tracklet.time_since_update_s for tracklet in tracklets])
    measured_centers = np.array([measurement.box.center for measurement in measurements])
    hypotheses = []
    for tracklet, age_s in zip(tracklets, ages_s.tolist(), strict=True):
        older_indices = np.flatnonzero(ages_s > age_s)
        velocities_px_s = (tracklet.center - centers[older_indices]) / (ages_s[older_indices] - age_s)
        steps_px = velocities_px_s[:, None] * age_s
        tolerances_px = TOLERANCE_SIDES * tracklet.side + TOLERANCE_STEP_FRACTION * np.abs(steps_px)
        errors = np.abs(tracklet.center + steps_px - measured_centers) / tolerances_px
        is_plausible = (errors <= 1) & (np.abs(velocities_px_s) <= max_speed_px_s)[:, None]
        hypotheses += [
            (errors[row, column], tracklet, column)
            for row, column in np.argwhere(is_plausible).tolist()
            if _is_similar(tracklet, measurements[column])
            and _is_similar(tracklets[int(older_indices[row])], measurements[column])
        ]

    associations: dict[int, Measurement] = {}
    used_columns = set()
    for _, tracklet, column in sorted(hypotheses, key=lambda hypothesis: hypothesis[0]):
        if tracklet.id not in associations and column not in used_columns:
            used_columns.add(column)
            associations[tracklet.id] = measurement = measurements[column]
            tracklet.velocity_px_s = (measurement.box.center - tracklet.center) / tracklet.time_since_update_s
            tracklet.center = measurement.box.center
    return associations


def _is_similar(tracklet: Tracklet, measurement: Measurement) -> bool:
    return (
        1 / MAX_SIZE_RATIO <= measurement.box.side / tracklet.box.side <= MAX_SIZE_RATIO
        and color_histogram.compute_similarity(tracklet.histogram, measurement.histogram) >= MIN_SIMILARITY
    )
