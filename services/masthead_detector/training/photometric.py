"""Photometric augmentation of crops: water color, clutter, lighting and camera effects."""

import colorsys
import string
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from masthead_detector.training.dataset import Image

_TEXTURE_PX = 768
_MAX_MEAN_LEVEL = 215
_LEVELS = np.arange(256, dtype=np.float32)[:, None] / 255
_GRAY = np.full((3, 3), 1 / 3)
_CROSS_GRAY_AXIS = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)


def sample_log_uniform(random: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** random.random())


def rotate_hue(image: Image, angle: float, saturation: float) -> Image:
    matrix = _GRAY + saturation * (np.cos(angle) * (np.eye(3) - _GRAY) + np.sin(angle) * _CROSS_GRAY_AXIS)
    return np.asarray(cv2.transform(image, matrix), np.uint8)


def to_monochrome(image: Image) -> Image:
    return np.asarray(cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB), np.uint8)


def to_thermal_background(image: Image, random: Generator) -> Image:
    """Returns water as a white-hot camera shows it: monochrome, soft and of low contrast."""
    gray = cv2.GaussianBlur(to_monochrome(image), (0, 0), random.uniform(0.5, 1.5)).astype(np.float32)
    deviation = gray - gray.mean()
    gain = min(1, random.uniform(4, 28) / (np.abs(deviation).max() + 1))
    return np.asarray(np.clip(random.uniform(30, 140) + gain * deviation, 0, 255), np.uint8)


def recolor_water(image: Image, random: Generator, water_color: Sequence[float]) -> Image:
    """Applies a curve to each channel that maps `water_color` to a random one, and fixes black and white."""
    hue = random.uniform(0.4, 0.64) if random.random() < 0.7 else random.uniform(0.07, 0.4)
    target = np.array(colorsys.hsv_to_rgb(hue, random.uniform(0.02, 0.92) ** 1.3, random.uniform(0.15, 0.88)))
    current = np.clip(np.array(water_color) / 255, 0.04, 0.96)
    # Schlick's bias curve: unlike a gamma, it does not lift the shadows without bound.
    odds = np.clip(target / (1 - target) * (1 - current) / current, 0.15, 6).astype(np.float32)
    table = 255 * odds * _LEVELS / (1 + (odds - 1) * _LEVELS)
    return np.asarray(cv2.LUT(image, table.astype(np.uint8)[None]), np.uint8)


def add_clutter(image: Image, protected: NDArray[np.float32], random: Generator) -> Image:
    """Draws one kind of false-positive source, except where `protected` is 1."""
    size = len(image)
    kind = random.choice(6, p=(0.34, 0.13, 0.18, 0.11, 0.12, 0.12))
    patches = sample_texture(size, random, sample_log_uniform(random, 0.5, 4))
    grain = sample_texture(size, random, sample_log_uniform(random, 0.2, 0.7))
    color = random.uniform(205, 255) - random.uniform(0, 14, 3)
    if kind == 0:  # surf and whitecaps, from a few flecks to a sheet of lace
        lace = 0.5 - np.abs(sample_texture(size, random, sample_log_uniform(random, 0.3, 1.2)))
        field = patches + random.uniform(0.15, 0.6) * grain + random.uniform(0, 1) * lace
        cover = (field - random.uniform(-0.8, 2.2)) * sample_log_uniform(random, 0.4, 3)
    elif kind == 1:  # glint
        cover = (grain + 0.4 * patches - random.uniform(1.3, 2.8)) * sample_log_uniform(random, 1.5, 5)
    elif kind == 2:  # reef, weed and the shadows of waves
        cover = (patches + 0.2 * grain - random.uniform(0, 1.2)) * sample_log_uniform(random, 0.3, 1.2)
        color = np.array(cv2.mean(image)[:3]) * random.uniform(0.4, 0.8) * random.uniform(0.85, 1.15, 3)
    elif kind == 3:  # caustics on a shallow bottom
        ridges = np.abs(sample_texture(size, random, sample_log_uniform(random, 0.8, 3.5)))
        cover = np.exp(-ridges * random.uniform(3, 9)) * random.uniform(0.25, 0.7) * (1 + 0.4 * patches)
        color = np.array(cv2.mean(image)[:3]) * random.uniform(1.2, 1.7, 1) + (45, 45, 20)
    elif kind == 4:  # saturated glint with bloom
        field = sample_texture(size, random, sample_log_uniform(random, 0.4, 1.3)) + 0.5 * patches
        specks = (field > random.uniform(1.8, 3.4)).astype(np.float32)
        cover = 1.5 * cv2.blur(specks, (2, 2)) + cv2.GaussianBlur(specks, (0, 0), random.uniform(1, 3))
        color = 275 - random.uniform(0, 30, 3)
    else:  # chop
        cover = 0.3 + sample_texture(size, random, sample_log_uniform(random, 0.25, 1.2)) * random.uniform(
            0.1, 0.3
        )
        color = np.array(cv2.mean(image)[:3]) * random.choice((0.35, 1.7)) + 10
    alpha = (np.clip(cover, 0, 1 if kind == 4 else random.uniform(0.7, 1)) * (1 - protected)).astype(
        np.float32
    )
    paint = np.full_like(image, np.clip(color, 0, 255).astype(np.uint8))
    return np.asarray(cv2.blendLinear(paint, image, alpha, 1 - alpha), np.uint8)


