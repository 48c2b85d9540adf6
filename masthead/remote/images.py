"""Converts a caller's images to `Image` messages."""

from pathlib import Path

import numpy as np

from masthead_shared.arrays import Pixels
from masthead_shared.errors import MastheadError
from masthead_shared.v1.image_pb2 import Image, RgbPixels

ImageInput = str | Path | bytes | Pixels
"""The path of an image file, its encoded bytes, or an RGB array of shape (rows, columns, 3)."""


def to_image(image: ImageInput) -> Image:
    if isinstance(image, bytes):
        return Image(encoded=image)
    if isinstance(image, str | Path):
        try:
            return Image(encoded=Path(image).read_bytes())
        except OSError as error:
            raise MastheadError(f"{image}: {error.strerror}. Check the path.") from error
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
        raise MastheadError(
            f"Pixels of {image.dtype} {image.shape} are not RGB. Give uint8 (rows, columns, 3)."
        )
    return Image(rgb=RgbPixels(width=image.shape[1], height=image.shape[0], pixels=image.tobytes()))
