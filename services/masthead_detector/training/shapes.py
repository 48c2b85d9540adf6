"""Random 3D models of people, vessels, buoys and flotsam, which cover views that the labeled images lack."""

import colorsys
import multiprocessing
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.random import Generator

from masthead_detector.training.cutout_augmentation import sample_paint, sample_skin
from masthead_detector.training.photometric import sample_log_uniform
from masthead_detector.training.ray_casting import (
    CUBOID,
    CYLINDER,
    Appearance,
    Solid,
    Vector,
    create_rod,
    create_rotation,
    create_solid,
    render_solids,
)
from masthead_detector.training.settings import ShapeKind
from masthead_shared.datasets.cutouts import Cutout

VIEW_GROUP_SIZE = 6
"""Consecutive shapes of a kind share one camera in groups of this size, so that they can form a row."""
_MIN_NADIR_ELEVATION_DEG = 65

type Model = tuple[list[Solid], Appearance]


@dataclass(frozen=True)
class RenderedShape:
    cutout: Cutout
    is_upright: bool
    """Whether the view is oblique, so that the cut-out must not be rotated."""


@cache
def render_shapes(kind: ShapeKind, count: int, worker_count: int) -> list[RenderedShape]:
    """Returns `count` shapes, which depend only on `kind` and their index."""
    arguments = [(kind, index) for index in range(count)]
    if not worker_count:
        return [_render_shape(*each) for each in arguments]
    with multiprocessing.get_context("fork").Pool(worker_count) as pool:
        return pool.starmap(_render_shape, arguments)


