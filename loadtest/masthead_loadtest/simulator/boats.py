"""Small boats, drawn from above."""

from collections.abc import Callable
from functools import partial

import numpy as np

from masthead_loadtest.simulator.projection import Color, Points
from masthead_loadtest.simulator.randomness import choose_item
from masthead_loadtest.simulator.sprite import Canvas, Sprite, create_oval, scale_color
from masthead_loadtest.simulator.swimmers import (
    CLOTHING_COLORS,
    HAIR_COLORS,
    SAFETY_COLORS,
    SIDE_SIGNS,
    SKIN_COLORS,
)

WHITE_COLORS = ((240, 240, 236), (230, 232, 234), (236, 230, 214))
PAINT_COLORS = ((204, 48, 52), (32, 66, 140), (236, 196, 44), (36, 40, 48), (40, 128, 150), (230, 90, 110))
DECK_COLORS = ((188, 156, 112), (170, 174, 178), (208, 202, 188), (104, 110, 118), (140, 100, 66))
TUBE_COLORS = ((244, 100, 30), (120, 126, 132), (48, 50, 56), (204, 44, 40), (196, 200, 204))
GLASS_COLOR = (30, 44, 56)
ENGINE_COLOR = (34, 34, 38)

# Per variant: the length range in meters, and the ratio of beam to length.
BOAT_DIMENSIONS = {
    "motorboat": ((4.4, 6.2), 0.39),
    "inflatable": ((3.8, 5.8), 0.42),
    "cruiser": ((6.2, 8.0), 0.34),
    "jet-ski": ((2.8, 3.4), 0.37),
    "sailboat": ((5.5, 7.5), 0.31),
    "kayak": ((3.4, 4.4), 0.19),
}


def draw_boat(variant: str, rng: np.random.Generator, px_per_m: float) -> Sprite:
    lengths_m, beam_ratio = BOAT_DIMENSIONS[variant]
    length_m = rng.uniform(*lengths_m)
    beam_m = length_m * beam_ratio * rng.uniform(0.9, 1.1)
    canvas = Canvas(length_m * 1.2 + 1, px_per_m)
    _DRAW_FUNCTIONS[variant](canvas, rng, length_m, beam_m)
    return canvas.to_sprite(rng, freeboard_m=0.06 * length_m)


def _create_hull(length_m: float, beam_m: float, fullness: float, stern: float = 0.85) -> Points:
    """Return the hull polygon, from the port quarter via the bow. Higher `fullness` blunts the bow."""
    length_fraction = np.sin(np.linspace(0, np.pi / 2, 24))
    forward = np.clip((length_fraction - 0.4) / 0.6, 0, 1)
    aft = np.clip((0.4 - length_fraction) / 0.4, 0, 1)
    half_beam = (1 - forward**fullness) ** 0.8 * (1 - (1 - stern) * aft**2) * beam_m / 2
    port = (length_fraction - 0.5) * length_m + 1j * half_beam
    return np.concatenate([port, port[::-1].conjugate()])


def _draw_crew_member(canvas: Canvas, rng: np.random.Generator, seat_m: complex) -> None:
    skin = choose_item(rng, SKIN_COLORS)
    for side in SIDE_SIGNS:
        canvas.stroke([seat_m + 0.2j * side, seat_m + 0.38 + 0.16j * side], 0.1, skin)
    canvas.draw_oval(seat_m, 0.36, 0.54, choose_item(rng, SAFETY_COLORS + CLOTHING_COLORS))
    canvas.draw_oval(seat_m + 0.05, 0.23, 0.2, choose_item(rng, HAIR_COLORS))


def _draw_cockpit(
    canvas: Canvas, rng: np.random.Generator, length_m: float, beam_m: float, color: Color
) -> None:
    """Draw an outboard engine, a bench and up to three people."""
    canvas.draw_oval(
        -0.51 * length_m, 0.65, 0.42, choose_item(rng, (ENGINE_COLOR, ENGINE_COLOR, color)), squareness=2
    )
    canvas.draw_oval(
        -0.36 * length_m, 0.45, 0.58 * beam_m, choose_item(rng, WHITE_COLORS + DECK_COLORS), squareness=5
    )
    for _ in range(rng.integers(4)):
        _draw_crew_member(
            canvas, rng, complex(rng.uniform(-0.3, 0) * length_m, rng.uniform(-0.2, 0.2) * beam_m)
        )


