"""Augmentation of cut-outs, and 2D distractors."""

import colorsys
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from masthead_detector.training.dataset import create_cutout
from masthead_detector.training.photometric import (
    rotate_hue,
    sample_log_uniform,
    sample_texture,
    to_monochrome,
)
from masthead_shared.datasets.cutouts import Cutout


def align_horizontally(cutout: Cutout, stretch: float, mirror: bool) -> Cutout:
    """Rotates the long axis to the horizontal, and scales it by `stretch`."""
    _, (width, height), angle_deg = cv2.minAreaRect(cutout.hull)
    transform = cv2.getRotationMatrix2D((0, 0), angle_deg if width > height else angle_deg + 90, 1)
    transform[0] *= -stretch if mirror else stretch
    hull = cutout.hull @ transform[:, :2].T
    transform[:, 2] = 3 - hull.min(axis=0)
    columns, rows = (np.ptp(hull, axis=0) + 7).astype(int).tolist()
    pixels = cv2.warpAffine(cutout.pixels, transform, (columns, rows), borderMode=cv2.BORDER_REPLICATE)
    alpha = cv2.warpAffine(cutout.alpha, transform, (columns, rows))
    hull = (hull + transform[:, 2]).astype(np.float32)
    return Cutout(np.asarray(pixels, np.uint8), np.asarray(alpha, np.float32), cutout.water_color, hull)


def recolor(cutout: Cutout, random: Generator) -> Cutout:
    pixels = rotate_hue(cutout.pixels, random.uniform(-np.pi, np.pi), random.uniform(0.1, 1.2))
    return replace(cutout, pixels=pixels)


def add_wetsuit(cutout: Cutout, random: Generator) -> Cutout:
    """Darkens a horizontal person, except at some extremities: head, hands and feet."""
    suit = rotate_hue(cutout.pixels, random.uniform(-np.pi, np.pi), random.uniform(0, 0.6))
    suit = (suit * random.uniform(0.06, 0.3) + random.uniform(0, 45)).astype(np.uint8)
    bare = np.zeros(cutout.alpha.shape, np.float32)
    for end in random.permutation(cutout.hull)[: random.integers(0, 5)]:
        radius_px = round(suit.shape[1] * random.uniform(0.08, 0.2))
        cv2.circle(bare, end.astype(int).tolist(), radius_px, 1, cv2.FILLED)
    skin = cutout.pixels
    if random.random() < 0.5:
        skin = np.full_like(suit, sample_skin(random).astype(np.uint8))
    pixels = np.asarray(cv2.blendLinear(skin, suit, bare, 1 - bare), np.uint8)
    return replace(cutout, pixels=pixels, alpha=np.minimum(cutout.alpha * np.float32(1.4), 1))


def submerge(cutout: Cutout, random: Generator) -> Cutout:
    """Makes parts of a person translucent. They stay inside the box, as in the labeled sets."""
    depth = cv2.resize(random.uniform(-0.4, 1.6, (3, 5)).astype(np.float32), cutout.alpha.shape[::-1])
    opacity = np.clip(depth, random.uniform(0.15, 0.5), 1).astype(np.float32)
    return replace(cutout, alpha=cutout.alpha * opacity)


def add_life_jacket(cutout: Cutout, random: Generator) -> Cutout:
    """Draws a bright collar and a head over a submerged body."""
    pixels = cutout.pixels.copy()
    body = cutout.alpha * np.float32(random.uniform(0.1, 0.6))
    sides = np.ptp(cutout.hull, axis=0)
    jacket_px = float(np.sqrt(sides.prod())) * random.uniform(0.35, 0.65)
    center = cutout.hull.min(axis=0) + sides * random.uniform(0.38, 0.62, 2)
    panel = (center.tolist(), (jacket_px * 0.7, jacket_px * random.uniform(0.3, 0.7)), random.uniform(0, 180))
    corners = cv2.boxPoints(panel).round().astype(np.int32)
    jacket = np.zeros(body.shape, np.uint8)
    cv2.fillConvexPoly(jacket, corners, 1)
    cv2.polylines(jacket, [corners], isClosed=True, color=1, thickness=max(1, round(0.3 * jacket_px)))
    color = colorsys.hsv_to_rgb(
        random.uniform(-0.03, 0.16) % 1, random.uniform(0.7, 1), random.uniform(0.75, 1)
    )
    pixels[jacket > 0] = 255 * np.array(color)
    head = (center + random.normal(0, 0.15 * jacket_px, 2)).round().astype(int).tolist()
    head_px = max(1, round(jacket_px * random.uniform(0.16, 0.26)))
    cv2.circle(pixels, head, head_px, (sample_skin(random) * random.uniform(0.15, 1)).tolist(), cv2.FILLED)
    cv2.circle(jacket, head, head_px, 1, cv2.FILLED)
    return replace(cutout, pixels=pixels, alpha=np.maximum(body, jacket).astype(np.float32))