def add_overlay(image: Image, random: Generator) -> None:
    """Draws what cameras and editors burn into an image: a black mask, or a line of text."""
    x, y = random.integers(-10, len(image) - 10, 2).tolist()
    if random.random() < 0.4:
        cv2.rectangle(image, (x, y, *random.integers(8, 90, 2).tolist()), (0, 0, 0), cv2.FILLED)
    else:
        text = "".join(random.choice(list(string.ascii_letters + 4 * string.digits + " .:+"), 7))
        color = random.integers(0, 256, 3).tolist() if random.random() < 0.3 else (255, 255, 255)
        scale, thickness = sample_log_uniform(random, 0.3, 1.3), int(random.integers(1, 3))
        cv2.putText(image, text, (x, y + 15), cv2.FONT_HERSHEY_SIMPLEX, scale, color, thickness)


def add_camera_effects(image: Image, random: Generator) -> Image:
    """Varies exposure, white balance, haze, focus, sharpening, noise and compression."""
    size = len(image)
    mean = np.array(cv2.mean(image)[:3])
    saturation = sample_log_uniform(random, 0.45, 1.45)
    contrast = sample_log_uniform(random, 0.6, 1.5)
    gains = sample_log_uniform(
        random, 0.7, min(1.45, max(0.9, _MAX_MEAN_LEVEL / (mean.max() + 1)))
    ) * random.uniform(0.92, 1.08, 3)
    mixing = _GRAY + saturation * (np.eye(3) - _GRAY)
    matrix = gains[:, None] * np.column_stack([contrast * mixing, (1 - contrast) * mixing @ mean])
    result = cv2.transform(image, matrix)
    focus = random.random()
    if focus < 0.25:
        result = cv2.GaussianBlur(result, (5, 5), random.uniform(0.4, 1.2), sigmaY=random.uniform(0.4, 1.2))
    elif focus < 0.45:
        amount = random.uniform(0.3, 1.3)
        result = cv2.addWeighted(result, 1 + amount, cv2.blur(result, (3, 3)), -amount, 0)
    elif focus < 0.55:  # digital zoom
        reduced_px = round(size * random.uniform(0.45, 0.8))
        result = cv2.resize(
            cv2.resize(result, (reduced_px, reduced_px), interpolation=cv2.INTER_AREA), (size, size)
        )
    if random.random() < 0.2:
        top, left = random.integers(0, _TEXTURE_PX - size, 2)
        strength = random.uniform(0.03, 0.25)
        result = cv2.addWeighted(
            result, 1, _create_sensor_noise()[top : top + size, left : left + size], strength, -128 * strength
        )
    if random.random() < 0.5:
        _, encoded = cv2.imencode(
            ".jpg", result[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, int(random.integers(35, 95)))
        )
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB), np.uint8)
    return np.asarray(result, np.uint8)


def sample_texture(size: int, random: Generator, zoom: float) -> NDArray[np.float32]:
    """Returns a patch of fractal noise of about unit variance, stretched along a random direction."""
    transform = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 360), 1 / zoom)
    transform[0] /= sample_log_uniform(random, 1, 3)
    transform[:, 2] = random.uniform(0.3, 0.7, 2) * _TEXTURE_PX
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    piece = cv2.warpAffine(
        _create_fractal_noise(), transform, (size, size), flags=flags, borderMode=cv2.BORDER_WRAP
    )
    return np.asarray(piece, np.float32)


@cache
def _create_fractal_noise() -> NDArray[np.float32]:
    random = np.random.default_rng(0)
    total = np.zeros((_TEXTURE_PX, _TEXTURE_PX), np.float32)
    for cell_px, amplitude in ((24, 1.0), (12, 0.9), (6, 0.55), (3, 0.25)):
        cells = random.standard_normal((_TEXTURE_PX // cell_px,) * 2, np.float32)
        total += amplitude * cv2.resize(cells, total.shape, interpolation=cv2.INTER_CUBIC)
    return np.asarray(total / total.std(), np.float32)


@cache
def _create_sensor_noise() -> Image:
    grains = np.random.default_rng(0).normal(128, 32, (_TEXTURE_PX, _TEXTURE_PX, 3))
    return np.clip(grains, 0, 255).astype(np.uint8)
