"""Validates caller-supplied stage outputs, which later stages do not validate."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from masthead_shared.errors import MastheadError
from masthead_shared.geometry import boxes
from masthead_shared.v1.header_pb2 import Header
from masthead_shared.v1.search_pb2 import Detection, Encodings, Region, Tiles

MAX_LABEL_LENGTH = 200
_TILE_SIZE_RANGE_PX = (4, 1024)
_MAX_TILE_PIXELS = 200e6
_SALIENCY_FIELDS = {
    "gate_score": 1,
    "extents": 4,
    "peaks": 2,
    "whiteness": 1,
    "water_colours": 3,
    "contrast": 1,
}
"""Values per tile in each field."""
_MAX_SALIENCY_TILES = 12_000
"""Above the tiler's maximum. The scorer compares each tile with every background tile."""
_MAX_COORDINATE_PX = 1e5
_MAX_MAGNITUDE = 1e15
"""Sums of squares must stay within a 32-bit float."""


def check_tiles(tiles: Tiles, header: Header, limit: int) -> None:
    count = len(tiles.x)
    if count > limit:
        raise MastheadError(
            f"tiles: {count} exceeds the limit of {limit}. Send fewer, or raise grpc.max_points."
        )
    if not len(tiles.y) == len(tiles.size_px) == count:
        raise MastheadError(f"tiles: x, y and size_px differ in length. Send {count} values in each.")
    x, y, size_px = np.array([tiles.x, tiles.y, tiles.size_px], np.float64)
    min_size_px, max_size_px = _TILE_SIZE_RANGE_PX
    overlaps_image = (x + size_px > 0) & (y + size_px > 0) & (x < header.width) & (y < header.height)
    if not (overlaps_image & (size_px >= min_size_px) & (size_px <= max_size_px)).all():
        raise MastheadError(
            f"tiles: each must overlap the image and have size_px from {min_size_px} to {max_size_px}."
        )
    if np.square(size_px).sum() > _MAX_TILE_PIXELS:
        raise MastheadError(
            f"tiles: the total area exceeds {_MAX_TILE_PIXELS / 1e6:g} megapixels. Send fewer."
        )
    if tiles != Tiles(x=tiles.x, y=tiles.y, size_px=tiles.size_px):
        _check_saliency_fields(tiles)


def _check_saliency_fields(tiles: Tiles) -> None:
    count = len(tiles.x)
    for name, values_per_tile in _SALIENCY_FIELDS.items():
        if (actual := len(getattr(tiles, name))) != values_per_tile * count:
            raise MastheadError(
                f"tiles.{name} has {actual} values; expected {values_per_tile * count}. "
                "Set all fields, or only x, y and size_px."
            )
    if not tiles.water_count <= count <= _MAX_SALIENCY_TILES:
        raise MastheadError(
            f"tiles: the tile count is {count}; expected from water_count ({tiles.water_count}) to "
            f"{_MAX_SALIENCY_TILES}. Send the tiler's output, or only x, y and size_px."
        )
    check_numbers("tiles", [*tiles.gate_score, *tiles.whiteness, *tiles.contrast], minimum=0)
    check_numbers("tiles", [*tiles.extents[2::4], *tiles.extents[3::4]], minimum=1)


def check_encodings(encodings: Encodings, tile_count: int) -> None:
    has_all_latents = len(encodings.latents) == 4 * tile_count * encodings.latent_size
    if (
        not has_all_latents
        or len(encodings.reconstruction_error) != tile_count
        or (tile_count and not encodings.latent_size)
    ):
        raise MastheadError(
            f"encodings do not match the {tile_count} tiles. Send one latent and one error per tile."
        )
    check_numbers("encodings", np.frombuffer(encodings.latents, "<f4"))
    check_numbers("encodings", encodings.reconstruction_error, minimum=0)


def check_candidates(name: str, candidates: Sequence[Detection] | Sequence[Region], limit: int) -> None:
    if len(candidates) > limit:
        raise MastheadError(
            f"{name}: {len(candidates)} exceeds the limit of {limit}. Send fewer, or raise grpc.max_boxes."
        )
    box_array = boxes.to_array(candidate.box for candidate in candidates)
    if not ((np.abs(box_array) < _MAX_COORDINATE_PX).all() and (box_array[:, 2:] > 0).all()):
        raise MastheadError(f"{name}: a box is empty or out of range. Send x, y, width and height in pixels.")
    for candidate in candidates:
        check_numbers(name, [candidate.score])
        if isinstance(candidate, Region):
            check_numbers(name, [candidate.peak.x, candidate.peak.y, candidate.whiteness])
        else:
            check_label(candidate.label)


def check_label(label: str) -> None:
    if len(label) > MAX_LABEL_LENGTH:
        raise MastheadError(
            f"label has {len(label)} characters; the limit is {MAX_LABEL_LENGTH}. Shorten it."
        )


def check_numbers(name: str, numbers: ArrayLike, minimum: float = -_MAX_MAGNITUDE) -> None:
    values = np.asarray(numbers)
    if not ((values >= minimum) & (values <= _MAX_MAGNITUDE)).all():
        raise MastheadError(
            f"{name}: a value is out of range. Use values from {minimum:g} to {_MAX_MAGNITUDE:g}."
        )