def add_wake(cutout: Cutout, length: float, random: Generator) -> Cutout:
    """Draws foam behind a horizontal object, for `length` times its length. The foam is outside the box."""
    rows, columns = cutout.alpha.shape
    extra_x, extra_y = int(length * columns), int(rows * max(0.5, length * random.uniform(0.1, 0.4)))
    borders = (extra_y, extra_y, extra_x, 0, cv2.BORDER_CONSTANT)
    pixels, alpha = cv2.copyMakeBorder(cutout.pixels, *borders), cv2.copyMakeBorder(cutout.alpha, *borders)
    height, width = alpha.shape
    astern = np.linspace(1, 0, width, dtype=np.float32)
    abeam = np.abs(np.linspace(-1, 1, height, dtype=np.float32))[:, None]
    beam = random.uniform(0.6, 1.4) * rows / height
    spread = beam * np.minimum(astern * width / columns * 1.5, 1) + (1 - rows / height) * 0.6 * astern + 0.01
    strength = np.clip(1.2 - abeam / spread, 0, 1) * np.minimum(3 * (1 - astern), 1)
    cells = random.random((random.integers(8, 30), random.integers(12, 50)), np.float32)
    foam = np.clip(strength * random.uniform(1, 2.2) - cv2.resize(cells, (width, height)), 0, 0.95)
    uncovered = (foam * (1 - alpha)).astype(np.float32)
    white = np.full_like(pixels, random.integers(205, 256))
    pixels = cv2.blendLinear(pixels, white, alpha, uncovered + np.float32(1e-3))
    hull = cutout.hull + np.array([extra_x, extra_y], np.float32)
    return Cutout(
        np.asarray(pixels, np.uint8), np.asarray(alpha + uncovered, np.float32), cutout.water_color, hull
    )


def repaint_deck(cutout: Cutout, random: Generator) -> Cutout:
    """Tints a horizontal vessel, and paints cabins, hatches or cargo along it."""
    tint = 0.12 + 0.88 * sample_paint(random) / 255 if random.random() < 0.7 else np.ones(3)
    pixels = np.asarray(cv2.transform(cutout.pixels, np.diag(tint)), np.uint8)
    height, width = cutout.alpha.shape
    for _ in range(random.integers(0, 7)):
        x, half_width = random.uniform(0.2, 0.8) * width, random.uniform(0.02, 0.11) * width
        y, half_height = random.uniform(0.42, 0.58) * height, random.uniform(0.08, 0.28) * height
        part = pixels[int(y - half_height) : int(y + half_height), int(x - half_width) : int(x + half_width)]
        part[:] = 0.25 * part + 0.75 * sample_paint(random)
    return replace(cutout, pixels=pixels)


