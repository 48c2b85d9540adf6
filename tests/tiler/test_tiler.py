import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead_shared.frames.buffer import FrameBuffer, crop_image
from masthead_shared.frames.tiles import extract_rgb_tiles, extract_yuv_tiles, get_tile_boxes
from masthead_shared.v1.header_pb2 import Header, Telemetry
from masthead_tiler.settings import PAPER, TilerSettings
from masthead_tiler.sky import may_contain_sky
from masthead_tiler.stage import Tiler
from tests.support.synthetic_water import add_glint, create_water_image, draw_ellipse


def select_tiles(rgb, **settings):
    return Tiler(TilerSettings(**settings)).select_tiles(FrameBuffer.from_rgb(rgb), np.random.default_rng(0))


def test_grid_tile_count_matches_paper():
    assert 6 * len(select_tiles(create_water_image(1230, 932), **PAPER).x) == 104_880


@pytest.mark.parametrize(("length", "size"), [(10, 32), (50, 64), (300, 512)])
def test_tile_is_sized_and_centered_on_its_object(length, size):
    rgb = create_water_image()
    draw_ellipse(rgb, 640, 360, length, length * 0.6)
    x, y, side, _ = get_tile_boxes(select_tiles(rgb))[0]
    assert side == size
    assert (x + side / 2, y + side / 2) == pytest.approx((640, 360), abs=4)


def test_background_tiles_come_last_and_exclude_borders():
    rgb = create_water_image()
    add_glint(rgb, 3000)
    rgb[:, :400] = 0
    tiles = select_tiles(rgb, max_tiles=20, water_tiles=10)
    assert (len(tiles.x), tiles.water_count) == (30, 10)
    assert tiles.gate_score[:20] == sorted(tiles.gate_score[:20], reverse=True)
    assert max(tiles.gate_score[20:]) < min(tiles.gate_score[:20])
    assert min(tiles.peaks[::2]) >= 400


@pytest.mark.parametrize(("pitch_deg", "expected"), [(None, True), (10, True), (90, False)])
def test_sky_detection_is_skipped_for_downward_camera(pitch_deg, expected):
    assert (
        may_contain_sky(Header(telemetry=Telemetry(pitch_deg=pitch_deg, horizontal_fov_deg=70))) is expected
    )


@given(
    st.lists(st.tuples(st.integers(-40, 60), st.integers(-40, 40), st.sampled_from([16, 32, 64])), min_size=1)
)
def test_tile_pixels_are_block_means_at_any_position(positions):
    frame = FrameBuffer.from_rgb(np.random.default_rng(0).integers(0, 256, (60, 90, 3), np.uint8))
    boxes = np.array([(x, y, size, size) for x, y, size in positions * 8])
    rgb, yuv = extract_rgb_tiles(frame, boxes), extract_yuv_tiles(frame, boxes)
    for index, (x, y, size) in enumerate(positions):
        for tile, plane in ((rgb[index, 2], frame.rgb[..., 2].copy()), (yuv[index, 0], frame.luma)):
            means = (
                crop_image(plane, x, y, size, size).reshape(16, size // 16, 16, size // 16).mean(axis=(1, 3))
            )
            assert np.abs(tile - means).max() <= 1
