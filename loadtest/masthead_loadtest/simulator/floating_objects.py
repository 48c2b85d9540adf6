"""Drifting objects: floats, which are a detector class, and odd objects, which are not."""

import numpy as np

from masthead_loadtest.simulator.randomness import choose_item, sample_direction
from masthead_loadtest.simulator.sprite import Canvas, Sprite, create_oval, scale_color
from masthead_loadtest.simulator.swimmers import SAFETY_COLORS

WHITE = (236, 236, 230)
TIMBER_COLORS = ((196, 164, 116), (170, 134, 90), (206, 190, 156))
PAINT_COLORS = ((40, 104, 214), (176, 70, 44), (60, 168, 92), (206, 208, 204), (150, 70, 170))


def draw_float(variant: str, rng: np.random.Generator, px_per_m: float) -> Sprite:
    canvas = Canvas(2.0, px_per_m)
    color = choose_item(rng, SAFETY_COLORS)
    if variant == "ring":
        ring_m = 0.33 * np.exp(2j * np.pi * np.linspace(0, 1, 33))
        canvas.stroke(ring_m, 0.18, scale_color(color, 0.8))
        canvas.stroke(ring_m, 0.11, color)
        for start in range(0, 32, 8):
            canvas.stroke(ring_m[start] * np.array([0.85, 1.15]), 0.08, WHITE)
    elif variant == "rescue-tube":
        canvas.draw_oval(0, rng.uniform(0.8, 1.2), rng.uniform(0.24, 0.4), color, squareness=2.5)
        canvas.stroke([-0.1j, 0.1j], 0.05, scale_color(color, 0.4))
    else:
        diameter_m = rng.uniform(0.7, 1.3)
        canvas.draw_oval(0, diameter_m, diameter_m, choose_item(rng, (color, color, color, WHITE)))
        top_m = sample_direction(rng) * rng.uniform(0, 0.4) * diameter_m
        canvas.stroke([0, top_m], 0.22 * diameter_m, scale_color(color, 0.55))
        canvas.draw_oval(top_m, 0.22 * diameter_m, 0.22 * diameter_m, choose_item(rng, (color, WHITE)))
    canvas.draw_ripple(rng, 0, 0.7)
    return canvas.to_sprite(rng, freeboard_m=0.16)


def draw_odd_object(variant: str, rng: np.random.Generator, px_per_m: float) -> Sprite:
    canvas = Canvas(4.2, px_per_m)
    timber_color, paint_color = choose_item(rng, TIMBER_COLORS), choose_item(rng, PAINT_COLORS)
    if variant == "pallet":
        for x in (-0.55, 0, 0.55):
            canvas.fill(create_oval(x, 0.14, 1.1, squareness=20), scale_color(timber_color, 0.6))
        for y in np.linspace(-0.48, 0.48, 5):
            canvas.fill(
                create_oval(1j * y, 1.3, 0.17, squareness=20),
                scale_color(timber_color, rng.uniform(0.9, 1.1)),
            )
    elif variant == "barrel":
        canvas.draw_oval(0, 1.05, 0.66, paint_color, squareness=6)
        for x in (-0.18, 0.18):
            canvas.stroke([x - 0.3j, x + 0.3j], 0.04, scale_color(paint_color, 0.6))
    elif variant == "container":
        canvas.fill(create_oval(0, 3.0, 2.3, squareness=30), paint_color, opacity=0.55)
        canvas.fill(create_oval(0.3, 2.4, 2.3, squareness=30), paint_color)
        for x in np.linspace(-0.75, 1.35, 8):
            canvas.stroke([x - 1.05j, x + 1.05j], 0.08, scale_color(paint_color, 0.7))
    elif variant == "tarpaulin":
        edge_m = rng.uniform(0.6, 1.1, 9) * np.exp(2j * np.pi * np.arange(9) / 9)
        canvas.fill(edge_m, paint_color, opacity=0.7)
        for _ in range(6):
            fold_m = rng.choice(edge_m, 3, replace=False) * rng.uniform(0.4, 1, 3)
            canvas.fill(fold_m, scale_color(paint_color, rng.uniform(0.75, 1.25)))
    else:
        for _ in range(7):
            plank_m = create_oval(0, rng.uniform(0.6, 1.4), rng.uniform(0.12, 0.35), squareness=8)
            color = choose_item(rng, (timber_color, timber_color, paint_color, WHITE))
            canvas.draw_solid(plank_m * sample_direction(rng) + 0.35 * sample_direction(rng), color)
    canvas.draw_ripple(rng, 0, 1.0)
    return canvas.to_sprite(rng, freeboard_m=0.14)