def _draw_motorboat(
    canvas: Canvas, rng: np.random.Generator, length_m: float, beam_m: float, has_cabin: bool
) -> None:
    hull_color = choose_item(rng, WHITE_COLORS if rng.random() < 0.75 else PAINT_COLORS)
    hull_m = _create_hull(length_m, beam_m, rng.uniform(2, 3))
    canvas.fill(hull_m, scale_color(choose_item(rng, (hull_color, choose_item(rng, PAINT_COLORS))), 0.75))
    canvas.fill(hull_m.real * 0.98 + 0.93j * hull_m.imag, hull_color)
    deck_color = choose_item(rng, DECK_COLORS)
    canvas.draw_oval(-0.17 * length_m, 0.55 * length_m, 0.7 * beam_m, deck_color, squareness=6)
    if rng.random() < 0.5:
        canvas.draw_solid(
            0.28 * length_m + _create_hull(0.24 * length_m, 0.5 * beam_m, 1.6, stern=1), deck_color
        )
    else:
        canvas.draw_oval(0.3 * length_m, 0.45, 0.45, GLASS_COLOR, squareness=4)
    windscreen_offsets = np.linspace(-1, 1, 9)
    windscreen_m = (0.15 - 0.07 * windscreen_offsets**2) * length_m + 0.35j * beam_m * windscreen_offsets
    canvas.stroke(windscreen_m, 0.05 * length_m, GLASS_COLOR)
    _draw_cockpit(canvas, rng, length_m, beam_m, hull_color)
    if has_cabin:
        canvas.draw_oval(-0.02 * length_m, 0.36 * length_m, 0.72 * beam_m, GLASS_COLOR, squareness=4)
        canvas.draw_oval(
            -0.04 * length_m, 0.33 * length_m, 0.64 * beam_m, choose_item(rng, WHITE_COLORS), squareness=5
        )
        canvas.draw_oval(-0.06 * length_m, 0.4, 0.4, choose_item(rng, DECK_COLORS))
    elif rng.random() < 0.5:
        canvas.draw_oval(
            -0.08 * length_m, 0.3 * length_m, 0.8 * beam_m, choose_item(rng, PAINT_COLORS), squareness=8
        )


def _draw_inflatable(canvas: Canvas, rng: np.random.Generator, length_m: float, beam_m: float) -> None:
    tube_color, tube_m = choose_item(rng, TUBE_COLORS), 0.22 * beam_m
    hull_m = _create_hull(length_m - tube_m, beam_m - tube_m, 3.2, stern=1)
    canvas.fill(hull_m, scale_color(choose_item(rng, DECK_COLORS), 0.7))
    canvas.stroke(hull_m, tube_m, scale_color(tube_color, 0.7))
    canvas.stroke(hull_m + 0.03j, 0.6 * tube_m, tube_color)
    canvas.draw_oval(
        0.08 * length_m, 0.6, 0.3 * beam_m, choose_item(rng, WHITE_COLORS + TUBE_COLORS), squareness=4
    )
    _draw_cockpit(canvas, rng, length_m, beam_m, tube_color)


def _draw_jet_ski(canvas: Canvas, rng: np.random.Generator, length_m: float, beam_m: float) -> None:
    canvas.draw_solid(_create_hull(length_m, beam_m, 2.4), choose_item(rng, WHITE_COLORS + PAINT_COLORS))
    canvas.draw_solid(
        0.24 * length_m + _create_hull(0.42 * length_m, 0.7 * beam_m, 1.8), choose_item(rng, PAINT_COLORS)
    )
    canvas.draw_oval(-0.17 * length_m, 0.5 * length_m, 0.42 * beam_m, ENGINE_COLOR, squareness=2)
    canvas.stroke([0.1 * length_m - 0.35j, 0.1 * length_m + 0.35j], 0.07, ENGINE_COLOR)
    _draw_crew_member(canvas, rng, -0.04 * length_m)


def _draw_kayak(canvas: Canvas, rng: np.random.Generator, length_m: float, beam_m: float) -> None:
    hull_color = choose_item(rng, SAFETY_COLORS + PAINT_COLORS)
    canvas.draw_solid(_create_hull(length_m, beam_m, 1.9, stern=0.1), hull_color)
    canvas.fill(create_oval(0, 0.95, 0.6 * beam_m), ENGINE_COLOR)
    _draw_crew_member(canvas, rng, -0.15)
    blade_m = complex(rng.uniform(-0.4, 0.4), 0.85)
    canvas.stroke([0.25 - blade_m, 0.25 + blade_m], 0.05, choose_item(rng, WHITE_COLORS + PAINT_COLORS))


def _draw_sailboat(canvas: Canvas, rng: np.random.Generator, length_m: float, beam_m: float) -> None:
    hull_m, white = _create_hull(length_m, beam_m, 1.8, stern=0.7), choose_item(rng, WHITE_COLORS)
    canvas.fill(hull_m, scale_color(white, 0.9))
    canvas.fill(hull_m.real * 0.95 + 0.86j * hull_m.imag, choose_item(rng, DECK_COLORS + WHITE_COLORS))
    canvas.draw_solid(0.06 * length_m + _create_hull(0.42 * length_m, 0.56 * beam_m, 3), white)
    canvas.draw_oval(
        -0.31 * length_m, 0.24 * length_m, 0.48 * beam_m, choose_item(rng, DECK_COLORS), squareness=5
    )
    _draw_crew_member(canvas, rng, -0.36 * length_m)
    length_fraction, boom_angle = np.linspace(0, 1, 10), rng.uniform(-0.5, 0.5)
    camber = np.copysign(0.14, boom_angle) * np.sin(np.pi * length_fraction)
    for tack, foot in ((0.12, 0.45), (0.48, 0.34)):
        sail_m = length_m * (tack + foot * (1j * camber - length_fraction) * np.exp(-1j * boom_angle))
        canvas.fill(sail_m, WHITE_COLORS[0])
        canvas.stroke(sail_m[[0, -1]], 0.09, choose_item(rng, PAINT_COLORS + DECK_COLORS))


_DRAW_FUNCTIONS: dict[str, Callable[[Canvas, np.random.Generator, float, float], None]] = {
    "motorboat": partial(_draw_motorboat, has_cabin=False),
    "cruiser": partial(_draw_motorboat, has_cabin=True),
    "inflatable": _draw_inflatable,
    "jet-ski": _draw_jet_ski,
    "kayak": _draw_kayak,
    "sailboat": _draw_sailboat,
}
