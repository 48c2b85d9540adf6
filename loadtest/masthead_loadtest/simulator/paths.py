"""Initial positions and trajectories of targets."""

import cmath
import math

import numpy as np
from numpy.typing import ArrayLike

from masthead_loadtest.simulator.camera import compute_water_offset_m, smoothstep
from masthead_loadtest.simulator.projection import Points
from masthead_loadtest.simulator.randomness import create_rng
from masthead_loadtest.simulator.scenario import Kind, Scenario, Target

FADE_DURATION_S = 0.3

# Per kind: the speed range in m/s, the range of the circular path's radius in m, and the body radius in m.
MOTION_PARAMETERS: dict[Kind, tuple[tuple[float, float], tuple[float, float], float]] = {
    "swimmer": ((0.1, 0.45), (1.5, 3.0), 1.2),
    "boat": ((1.6, 2.8), (6.0, 9.0), 2.5),
    "float": ((0.03, 0.12), (1.0, 2.0), 0.8),
    "unknown": ((0.05, 0.2), (1.0, 2.5), 1.5),
}


def compute_direction(target: Target, time_s: ArrayLike) -> Points:
    """Return the unit vector along the target's course at `time_s`."""
    course = np.radians(target.course_deg + target.turn_deg_s * np.asarray(time_s))
    return np.asarray(1j * np.exp(-1j * course))


def compute_position_m(target: Target, time_s: ArrayLike) -> Points:
    time_s = np.asarray(time_s)
    # The chord of an arc, in a form that also holds for a straight line.
    chord_m = target.speed_m_s * time_s * np.sinc(target.turn_deg_s * time_s / 360)
    lateral_m = target.weave_m * np.sin(2 * np.pi * target.weave_hz * time_s)
    displacement_m = chord_m * compute_direction(target, time_s / 2) + 1j * lateral_m * compute_direction(
        target, time_s
    )
    return np.asarray(complex(target.east_m, target.north_m) + displacement_m)


def compute_opacity(target: Target, time_s: float) -> float:
    """Return 1 on the surface and 0 when submerged. It is exactly 0.5 at `appears_s` and `sinks_s`."""
    fade_in = smoothstep((time_s - target.appears_s) / FADE_DURATION_S + 0.5) if target.appears_s else 1.0
    if target.sinks_s is None:
        return fade_in
    return min(fade_in, smoothstep((target.sinks_s - time_s) / FADE_DURATION_S + 0.5))


def is_present(target: Target, time_s: float) -> bool:
    return target.appears_s <= time_s and (target.sinks_s is None or time_s < target.sinks_s)


def create_targets(scenario: Scenario) -> tuple[Target, ...]:
    """Return `scenario.targets`, or seeded targets on circles in view, disjoint where space permits."""
    if scenario.targets is not None:
        return scenario.targets
    counts = (scenario.swimmers, scenario.boats, scenario.floats, scenario.odd_objects)
    kinds = [kind for kind, count in zip(MOTION_PARAMETERS, counts, strict=True) for _ in range(count)]
    # The circles shrink with a small field of view or many targets.
    short_side_m = min(scenario.width, scenario.height) / scenario.px_per_m
    path_scale = min(1.0, short_side_m / 40) * min(1.0, math.sqrt(10 / max(1, len(kinds))))
    centers_m = np.zeros(len(kinds), complex)
    reserved_radii_m = np.full(len(kinds), -1e9)
    targets: dict[int, Target] = {}
    for index in sorted(range(len(kinds)), key=lambda index: kinds[index] != "boat"):
        rng = create_rng(scenario.seed, "place", index)
        speeds_m_s, radii_m, body_radius_m = MOTION_PARAMETERS[kinds[index]]
        radius_m = rng.uniform(*radii_m) * path_scale
        speed_m_s = rng.uniform(*speeds_m_s) * math.sqrt(path_scale)
        weave_m = 1.0 if index < scenario.weaving else 0.0
        reserved_radius_m = radius_m + body_radius_m + weave_m
        centers_m[index] = _choose_path_center_m(
            scenario, rng, radius_m, centers_m, reserved_radii_m + reserved_radius_m
        )
        reserved_radii_m[index] = reserved_radius_m
        bearing = rng.uniform(0, 2 * math.pi)
        turn_sign = 1 if rng.random() < 0.5 else -1
        start_m = centers_m[index] + 1j * cmath.rect(radius_m, -bearing)
        targets[index] = Target(
            kind=kinds[index],
            east_m=start_m.real,
            north_m=start_m.imag,
            course_deg=(math.degrees(bearing) + 90 * turn_sign) % 360,
            speed_m_s=speed_m_s,
            turn_deg_s=turn_sign * min(90.0, math.degrees(speed_m_s / radius_m)),
            weave_m=weave_m,
        )
    return tuple(targets[index] for index in range(len(kinds)))


def _choose_path_center_m(
    scenario: Scenario,
    rng: np.random.Generator,
    radius_m: float,
    other_centers_m: Points,
    min_distances_m: ArrayLike,
) -> complex:
    """Return the first random center that satisfies `min_distances_m`, or else the closest to doing so."""
    radius_px = radius_m * scenario.px_per_m
    max_offset = 0.38 - radius_px / np.array([scenario.width, scenario.height])
    offsets = rng.uniform(-1, 1, (60, 2)) * max_offset
    candidates_m = np.array([compute_water_offset_m(scenario, right, up) for right, up in offsets])
    clearance_m = (np.abs(candidates_m[:, None] - other_centers_m) - np.asarray(min_distances_m)).min(axis=1)
    return complex(candidates_m[np.argmax(np.minimum(clearance_m, 0))])
