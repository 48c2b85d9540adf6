"""The sprite of each target as a function of time."""

from collections.abc import Callable
from functools import cache

from masthead_loadtest.simulator.boats import draw_boat
from masthead_loadtest.simulator.cutout_library import CutoutLibrary
from masthead_loadtest.simulator.floating_objects import draw_float, draw_odd_object
from masthead_loadtest.simulator.randomness import create_rng
from masthead_loadtest.simulator.scenario import VARIANTS, Scenario, Target
from masthead_loadtest.simulator.sprite import Sprite
from masthead_loadtest.simulator.swimmers import draw_swimmer

POSES_PER_STROKE = 16

Animation = Callable[[float], Sprite]
"""Maps a time in seconds to the target's life-size sprite."""


def create_animation(
    scenario: Scenario, target: Target, index: int, cutout_library: CutoutLibrary | None
) -> Animation:
    """Unless `target.variant` is set, cutouts or variants are assigned round-robin by `index`."""
    variants = VARIANTS[target.kind]
    variant = target.variant or variants[(scenario.seed + index) % len(variants)]
    px_per_m = scenario.px_per_m * target.scale
    if (
        cutout_library
        and not target.variant
        and (cutout := cutout_library.create_sprite(target.kind, index, px_per_m))
    ):
        return lambda _: cutout
    if target.kind != "swimmer":
        draw = {"boat": draw_boat, "float": draw_float, "unknown": draw_odd_object}[target.kind]
        sprite = draw(variant, create_rng(scenario.seed, "look", index), px_per_m)
        return lambda _: sprite

    @cache
    def draw_pose(pose_index: int) -> Sprite:
        return draw_swimmer(
            variant, create_rng(scenario.seed, "look", index), px_per_m, pose_index / POSES_PER_STROKE
        )

    stroke_rng = create_rng(scenario.seed, "stroke", index)
    stroke_hz, initial_phase = stroke_rng.uniform(0.5, 0.8), stroke_rng.random()
    return lambda time_s: draw_pose(int((initial_phase + time_s * stroke_hz) % 1 * POSES_PER_STROKE))