def add_board(cutout: Cutout, random: Generator) -> Cutout:
    """Draws a surfboard under a horizontal person. The box includes both."""
    rows, columns = cutout.alpha.shape
    length_px = columns * (random.uniform(0.9, 1.5) if columns > 1.6 * rows else random.uniform(1.4, 2.4))
    width, height = int(2 * length_px + columns), int(length_px / 2 + rows + 8)
    along = np.linspace(-1, 1, 15)
    half_beam = length_px * random.uniform(0.11, 0.17) * (1 - np.abs(along) ** random.uniform(2, 4)) ** 0.7
    edge = np.column_stack([along * length_px / 2, half_beam])
    rotation = cv2.getRotationMatrix2D((0, 0), random.normal(0, 8), 1)[:, :2]
    center = (width / 2 + random.uniform(-0.28, 0.28) * length_px, height / 2)
    rim = np.vstack([edge, -edge]) @ rotation.T + center
    board = np.zeros((height, width), np.uint8)
    cv2.fillConvexPoly(board, rim.round().astype(np.int32), 255, cv2.LINE_AA)

    alpha = board * np.float32(random.uniform(0.65, 1) / 255)
    color = sample_paint(random) if random.random() < 0.5 else random.uniform(215, 255, 3)
    pixels = np.full((height, width, 3), color.astype(np.uint8))
    left, top = (width - columns) // 2, (height - rows) // 2
    under = np.s_[top : top + rows, left : left + columns]
    uncovered = alpha[under] * (1 - cutout.alpha)
    pixels[under] = cv2.blendLinear(cutout.pixels, pixels[under], cutout.alpha + np.float32(1e-3), uncovered)
    alpha[under] = cutout.alpha + uncovered
    hull = np.vstack([rim, cutout.hull + np.array([left, top])])
    low = np.maximum(hull.min(axis=0) - 3, 0).astype(int)
    high = (hull.max(axis=0) + 4).astype(int)
    kept = np.s_[low[1] : high[1], low[0] : high[0]]
    return Cutout(pixels[kept], alpha[kept], cutout.water_color, (hull - low).astype(np.float32))


def create_water_patch(cutout: Cutout, water: NDArray[np.uint8], random: Generator) -> Cutout:
    """Fills the cut-out's shape with `water`, so that a seam alone predicts no class."""
    blurred = cv2.resize(water, cutout.alpha.shape[::-1])
    pixels = np.asarray(cv2.convertScaleAbs(blurred, alpha=sample_log_uniform(random, 0.88, 1.2)), np.uint8)
    return replace(cutout, pixels=pixels, water_color=np.array(cv2.mean(water)[:3], np.float32))


def create_debris(water: NDArray[np.uint8], random: Generator) -> Cutout:
    """Returns flat polygons of random color, so that contrast alone predicts no class."""
    side_px = 64
    pixels, mask = np.zeros((side_px, side_px, 3), np.uint8), np.zeros((side_px, side_px), np.uint8)
    count = 1 if random.random() < 0.65 else int(random.integers(2, 6))
    for _ in range(count):
        angles = np.linspace(0, 2 * np.pi, random.choice((3, 4, 4, 4, 5, 6, 8)), endpoint=False) + np.pi / 4
        shape = np.column_stack([np.cos(angles), np.sin(angles)])
        if random.random() < 0.4:
            shape *= random.uniform(0.6, 1, (len(angles), 1))
        shape *= (22, random.uniform(5 if count > 1 else 11, 22))
        rotation = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 360), 1)[:, :2]
        corners = side_px / 2 + shape @ rotation.T + random.uniform(-8, 8, 2)
        part = cv2.fillPoly(np.zeros_like(mask), [corners.astype(np.int32)], 255, cv2.LINE_AA)
        across = rotation[0, 0] * np.arange(side_px) + rotation[1, 0] * np.arange(side_px)[:, None]
        stripes = across % random.integers(5, 20) < random.integers(-2, 5)
        pixels[part > 0] = np.where(stripes[part > 0, None], sample_paint(random), sample_paint(random))
        mask[part > mask] = part[part > mask]
    shade = cv2.resize(random.normal(1, random.uniform(0, 0.2), (6, 6)), mask.shape)
    alpha = mask * np.float32(random.uniform(0.7, 1) / 255)
    hull = cv2.convexHull(cv2.findNonZero(mask)).reshape(-1, 2).astype(np.float32)
    shaded = np.clip(pixels * shade[..., None], 0, 255).astype(np.uint8)
    return Cutout(shaded, alpha, np.array(cv2.mean(water)[:3], np.float32), hull)


