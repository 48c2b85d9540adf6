"""Lists and loads image files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from masthead_ingest.frame import check_size
from masthead_ingest.settings import IngestSettings
from masthead_shared.arrays import Array, Pixels
from masthead_shared.datasets.labels import IMAGE_SUFFIXES
from masthead_shared.errors import MastheadError
from masthead_shared.frames.buffer import FrameBuffer
from masthead_shared.frames.store import FrameStore
from masthead_shared.security.urls import is_url, redact_location
from masthead_shared.v1.header_pb2 import Header
from masthead_shared.v1.segment_pb2 import Segment

# Pillow passes some other formats to external programs.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
UNSUPPORTED_SUFFIXES = {
    ".arw",
    ".avif",
    ".cr2",
    ".cr3",
    ".dng",
    ".heic",
    ".heif",
    ".nef",
    ".orf",
    ".raf",
    ".rw2",
}
_MAX_MEGAPIXELS = IngestSettings().max_still_megapixels


def is_image_file(path: Path) -> bool:
    """Hidden files are excluded: macOS writes a `._` metadata file for each image on a memory card."""
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def list_images(directory: Path) -> list[Path]:
    """In natural order: 2.jpg comes before 10.jpg."""
    paths = [path for path in directory.iterdir() if is_image_file(path) and path.is_file()]
    return sorted(paths, key=get_natural_sort_key)


def find_images(location: Path) -> list[Path]:
    """Return `location` if it is a file, or else the images in it."""
    if is_url(location):
        raise MastheadError(f"{redact_location(location)}: is a URL. Download the image first.")
    try:
        paths = list_images(location) if location.is_dir() else [location]
        if not paths:
            raise MastheadError(
                f"{location}: contains no images. Pass a directory of JPEG, PNG or TIFF files."
            )
        if not paths[0].is_file():
            raise MastheadError(f"{location}: no such file or directory. Check the path.")
    except OSError as error:
        raise MastheadError(f"{location}: {error.strerror}. Check the path and its permissions.") from error
    return paths


def load_image(path: Path, max_megapixels: float = _MAX_MEGAPIXELS) -> Pixels:
    # Most raw files are TIFFs, of which Pillow would load the thumbnail.
    if path.suffix.lower() in UNSUPPORTED_SUFFIXES:
        raise MastheadError(f"{path}: raw and HEIF pictures are not read. Convert it to JPEG.")
    return decode_image(path, path, max_megapixels)


def decode_image(file: Path | BinaryIO, name: object, max_megapixels: float) -> Pixels:
    """Return upright 8-bit RGB. Transparent pixels become black, like any other blank border."""
    with open_image(file, name, max_megapixels) as image:
        check_size(name, image.width, image.height, max_megapixels)
        ImageOps.exif_transpose(image, in_place=True)
        return _to_rgb(image)


@contextmanager
def open_image(
    file: Path | BinaryIO, name: object, max_megapixels: float = _MAX_MEGAPIXELS
) -> Iterator[Image.Image]:
    """Pillow reads lazily, so a decoding error inside the `with` block also becomes a MastheadError."""
    try:
        with Image.open(file, formats=_FORMATS) as image:
            yield image
    except Image.DecompressionBombError as error:
        raise MastheadError(
            f"{name}: is over the limit of {max_megapixels:g} megapixels. Reduce its size."
        ) from error
    # Once imported, ultralytics patches Pillow to import a HEIF reader whenever an image fails to open.
    except (UnidentifiedImageError, ImportError) as error:
        raise MastheadError(f"{name}: is not an image. Use a JPEG, PNG, TIFF, BMP or WebP.") from error
    except (OSError, SyntaxError, ValueError) as error:  # Pillow reports a corrupt PNG as a SyntaxError
        cause = getattr(error, "strerror", None) or "the image is damaged"
        raise MastheadError(f"{name}: {cause}. Copy it again.") from error


def create_image_segment(rgb: Pixels, template: Header, store: FrameStore) -> Segment:
    """Return the only segment of a run for one image, and put its frame in `store`."""
    buffer = FrameBuffer.from_rgb(rgb)
    segment = Segment(header=template, luma_reduction=1)
    segment.header.MergeFrom(Header(still=True, replay=True, width=buffer.width, height=buffer.height))
    frame = segment.frames.add(key=f"{template.run_id}/still")
    store.put({frame.key: buffer})
    return segment


def convert_gray_to_uint8(gray: Array) -> Pixels:
    """Thermal cameras use a narrow part of the 16-bit range, which is stretched to preserve contrast."""
    values = np.nan_to_num(gray.astype(np.float32))
    low, high = float(values.min()), float(values.max())
    if gray.dtype.itemsize == 2 and high - low > 2**13:
        low, high = 0, 2**16 - 1
    return cv2.convertScaleAbs(values - low, alpha=255 / ((high - low) or 1))


def _to_rgb(image: Image.Image) -> Pixels:
    if image.mode.startswith(("I", "F")):
        return cv2.cvtColor(convert_gray_to_uint8(np.asarray(image)), cv2.COLOR_GRAY2RGB)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def get_natural_sort_key(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name
