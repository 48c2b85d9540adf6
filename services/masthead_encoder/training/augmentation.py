"""Data augmentation for the compact VAE, including the synthetic objects that it learns to segment."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from masthead_shared.frames.tiles import TILE_SIDE_PX

_OBJECT_PROBABILITY, _FOAM_PROBABILITY, _COLOR_PROBABILITY = 0.5, 0.1, 0.7
_WAVE_LUMA = 15.0
_MAX_CONTRAST = 1.3
_MAX_PARTS = 4


def add_synthetic_objects(tiles: Tensor) -> tuple[Tensor, Tensor]:
    """Add an object of ellipses with random color and contrast near the center of some tiles.

    Returns the tiles and each pixel's coverage by the object, from 0 to 1.
    """
    has_object = _sample_bernoulli(tiles, _OBJECT_PROBABILITY)
    radius, softness = _sample_uniform(tiles, 2, 8), _sample_uniform(tiles, 0.2, 1)
    # An object with less contrast than the waves would train the VAE to respond to waves.
    min_contrast = (tiles[:, :1].abs().mean((2, 3), keepdim=True) / _WAVE_LUMA + 0.1).clamp(max=0.8)
    contrast = min_contrast * (_MAX_CONTRAST / min_contrast) ** _sample_uniform(tiles, 0, 1)
    # A low-contrast object is submerged, so the waves remain visible over it.
    opacity = (5 * contrast).clamp(max=1)
    shading = 1 + _sample_uniform(tiles, 0, 0.15) * torch.randn_like(tiles[:, :1])
    total_coverage = torch.zeros_like(tiles[:, :1])
    for part in range(_MAX_PARTS):
        if part == 0:
            length, max_offset, has_part = radius, torch.ones_like(radius), has_object
        else:
            length, max_offset = radius * _sample_uniform(tiles, 0.2, 0.8), 0.5 + 0.6 * radius
            has_part = has_object & _sample_bernoulli(tiles, 0.5)
        width = (length * _sample_uniform(tiles, 0.3, 1)).clamp(min=0.7 if part else 1.6)
        depth = (1 - _sample_ellipse_distances(tiles, length, width, max_offset)) * width
        coverage = torch.sigmoid(2 * depth / softness) * has_part
        tiles = tiles + coverage * (contrast * _sample_color(tiles) * shading - opacity * tiles)
        total_coverage = torch.maximum(total_coverage, coverage)
    return tiles, total_coverage


def add_synthetic_foam(tiles: Tensor) -> Tensor:
    """Add a bright, irregular whitecap to some tiles, because video of calm water contains too few."""
    noise = torch.randn(len(tiles), 1, TILE_SIDE_PX // 2, TILE_SIDE_PX // 2, device=tiles.device)
    texture = functional.interpolate(noise, scale_factor=2, mode="bilinear")
    texture += 0.3 * torch.randn_like(tiles[:, :1])
    length = _sample_uniform(tiles, 3, 9)
    distance = _sample_ellipse_distances(
        tiles, length, length * _sample_uniform(tiles, 0.3, 1), torch.ones_like(length)
    )
    coverage = (texture + 1 - 1.5 * distance**2).clamp(0, 1) * _sample_bernoulli(tiles, _FOAM_PROBABILITY)
    # Foam is nearly neutral in color, whatever the background's color is.
    white = torch.cat([torch.ones_like(length), _sample_uniform(tiles, -0.12, 0.12, channel_count=2)], dim=1)
    return tiles + coverage * (_sample_uniform(tiles, 30, 170) * white - tiles)


def flip_and_jitter(tiles: Tensor) -> Tensor:
    """Randomize orientation, gain and tint: water has no orientation, and white balance tints glint."""
    tiles = tiles.rot90(int(torch.randint(4, ())), (2, 3))
    if torch.rand(()) < 0.5:
        tiles = tiles.flip(3)
    tiles = tiles * (0.25 * torch.randn(len(tiles), 1, 1, 1, device=tiles.device)).exp()
    luma, chroma = tiles[:, :1], tiles[:, 1:]
    saturation = (1.5 * torch.rand_like(luma[..., :1, :1])).clamp(max=1)
    tint = 0.03 * torch.randn_like(chroma[..., :1, :1])
    return torch.cat([luma, saturation * chroma + tint * luma], dim=1)


def _sample_ellipse_distances(tiles: Tensor, length: Tensor, width: Tensor, max_offset: Tensor) -> Tensor:
    """Return distances from a center within `max_offset` of the tile's; 1 on a randomly rotated ellipse."""
    coordinates = torch.arange(TILE_SIDE_PX, device=tiles.device) - (TILE_SIDE_PX - 1) / 2
    x, y = (
        coordinates - max_offset * _sample_uniform(tiles, -1, 1),
        coordinates[:, None] - max_offset * _sample_uniform(tiles, -1, 1),
    )
    angle = _sample_uniform(tiles, 0, math.pi)
    along, across = x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
    return torch.hypot(along / length, across / width)


def _sample_color(tiles: Tensor) -> Tensor:
    """Return Y, U, V offsets whose contrast is equivalent to at least 100 luma levels."""
    luma = _sample_uniform(tiles, -130, 150)
    chroma = _sample_uniform(tiles, -45, 45, channel_count=2) * torch.where(
        _sample_bernoulli(tiles, _COLOR_PROBABILITY), 1, 0.2
    )
    strength = (luma.abs() + 3 * chroma.square().sum(1, keepdim=True).sqrt()) / 100
    color: Tensor = torch.cat([luma, chroma], dim=1) / strength.clamp(0.01, 1)
    return color


def _sample_uniform(tiles: Tensor, low: float, high: float, channel_count: int = 1) -> Tensor:
    return low + (high - low) * torch.rand(len(tiles), channel_count, 1, 1, device=tiles.device)


def _sample_bernoulli(tiles: Tensor, probability: float) -> Tensor:
    return _sample_uniform(tiles, 0, 1) < probability