def create_whitecap(water: NDArray[np.uint8], random: Generator) -> Cutout:
    """Returns an isolated patch of foam, which is as white and compact as a small boat."""
    rows, columns = int(random.integers(20, 56)), 56
    field = 1.5 * np.sqrt(np.outer(np.hanning(rows), np.hanning(columns)))
    for cells, roughness in ((5, 0.4), (11, random.uniform(0.1, 0.4)), (24, random.uniform(0, 0.3))):
        field *= cv2.resize(random.normal(1, roughness, (cells, cells)), (columns, rows))
    alpha = np.clip((field - 0.45) * sample_log_uniform(random, 0.8, 3), 0, 1).astype(np.float32)
    color = random.uniform(205, 255) - random.uniform(0, 14, 3)
    pixels = np.full((rows, columns, 3), color.astype(np.uint8))
    hull = np.array([(8, 4), (columns - 8, rows - 4)], np.float32)
    return Cutout(pixels, alpha, np.array(cv2.mean(water)[:3], np.float32), hull)


def crop_at_waterline(cutout: Cutout, random: Generator) -> Cutout:
    """Submerges an upright person to the neck, chest or waist. The box ends a little below the waterline."""
    height, width = cutout.alpha.shape
    waterline = height * sample_log_uniform(random, 0.15, 0.6)
    rows = np.arange(height)[:, None] - waterline - np.sin(np.arange(width) * random.uniform(0.1, 0.6))
    opacity = np.where(rows < 0, 1, random.uniform(0, 0.5) * np.exp(-np.abs(rows) / (0.06 * height)))
    bottom = round(waterline + 0.08 * height)
    alpha = (cutout.alpha * opacity).astype(np.float32)[:bottom]
    if not alpha.any():
        return cutout
    return create_cutout(cutout.pixels[:bottom], alpha, height)


def to_white_hot(cutout: Cutout, level: float, random: Generator) -> Cutout:
    """Returns the cut-out as a warm object of gray `level`. Water is opaque to a thermal camera."""
    gray = to_monochrome(cutout.pixels).astype(np.float32)
    pixels = np.clip(level + random.uniform(-0.4, 0.4) * (gray - gray.mean()), 0, 255).astype(np.uint8)
    return replace(cutout, pixels=pixels, alpha=cutout.alpha**3, water_color=None)


def create_warm_head(level: float, random: Generator) -> Cutout:
    """Returns a blob of gray `level` whose diameter is 0.3 to 0.55 of its box."""
    side_px = 32
    alpha = np.zeros((side_px, side_px), np.float32)
    diameter_px = side_px * random.uniform(0.3, 0.55)
    axes = (diameter_px, diameter_px * random.uniform(0.75, 1.1))
    cv2.ellipse(alpha, ((side_px / 2, side_px / 2), axes, random.uniform(0, 180)), (1,), cv2.FILLED)
    hull = side_px / 2 * np.array([(0, 1), (1, 0), (2, 1), (1, 2)], np.float32)
    return Cutout(np.full((side_px, side_px, 3), level, np.uint8), alpha, None, hull)


def create_land_patch(land: NDArray[np.uint8], random: Generator) -> Cutout:
    """Cuts an irregular blob from a square of `land`, which resembles a stone or a clump of weed."""
    side_px = len(land)
    window = np.sqrt(np.outer(*[np.hanning(side_px)] * 2))
    field = window * (
        1 + random.uniform(0.15, 0.4) * sample_texture(side_px, random, random.uniform(0.5, 1.5))
    )
    alpha = np.clip((field - 0.55 * field.max()) * sample_log_uniform(random, 3, 20), 0, 1).astype(np.float32)
    cutout = create_cutout(land, alpha, side_px)
    return align_horizontally(cutout, sample_log_uniform(random, 1, 2.5), mirror=False)


def sample_skin(random: Generator) -> NDArray[np.float64]:
    value = random.uniform(0.3, 1) ** 0.7
    hsv = (random.uniform(-0.01, 0.08) % 1, random.uniform(0.18, 0.42) + 0.2 * (1 - value), value)
    return np.multiply(255, colorsys.hsv_to_rgb(*hsv))


def sample_paint(random: Generator) -> NDArray[np.float64]:
    return np.multiply(
        255, colorsys.hsv_to_rgb(random.random(), random.random() ** 1.5, random.uniform(0.1, 1))
    )