def _render_shape(kind: ShapeKind, index: int) -> RenderedShape:
    kind_index = list(_BUILDERS).index(kind)
    group_random = np.random.default_rng((kind_index, index // VIEW_GROUP_SIZE, 0))
    elevation_deg = (
        group_random.uniform(65, 90) if group_random.random() < 0.35 else group_random.uniform(6, 60)
    )
    appearance = Appearance(elevation_deg, azimuth_deg=group_random.uniform(0, 360))
    random = np.random.default_rng((kind_index, index, 1))
    cutout = render_solids(*_BUILDERS[kind](appearance, random), random)
    return RenderedShape(cutout, elevation_deg < _MIN_NADIR_ELEVATION_DEG)


def _sample_color(random: Generator, hues: tuple[float, float], saturation: float, value: float) -> Vector:
    hsv = (random.uniform(*hues) % 1, saturation * random.uniform(0.7, 1), value * random.uniform(0.7, 1))
    return np.multiply(255, colorsys.hsv_to_rgb(*hsv))


def _sample_white(random: Generator) -> Vector:
    return random.uniform(215, 255) - random.uniform(0, 12, 3)


def _sample_dark(random: Generator) -> Vector:
    return random.uniform(10, 50) + random.uniform(0, 14, 3)


def _build_body(random: Generator, is_seated: bool = False) -> list[Solid]:
    """Returns an upright person who faces +x, with the shoulders at z = 0 and the feet at z = -1.45."""
    skin = sample_skin(random)
    shorts = sample_paint(random) if random.random() < 0.6 else _sample_dark(random)
    shirt = arms = legs = skin
    if (outfit := random.random()) < 0.18:
        shirt = arms = legs = shorts = _sample_dark(random)
    elif outfit < 0.42:
        shirt = sample_paint(random)
        arms, legs = (shirt if random.random() < 0.5 else skin), (shorts if random.random() < 0.4 else skin)
    hair = _sample_color(random, (0.02, 0.11), 0.5, sample_log_uniform(random, 0.08, 0.5))
    if random.random() < 0.18:
        hair = skin if random.random() < 0.3 else sample_paint(random)
    girth = random.uniform(0.9, 1.3)
    head = [
        create_solid((0.01, 0, 0.18), (0.1, 0.082, 0.118), skin),
        create_solid((-0.018, 0, 0.208), (0.106, 0.092, random.uniform(0.1, 0.125)), hair),
        create_solid((0.082, 0, 0.195), (0.025, 0.058, 0.014), 0.55 * skin),
    ]
    head_rotation = create_rotation(2, random.normal(0, 30))
    torso = create_solid((0, 0, -0.26), (0.125 * girth, 0.185 * girth, 0.36), shirt)
    solids = [
        *(solid.transform(head_rotation) for solid in head),
        create_rod((0, 0, 0), (0, 0, 0.12), 0.055, skin),
        create_rod((0, -0.17, -0.03), (0, 0.17, -0.03), 0.08 * girth, shirt),
        replace(torso, band=(0.1, 0.5, shorts)) if random.random() < 0.25 else torso,
        create_solid((0, 0, -0.6), (0.13 * girth, 0.18 * girth, 0.18), shorts),
    ]
    for side in (-1, 1):
        joint, direction = (
            np.array([0, 0.2 * side, -0.03]),
            random.normal((0.4, 0.6 * side, -0.2), (0.5, 0.4, 0.8)),
        )
        for length_m, radius_m, color in (
            (0.3, 0.052, arms),
            (0.36, 0.042, arms if random.random() < 0.7 else skin),
        ):
            direction /= np.linalg.norm(direction)
            solids.append(create_rod(joint, joint := joint + length_m * direction, radius_m * girth, color))
            direction += random.normal((0.3, -0.2 * side, 0.1), 0.45)
        joint = np.array([0, 0.09 * side, -0.64])
        direction = random.normal((1, 0.25 * side, -0.1) if is_seated else (0.1, 0.15 * side, -1), 0.2)
        for length_m, radius_m in ((0.42, 0.082), (0.44, 0.056)):
            direction /= np.linalg.norm(direction)
            solids.append(create_rod(joint, joint := joint + length_m * direction, radius_m * girth, legs))
            direction += random.normal((-0.25, 0, -0.2), 0.25)
    if random.random() < 0.17:
        jacket = _sample_color(random, (-0.03, 0.16), 1, 1.15).clip(0, 255)
        solids.append(create_rod((0, -0.12, -0.36), (0, -0.12, 0.02), 0.16, jacket))
        solids.append(create_rod((0, 0.12, -0.36), (0, 0.12, 0.02), 0.16, jacket))
    return solids


def _build_ring(radius_m: float, colors: tuple[Vector, Vector]) -> list[Solid]:
    angles = np.linspace(0, 2 * np.pi, 13)
    points = radius_m * np.column_stack([np.cos(angles), np.sin(angles), np.full(13, 0.1)])
    return [
        create_rod(points[index], points[index + 1], 0.3 * radius_m, colors[index % 3 == 0])
        for index in range(12)
    ]


def _build_board(random: Generator, length_m: float) -> list[Solid]:
    color = _sample_white(random) if random.random() < 0.5 else sample_paint(random)
    beam_m = length_m * random.uniform(0.11, 0.15)
    return [
        create_solid((0, 0, 0.02), (length_m / 2, beam_m, 0.05), color, CYLINDER),
        create_solid(
            (-0.1, 0, 0.03),
            (length_m * 0.3, beam_m * 0.7, 0.05),
            (color + sample_paint(random)) / 2,
            CYLINDER,
        ),
    ]


def _build_person(appearance: Appearance, random: Generator) -> Model:
    pose = random.choice(["head", "wading", "swimming", "board", "ring"], p=(0.3, 0.2, 0.34, 0.13, 0.03))
    is_seated = pose == "board" and random.random() < 0.45
    pitch_deg, shoulder_height_m, props = random.normal(8, 12), random.uniform(-0.14, 0.1), []
    visibility_m = sample_log_uniform(random, 0.08, 1.2)
    if pose == "head":
        visibility_m = sample_log_uniform(random, 0.03, 0.5)
    elif pose == "wading":
        shoulder_height_m = random.uniform(0.1, 0.9)
    elif pose == "swimming":
        pitch_deg = random.choice((-1, 1, 1)) * random.uniform(55, 92)
        shoulder_height_m, visibility_m = random.uniform(-0.06, 0.05), sample_log_uniform(random, 0.15, 1.5)
    elif pose == "ring":
        shoulder_height_m, props = 0.2, _build_ring(0.36, (sample_paint(random), sample_paint(random)))
    else:
        props = _build_board(random, random.uniform(1.5, 3.1))
        if is_seated:
            shoulder_height_m = 0.75
        else:
            pitch_deg, shoulder_height_m = (85, 0.24) if random.random() < 0.75 else (5, 1.5)
    offset = (0.5 * (pose == "board" and pitch_deg > 60), 0, shoulder_height_m)
    body = [
        solid.transform(create_rotation(1, pitch_deg), offset) for solid in _build_body(random, is_seated)
    ]
    return body + props, replace(
        appearance,
        azimuth_deg=appearance.azimuth_deg + random.normal(0, 20),
        visibility_m=visibility_m,
        foam_probability=0.45,
        min_box_m=0.42,
    )


def _build_hull(
    random: Generator, length_m: float, beam_m: float, freeboard_m: float, color: Vector
) -> list[Solid]:
    """Returns a hull with a transom, and its deck. The hull spans x from -length_m / 2 to length_m / 2."""
    stern = random.uniform(0.25, 0.65)
    radius_m = length_m / (1 + stern)
    center = (length_m / 2 - radius_m, 0, freeboard_m)
    hull = replace(
        create_solid(center, (radius_m, beam_m / 2, 2.2 * freeboard_m), color),
        low=np.array([-stern, -1, -0.5]),
        high=np.array([1, 1, 0], float),
        band=(random.uniform(-0.6, -0.3), random.uniform(-0.38, -0.2), 0.4 * sample_paint(random)),
    )
    deck_colors = (
        _sample_white(random) * 0.9,
        _sample_color(random, (0.06, 0.11), 0.4, 0.8),
        sample_paint(random),
    )
    deck_radii = (0.93 * radius_m, 0.42 * beam_m, 0.03 * freeboard_m)
    deck = create_solid(center, deck_radii, deck_colors[random.choice(3, p=(0.5, 0.25, 0.25))], CYLINDER)
    return [hull, replace(deck, low=np.array([-stern, -1, -1]))]


def _build_superstructure(
    random: Generator, radii: Vector, x_m: float, z_m: float, deck_count: int
) -> list[Solid]:
    solids, color, windows = [], _sample_white(random), _sample_dark(random) * random.uniform(1, 2)
    for _ in range(deck_count):
        is_rounded = random.random() < 0.6
        tier = create_solid((x_m, 0, z_m + radii[2]), radii, color, CYLINDER if is_rounded else CUBOID)
        band = (random.uniform(-0.4, 0.1), random.uniform(0.5, 0.8), windows)
        solids.append(replace(tier, low=np.array([-0.65 if is_rounded else -1, -1, -1]), band=band))
        x_m, z_m = x_m - radii[0] * random.uniform(-0.05, 0.2), z_m + 2 * radii[2]
        radii = radii * (random.uniform(0.6, 0.9), random.uniform(0.8, 0.98), 1)
    top_color = sample_paint(random) if random.random() < 0.5 else color
    top_radii = (
        radii[0] * random.uniform(0.15, 0.6),
        radii[1] * random.uniform(0.4, 1),
        radii[2] * random.uniform(0.2, 1),
    )
    solids.append(create_solid((x_m, 0, z_m + top_radii[2]), top_radii, top_color, CUBOID))
    solids.append(
        create_rod(
            (x_m, 0, z_m), (x_m - 0.2, 0, z_m + radii[2] * random.uniform(2, 5)), 0.12 * radii[2], color
        )
    )
    return solids


def _build_vessel(appearance: Appearance, random: Generator) -> Model:
    style = random.choice(["yacht", "sailboat", "ferry", "freighter", "open"], p=(0.36, 0.2, 0.12, 0.12, 0.2))
    length_m = {"yacht": 16, "sailboat": 11, "ferry": 60, "freighter": 90, "open": 5}[style] * random.uniform(
        0.7, 1.3
    )
    beam_m = length_m / random.uniform(*((4, 6.5) if length_m > 30 else (2.5, 4.2)))
    freeboard_m = length_m * random.uniform(0.05, 0.1) * (0.75 if length_m > 30 else 1)
    is_white = random.random() < (0.15 if style == "freighter" else 0.7)
    solids = _build_hull(
        random, length_m, beam_m, freeboard_m, _sample_white(random) if is_white else sample_paint(random)
    )
    for _ in range(random.integers(3, 12)):  # hatches, seats and cargo
        center = (length_m * random.uniform(-0.44, 0.28), beam_m * random.uniform(-0.2, 0.2), freeboard_m)
        radii = random.uniform(0.25, 1, 3) * (
            0.07 * length_m,
            0.2 * beam_m,
            freeboard_m * (1 if style == "freighter" else 0.4),
        )
        colors = (sample_paint(random), _sample_dark(random), _sample_white(random))
        solids.append(create_solid(center, radii, colors[random.integers(3)], CUBOID))
    size = np.array([length_m, beam_m, length_m])
    if style == "yacht":
        radii = size * (random.uniform(0.22, 0.36), 0.4, random.uniform(0.028, 0.05))
        solids += _build_superstructure(
            random, radii, -0.1 * length_m, freeboard_m, int(random.integers(1, 4))
        )
    elif style == "ferry":
        radii = size * (random.uniform(0.3, 0.4), 0.45, 0.02)
        solids += _build_superstructure(
            random, radii, -0.1 * length_m, freeboard_m, int(random.integers(2, 5))
        )
    elif style == "freighter":
        solids += _build_superstructure(random, size * (0.08, 0.42, 0.015), -0.38 * length_m, freeboard_m, 4)
    elif style == "sailboat":
        solids += _build_superstructure(random, size * (0.22, 0.3, 0.022), 0, freeboard_m, 1)
        mast_m, boom_m = length_m * random.uniform(0.8, 1.25), freeboard_m + 1.3
        solids.append(
            create_rod((0.8, 0, 0), (0.8, 0, mast_m), 0.12, _sample_white(random) * random.uniform(0.5, 1))
        )
        solids.append(create_rod((0.8, 0, boom_m), (-0.35 * length_m, 0, boom_m), 0.25, sample_paint(random)))
        if random.random() < 0.35:
            sail = create_solid(
                (0, 0, boom_m), (0.42 * length_m, 0.3, mast_m - boom_m), _sample_white(random)
            )
            sail = replace(sail, low=np.array([-1, -1, 0], float), high=np.array([0, 1, 1], float))
            solids.append(sail.transform(create_rotation(2, random.normal(0, 25)), (0.8, 0, 0)))
    else:
        solids.append(create_solid((-length_m / 2, 0, freeboard_m), (0.25, 0.18, 0.3), _sample_dark(random)))
        for _ in range(random.integers(0, 3)):
            offset = (length_m * random.uniform(-0.35, 0.2), random.uniform(-0.3, 0.3), freeboard_m + 0.55)
            solids += [solid.transform(np.eye(3), offset) for solid in _build_body(random, is_seated=True)]
    return solids, replace(appearance, azimuth_deg=appearance.azimuth_deg + random.normal(0, 3))


def _build_float(appearance: Appearance, random: Generator) -> Model:
    hues = ((-0.02, 0.09), (0.11, 0.17), (0.33, 0.45))[random.choice(3, p=(0.55, 0.27, 0.18))]
    color = _sample_color(random, hues, 1, 1)
    style = random.choice(["sphere", "beacon", "ring"], p=(0.4, 0.48, 0.12))
    if style == "ring":
        return _build_ring(
            0.33, (color, _sample_white(random) if random.random() < 0.5 else color)
        ), appearance
    if random.random() < 0.2:
        color = _sample_white(random)
    if style == "sphere":
        radii = (0.3 * random.choice((1, 1, 1.8)), 0.3, 0.3 * random.uniform(0.8, 1.3))
        top = create_rod((0, 0, 0.2), (0, 0, random.uniform(0.4, 0.7)), 0.04, color * random.uniform(0.3, 1))
        return [create_solid((0, 0, random.uniform(0, 0.2)), radii, color), top], appearance
    height_m, radius_m = random.uniform(1.2, 4), random.uniform(0.15, 0.55)
    color *= random.choice((1, 1, 0.6, 0.25))
    tower = create_solid((0, 0, 0), (radius_m, radius_m, height_m), color)
    band = (0.35, 0.6, _sample_white(random) if random.random() < 0.5 else _sample_dark(random))
    solids = [
        create_solid(
            (0, 0, 0.1),
            (*[radius_m * random.uniform(1, 2.4)] * 2, 0.3),
            color * random.uniform(0.4, 1),
            CYLINDER,
        ),
        replace(tower, low=np.array([-1, -1, 0], float), band=band if random.random() < 0.4 else None),
        create_solid((0, 0, height_m), random.uniform(0.08, 0.3, 3), color, CUBOID),
    ]
    return [solid.transform(create_rotation(0, random.normal(0, 5))) for solid in solids], appearance


def _build_flotsam(appearance: Appearance, random: Generator) -> Model:
    style = random.choice(["stones", "branch", "planks", "drum", "posts"], p=(0.4, 0.25, 0.17, 0.1, 0.08))
    color = _sample_color(
        random, (0.05, 0.2), random.uniform(0, 0.45), sample_log_uniform(random, 0.15, 0.95)
    )
    solids = []
    if style == "stones":
        for _ in range(random.integers(2, 9)):
            quadric = CUBOID if random.random() < 0.55 else (1, 1, 1)
            stone = create_solid(
                (0, 0, 0), random.uniform(0.12, 0.45, 3), color * random.uniform(0.7, 1.2), quadric
            )
            rotation = create_rotation(2, random.uniform(0, 360)) @ create_rotation(0, random.uniform(0, 360))
            solids.append(stone.transform(rotation, random.normal(0, (0.3, 0.22, 0.04))))
    elif style == "branch":
        joints, radius_m = [np.zeros(3)], random.uniform(0.025, 0.12)
        for _ in range(random.integers(1, 8)):
            start = joints[random.integers(len(joints))]
            joints.append(start + random.normal((0.5, 0, 0.08), (0.35, 0.3, 0.18)))
            solids.append(create_rod(start, joints[-1], radius_m, color * random.uniform(0.5, 1)))
            radius_m *= random.uniform(0.7, 1)
    elif style == "planks":
        spread_deg = random.choice((2, 60))
        for index in range(random.integers(1, 7)):
            wood = _sample_color(random, (0.06, 0.13), 0.45, 0.95)
            plank = create_solid(
                (0, 0, 0), (random.uniform(0.4, 0.8), random.uniform(0.05, 0.16), 0.03), wood, CUBOID
            )
            offset = (0, 0.25 * index, 0) if spread_deg == 2 else (*random.normal(0, 0.22, 2), 0.02 * index)
            solids.append(plank.transform(create_rotation(2, random.normal(0, spread_deg)), offset))
    elif style == "drum":
        paint = sample_paint(random) if random.random() < 0.7 else _sample_white(random)
        drum = create_solid(
            (0, 0, 0), random.uniform(0.25, 0.5, 3), paint, CYLINDER if random.random() < 0.5 else CUBOID
        )
        solids.append(drum.transform(create_rotation(0, random.normal(90, 12))))
    else:
        for index in range(random.integers(1, 4)):
            solids.append(
                create_solid((0.6 * index, 0, 0), (0.14, 0.14, random.uniform(0.4, 1.6)), color, CYLINDER)
            )
    roughness = random.uniform(0.08, 0.3) if style in {"stones", "branch"} else 0.07
    return solids, replace(
        appearance, roughness=roughness, visibility_m=sample_log_uniform(random, 0.03, 0.4)
    )


_BUILDERS: dict[ShapeKind, Callable[[Appearance, Generator], Model]] = {
    "person": _build_person,
    "vessel": _build_vessel,
    "float": _build_float,
    "flotsam": _build_flotsam,
}
