import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from masthead_ingest.sources.images import load_image
from masthead_shared.errors import MastheadError
from tests.support.clips import render_frame, truncate_file

RGB = render_frame(0)
STORED_PIXELS_BY_ORIENTATION = {
    2: np.fliplr(RGB),
    3: np.rot90(RGB, 2),
    6: np.rot90(RGB),
    8: np.rot90(RGB, -1),
}


@pytest.mark.parametrize("name", ["still.jpg", "still.tif"])
@pytest.mark.parametrize("orientation", STORED_PIXELS_BY_ORIENTATION)
def test_exif_orientation_is_applied(tmp_path, orientation, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(STORED_PIXELS_BY_ORIENTATION[orientation]).save(tmp_path / name, exif=exif)
    assert np.abs(load_image(tmp_path / name).astype(int) - RGB).mean() < 4


def test_transparent_pixels_become_black(tmp_path):
    alpha = np.full(RGB.shape[:2], 255, np.uint8)
    alpha[:10] = 0
    Image.fromarray(np.dstack([RGB, alpha])).save(tmp_path / "still.png")
    loaded = load_image(tmp_path / "still.png")
    assert not loaded[:10].any()
    assert (loaded[10:] == RGB[10:]).all()


@pytest.mark.parametrize("name", ["still.png", "still.tif"])
def test_16_bit_image_is_converted_to_8_bits(tmp_path, name):
    cv2.imwrite(str(tmp_path / name), RGB[..., ::-1].astype(np.uint16) * 257)
    assert (load_image(tmp_path / name) == RGB).all()
    cv2.imwrite(str(tmp_path / name), RGB[..., 0].astype(np.uint16) * 257)
    assert (load_image(tmp_path / name) == RGB[..., :1]).all()


def test_truncated_jpeg_is_rejected(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "still.jpg")
    with pytest.raises(MastheadError, match="damaged"):
        load_image(truncate_file(tmp_path / "still.jpg", 0.7))


@pytest.mark.parametrize("side_px", [9000, 20_000])
def test_oversized_image_is_rejected_from_its_header(tmp_path, side_px):
    Image.fromarray(RGB).save(tmp_path / "still.bmp")
    content = bytearray((tmp_path / "still.bmp").read_bytes())
    content[18:26] = side_px.to_bytes(4, "little") * 2
    (tmp_path / "still.bmp").write_bytes(content)
    with pytest.raises(MastheadError, match="over the limit of 64 megapixels"):
        load_image(tmp_path / "still.bmp")
