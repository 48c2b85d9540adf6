"""Speed and course over ground, from a constant-velocity Kalman filter with one covariance for both axes."""

import cmath
import math

from masthead_shared.geolocation.uncertainty import RADIUS_SIGMAS
from masthead_shared.v1.position_pb2 import Position
from masthead_shared.v1.state_pb2 import WorldState

JITTER_FRACTION = 0.3
"""The part of a position's error that varies between keyframes. The rest is bias, which adds no velocity."""
INITIAL_SPEED_SIGMA_M_S = 5.0
PROCESS_NOISE_M2_S3, MANEUVER_NOISE_PER_S = 0.002, 0.03
"""Growth rate of the velocity's variance: a constant term, and a coefficient of the squared speed."""
MAX_SPEED_SIGMA_M_S, MAX_SPEED_SIGMA_FRACTION = 0.5, 0.3
"""Speed is published once its standard deviation is below either limit."""
UNRELIABLE_JITTER_FACTOR = 10.0
PROJECTION_ERROR_FRACTION = 0.15
"""Height, lens and heading errors shift a position by this fraction of its displacement in the frame."""


def get_velocity_m_s(world: WorldState) -> complex:
    return complex(world.velocity_east_m_s, world.velocity_north_m_s)


def compute_significant_velocity_m_s(world: WorldState) -> complex:
    """Return the velocity, shrunk toward zero as its magnitude approaches its standard deviation."""
    velocity = get_velocity_m_s(world)
    return velocity * max(1 - 2 * world.velocity_variance / abs(velocity) ** 2, 0) if velocity else 0


def reset_filter(world: WorldState, position: Position) -> None:
    world.Clear()
    world.position_variance = _compute_jitter_m(position) ** 2
    world.velocity_variance = INITIAL_SPEED_SIGMA_M_S**2


def update_filter(
    world: WorldState, position: Position, displacement_m: complex, image_shift_m: float, *, is_reliable: bool
) -> None:
    """Apply the measurement `position`, and set its speed and course if they are significant.

    `displacement_m` is the offset of `position` from `world.position`. `image_shift_m` is the distance that
    the target moved in the frame between the two.
    """
    elapsed_s, velocity = position.time_s - world.position.time_s, get_velocity_m_s(world)
    process_noise = PROCESS_NOISE_M2_S3 + MANEUVER_NOISE_PER_S * abs(velocity) ** 2
    velocity_variance = world.velocity_variance + process_noise * elapsed_s
    covariance = world.covariance + world.velocity_variance * elapsed_s + process_noise * elapsed_s**2 / 2
    position_variance = (
        world.position_variance
        + (2 * world.covariance + world.velocity_variance * elapsed_s) * elapsed_s
        + process_noise * elapsed_s**3 / 3
        + (PROJECTION_ERROR_FRACTION * image_shift_m) ** 2
    )

    innovation_m = displacement_m - complex(world.offset_east_m, world.offset_north_m) - velocity * elapsed_s
    jitter_m = _compute_jitter_m(position) * (1 if is_reliable else UNRELIABLE_JITTER_FACTOR)
    innovation_variance = position_variance + jitter_m**2
    position_gain, velocity_gain = position_variance / innovation_variance, covariance / innovation_variance
    velocity += velocity_gain * innovation_m
    offset_m = (position_gain - 1) * innovation_m
    world.velocity_east_m_s, world.velocity_north_m_s = velocity.real, velocity.imag
    world.offset_east_m, world.offset_north_m = offset_m.real, offset_m.imag
    world.position_variance = (1 - position_gain) * position_variance
    world.covariance = (1 - position_gain) * covariance
    world.velocity_variance = velocity_variance - velocity_gain * covariance

    sigma_m_s = math.sqrt(max(world.velocity_variance, 0))
    if sigma_m_s < max(MAX_SPEED_SIGMA_M_S, MAX_SPEED_SIGMA_FRACTION * abs(velocity)):
        position.speed_m_s = abs(velocity)
        if abs(velocity) > RADIUS_SIGMAS * sigma_m_s:
            position.course_deg = (90 - math.degrees(cmath.phase(velocity))) % 360


def _compute_jitter_m(position: Position) -> float:
    return max(JITTER_FRACTION * position.error_radius_m / RADIUS_SIGMAS, 0.05)
