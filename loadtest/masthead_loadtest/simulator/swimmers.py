"""People in the water, drawn at one phase of their stroke."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from masthead_loadtest.simulator.projection import Color
from masthead_loadtest.simulator.randomness import choose_item
from masthead_loadtest.simulator.sprite import Canvas, Sprite, create_oval, scale_color

SKIN_COLORS = ((236, 192, 165), (220, 168, 135), (196, 140, 105), (156, 106, 74), (112, 74, 52), (80, 54, 42))
HAIR_COLORS = ((22, 20, 20), (40, 30, 26), (70, 48, 34), (112, 82, 52), (176, 146, 96), (150, 148, 146))
WETSUIT_COLORS = ((18, 19, 24), (28, 30, 38), (22, 32, 58))
CLOTHING_COLORS = (
    (200, 40, 44),
    (36, 76, 170),
    (228, 228, 224),
    (236, 200, 50),
    (40, 44, 54),
    (226, 96, 140),
)
SAFETY_COLORS = ((250, 110, 28), (226, 44, 40), (250, 190, 30), (246, 78, 36))
BOARD_COLORS = (
    (238, 236, 228),
    (232, 226, 200),
    (90, 180, 220),
    (240, 208, 70),
    (226, 84, 60),
    (120, 206, 180),
)
HIGHLIGHT_COLOR = (170, 176, 180)
SIDE_SIGNS = (1, -1)


@dataclass(frozen=True)
class Person:
    skin: Color
    hair: Color
    top: Color
    shorts: Color
    limbs: Color
    jacket: Color
    board: Color
    board_length_m: float
    submerged_opacity: float
    """Opacity of a submerged limb."""
    lean: float
    """How far the legs trail while upright, from 0 to 1."""


def _sample_person(rng: np.random.Generator) -> Person:
    skin, suit = choose_item(rng, SKIN_COLORS), choose_item(rng, WETSUIT_COLORS)
    has_wetsuit = rng.random() < 0.45
    return Person(
        skin=skin,
        hair=choose_item(rng, HAIR_COLORS if rng.random() < 0.8 else CLOTHING_COLORS),
        top=suit if has_wetsuit else choose_item(rng, (skin, choose_item(rng, CLOTHING_COLORS))),
        shorts=suit if has_wetsuit else choose_item(rng, CLOTHING_COLORS),
        limbs=suit if has_wetsuit else skin,
        jacket=choose_item(rng, SAFETY_COLORS),
        board=choose_item(rng, BOARD_COLORS),
        board_length_m=rng.uniform(1.8, 2.5),
        submerged_opacity=rng.uniform(0.5, 0.75),
        lean=rng.random(),
    )


def draw_swimmer(variant: str, rng: np.random.Generator, px_per_m: float, phase: float) -> Sprite:
    """`phase` runs from 0 to 1 over a stroke. Equal `rng` states draw the same person."""
    person = _sample_person(rng)
    canvas = Canvas(3.0, px_per_m)
    phase_rad = 2 * math.pi * phase
    spray_rng = np.random.default_rng([int(rng.integers(2**32)), round(phase * 1000)])
    if variant.startswith("board"):
        canvas.draw_oval(0, person.board_length_m, 0.58, person.board, squareness=1.15)
    if variant in ("crawl", "floating", "board-lying"):
        _draw_lying_pose(canvas, person, variant, phase_rad, spray_rng)
    else:
        _draw_upright_pose(canvas, person, variant, phase_rad, spray_rng)
    return canvas.to_sprite(rng, freeboard_m=0.08)


def _compute_limb_joints(
    root_m: complex, length_m: float, angle: float, bend: float, side: int
) -> list[complex]:
    """Return the root, middle and end joint of a left limb, mirrored if `side` is -1."""
    joint_m = root_m + cmath.rect(length_m / 2, angle)
    end_m = joint_m + cmath.rect(length_m / 2, angle + bend)
    return [complex(point.real, side * point.imag) for point in (root_m, joint_m, end_m)]


def _draw_arm(canvas: Canvas, person: Person, joints_m: list[complex], opacity: float) -> None:
    canvas.stroke(joints_m, 0.1, person.limbs, opacity)
    canvas.fill(create_oval(joints_m[-1], 0.12, 0.11), person.skin, opacity)


def _draw_head(canvas: Canvas, person: Person, center_m: complex, face_offset_m: float) -> None:
    canvas.draw_oval(center_m, 0.26, 0.22, person.hair)
    canvas.fill(create_oval(center_m + face_offset_m, 0.14, 0.17), person.skin)
    canvas.fill(create_oval(center_m - 0.04 + 0.04j, 0.05, 0.05), HIGHLIGHT_COLOR)


def _draw_lying_pose(
    canvas: Canvas, person: Person, variant: str, phase_rad: float, spray_rng: np.random.Generator
) -> None:
    is_floating = variant == "floating"
    leg_opacity = 1.0 if variant == "board-lying" else person.submerged_opacity
    for side in SIDE_SIGNS:
        kick = math.sin(phase_rad if is_floating else 2 * phase_rad + side)
        spread = 0.25 + 0.12 * kick if is_floating else 0.06 + 0.07 * kick
        leg_m = _compute_limb_joints(-0.1 + 0.09j, 0.74, math.pi - spread, 0.15, side)
        canvas.stroke(leg_m, 0.11, person.limbs, leg_opacity * 0.8)
        canvas.stroke(leg_m[:2], 0.16, person.limbs, leg_opacity)
    canvas.fill(create_oval(-0.06, 0.32, 0.36, squareness=1.5), person.shorts, min(1.0, leg_opacity + 0.15))
    if variant != "board-lying":
        canvas.refract(phase_rad)
    canvas.fill(create_oval(0.25, 0.56, 0.42, squareness=1.6), person.top, min(1.0, leg_opacity + 0.3))
    for side in SIDE_SIGNS:
        stroke_angle = phase_rad + side * math.pi / 2
        if is_floating:
            arm_m = _compute_limb_joints(0.43 + 0.19j, 0.56, 1.7 + 0.4 * math.sin(phase_rad), -0.4, side)
            _draw_arm(canvas, person, arm_m, leg_opacity)
            continue
        is_recovering = math.sin(stroke_angle) < 0
        arm_m = _compute_limb_joints(
            0.43 + 0.19j, 0.46 + 0.1 * math.cos(stroke_angle), 1.4 - 1.15 * math.cos(stroke_angle), -0.5, side
        )
        _draw_arm(canvas, person, arm_m, 1.0 if is_recovering else person.submerged_opacity)
        canvas.draw_splash(
            spray_rng, arm_m[-1], 0.16, drop_count=round(10 * max(0.0, math.cos(stroke_angle)))
        )
    _draw_head(canvas, person, 0.64, face_offset_m=-0.02 if is_floating else 0.08)
    if variant == "crawl":
        canvas.draw_splash(spray_rng, -0.85, 0.26, drop_count=round(8 + 30 * person.lean))
    canvas.draw_ripple(spray_rng, 0.35, 0.7)


def _draw_upright_pose(
    canvas: Canvas, person: Person, variant: str, phase_rad: float, spray_rng: np.random.Generator
) -> None:
    is_seated, is_submerged = variant == "board-sitting", variant == "head-only"
    opacity = 0.55 * person.submerged_opacity if is_submerged else person.submerged_opacity
    for side in SIDE_SIGNS:
        kick = math.sin(phase_rad + side * math.pi / 2)
        if is_seated:
            canvas.stroke(
                _compute_limb_joints(0.1j, 0.55, 0.7, 0.5 + 0.3 * kick, side), 0.15, person.limbs, 0.9
            )
        else:
            leg_m = _compute_limb_joints(
                -0.15 + 0.08j, 0.3 + 0.35 * person.lean, 2.6 + 0.25 * kick, 0.7, side
            )
            canvas.stroke(leg_m, 0.14, person.limbs, opacity * 0.6)
    canvas.fill(create_oval(-0.08, 0.42, 0.38), person.top, min(1.0, opacity + 0.1))
    for side in SIDE_SIGNS:
        sweep = math.sin(phase_rad + side * person.lean)
        arm_m = _compute_limb_joints(
            0.08 + 0.19j, 0.36 if is_seated or is_submerged else 0.48, 1.15 + 0.45 * sweep, -0.8, side
        )
        _draw_arm(canvas, person, arm_m, 1.0 if is_seated else min(1.0, opacity + 0.1))
        if not (is_seated or is_submerged):
            canvas.draw_splash(
                spray_rng, arm_m[-1], 0.14, drop_count=round(9 * person.lean * max(0.0, sweep))
            )
    if not is_seated:
        canvas.refract(phase_rad)
    canvas.fill(create_oval(0.05, 0.28, 0.5), person.top, opacity + 0.1 if is_submerged else 1.0)
    if variant == "life-jacket":
        canvas.draw_oval(0.02, 0.56 + 0.2 * person.lean, 0.52, person.jacket, squareness=1.7)
        canvas.stroke([-0.35 * person.lean - 0.2, 0.1], 0.04, scale_color(person.jacket, 0.35))
    _draw_head(canvas, person, 0.12, face_offset_m=0.08)
    canvas.draw_ripple(spray_rng, 0.05, 0.42 + 0.05 * phase_rad)
