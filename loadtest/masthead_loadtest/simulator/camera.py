"""The camera's trajectory."""

import math

import numpy as np

from masthead_loadtest.simulator.projection import Projection
from masthead_loadtest.simulator.randomness import create_rng
from masthead_loadtest.simulator.scenario import Scenario

FAST_PAN_PERIOD_S = 7.0
FAST_PAN_DURATION_S = 0.9
LOOK_AWAY_TRANSITION_S = 2.5


def smoothstep(progress: float) -> float:
    progress = min(1.0, max(0.0, progress))
    return progress * progress * (3 - 2 * progress)


def compute_water_offset_m(scenario: Scenario, right: float, up: float) -> complex:
    """Convert an offset in image widths and heights to meters from the origin, at the mean heading."""
    offset_m = complex(right * scenario.width, up * scenario.height) / scenario.px_per_m
    return offset_m * complex(np.exp(-1j * math.radians(scenario.heading_deg)))


class CameraPath:
    """Slow drift, fast pans, yaw and residual gimbal jitter, as functions of time."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        rng = create_rng(scenario.seed, "camera")
        # One row each for right, up and yaw, with three sinusoids per row.
        self._drift_hz = rng.uniform(0.02, 0.09, (3, 3))
        self._jitter_hz = rng.uniform(0.6, 3.0, (3, 3))
        self._phases = rng.random((3, 3))

    def compute_projection(self, time_s: float) -> Projection:
        scenario = self._scenario
        drift = np.sin(2 * np.pi * (self._drift_hz * time_s + self._phases)).mean(axis=1)
        jitter = np.sin(2 * np.pi * (self._jitter_hz * time_s + self._phases)).mean(axis=1)
        drift_amplitude = 1.0 if scenario.camera == "pan" else 0.08
        right, up, yaw_deg = drift * drift_amplitude * (0.08, 0.08, 6.0) + jitter * (0.0006, 0.001, 0.04)
        position_m = compute_water_offset_m(scenario, right, up)
        if scenario.camera == "pan":
            position_m += self._compute_pan_offset_m(time_s)
        if scenario.camera == "look-away":
            position_m += self._compute_look_away_offset_m(time_s)
        return Projection(
            position_m=position_m,
            heading_deg=float(scenario.heading_deg + yaw_deg) % 360,
            px_per_m=scenario.px_per_m,
            width=scenario.width,
            height=scenario.height,
            nadir_px=complex(scenario.width, scenario.height) / 2,
        )

    def _compute_pan_offset_m(self, time_s: float) -> complex:
        pan_index, elapsed_s = divmod(time_s, FAST_PAN_PERIOD_S)
        progress = smoothstep((elapsed_s - FAST_PAN_PERIOD_S / 2) / FAST_PAN_DURATION_S)
        return (1 - progress) * self._compute_waypoint_m(
            int(pan_index)
        ) + progress * self._compute_waypoint_m(int(pan_index) + 1)

    def _compute_waypoint_m(self, pan_index: int) -> complex:
        rng = create_rng(self._scenario.seed, "pan", pan_index)
        side = 1 if pan_index % 2 else -1
        return compute_water_offset_m(self._scenario, side * rng.uniform(0.04, 0.1), rng.uniform(-0.07, 0.07))

    def _compute_look_away_offset_m(self, time_s: float) -> complex:
        scenario = self._scenario
        departure_progress = smoothstep((time_s - scenario.away_from_s) / LOOK_AWAY_TRANSITION_S + 1)
        return_progress = smoothstep(
            (time_s - scenario.away_from_s - scenario.away_for_s) / LOOK_AWAY_TRANSITION_S
        )
        return compute_water_offset_m(scenario, 1.25 * (departure_progress - return_progress), 0)
